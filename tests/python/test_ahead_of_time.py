"""AOTInductor packages and saved programs, each run by a fresh process."""

import json
import subprocess
import sys

import pytest
import torch
from torch.export import Dim
from torch_helpers import assert_same, clones, counts, on_each_device, rms_norm, silu_mul, trace

import fusible
from fusible.torch import _operator, _stored_kernels

QUICK_BUILD = {
    "cpp.vec_isa_ok": True,
    "aot_inductor.compile_wrapper_opt_level": "O0",
    "aot_inductor.precompile_headers": False,
}
RUN = """
import sys, torch, fusible.torch
file, calls = sys.argv[2], torch.load(sys.argv[3])
run = torch._inductor.aoti_load_package(file) if sys.argv[1] == "package" else torch.export.load(file).module()
with torch.no_grad():
    results = [(run(*call), call) for call in calls]
torch.save((results, fusible._core.kernel_count()), sys.argv[3])
"""


@pytest.fixture
def in_a_fresh_process(child_environment, tmp_path):
    def run(kind, file, model, calls):
        """Compares the results, and what the calls do to their inputs. Gives how many kernels it had to make."""
        torch.save(calls, data := tmp_path / "calls.pt")
        environment = child_environment | {"FUSIBLE_CACHE_DIR": str(tmp_path / "empty")}
        subprocess.run([sys.executable, "-c", RUN, kind, file, data], env=environment, check=True)
        results, kernel_count = torch.load(data)
        for result, call in zip(results, map(clones, calls), strict=True):
            assert_same(result, (model(*call), call))
        return kernel_count

    return run


class Layer(torch.nn.Module):
    """Regions with a weight, a given size, a strided input, rows of any length, and a cache that one updates."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(32))

    def forward(self, x, scores, cos, sin, cache, slots):
        low, high = rms_norm(x.tan() * x.shape[0], self.weight).sin().unsqueeze(1).chunk(2, -1)
        cache[slots] = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
        return silu_mul(x.cos()), rms_norm(scores.tan().t(), 1), rms_norm(scores, 1)


def layer_inputs(tokens, width, device="cpu"):
    shapes = [(tokens, 32), (tokens, width), (tokens, 1, 16), (tokens, 1, 16), (100, 1, 32)]
    tensors = [torch.rand(shape, device=device) for shape in shapes]
    return *tensors, torch.randperm(100, device=device)[:tokens].clone()


def exported_layer(model, device="cpu"):
    tokens = {0: Dim("tokens", max=100)}
    shapes = tokens, tokens | {1: Dim("width")}, tokens, tokens, None, tokens
    return torch.export.export(model, layer_inputs(3, 64, device), dynamic_shapes=shapes)


class PartlyRewritten(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, scores, cos, sin, cache, slots):
        return self.layer(x, scores, cos, sin, cache, slots), torch.nn.functional.silu(x.tan()) * x


@on_each_device
def test_a_package_compiles_nothing_at_any_size(in_a_fresh_process, device, tmp_path):
    """Some of its regions come from `rewrite`, and one from the pass, by a rule whose name would end a C++ string."""
    layer, name = Layer().to(device), 'a";*/ \\ b'
    rules = fusible.Source(f"rule `{name}` priority 9 {{ match y = silu(gate) * up fuse }}".replace("\\", "\\\\"))
    program = exported_layer(PartlyRewritten(fusible.rewrite(exported_layer(layer, device))[0]), device)
    package = torch._inductor.aoti_compile_and_package(
        program,
        package_path=str(tmp_path / "layer.pt2"),
        inductor_configs={"post_grad_custom_post_pass": fusible.torch.InductorPass(rules)} | QUICK_BUILD,
    )
    # On a GPU, brief regions share a launch.
    assert (regions_in(program), counts(fusible.torch.last_report())) == (2 if device == "cpu" else 1, {name: 1})
    calls = [layer_inputs(*sizes, device) for sizes in [(3, 64), (1, 7), (100, 4096), (17, 70001)]]
    assert in_a_fresh_process("package", package, PartlyRewritten(layer), calls) == 0


def description_of_norm(width):
    x = torch.randn(4, width)
    module, _ = fusible.rewrite(trace(lambda x: rms_norm(x, 1), x, dynamic=True))
    return module.graph.find_nodes(op="call_function", target=_operator.operator)[0].args[0]


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_a_gpus_kernels_cover_every_row_length_and_address(target, tmp_path):
    if reason := fusible._core.why_no_kernels(target):
        pytest.skip(reason)
    _operator.read_region(description_of_norm(64), False).store(target, [], {}, tmp_path)
    variants = [json.loads(file.read_text()) for file in sorted(tmp_path.glob("variants/*/*.json"))]
    assert variants[0]["assumed_zero"] and variants[0]["buffers"][0]["alignment"] == 16
    assert not variants[-1]["assumed_zero"] and {it["alignment"] for it in variants[-1]["buffers"]} == {4}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(";1;", ";2;"), "have format '2', and Fusible .* reads format 1"),
        (lambda text: text[:-40], "kernels for 'rms_unit' cannot be read"),
    ],
)
def test_stored_kernels_that_cannot_be_read_are_an_error(damage, message):
    description, x = description_of_norm(8), torch.randn(4, 8)
    stored = _stored_kernels.store(_operator.read_region(description, False), "cpu", [], {})
    assert_same(_operator.operator(description + stored, False, [x], []), [rms_norm(x, 1)])
    with pytest.raises(fusible.Error, match=message):
        _operator.operator(description + damage(stored), False, [x], [])


def test_stored_kernels_say_which_strides_they_need():
    description, x = description_of_norm(8), torch.randn(8, 4).t()
    stored = _stored_kernels.store(_operator.read_region(description, False), "cpu", [], {})
    assert_same(_operator.operator(description + stored, False, [x.contiguous()], []), [rms_norm(x, 1)])
    message = r"strides of its example: 'rms_unit' got .* \[4, 8\] with strides \[1, 4\], and was compiled for \[8, 1\]"
    with pytest.raises(fusible.Error, match=message):
        _operator.operator(description + stored, False, [x], [])


def regions_in(program):
    return sum("fusible.region" in str(node.target) + str(node.args[:1]) for node in program.graph.nodes)


def test_a_rewritten_program_survives_save_and_load(in_a_fresh_process, tmp_path):
    model = Layer()
    torch.export.save(exported_layer(fusible.rewrite(exported_layer(model))[0]), file := tmp_path / "layer.pt2")
    assert in_a_fresh_process("program", file, model, [layer_inputs(3, 64), layer_inputs(9, 10)]) >= 2


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = torch.nn.Parameter(torch.randn(8)), 0.5

    def forward(self, x, scale):
        return rms_norm(x * scale, self.weight, self.eps)


@pytest.mark.parametrize("strict", [False, True])
def test_a_rewritten_module_survives_save_and_load(strict, tmp_path):
    model, x = Scaled(), torch.randn(4, 8)
    module, _ = fusible.rewrite(model, (x, 2.0))
    with torch.enable_grad():
        torch.export.save(torch.export.export(module, (x, 2.0), strict=strict), tmp_path / "scaled.pt2")
    program = torch.export.load(tmp_path / "scaled.pt2")
    assert regions_in(program) == 1
    assert_same(program.module()(-x, 2.0), model(-x, 2.0))


def test_a_module_is_not_exported_for_a_call_that_its_graph_does_not_serve():
    model, x = Scaled(), torch.randn(4, 8)
    module, _ = fusible.rewrite(model, (x, 2.0))
    for call in [(x, 3.0), (x[:3], 2.0)]:
        with pytest.raises(fusible.Error, match="only with inputs like those"):
            torch.export.export(module, call)
    model.eps = 0.25
    with pytest.raises(fusible.Error, match="its model has changed"):
        torch.export.export(module, (x, 2.0))
