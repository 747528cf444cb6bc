"""Models with nodes that Fusible does not understand, whose results have sizes that nothing explains."""

import numpy as np
import pytest
from onnx_tools import (
    assert_close,
    in_fusible,
    in_runtime,
    operators,
    parse,
    random_feed,
    rewritten,
    saved,
    write_inputs,
)


@pytest.mark.parametrize(
    ("node", "opset"),
    [("Softmax<axis = 1>(x)", 11), ("LogSoftmax(x)", 11), ("Hardmax<axis = 0>(x)", 12), ("PRelu(x, x)", 6)],
)
def test_an_operator_that_meant_something_else_is_not_run_as_todays(fusible, node, opset):
    original = parse(f"g (float[2,3,4] x) => (float[2,3,4] y) {{ y = {node} }}", opset)
    assert rewritten(fusible, original)[0].graph.node == original.graph.node
    write_inputs(fusible.folder / "in", random_feed(original))
    fusible("rewrite", saved(fusible, original), "-o", "graph.fuse")
    for model in ["model.onnx", "graph.fuse"]:
        refusal = fusible("run", model, "--inputs", "in", "--outputs", "out", status=2)
        assert f"onnx::{original.graph.node[0].op_type} has no known meaning" in refusal.stderr
    assert "means something else" in fusible("rewrite", "graph.fuse", "-o", "new.onnx", status=2).stderr


def test_an_old_operator_that_means_the_same_runs(fusible):
    original = parse("g (float[2,4] x) => (float[2,4] y) { r = Relu(x)  y = Softmax(r) }", 6)
    feed = random_feed(original)
    powers = np.exp(np.maximum(feed["x"], 0))
    assert_close(in_fusible(fusible, original, feed), [powers / powers.sum(-1, keepdims=True)])


def test_a_rewrite_that_only_redirects_a_result_reaches_a_rewritten_model(fusible, write):
    original = parse(
        "g (float[4] x) => (float[4] p, float[4] y) { p, q = acme.Two(x)  y = Erf(q) }", domains=["acme", "fusible"]
    )
    rules = """extern op acme::Two(x: T[..]) -> (T[..], T[..])
    rule second_is_input { match p, q = acme::Two(x)  rewrite q -> x }"""
    model, _ = rewritten(fusible, original, "-p", write("rules.fuse", rules), check=False)
    assert [list(node.input) for node in model.graph.node] == [["x"], ["x"]]


def test_an_operator_that_onnx_withdrew_passes_through(fusible):
    original = parse(
        "g (float[1,4,3] x, float[2] w) => (float[1,4,3] y) { y = GroupNormalization<num_groups = 2>(x, w, w) }"
    )
    model, _ = rewritten(fusible, original, check=False)
    assert operators(model) == ["GroupNormalization"]


def convolutions(count):
    """Each keeps its length, which the model does not say."""
    layers = "".join(
        f"c{i} = Conv<pads = [1, 1]>(h{i}, w)  s{i} = Sigmoid(c{i})  a{i} = Mul(c{i}, s{i})\n"
        f"h{i + 1} = Mul(a{i}, h{i})\n"
        for i in range(count)
    )
    return parse(f"g (float[1,2,T] h0, float[2,2,3] w) => (float[1,2,U] y) {{ {layers} y = Identity(h{count}) }}")


def test_sizes_that_must_agree_are_found_however_many_they_are(fusible):
    table = fusible("verify", saved(fusible, convolutions(20)), "--target", "cpu").stdout
    assert table.endswith("2 passed\n")


def test_kernels_are_checked_in_a_model_that_does_not_run_on_invented_results(fusible):
    original = parse(
        """g (float[1,2,T] x, float[2,2,3] w) => (float[1,2,U] z) <float hundred = {100}> {
          s = Sigmoid(x)  a = Mul(x, s)  h = Mul(a, x)  y = Conv<pads = [1, 1]>(h, w)
          e = Exp(y)  far = Add(e, hundred)  at = Cast<to = 7>(far)  z = GatherElements<axis = 2>(y, at)
        }"""
    )
    done = fusible("verify", saved(fusible, original), "--target", "cpu")
    assert done.stdout.endswith("1 passed, 1 not checked\n")
    assert "out of range" in done.stdout


def test_regions_whose_sizes_broadcast_are_read_back_whole(fusible, write):
    graph = """graph (a: f32[n, t, 8], b: f32[m, s, 8], c: f32[k, u, 8], w: f32[4, 4]) {
      return relu(matmul(reshape(a + b + c, [-1, t, 4]), w))
    }"""
    model, matches = rewritten(fusible, fusible.folder / write("graph.fuse", graph))
    assert [match["rule"] for match in matches] == ["matmul_epilogue"]
    feed = random_feed(model, {"m": 1, "u": 1})
    expected = np.maximum((feed["a"] + feed["b"] + feed["c"]).reshape(-1, 3, 4) @ feed["w"], 0)
    assert_close(in_runtime(model, feed), [expected])
    assert rewritten(fusible, model) == (model, [])
    assert "@opaque" not in fusible("print", "rewritten.onnx").stdout


def test_bench_and_suggest_choose_sizes_that_fit(fusible, pattern_debug, write):
    graph = write(
        "graph.fuse",
        "graph (a: f32[n, 8], b: f32[4 * m, 8]) { return silu(a) * b, exp(exp(a + b)) }",
    )
    assert "gated_activation" in fusible("bench", graph, "--target", "cpu").stdout
    assert "Saves" in pattern_debug("suggest", graph).stdout
