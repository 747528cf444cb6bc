"""patterns/onnxruntime.fuse, judged by ONNX Runtime itself."""

from collections import Counter

import pytest
from onnx_tools import (
    DATA,
    MANIFEST,
    assert_close,
    in_reference,
    in_runtime,
    load,
    model_feed,
    operators,
    rewritten,
    trap_feed,
)

RMS_NORMS = ["SkipSimplifiedLayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization"]
LAYER_NORMS = ["SkipLayerNormalization", "LayerNormalization"]


def for_runtime(fusible, model):
    """ONNX's checker does not know the operators that ONNX Runtime adds to the default domain."""
    return rewritten(fusible, model, "-p", "onnxruntime", check=False)


@pytest.mark.parametrize("name", [name for name, entry in MANIFEST.items() if entry["dtype"] != "bfloat16"])
def test_every_norm_and_gelu_becomes_one_operator(fusible, name):
    path = DATA / "models" / name
    model, _ = for_runtime(fusible, path)
    counts, truth = Counter(operators(model)), MANIFEST[name]["ground_truth"]
    assert sum(counts[op] for op in RMS_NORMS) == truth["rms_norms"]
    assert sum(counts[op] for op in LAYER_NORMS) == truth["layer_norms"]
    assert counts["ReduceMean"] == counts["Erf"] == 0
    assert not model.functions

    feed = model_feed(MANIFEST[name], {"batch": 3, "sequence": 19, "past": 4, "total": 23})
    assert_close(in_runtime(model, feed), in_runtime(load(path), feed))
    assert for_runtime(fusible, model) == (model, [])


@pytest.mark.parametrize(
    "name, expected",
    [
        ("cast_before_weight", ["SimplifiedLayerNormalization", "Mul"]),
        ("mixed_dtype_weight", ["Cast", "Add", "SimplifiedLayerNormalization", "Cast"]),
        ("default_attributes_omitted", ["SkipLayerNormalization"]),
        ("multi_output_cycle", ["SkipSimplifiedLayerNormalization", "ReduceMax", "Mul"]),
        ("wrong_axis_rmsnorm", None),
        ("keepdims_zero_layernorm", None),
        ("overridable_initializer_epsilon", None),
        ("bias_not_per_column", None),
    ],
)
def test_only_what_means_the_same_is_replaced(fusible, name, expected):
    path = DATA / "traps" / f"{name}.onnxtxt"
    original = load(path)
    model, _ = for_runtime(fusible, path)
    assert [op for op in operators(model) if op not in ("Constant", "Expand")] == (expected or operators(original))
    feed = trap_feed(path)
    assert_close(in_runtime(model, feed), in_reference(original, feed))


def test_layer_norms_can_be_kept_from_the_runtimes_one_pass_variance(fusible):
    path = DATA / "traps" / "variance_cancellation.onnxtxt"
    model, _ = rewritten(fusible, path, "-p", "onnxruntime", "--disable", "layer_norms", check=False)
    assert_close(in_runtime(model, trap_feed(path)), in_reference(load(path), trap_feed(path)))
