"""Matmul and attention from the command line: when a core is used, and what the real compilers make of it."""

import json
from pathlib import Path

import pytest
from kernel_samples import AMD_TARGETS, NVIDIA_TARGETS, instructions

CASES = sorted((Path(__file__).resolve().parent.parent / "kernel/cores").glob("*.fuse"))


def linear(rows=512, dtype="bf16", depth=4096, columns=4096):
    return f"""graph (x: {dtype}[{rows}, {depth}], w: {dtype}[{columns}, {depth}], bias: {dtype}[{columns}]) {{
      return gelu(matmul(x, transpose(w, [1, 0])) + bias)
    }}"""


FP8_LINEAR = """graph (x: f8e4m3[512, 4096], w: f8e4m3[4096, 4096], row: f32[512, 1], column: f32[4096]) {
  return cast(matmul(cast(x, f32), cast(transpose(w, [1, 0]), f32)) * row * column, bf16)
}"""
ATTENTION = """graph (q: bf16[32, t, 128], k: bf16[32, t, 128], v: bf16[32, t, 128]) {
  return attention(q, k, v, 0.125, reshape(iota(t, i64), [t, 1]) >= iota(t, i64), cap=30)
}"""
MASKED = """graph (q: bf16[8, t, 64], k: bf16[8, t, 64], v: bf16[8, t, 64], mask: bf16[t, t]) {
  return matmul(softmax(matmul(q, transpose(k, [0, 2, 1])) * 0.125 + mask, axis=-1), v)
}"""
GRAPHS = {"matmul": linear(), "fp8": FP8_LINEAR, "attention": ATTENTION, "masked": MASKED}


def launches(folder):
    return [launch for file in folder.glob("*.json") for launch in json.loads(file.read_text())["launches"]]


def report_of(fusible, graph, *flags):
    fusible("rewrite", graph, "--report", "report.json", *flags)
    return json.loads((fusible.folder / "report.json").read_text())


@pytest.mark.parametrize(
    ("graph", "target", "expected"),
    [
        ("matmul", "sm_90", ["HGMMA", "UTMALDG"]),
        ("fp8", "sm_90", ["QGMMA", "UTMALDG"]),
        ("attention", "sm_90", ["HGMMA", "UTMALDG", "USETMAXREG"]),
        ("masked", "sm_90", ["HGMMA"]),
        ("matmul", "sm_80", ["HMMA", "LDGSTS"]),
        ("attention", "sm_100", ["HMMA", "LDGSTS"]),
        ("matmul", "gfx942", ["v_mfma"]),
        ("attention", "gfx942", ["v_mfma"]),
        ("matmul", "gfx90a", ["v_mfma"]),
        ("matmul", "gfx1100", ["v_wmma"]),
    ],
)
def test_a_core_uses_the_matrix_instructions_in_one_launch_with_no_spills(fusible, write, graph, target, expected):
    fusible("compile", write("graph.fuse", GRAPHS[graph]), "--target", target, "--cores", "always", "-o", "kernels")
    *before, launch = launches(fusible.folder / "kernels")
    assert len(before) == (graph == "masked")  # which sums up the mask's tiles
    assert launch["spilled_bytes"] == 0
    (binary,) = (fusible.folder / "kernels").glob("*.cubin" if target in NVIDIA_TARGETS else "*.hsaco")
    code = instructions(binary)
    assert [name for name in expected if name not in code] == []


@pytest.mark.slow
@pytest.mark.parametrize("target", NVIDIA_TARGETS + AMD_TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_every_case_compiles_with_no_spills(fusible, request, case, target):
    if (case.stem, target) == ("attention_wide", "gfx1100"):
        request.applymarker(pytest.mark.xfail(strict=True, reason="a head of 256 outgrows a 32-lane wave's registers"))
    fusible("compile", case, "--target", target, "--cores", "always", "-o", "kernels")
    assert [each for each in launches(fusible.folder / "kernels") if each["spilled_bytes"] > 0] == []


def test_a_product_that_should_win_is_fused(fusible, write):
    report = report_of(fusible, write("graph.fuse", linear(columns=14336)), "--target", "sm_90")
    assert ([match["rule"] for match in report["matches"]], report["declined"]) == (["matmul_epilogue"], [])


@pytest.mark.parametrize(
    ("graph", "flags", "reason"),
    [
        (linear(), ["--target", "cpu"], "should be faster on the CPU"),
        (linear(), ["--target", "gfx942"], "should be faster on this target"),
        (linear(dtype="f32"), ["--target", "sm_90"], "should be faster in f32"),
        (linear(depth=4097), ["--target", "sm_90"], "for operands of these types and strides"),
        (linear(rows=16384, depth=65536, columns=1152), ["--target", "sm_90"], "a separate epilogue should be faster"),
        (linear(), ["--target", "sm_90", "--numerics", "exact"], "with exact numerics"),
    ],
    ids=["cpu", "amd", "f32", "odd stride", "idle last round", "exact"],
)
def test_a_product_that_should_lose_is_declined_and_its_epilogue_fused(fusible, write, graph, flags, reason):
    report = report_of(fusible, write("graph.fuse", graph), *flags)
    assert [match["rule"] for match in report["matches"]] == ["bias_activation"]
    assert report["declined"] and all(reason in each["reason"] for each in report["declined"])
    forced = report_of(fusible, "graph.fuse", *flags, "--cores", "always")
    assert [match["rule"] for match in forced["matches"]] == ["matmul_epilogue"]


@pytest.mark.parametrize(
    ("shape", "is_causal", "runs"),
    [([1, 32, 4096, 128], "true", True), ([1, 32, 4096, 64], "false", False), ([64, 16, 640, 128], "true", False)],
)
def test_the_hosts_attention_is_replaced_where_ours_should_win_in_every_layer(fusible, write, shape, is_causal, runs):
    graph = f"""import "dialects/aten.fuse"
    graph (q: bf16{shape}, k: bf16{shape}) {{
      first = aten::scaled_dot_product_attention(q, k, k, is_causal={is_causal})
      return aten::scaled_dot_product_attention(first, k, k, is_causal={is_causal})
    }}"""
    report = report_of(fusible, write("graph.fuse", graph), "--target", "sm_90")
    assert [match["rule"] for match in report["matches"]] == ["attention"] * 2 * runs
    assert all(each["reason"].startswith("the platform's attention should be faster") for each in report["declined"])


def test_tuning_needs_the_gpu_itself(fusible, write):
    flags = "--target", "sm_90", "--cores", "always", "--tune", "--simulate"
    assert "cannot be tuned" in fusible("verify", write("graph.fuse", linear(130, depth=64)), *flags, status=2).stderr


def test_the_tile_that_tuning_chose_is_kept_in_the_cache(fusible, write, tmp_path, nvidia_target):
    flags = write("graph.fuse", linear(200, depth=256, columns=512)), "--target", nvidia_target
    flags += "--cores", "always"
    cache = {"FUSIBLE_CACHE_DIR": str(tmp_path / "cache")}
    fusible("compile", *flags, "--tune", "-o", "tuned", env=cache)
    fusible("compile", *flags, "-o", "later", env=cache | {"CUDA_VISIBLE_DEVICES": ""})
    tuned, later = (json.loads(next((tmp_path / name).glob("*.json")).read_text()) for name in ("tuned", "later"))
    assert tuned["launches"] == later["launches"]
    fusible("verify", *flags, "--kernels", "later")


@pytest.mark.parametrize(
    ("result", "rows", "rules"),
    [("y", 8, ["decode_linear"]), ("y", 512, []), ("gelu(y)", 8, ["matmul_epilogue"])],
)
def test_a_product_with_nothing_to_fuse_runs_only_for_few_rows(fusible, write, result, rows, rules):
    text = f"graph (x: bf16[{rows}, 4096], w: bf16[4096, 4096]) {{\n y = matmul(x, transpose(w))\n return {result}\n}}"
    report = report_of(fusible, write("graph.fuse", text), "--target", "sm_90")
    assert [match["rule"] for match in report["matches"]] == rules


def test_top_k_of_one_vocabulary_beats_the_hosts_library(fusible, write):
    text = """graph (x: f32[1, 152000]) @host_products {
      best, _ = top_k(x, 50)
      return softmax(select(x < slice(best, axis=-1, start=49), -inf, x))
    }"""
    report = report_of(fusible, write("graph.fuse", text), "--target", "sm_90")
    assert [match["rule"] for match in report["matches"]] == ["top_k_filter"]
