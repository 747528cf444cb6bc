"""What the real compilers make of the generated source, for each GPU target."""

import itertools
import json
import re
from pathlib import Path

import pytest
from kernel_samples import AMD_TARGETS, DATA, NVIDIA_TARGETS, instructions

TARGETS = NVIDIA_TARGETS + AMD_TARGETS
GRAPHS = sorted(DATA.glob("models/*.onnx")) + sorted(DATA.glob("traps/*.onnxtxt"))
BENCH_GRAPHS = Path(__file__).resolve().parents[2] / "bench/graphs"
ALWAYS_COMPILED = {
    "llama_dynamo18_bf16": "sm_80",
    "variance_cancellation": "sm_90",
    "softmax_masked_rows": "sm_100",
    "odd_hidden_size": "gfx90a",
    "power_of_two_group_scale": "gfx942",
    "all_zero_row_quantise": "gfx950",
    "non_contiguous_input": "gfx1100",
}
ALWAYS_SIMULATED = {"odd_hidden_size": "sm_90", "wave64_reduction": "gfx942", "softmax_masked_rows": "gfx1100"}


def pairs(sample):
    """Every graph with each of the sample's targets. All but the sample's own pairs are slow tests."""
    for graph, target in itertools.product(GRAPHS, sample.values()):
        marks = [] if sample.get(graph.stem) == target else [pytest.mark.slow]
        yield pytest.param(graph, target, id=f"{graph.stem}-{target}", marks=marks)


def binary_for(fusible, graph, target):
    fusible("compile", graph, "--target", target, "-o", target)
    (binary,) = (fusible.folder / target).glob("*.cubin" if target in NVIDIA_TARGETS else "*.hsaco")
    return binary


@pytest.mark.parametrize(("graph", "target"), list(pairs(ALWAYS_COMPILED)))
def test_kernels_compile_with_no_spills(fusible, graph, target):
    fusible("compile", graph, "--target", target, "-o", "kernels")
    kernels = [json.loads(file.read_text()) for file in (fusible.folder / "kernels").glob("*.json")]
    assert kernels or graph.stem not in ALWAYS_COMPILED
    for kernel in kernels:
        for launch in kernel["launches"]:
            assert launch["registers"] > 0 and launch["spilled_bytes"] == 0, kernel["name"]


@pytest.mark.parametrize(("graph", "target"), list(pairs(ALWAYS_SIMULATED)))
def test_kernels_are_right_in_the_simulator(fusible, graph, target):
    table = fusible("verify", graph, "--target", target, "--simulate", timeout=600).stdout
    assert "\nkernel " in table or graph.stem not in ALWAYS_SIMULATED


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("graph", ["add_rms_norm", "silu_gate"])
def test_every_access_to_memory_is_16_bytes(fusible, graph, target):
    code = instructions(binary_for(fusible, BENCH_GRAPHS / f"{graph}.fuse", target))
    if target in NVIDIA_TARGETS:
        reads, writes, wide = r"\bLD[GL]?\.\S+", r"\bST[GL]?\.\S+", r"\.128"
    else:
        reads, writes, wide = (
            *(rf"\b(?:global|flat|scratch|buffer)_{way}\w+" for way in ("load", "store")),
            r"dwordx4|b128",
        )
    for pattern in reads, writes:
        accesses = re.findall(pattern, code)
        assert accesses and [access for access in accesses if not re.search(wide, access)] == []


@pytest.mark.parametrize(
    ("target", "dtype", "instruction", "is_used"),
    [
        ("sm_90", "f8e4m3", "F2FP.SATFINITE.E4M3", True),
        ("sm_80", "f8e4m3", "E4M3", False),
        ("gfx942", "f8e4m3fnuz", "v_cvt_pk_fp8_f32", True),
        ("gfx942", "f8e5m2fnuz", "v_cvt_pk_bf8_f32", True),
        ("gfx942", "f8e4m3", "fp8_f32", False),  # there the instruction would give the other format's bits
        ("gfx950", "f8e4m3", "v_cvt_pk_fp8_f32", True),
        ("gfx950", "f8e4m3fnuz", "fp8_f32", False),
        ("gfx950", "bf16", "v_cvt_pk_bf16_f32", True),
        ("gfx90a", "f8e4m3fnuz", "fp8_f32", False),
        ("gfx1100", "f8e4m3", "fp8_f32", False),
    ],
)
def test_a_chip_converts_only_its_own_formats_in_hardware(fusible, write, target, dtype, instruction, is_used):
    cast = f"cast(x, {dtype}{', saturate=true' if 'f8' in dtype else ''})"
    graph = write("cast.fuse", f"graph (x: f32[t, 1024]) {{ region narrow(x) {{ y = {cast} return y }} return y }}")
    assert (instruction in instructions(binary_for(fusible, graph, target))) == is_used
