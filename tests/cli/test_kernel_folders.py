"""A folder of `fusible compile` runs alone, and with its model."""

import json
import re
import shutil

import numpy as np
import pytest
from kernel_samples import DATA, Norm, edit, kernel_cases, metadata, norm_graph, save_f32

BLOCK = DATA / "format_3/block.onnxtxt"
BLOCK_RULES = DATA / "format_3/block_rules.fuse"
LAYER = DATA / "format_3/layer.fuse", "-p", DATA / "format_3/layer_rules.fuse", "--cores", "always"
LAYER_USES = {"rms_norm": 2, "look_up": 1, "cache_write": 1, "centre": 1, "matmul_epilogue": 1}
LLAMA = DATA / "models/llama_dynamo18_f32.onnx"
SIMULATED = "--target", "sm_90", "--simulate"


def compile_for_cpu(fusible, *arguments, into="kernels"):
    fusible("compile", *arguments, "--target", "cpu", "-o", into)
    return fusible.folder / into


def block_results(fusible, *arguments, status=0):
    """The bytes of the outputs, or else the error."""
    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=shape).astype(np.float32) for name, shape in [("x", (2, 3, 8)), ("z", (2, 4))]}
    save_f32(fusible.folder / "in.safetensors", **inputs)
    done = fusible("run", *arguments, "--inputs", "in.safetensors", "--outputs", "out.safetensors", status=status)
    return done.stderr if status else (fusible.folder / "out.safetensors").read_bytes()


def test_a_folder_runs_with_neither_its_model_nor_its_rules(fusible):
    model, rules = (shutil.copy(file, fusible.folder) for file in (BLOCK, BLOCK_RULES))
    expected = block_results(fusible, model, "-p", rules, "--target", "cpu")
    compile_for_cpu(fusible, model, "-p", rules).rename(fusible.folder / "moved")
    assert block_results(fusible, model, "--kernels", "moved", "--no-std") == expected
    (fusible.folder / BLOCK.name).unlink()
    assert block_results(fusible, "moved") == expected
    assert kernel_cases(fusible, "moved") == {"rms_norm": 1, "logistic": 1}
    assert "region logistic(" in fusible("print", "moved").stdout
    timed = json.loads(fusible("bench", "moved", "--dim", "batch=5", "--json").stdout)
    assert timed["sizes"]["batch"] == 5
    assert {kernel["name"] for kernel in timed["kernels"]} == {f.stem for f in (fusible.folder / "moved").glob("*.o")}


def test_a_cuda_folder_runs_alone_in_the_simulator(fusible):
    fusible("compile", *LAYER, "--target", "sm_90", "-o", "kernels")
    assert kernel_cases(fusible, "kernels", "--simulate") == LAYER_USES


def test_a_cuda_folder_runs_alone_on_the_gpu(fusible, nvidia_target):
    fusible("compile", *LAYER, "--target", nvidia_target, "-o", "kernels")
    assert kernel_cases(fusible, "kernels") == LAYER_USES
    fusible("bench", "kernels", "--dim", "tokens=512")


def test_a_folder_alone_runs_its_edited_kernel(fusible):
    (source,) = compile_for_cpu(fusible, BLOCK, "-p", BLOCK_RULES).glob("logistic*.ll")
    edit(source, "5.000000e-01", "2.500000e-01")
    assert "it has changed since it was compiled" in fusible("verify", "kernels", status=2).stderr
    fusible("compile", source)
    assert re.search(r"kernel logistic .* WRONG", fusible("verify", "kernels", status=1).stdout)


def test_an_operator_keeps_the_meaning_that_the_rules_gave_it(fusible, write):
    rules = """
        extern op my::twice(x: T[..]) -> T[..] = x * 2
        rule use_twice { match y = x + x  rewrite y -> my::twice(x) }"""
    write("model.fuse", "graph (x: f32[2, 3, 8], z: f32[2, 4]) { return x + x, z }")
    compile_for_cpu(fusible, "model.fuse", "-p", write("rules.fuse", rules))
    assert block_results(fusible, "kernels") == block_results(fusible, "model.fuse", "--target", "cpu")


def test_weights_are_stored_as_bytes(fusible):
    folder = compile_for_cpu(fusible, LLAMA)
    (graph,), (weights,) = folder.glob("*.fusible_graph"), folder.glob("*.fusible_weights")
    assert graph.stat().st_size < LLAMA.stat().st_size // 8 < weights.stat().st_size < LLAMA.stat().st_size
    alone, beside = (fusible("verify", *arguments).stdout for arguments in ([folder], [LLAMA, "--target", "cpu"]))
    errors = [re.findall(r"kernel (\w+ +\d+ +\S+)", table) for table in (alone, beside)]
    assert errors[0] == errors[1] != []


def test_a_folder_without_weights_takes_the_models(fusible, write):
    compile_for_cpu(fusible, BLOCK)
    folder = compile_for_cpu(fusible, BLOCK, "--weights", "never")
    assert not list(folder.glob("*.fusible_weights"))
    assert "it holds no data for the weight 'w'" in block_results(fusible, folder, status=2)
    assert kernel_cases(fusible, folder) == {"rms_norm": 1}
    tuned = write("tuned.onnxtxt", BLOCK.read_text().replace("1.5, -0.5", "4, 5").replace("0.1, -0.2, 0.3", "1, 2, 3"))
    results = [block_results(fusible, model, "--kernels", folder) for model in (BLOCK, tuned)]
    assert results[0] != results[1] == block_results(fusible, tuned, "--target", "cpu")


def test_the_default_of_an_input_is_stored(fusible, write):
    write(
        "model.fuse", f"graph (x: f32[2, 3, 8], z: f32[2, 4], w: f32[3, 8] = {list(range(24))}) {{ return x * w, z }}"
    )
    compile_for_cpu(fusible, "model.fuse")
    assert block_results(fusible, "kernels") == block_results(fusible, "model.fuse", "--target", "cpu")


def test_large_weights_are_left_out_unless_they_are_asked_for(fusible, write):
    text = "graph (x: f32[4]) {{ large: f32[{}] = weight()  small: f32[4] = [1, 2, 3, 4]  return large, x * small }}"
    for count, flags, is_stored in [(2**27, [], True), (2**28, [], False), (2**28, ["--weights", "always"], True)]:
        folder = compile_for_cpu(fusible, write("model.fuse", text.format(count)), *flags)
        assert (folder / "model.fusible_weights").exists() == is_stored


def test_a_folder_keeps_to_its_sizes_and_numerics(fusible):
    compile_for_cpu(fusible, BLOCK, "--dim", "batch=3:8")
    compile_for_cpu(fusible, BLOCK, "--dim", "batch=2", "--numerics", "exact", into="exact")
    for model in (lambda folder: [folder]), (lambda folder: [BLOCK, "--kernels", folder]):
        assert "batch" in block_results(fusible, *model("kernels"), status=2)
        assert (
            "without --numerics exact" in fusible("verify", *model("kernels"), "--numerics", "exact", status=2).stderr
        )
        assert block_results(fusible, *model("exact")) == block_results(fusible, *model("exact"), "--numerics", "exact")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (norm_graph(epsilon=1e-5), "fits nowhere in the model"),
        (norm_graph(width=2048), "fits nowhere in the model"),
        ("graph (a: f32[4]) { return exp(a) }", "it was compiled from another model"),
    ],
    ids=["constant", "shape", "inputs"],
)
def test_another_model_is_an_error(fusible, write, other, cause):
    Norm(fusible).compile("cpu")
    error = fusible("verify", write("other.fuse", other), "--kernels", "kernels", status=2).stderr
    assert "kernels: " in error and cause in error


def test_several_models_share_a_folder(fusible, write):
    write("norm.fuse", norm_graph(64))
    for model in (["norm.fuse"], [BLOCK]):
        compile_for_cpu(fusible, *model)
    assert "name one of kernels/block.fusible_graph, kernels/norm.f" in fusible("verify", "kernels", status=2).stderr
    for model, name, rule in [("norm.fuse", "norm", "norm"), (BLOCK, "block", "rms_norm")]:
        assert kernel_cases(fusible, f"kernels/{name}.fusible_graph") == {rule: 1}
        assert kernel_cases(fusible, model, "--kernels", "kernels", "--no-std") == {rule: 1}


def test_the_kernels_of_an_earlier_compile_serve_their_sizes(fusible):
    for size in (1, 2, 3):
        compile_for_cpu(fusible, BLOCK, "--dim", f"batch={size}")
    for size in (1, 2, 3):
        done = fusible("verify", BLOCK, "--kernels", "kernels", "--dim", f"batch={size}")
        assert "kernel rms_norm" in done.stdout and "does not run" in done.stderr


def test_kernels_with_no_graph_find_their_own_places(fusible, write):
    """A norm also fits in each add and norm, and the add of the first layer is a product's."""
    write(
        "model.fuse",
        """graph (x: f32[t, 32], w: f32[32, 32], g: f32[32]) {
          a = matmul(x, w) + x
          b = rms_norm(a, g, 1e-6)
          c = exp(b) + a
          d = rms_norm(c, g, 1e-6)
          e = exp(d) + c
          f = rms_norm(e, g, 1e-6)
          return rms_norm(exp(f) + e, g, 1e-6), rms_norm(exp(x), g, 1e-6)
        }""",
    )
    expected = kernel_cases(fusible, "model.fuse", "--target", "cpu")
    (compile_for_cpu(fusible, "model.fuse") / "model.fusible_graph").unlink()
    renamed = re.sub(r"\b([a-f])\b", r"\1\1", (fusible.folder / "model.fuse").read_text())
    for model in ("model.fuse", write("renamed.fuse", renamed)):
        assert kernel_cases(fusible, model, "--kernels", "kernels", "--no-std") == expected


def test_a_model_with_more_layers_uses_the_kernels_in_each(fusible):
    (compile_for_cpu(fusible, LLAMA) / "llama_dynamo18_f32.fusible_graph").unlink()
    for file in (fusible.folder / "kernels").glob("*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"uses": 1}))
    found = kernel_cases(fusible, LLAMA, "--kernels", "kernels", "--no-std")
    assert found == {"rms_norm": 1, "qk_rope": 2, "attention": 2, "add_rms_norm": 4, "gated_activation": 2}


def test_a_folder_runs_as_it_says_whatever_the_generator_would_now_make(fusible):
    norm = Norm(fusible)
    kernel = norm.compile("sm_90")
    source = kernel.with_suffix(".cu")
    before, first, second, after = re.fullmatch(
        r"(.*?_0\(\n)([^\n]*\n)([^\n]*\n)(.*)", source.read_text(), re.S
    ).groups()
    source.write_text(before + second + first + after)
    described = metadata(kernel)
    buffers = described["launches"][0]["buffers"]
    buffers[0], buffers[1] = buffers[1], buffers[0]
    kernel.with_suffix(".json").write_text(json.dumps(described))
    assert norm.gives("--kernels", "kernels", *SIMULATED)


@pytest.mark.parametrize(
    ("part", "key", "value", "cause"),
    [
        ("launches", "buffers", [0, 1, 7], "is not valid"),
        ("launches", "threads", 0, "is not valid"),
        ("launches", "copy", True, "is not valid"),
        ("launches", "blocks", "rows +", "expected"),
        ("launches", "arguments", ["1.5"], "expected an integer"),
        ("buffers", "alignment", 0, "buffer 0 is not valid"),
        ("buffers", "in_place_of", 9, "buffer 0 is not valid"),
        ("buffers", "type", "f32[rows, 8]", "buffer 0 is not valid"),
    ],
)
def test_damaged_metadata_is_named(fusible, part, key, value, cause):
    norm = Norm(fusible)
    kernel = norm.compile("cpu")
    described = metadata(kernel)
    described[part][0][key] = value
    kernel.with_suffix(".json").write_text(json.dumps(described))
    error = norm.start("--target", "cpu", "--kernels", "kernels", status=2).stderr
    assert f"{kernel.name}.json" in error
    assert cause in error


@pytest.mark.parametrize("extension", [".fusible_graph", ".fusible_weights", ".json", ".fuse", ".o"])
def test_a_file_that_is_cut_short_or_missing_is_named(fusible, extension):
    (file,) = compile_for_cpu(fusible, BLOCK).glob(f"*{extension}")
    file.write_bytes(file.read_bytes()[:100])
    assert file.name in block_results(fusible, "kernels", status=2)
    file.unlink()
    assert ("holds no graph" if "graph" in extension else file.name) in block_results(fusible, "kernels", status=2)


@pytest.mark.parametrize(
    ("key", "value"),
    [("kernels", []), ("kernels", ["../other"]), ("weights", []), ("graph", ["graph ("]), ("format", 5)],
)
def test_a_damaged_graph_is_named(fusible, key, value):
    file = compile_for_cpu(fusible, BLOCK) / "block.fusible_graph"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: value}))
    assert file.name in block_results(fusible, "kernels", status=2)
