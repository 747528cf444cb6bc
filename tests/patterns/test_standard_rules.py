"""The `test` blocks of the standard rules say what matches. Here their graphs also run against the reference."""

import re
from pathlib import Path

import pytest

PATTERNS = Path(__file__).resolve().parents[2] / "patterns"
TEST = re.compile(r'^test "(?P<name>.*?)" \{\n(?P<settings>.*?)^  (?P<graph>graph .*?^  \})\n', re.M | re.S)
FILES = re.findall(r'^import "(.*)"', (PATTERNS / "standard.fuse").read_text(), re.M)
GRAPHS = {
    f"{file.removesuffix('.fuse')}: {test['name']}": test
    for file in FILES
    for test in TEST.finditer((PATTERNS / file).read_text())
    if not re.search(r"vllm::|_scaled_mm", test["graph"])  # operators that the reference cannot evaluate
}
SIMULATED = {
    "norm: Gemma's norms on both sides of the add, with weights less one": "sm_90",
    "norm_quant: groups of 64 whose scales are rounded up to powers of two": "sm_90",
    "norm_quant: a scale for each token, with an upper bound, in AMD's fp8": "gfx942",
    "norm_quant: nvfp4": "sm_100",
    "norm_neighbours: add, norm and pad, with a router": "gfx950",
    "rope: normed heads of a size that is no power of two": "gfx942",
    "rope: keys and values go to their slots": "sm_90",
    "all_reduce: eight buffers, the add, the norm and the quantiser in one kernel": "sm_90",
}


def verify(fusible, write, test, *flags):
    options = re.findall(r"option (\w+) = (.*)", test["settings"])
    settings = [f"--set={name}={value}" for name, value in options]
    return fusible("verify", write("model.fuse", test["graph"]), "--trials=1", *settings, *flags).stdout


def test_the_rules_match_as_their_tests_say(fusible):
    written = sum(len(re.findall(r"^test ", (PATTERNS / file).read_text(), re.M)) for file in FILES)
    assert f"{written} passed, 0 failed" in fusible("test", "--no-std", PATTERNS / "standard.fuse").stdout


@pytest.mark.parametrize("name", GRAPHS)
def test_kernels_are_right_on_the_cpu(fusible, write, name):
    assert "not checked" not in verify(fusible, write, GRAPHS[name], "--target=cpu")


@pytest.mark.parametrize(("name", "target"), SIMULATED.items())
def test_kernels_are_right_on_a_simulated_gpu(fusible, write, name, target):
    assert "not checked" not in verify(fusible, write, GRAPHS[name], f"--target={target}", "--simulate")
