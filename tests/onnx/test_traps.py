"""Small graphs on which a careless fuser gives wrong numbers. The first line of each file says what is at stake."""

import pytest
from onnx_tools import DATA, assert_close, in_fusible, in_reference, load, random_feed, rewritten, trap_feed, uses

TRAPS = sorted((DATA / "traps").glob("*.onnxtxt"))

# What the first line asks for: for each region, an op that it must use and the nodes that it must cover.
NORM = {"sq", "ms", "shifted", "root", "unit", "y"}
MUST_FUSE = {
    "all_zero_row_quantise": [("quantize_per_token", {"mag", "peak", "safe", "scale", "ratio", "q"})],
    "attention_scaled_by_division": [("attention", {"raw", "scores", "masked", "p", "y"})],
    "back_to_back_matches": [("rms_norm", {"sq1", "unit1", "mid"}), ("rms_norm", {"sq2", "unit2", "y"})],
    "baseline_rmsnorm": [("rms_norm", NORM)],
    "cast_before_weight": [("rms_norm", NORM | {"wide", "narrow"})],
    "default_attributes_omitted": [("layer_norm", {"total", "y"})],
    "duplicate_nodes": [("rms_norm", NORM | {"wide"})],
    "dynamic_shapes_gated_silu": [("gated_activation", {"sig", "act", "prod"})],
    "epsilon_first_operand": [("rms_norm", NORM)],
    "gemm_alpha_beta": [("relu", {"lin", "y"})],
    "kernel_reuse_different_constants": [("rms_norm", {"root1", "y"}), ("rms_norm", {"root2", "z"})],
    "largest_match_wins": [("gelu_tanh", {"prod", "lin", "y"})],
    "names_and_metadata": [("silu", {"block.0/act/sigmoid", "block.0/act/mul"})],
    "nan_stays_in_its_row": [("rms_norm", NORM)],
    "non_contiguous_input": [("rms_norm", NORM)],
    "odd_hidden_size": [("rms_norm", NORM | {"wide", "scaled"})],
    "odd_spelling_rmsnorm": [("rms_norm", {"sq", "shifted", "inv", "unit", "y"})],
    "operand_order_mask_first": [("softmax", {"scores", "masked", "y"})],
    "variance_cancellation": [("layer_norm", NORM - {"ms"} | {"total", "mean", "centred", "spread", "scaled"})],
    "wave64_reduction": [("rms_norm", NORM)],
    "zero_rows": [("gated_activation", {"sig", "act", "y"})],
}
MUST_NOT_USE = {
    "broadcast_scale_grows_output": "rms_norm",
    "exponent_not_two": "rms_unit",
    "keepdims_zero_layernorm": "layer_unit",
    "wrong_axis_rmsnorm": "rms_unit",
    "wrong_axis_softmax": "attention",
}


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_trap(fusible, path):
    original = load(path)
    feed = trap_feed(path)
    expected = in_reference(original, feed)

    model, matches = rewritten(fusible, path, "--target", "cpu")
    assert model.graph.input == original.graph.input
    assert model.graph.output == original.graph.output
    assert_close(in_reference(model, feed), expected)
    if path.stem != "intermediate_used_in_if_body":  # `run` does not evaluate an If
        assert_close(in_fusible(fusible, path, feed), expected)

    if path.stem in MUST_FUSE:
        regions = [match for match in matches if match["action"] == "fuse"]
        assert len(regions) == len(MUST_FUSE[path.stem])
        for op, nodes in MUST_FUSE[path.stem]:
            assert any(op in region["uses"] and nodes <= set(region["nodes"]) for region in regions), regions
    assert MUST_NOT_USE.get(path.stem) not in uses(matches)


def test_a_sum_that_the_weight_is_computed_from_stays_outside_the_norm(fusible):
    _, matches = rewritten(fusible, DATA / "traps" / "multi_output_cycle.onnxtxt")
    assert [set(match["nodes"]) for match in matches] == [NORM]


def test_names_and_metadata_are_kept_and_the_replaced_nodes_recorded(fusible):
    model, _ = rewritten(fusible, DATA / "traps" / "names_and_metadata.onnxtxt", output="out.onnxtxt")
    assert (model.producer_name, model.doc_string) == ("example", "keep this text")
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("labels", "a,b,c")]
    call, other = model.graph.node
    assert call.attribute[0].strings == [b"block.0/act/sigmoid", b"block.0/act/mul"]
    assert (other.name, other.output) == ("block.0/other", ["fused_0"])


def test_an_epsilon_that_is_not_given_has_its_stored_value(fusible):
    path = DATA / "traps" / "overridable_initializer_epsilon.onnxtxt"
    feed = random_feed(load(path))
    assert_close(in_fusible(fusible, path, feed), in_reference(load(path), feed))
