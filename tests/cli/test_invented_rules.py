"""Each file of examples/rules holds a rule unlike any standard one, and a graph that it turns into one kernel."""

import json
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).resolve().parents[2] / "examples" / "rules").glob("*.fuse"))
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


@each_example
def test_it_is_one_kernel_with_one_launch(fusible, example):
    fusible("rewrite", example, "--target", "sm_90", "--report", "report.json")
    report = json.loads((fusible.folder / "report.json").read_text())
    assert [match["rule"] for match in report["matches"]] == [example.stem]

    fusible("compile", example, "--target", "sm_90", "-o", "kernels")
    [source] = (fusible.folder / "kernels").rglob("*.cu")
    assert source.read_text().count("__global__") == 1


@each_example
@pytest.mark.parametrize("target", [["cpu"], ["sm_90", "--simulate"]], ids=lambda flags: flags[0])
def test_its_kernel_is_right(fusible, example, target):
    output = fusible("verify", example, "--target", *target).stdout
    assert f"kernel {example.stem}" in output
    assert output.endswith("2 passed\n")
