"""The back end and the pass, through Inductor itself."""

import copy
import functools
import json
import pickle
import re
import subprocess
import sys
import textwrap

import pytest
import torch
from test_custom_operators import ADD_NORM, CALLS, NORM, add_norm, rule
from torch.nn.attention.flex_attention import flex_attention
from torch_helpers import assert_same, clones, counts, needs_gpu, on_each_device, rms_norm, silu_mul, without_inductor

import fusible
from fusible._core import kernel_count
from fusible.torch import _graphs


def layer(x, residual, weight, matrix):
    normed, total = add_norm(x, residual, weight)
    return silu_mul(normed @ matrix), total


def inputs(tokens, device="cpu"):
    return [torch.randn(shape, device=device) for shape in [(tokens, 32), (tokens, 32), (32,), (32, 16)]]


def as_backend(function, dynamic=None, **options):
    return torch.compile(function, backend="fusible", dynamic=dynamic, fullgraph=True, options=options)


def as_pass(function, dynamic=None, hook="post_grad_custom_post_pass", **options):
    return torch.compile(
        function, dynamic=dynamic, fullgraph=True, options={hook: fusible.torch.InductorPass(**options)}
    )


def as_early_pass(function, **options):
    return as_pass(function, hook="post_grad_custom_pre_pass", **options)


@pytest.fixture(autouse=True)
def no_graph_cache():
    """A hit would skip the pass. Inductor's compiled C++ and Triton are still shared."""
    with torch._inductor.config.patch(fx_graph_cache=False), torch._functorch.config.patch(enable_autograd_cache=False):
        yield


@on_each_device
@pytest.mark.parametrize("compile", [as_backend, as_pass, as_early_pass])
def test_every_token_count_runs_on_one_graph_and_its_kernels(compile, device):
    compiled, first = compile(layer), inputs(5, device)
    for tensor in first[:2]:
        torch._dynamo.mark_dynamic(tensor, 0)
    assert_same(compiled(*first), layer(*first))
    kernels = kernel_count()
    for tokens in (2, 32, 131):
        given = inputs(tokens, device)
        assert_same(compiled(*given), layer(*given))
    assert [counts(report) for report in fusible.torch.reports()] == [{"add_rms_norm": 1, "gated_activation": 1}]
    assert kernel_count() == kernels


@on_each_device
def test_eps_and_scales_may_be_inputs_of_the_graph(device):
    def function(x, weight, eps, scale):
        return (rms_norm(x, weight, eps) / scale).clamp(-448, 448).to(torch.float8_e4m3fn)

    compiled = (as_backend if device == "cuda" else without_inductor())(function, dynamic=True)
    for tokens, eps, scale in [(4, 1e-6, 0.1), (7, 0.5, 0.01)]:
        x, _, weight, _ = inputs(tokens, device)
        assert_same(compiled(x, weight, eps, scale), function(x, weight, eps, scale))
    assert [counts(report) for report in fusible.torch.reports()] == [{"norm_quant": 1}]


@on_each_device
@pytest.mark.parametrize("compile", [as_backend, as_pass])
@pytest.mark.parametrize("scaling", [lambda x: x, lambda x: x * 0.125, lambda x: x / 8], ids=["plain", "times", "over"])
def test_a_softmax_is_fused_whatever_inductor_made_of_it(compile, device, scaling):
    x = torch.randn(4, 2048, device=device)
    assert_same(compile(lambda x: scaling(x).softmax(-1))(x), scaling(x).softmax(-1))
    assert sum(counts(fusible.torch.last_report()).values()) == 1


@on_each_device
@pytest.mark.parametrize("compile", [as_backend, as_pass])
def test_a_rule_calls_the_users_own_kernel(write, compile, device):
    x, _, weight, _ = inputs(4, device)
    CALLS.clear()
    compiled = compile(rms_norm, patterns=[rule(write, NORM, 'y -> mine::norm(x, w, eps, "compiled")')])
    assert_same(compiled(x, weight), rms_norm(x, weight))
    assert CALLS == ["compiled"]


@on_each_device
@pytest.mark.parametrize("compile", [as_backend, as_pass])
def test_a_mutating_kernel_is_called_in_place(write, compile, device):
    def function(a, b, weight, matrix):
        return add_norm(a.bmm(matrix), b.bmm(matrix), weight)

    given = [torch.randn(shape, device=device) for shape in [(2, 4, 8), (2, 4, 8), (32,), (2, 8, 32)]]
    compiled = compile(function, patterns=[rule(write, *ADD_NORM)])
    got, (code,) = torch._inductor.utils.run_and_get_code(compiled, *given)
    assert_same(got, function(*given))
    assert "mine.add_norm_" in code
    assert "cpp_fused" not in code and "triton_poi" not in code


@on_each_device
def test_a_cache_is_not_copied(device):
    def function(keys, cos, sin, cache, slots):
        low, high = keys.chunk(2, -1)
        cache[slots] = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    given = [torch.randn(shape, device=device) for shape in [(3, 1, 16), (3, 1, 8), (3, 1, 8)]]
    ours, slots = torch.randn(10, 1, 16, device=device), torch.tensor([7, 0, 4], device=device)
    theirs = ours.clone()
    _, (code,) = torch._inductor.utils.run_and_get_code(as_backend(function), *given, ours, slots)
    function(*given, theirs, slots)
    assert_same(ours, theirs)
    assert "region.update" in code
    assert "cpp_fused" not in code and "triton_poi" not in code


@on_each_device
def test_gradients_are_right_and_each_graph_has_a_report(device):
    given = [each.requires_grad_() for each in inputs(4, device)]
    compiled = (as_backend if device == "cuda" else without_inductor())(layer)
    with torch.enable_grad():
        got, want = (torch.autograd.grad(sum(y.sin().sum() for y in f(*given)), given) for f in (compiled, layer))
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3)
    forward, _ = fusible.torch.reports()
    assert counts(forward) == {"add_rms_norm": 1, "matmul_gate" if device == "cuda" else "gated_activation": 1}


@needs_gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_inductors_cuda_graphs_replay_the_kernels(dynamic):
    compiled = torch.compile(rms_norm, backend="fusible", mode="reduce-overhead", dynamic=dynamic)
    for eps in (0.1, 0.1, 0.1, 0.1, 0.7):
        x, _, weight, _ = inputs(4, "cuda")
        assert_same(compiled(x, weight, eps), rms_norm(x, weight, eps))


HOSTILE_NAME = 'a "b" \'\'\' """ \\ \n raise SystemExit # */ %41 {c} \u00e9 \\'


def cached_layer(x, weight, cos, sin, cache, slots):
    """A region with one result, one with two, and one that updates its input."""
    normed, total = add_norm(x.cos(), x, weight)
    low, high = normed.sin().unsqueeze(1).chunk(2, -1)
    cache[slots] = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
    return silu_mul(total.tan())


def cached_layer_inputs(tokens, device):
    shapes = [(tokens, 32), (32,), (tokens, 1, 16), (tokens, 1, 16), (10, 1, 32)]
    return [
        *(torch.randn(shape, device=device) for shape in shapes),
        torch.randperm(10, device=device)[:tokens].clone(),
    ]


@pytest.fixture
def hostile_rule(write):
    name = json.dumps(HOSTILE_NAME, ensure_ascii=False)[1:-1].replace('\\"', '"')
    return write("mine.fuse", f"rule `{name}` priority 9 {{ match y = silu(gate) * up fuse }}")


@on_each_device
@pytest.mark.parametrize("cpp_wrapper", [False, True])
def test_names_stay_text_in_the_generated_code(hostile_rule, device, cpp_wrapper):
    ours = cached_layer_inputs(3, device)
    theirs = clones(ours)
    compiled = as_backend(cached_layer, patterns=[hostile_rule], cpp_wrapper=cpp_wrapper)
    got, (code, *_) = torch._inductor.utils.run_and_get_code(compiled, *ours)
    assert_same((got, ours), (cached_layer(*theirs), theirs))
    assert HOSTILE_NAME in counts(fusible.torch.last_report())
    assert re.search(r'fusible.region.update|"fusible::region", "update"', code)
    quoted = re.compile(r"""[\w ,:=()\[\].~%-]+(['"]|$|\{}\)$)""")
    assert [rest for rest in re.findall("version 1(.*)", code) if not quoted.match(rest)] == []


def shifted_norm(x, weight, n):
    return rms_norm(x * (n // 2) + n % 4 + n, weight)


def norm_of_rows(x, weight, n):
    return rms_norm(x[:n], weight), rms_norm(x[n:], weight), rms_norm(x[n], weight)


@pytest.mark.parametrize("function", [shifted_norm, norm_of_rows])
def test_a_dynamic_integer_may_be_negative(function):
    compiled, (x, _, weight, _) = as_backend(function, dynamic=True), inputs(8)
    for n in (3, -3, -4):
        assert_same(compiled(x, weight, n), function(x, weight, n))
    assert all(counts(report) for report in fusible.torch.reports())


@torch._dynamo.config.patch(capture_scalar_outputs=True)
def test_an_integer_may_come_from_a_tensor():
    def function(x, weight, n):
        n = n.item()
        return rms_norm(x[:n], weight), shifted_norm(x, weight, n)

    compiled, (x, _, weight, _) = as_backend(function), inputs(8)
    for n in torch.tensor([3, -3, 0, 20]):
        assert_same(compiled(x, weight, n), function(x, weight, n))
    assert sum(counts(fusible.torch.last_report()).values()) == 2


@on_each_device
@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("compile", [as_backend, as_pass])
def test_a_score_mod_is_left_to_flex_attention(compile, device):
    def function(q, k, v):
        return flex_attention(q, k, v, score_mod=lambda score, *_: torch.nn.functional.silu(score))

    given = [torch.randn(1, 2, 16, 16, device=device) for _ in range(3)]
    torch.testing.assert_close(compile(function)(*given), function(*given), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("compile", [as_backend, as_pass])
def test_the_branches_of_a_condition_are_rewritten(compile):
    def function(x, weight, flag):
        return torch.cond(flag, lambda: rms_norm(x, weight), lambda: silu_mul(x.repeat(1, 2)))

    compiled, (x, _, weight, _) = compile(function), inputs(4)
    for flag in torch.tensor([True, False]):
        assert_same(compiled(x, weight, flag), function(x, weight, flag))
    assert sum(len(report["matches"]) for report in fusible.torch.reports()) == 2


def test_without_a_compiler_the_graph_is_left_to_inductor_with_one_warning(monkeypatch, recwarn):
    monkeypatch.setattr(_graphs, "why_no_kernels", lambda _: "NVRTC was not found")
    monkeypatch.setattr(_graphs, "_warn_if_no_kernels", functools.cache(_graphs._warn_if_no_kernels.__wrapped__))
    x, _, weight, _ = inputs(4)
    assert_same(as_backend(rms_norm)(x, weight), rms_norm(x, weight))
    assert_same(as_pass(silu_mul)(x), silu_mul(x))
    assert ["NVRTC was not found" in str(each.message) for each in recwarn].count(True) == 1
    for report in fusible.torch.reports():
        assert not report["matches"]
        assert {each["reason"] for each in report["declined"]} == {"NVRTC was not found"}


LOOKUPS = {
    "embedding": lambda table, index: torch.nn.functional.embedding(index, table),
    "index_select": lambda table, index: table.index_select(0, index),
    "gather": lambda table, index: table.gather(0, index[:, None].expand(-1, 8)),
    "index_copy": lambda table, index: table.index_copy(0, index, table[:2]),
    "subscript": lambda table, index: table[index],
    "subscript_of_a_row": lambda table, index: table[:, :6][:, index],
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_fused_lookup_refuses_the_indices_that_pytorch_refuses(write, name):
    def function(table, index):
        return LOOKUPS[name](table, index).tanh()

    rules = """pattern lookup(x) = gather(x, _) | take_along(x, _) | scatter(x, _, _)
        rule mine { match y = tanh(lookup(x)) fuse }"""
    compiled, table = as_backend(function, patterns=[write("mine.fuse", rules)]), torch.randn(6, 8)
    for index in torch.tensor([[5, 0], [1, -1], [1, 6], [-7, 1]]):
        try:
            want = function(table, index)
        except (IndexError, RuntimeError):
            with pytest.raises(Exception, match="out of range"):
                compiled(table, index)
        else:
            assert_same(compiled(table, index), want)
    assert counts(fusible.torch.last_report()) == {"mine": 1}


def test_options_reach_the_rules_and_inductor(write):
    rules = write(
        "mine.fuse",
        "option wide = 0\nrule mine priority 9 { match y = rms_norm(x: [_, n], w, eps) where n == wide fuse }",
    )
    x, _, weight, _ = inputs(4)
    as_backend(rms_norm, patterns=[rules], set={"wide": 32}, size_asserts=False)(x, weight)
    assert counts(fusible.torch.last_report()) == {"mine": 1}
    with pytest.raises(Exception, match="there is no option 'pattern'; did you mean 'patterns'"):
        as_backend(rms_norm, pattern=[rules])(x, weight)


def test_the_uuid_follows_the_rules_and_the_options(write):
    def uuid(text, **options):
        return fusible.torch.InductorPass(patterns=[write("mine.fuse", text)], **options).uuid()

    assert uuid("option a = 1") == uuid("option a = 1")
    others = [uuid("option a = 2"), uuid("option a = 1", set={"a": 3}), uuid("option a = 1", numerics="exact")]
    assert len({uuid("option a = 1"), *others}) == 4


def test_no_cached_graph_stands_for_what_a_function_answers(write):
    rules = write(
        "mine.fuse",
        "extern fn swaps() -> bool rule swap { match y = matmul(a, b) where swaps() rewrite y -> matmul(b, a) }",
    )
    (a, b), answers = torch.randn(2, 8, 8), []
    ours = fusible.torch.InductorPass([rules], functions={"swaps": lambda: answers[-1]})
    for answer, want in (True, b @ a), (False, a @ b):
        answers.append(answer)
        torch._dynamo.reset()
        options = {"post_grad_custom_post_pass": ours, "fx_graph_cache": True}
        assert_same(torch.compile(lambda a, b: a @ b, options=options)(a, b), want)


def test_a_pass_can_be_copied_and_sent_to_a_worker():
    original = fusible.torch.InductorPass(disable=["rms_norm"])
    assert pickle.loads(pickle.dumps(original)).uuid() == copy.deepcopy(original).uuid() == original.uuid()


SCRIPT = """
    import json, sys, torch
    from torch._dynamo.utils import counters

    def function(x):
        return torch.nn.functional.silu(x)

    assert "fusible" not in sys.modules
    x = torch.randn(4, 32)
    torch.testing.assert_close(torch.compile(function, backend="fusible")(x), function(x))
    import fusible
    options = {"post_grad_custom_post_pass": fusible.torch.InductorPass()}
    torch.testing.assert_close(torch.compile(function, options=options)(x), function(x))
    print(json.dumps([counters["inductor"]["fxgraph_cache_hit"], len(fusible.torch.reports())]))
"""


def test_a_second_process_finds_the_back_end_and_hits_inductors_cache(write, tmp_path, child_environment):
    script = write("script.py", textwrap.dedent(SCRIPT))
    environment = child_environment | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    runs = [subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True) for _ in range(2)]
    assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
    assert [json.loads(run.stdout) for run in runs] == [[0, 2], [2, 1]]
