"""What the commands say of graphs with collectives."""

import json

import pytest

BLOCK = """
graph (x: bf16[t, 64], w: bf16[64], m: bf16[64, 64]) {
  first = all_reduce(x, group="tp")
  y = cast(rms_unit(cast(first, f32), 1e-6), bf16) * w
  sum = all_reduce(matmul(y, m), group="tp") + first
  return cast(rms_unit(cast(sum, f32), 1e-6), bf16) * w
}
"""
BYTES = 512 * 64 * 2
FOUR_RANKS = ["--set", "world_size=4", "--target", "cpu"]


@pytest.fixture
def per_rank(fusible, write):
    def run(graph, *flags):
        fusible("rewrite", write("model.fuse", graph), *FOUR_RANKS, *flags, "--report", "report.json")
        loads = json.loads((fusible.folder / "report.json").read_text()).get("per_rank", {})
        return {when: (load["bytes_sent"], load["bytes_normalized"]) for when, load in loads.items()}

    return run


def test_sharding_sends_as_much_and_normalises_a_share(per_rank):
    assert per_rank(BLOCK, "--dim", "t=512") == {"before": (3 * BYTES, 2 * BYTES), "after": (3 * BYTES, BYTES // 2)}


def test_an_operator_that_takes_a_collective_in_still_sends(per_rank):
    assert per_rank(BLOCK, "--dim", "t=512", "--set", "overlap_collectives=true")["after"] == (3 * BYTES, BYTES // 2)


def test_one_shot_sends_more(per_rank):
    flags = ["--dim", "t=512", "--disable", "sequence_parallel", "--set", "all_reduce_fusion=one_shot"]
    assert per_rank(BLOCK, *flags)["after"] == (6 * BYTES, 2 * BYTES)


def test_symbolic_loads_are_text(per_rank):
    assert per_rank(BLOCK)["before"] == ("384 * t", "256 * t")


def test_a_layer_norm_counts_once(per_rank):
    graph = "graph (x: f32[8, 64], w: f32[64]) { return layer_norm(all_reduce(x), w, w, 1e-5) }"
    assert per_rank(graph) == {"before": (3072, 2048), "after": (3072, 2048)}


def test_a_graph_without_collectives_has_no_loads(per_rank):
    assert per_rank("graph (x: f32[8, 64], w: f32[64]) { return rms_norm(x, w, 1e-5) }") == {}


@pytest.mark.parametrize(
    ("flags", "said"),
    [([], "--assume 't % 4 == 0' --dim t=512: would settle it"), (["--dim", "t=514"], "the guard is false")],
)
def test_why_tells_of_a_token_count_that_may_not_divide(pattern_debug, write, flags, said):
    model = write("model.fuse", BLOCK)
    assert said in pattern_debug("why", model, *FOUR_RANKS, *flags, "--rule", "shard_first_norm").stdout


def test_why_tells_of_a_collective_that_would_pass_another(pattern_debug, write):
    graph = """graph (x: f32[512, 64], y: f32[512, 64], w: f32[64]) {
      first = all_reduce(x)
      second = all_reduce(y)
      return rms_norm(first, w, 1e-6), second
    }"""
    said = pattern_debug("why", write("model.fuse", graph), *FOUR_RANKS, "--rule", "shard_first_norm").stdout
    assert "it would move the collective 'first' past the collective 'second'" in said


def test_a_region_does_not_push_a_collective_past_another(fusible, write):
    graph = """graph (x: f32[8, 64], r: f32[8, 64], w: f32[64]) {
      sum = x + r
      first = all_reduce(sum)
      second = all_reduce(x)
      return first, second, rms_norm(sum, w, 1e-6)
    }"""
    fusible("rewrite", write("model.fuse", graph), *FOUR_RANKS, "-o", "out.fuse")
    text = (fusible.folder / "out.fuse").read_text()
    assert "region" in text
    assert text.index("all_reduce(sum") < text.index("all_reduce(x")


def test_onnx_has_no_operator_for_a_collective(fusible, write):
    error = fusible("rewrite", write("model.fuse", BLOCK), *FOUR_RANKS, "-o", "out.onnx", status=2).stderr
    assert "all_reduce" in error
    assert not (fusible.folder / "out.onnx").exists()
