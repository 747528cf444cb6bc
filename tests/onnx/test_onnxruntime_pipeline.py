"""patterns/onnxruntime.fuse, judged by ONNX Runtime itself."""

from collections import Counter

import pytest
from onnx_tools import (
    DATA,
    MANIFEST,
    assert_close,
    in_runtime,
    load,
    model_feed,
    operators,
    rewritten,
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
