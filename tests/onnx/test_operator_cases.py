"""ONNX's own operator tests, from the installed package. FUSIBLE_ALL_CASES=1 runs all in place of a sample."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
from onnx_tools import read_tensors, rewritten

ALL_CASES = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data" / "node").glob("test_*"))
CASES = ALL_CASES if os.environ.get("FUSIBLE_ALL_CASES") else ALL_CASES[::24]


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_right(actual, expected):
    """With the tolerance of ONNX's own test runner."""
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = 2**-6 if want.dtype.name == "bfloat16" else 1e-3
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol=rtol, atol=1e-7)


def is_accepted(fusible, case):
    """Checks `rewrite` and `run` on one case."""
    path, data = case / "model.onnx", case / "test_data_set_0"
    original = onnx.load(path)
    model, _ = rewritten(fusible, path, "--target", "cpu", check=is_valid(original))
    assert (model.graph.input, model.graph.output) == (original.graph.input, original.graph.output)

    done = fusible("run", path, "--target", "cpu", "--inputs", data, "--outputs", case.name, status=None)
    if done.returncode == 0:
        assert_right(read_tensors(fusible.folder / case.name, "output"), read_tensors(data, "output"))
    else:
        assert done.returncode == 2
        operators = set(re.findall(r'op_type: "(\w+)"', str(original.graph)))  # those in bodies too
        assert operators & set(re.findall(r"\w+", done.stderr)), done.stderr
    return done.returncode == 0


def test_run_is_right_on_what_it_accepts_and_names_the_operator_of_the_rest(fusible, subtests):
    accepted = 0
    for case in CASES:
        with subtests.test(case.name):
            accepted += is_accepted(fusible, case)
    print(f"accepted {accepted} of {len(CASES)}")
    assert CASES, "the installed ONNX has no operator tests"
    assert accepted >= 0.7 * len(CASES)
