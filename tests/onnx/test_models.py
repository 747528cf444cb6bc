"""Exports of real architectures, against the counts of their PyTorch modules and the outputs of the peers."""

import pytest
from onnx_tools import (
    DATA,
    MANIFEST,
    assert_close,
    in_fusible,
    in_reference,
    in_runtime,
    load,
    model_feed,
    rewritten,
    uses,
)

# The models were traced at batch 2, sequence 7 and past 5.
SIZES = [
    {"batch": 3, "sequence": 19, "past": 4, "total": 23},
    {"batch": 1, "sequence": 1, "past": 9, "total": 10},
]

# Between two implementations of a whole model. export.py holds ONNX Runtime and PyTorch to the same.
MODEL_TOLERANCE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}

each_model = pytest.mark.parametrize("name", MANIFEST)


def in_peer(name, model, feed):
    """ONNX Runtime has no bf16 kernels for the CPU."""
    return (in_reference if MANIFEST[name]["dtype"] == "bfloat16" else in_runtime)(model, feed)


def assert_names_kept(before, after):
    for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string", "metadata_props"):
        assert getattr(after, field) == getattr(before, field)
    for field in ("name", "input", "output", "doc_string", "metadata_props"):
        assert getattr(after.graph, field) == getattr(before.graph, field)
    assert all(opset in after.opset_import for opset in before.opset_import)
    originals = {node.name: node for node in before.graph.node}
    for node in after.graph.node:
        if node.name and node.domain != "fusible":
            assert (node.op_type, node.attribute) == (originals[node.name].op_type, originals[node.name].attribute)
    weights = {tensor.name: tensor for tensor in before.graph.initializer}
    assert all(tensor == weights[tensor.name] for tensor in after.graph.initializer)


@each_model
def test_every_norm_and_gate_is_fused_and_the_model_stays_the_same(fusible, name):
    path = DATA / "models" / name
    original = load(path)
    model, matches = rewritten(fusible, path, "--target", "cpu")

    truth, used = MANIFEST[name]["ground_truth"], uses(matches)
    assert used["rms_norm"] == truth["rms_norms"]
    assert used["layer_norm"] == truth["layer_norms"]
    assert used["gated_activation"] == truth["gated_mlps"]
    calls = [node for node in model.graph.node if node.domain == "fusible"]
    assert len(calls) == sum(match["action"] == "fuse" for match in matches)

    assert_names_kept(original, model)
    for sizes in SIZES:
        feed = model_feed(MANIFEST[name], sizes)
        assert_close(in_peer(name, model, feed), in_peer(name, original, feed))

    again, matches = rewritten(fusible, fusible.folder / "rewritten.onnx", "--target", "cpu", output="again.onnx")
    assert matches == []
    assert again == model


@each_model
@pytest.mark.parametrize("target", ["cpu", "sm_90", "gfx942"])
def test_every_attention_block_is_fused(fusible, name, target):
    _, matches = rewritten(fusible, DATA / "models" / name, "--target", target, check=False)
    assert uses(matches)["attention"] == MANIFEST[name]["ground_truth"]["attention_blocks"]


@each_model
def test_kernels_give_the_outputs_at_other_sizes(fusible, name):
    path = DATA / "models" / name
    tolerance = MODEL_TOLERANCE[MANIFEST[name]["dtype"]]
    for sizes in SIZES:
        feed = model_feed(MANIFEST[name], sizes)
        assert_close(in_fusible(fusible, path, feed), in_peer(name, load(path), feed), tolerance)


@pytest.mark.parametrize("name", ["llama_legacy14_f16.onnx", "llama_kv_dynamo18_f32.onnx"])
@pytest.mark.parametrize("between", ["model.onnxtxt", "model.fuse"])
def test_a_rewritten_model_is_read_back_from_text(fusible, name, between):
    path = DATA / "models" / name
    fusible("rewrite", path, "-o", between, "--target", "cpu")
    model, matches = rewritten(fusible, fusible.folder / between, "--target", "cpu")
    assert matches == []

    feed = model_feed(MANIFEST[name], SIZES[0])
    expected = in_runtime(load(path), feed)
    # A .fuse graph has no weights, so they become inputs.
    weights = {tensor.name: tensor for tensor in load(path).graph.initializer}
    model.graph.initializer.extend(weights[info.name] for info in model.graph.input if info.name not in feed)
    assert_close(in_runtime(model, feed), expected)
