"""What a model holds besides the fused nodes comes out as it went in."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_tools import assert_close, in_fusible, in_runtime, operators, parse, random_feed, rewritten, uses

GATE = "s = Sigmoid(x)  a = Mul(x, s)  g = Mul(a, u)"


def checked(fusible, original, *flags, feed=None, **options):
    """Rewrites the model, and sees that its outputs stay and that a second rewrite changes nothing."""
    model, matches = rewritten(fusible, original, *flags, **options)
    feed = random_feed(original) | (feed or {})
    assert_close(in_runtime(model, feed), in_runtime(original, feed))
    assert rewritten(fusible, model, *flags, **options) == (model, [])
    return model, uses(matches)


@pytest.mark.parametrize("opset", [7, 13, 17, 18, 23, 24])
def test_a_region_is_a_function_in_the_models_opset(fusible, opset):
    mean = "ReduceMean(square, axes)" if opset >= 18 else "ReduceMean<axes = [1]>(square)"
    original = parse(
        f"""g (float[T,4] x, float[4] w) => (float[T,4] y) <float eps = {{1e-5}}, int64[1] axes = {{1}}> {{
          square = Mul(x, x)  mean = {mean}  shifted = Add(mean, eps)  root = Sqrt(shifted)
          unit = Div(x, root)  y = Mul(unit, w)
        }}""",
        opset,
    )
    model, used = checked(fusible, original)
    assert used["rms_norm"] == 1
    assert [node.domain for node in model.graph.node] == ["fusible"]
    assert [(entry.domain, entry.version) for entry in model.functions[0].opset_import] == [("", opset)]


def test_an_old_model_takes_new_nodes_and_its_initializers_stay_constants(fusible):
    original = parse(
        """g (float[T,4] x, float[4] w, float n, float eps) => (float[T,4] y)
        <float[4] w = {1, 2, 3, 4}, float n = {4}, float eps = {1e-5}> {
          square = Mul(x, x)  total = ReduceSum<axes = [1]>(square)  mean = Div(total, n)
          shifted = Add(mean, eps)  root = Sqrt(shifted)  unit = Div(x, root)  y = Mul(unit, w)
        }""",
        opset=9,
    )
    original.ir_version = 3
    model, used = checked(fusible, original)
    assert used["rms_norm"] == 1
    assert [info.name for info in model.graph.input] == ["x"]


def test_a_range_of_axes_is_known(fusible):
    original = parse(
        """g (float[2,3,4] x) => (float[2,1,1] y) <int64 one = {1}> {
          size = Shape(x)  rank = Size(size)  axes = Range(one, rank, one)  y = ReduceMean(x, axes)
        }"""
    )
    feed = random_feed(original)
    assert_close(in_fusible(fusible, original, feed), in_runtime(original, feed))


def test_an_opset_of_the_future_passes_through(fusible):
    original = parse(f"g (float[2,4] x, float[2,4] u) => (float[2,4] y) {{ {GATE} y = Unheard<k = 1>(g) }}", 99)
    model, matches = rewritten(fusible, original, check=False)
    assert uses(matches)["gated_activation"] == 1
    assert model.graph.node[-1] == original.graph.node[-1]
    assert model.opset_import[0].version == 99


def test_regions_of_one_form_share_a_function(fusible):
    original = parse(
        f"""g (float[T,4] x, float[T,4] u) => (float[T,4] y) {{
          {GATE}  s2 = Sigmoid(g)  a2 = Mul(g, s2)  y = Mul(a2, u)
        }}"""
    )
    model, _ = checked(fusible, original)
    assert (len(model.graph.node), len(model.functions)) == (2, 1)


def test_an_unknown_operator_is_kept_whole_and_fusion_goes_on_after_it(fusible):
    original = parse(
        f"""g (float[T,4] input, float[T,4] u) => (float[T,4] g) <float[T,4] x> {{
          [mine] x, "", spare = acme.Mystery<n = 3, f = 0.1, s = "é", t = float[2] {{1, 2}}, l = [1, 2]>(input, "", u)
          {GATE}
        }}""",
        domains=["acme"],
    )
    original.graph.node[0].doc_string = "kept"
    original.graph.node[0].metadata_props.add(key="line", value="7")
    for output in ("out.onnx", "out.onnxtxt"):
        model, matches = rewritten(fusible, original, output=output)
        assert uses(matches)["gated_activation"] == 1
        assert model.graph.node[0].attribute == original.graph.node[0].attribute
    assert rewritten(fusible, original)[0].graph.node[0] == original.graph.node[0]


def test_operators_that_no_rule_takes_stay_as_they_were_written(fusible):
    original = parse(
        """g (float[T,4] x, float[4,4] m, float[4] b) => (float[T,2] low, float[T,2] high, int64[2] size) {
          [gemm] product = Gemm<alpha = 0.5, transB = 1>(x, m, b)
          limit = Constant<value_float = 0.5>()
          [clip] clipped = Clip(product, "", limit)
          [split] low, high = Split<axis = 1, num_outputs = 2>(clipped)
          [shape] size = Shape(low)
        }"""
    )
    assert checked(fusible, original, "--no-std")[0].graph == original.graph


def test_a_size_read_off_a_value_inside_a_region_is_rebuilt(fusible):
    original = parse(
        f"""g (float[B,T,4] x, float[B,T,4] u) => (float[B,T,4] g, float[B,T,4] zeros) {{
          {GATE}  size = Shape(s)  zeros = ConstantOfShape(size)
        }}"""
    )
    model, _ = checked(fusible, original)
    (call,) = [node for node in model.graph.node if node.domain == "fusible"]
    assert call.output == ["g"]


def test_a_loop_body_keeps_the_value_that_it_reads(fusible):
    original = parse(
        f"""g (float[2,4] x, float[2,4] u, int64 n) => (float[2,4] y) {{
          {GATE}
          y = Loop(n, "", g) <body = step (int64 i, bool go, float[2,4] held) => (bool again, float[2,4] next) {{
            again = Identity(go)
            next = If(go) <then_branch = more () => (float[2,4] t) {{ t = Add(held, s) }},
                           else_branch = stop () => (float[2,4] e) {{ e = Identity(held) }}>
          }}>
        }}"""
    )
    model, used = checked(fusible, original, feed={"n": np.array(3)})
    assert used["gated_activation"] == 1
    assert model.graph.node[-1] == original.graph.node[-1]


def test_rules_see_through_a_models_own_functions(fusible):
    original = parse(
        """g (float[T,4] x, float[T,4] u) => (float[T,4] y) {
          a = local.Silu(x)  g = Mul(a, u)  y = local.Leak<slope = 0.3>(g)
        }
        <domain: "local", opset_import: ["" : 18]> Silu (v) => (r) { s = Sigmoid(v)  r = Mul(v, s) }
        <domain: "local", opset_import: ["" : 18]> Leak <slope> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }
        """,
        domains=["local"],
    )
    model, used = checked(fusible, original)
    assert used["gated_activation"] == 1
    assert model.graph.node[-1] == original.graph.node[-1]
    feed = random_feed(original)
    assert_close(in_fusible(fusible, original, feed), in_runtime(original, feed))


def test_nodes_out_of_order_are_sorted(fusible):
    original = parse("g (float[4] x) => (float[4] y) { y = Neg(e)  e = Exp(x) }")
    assert operators(checked(fusible, original)[0]) == ["Exp", "Neg"]


def test_outputs_may_be_inputs_weights_and_each_other(fusible):
    original = parse(
        """g (float[4] x) => (float[4] x, float[2] w, float[4] a, float[4] b, float[4] c) <float[2] w = {1, 2}> {
          a = Exp(x)  b = Exp(x)  c = Identity(x)
        }"""
    )
    assert checked(fusible, original)[0].graph.output == original.graph.output


def test_random_draws_are_not_merged(fusible):
    original = parse(
        "g (float[4] x) => (float[4] y) { a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b) }"
    )
    assert rewritten(fusible, original)[0].graph == original.graph


def test_a_fixed_size_shows_in_the_inputs(fusible):
    original = parse(f"g (float[T,4] x, float[T,4] u) => (float[T,4] g) {{ {GATE} }}")
    model, _ = rewritten(fusible, original, "--dim", "T=5")
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 5


@pytest.mark.parametrize("code", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "INT8", "UINT64"])
def test_text_keeps_every_bit_of_a_tensor(fusible, code):
    element = getattr(TensorProto, code)
    array = (np.random.default_rng(0).random(7) * 7).astype(helper.tensor_dtype_to_np_dtype(element))
    output = helper.make_tensor_value_info("w", element, [7])
    graph = helper.make_graph([], "g", [], [output], [numpy_helper.from_array(array, "w")])
    rewritten(fusible, helper.make_model(graph), output="model.onnxtxt")
    model, _ = rewritten(fusible, fusible.folder / "model.onnxtxt")
    assert numpy_helper.to_array(model.graph.initializer[0]).tobytes() == array.tobytes()


def test_an_operator_that_a_rule_builds_is_a_node_of_its_domain(fusible, write):
    rules = write(
        "mine.fuse",
        """
        extern op acme::Gate(x: T[..], up, kind: string, scale: float, sizes: ints) -> T[..]
        rule mine {
          match y = silu(x) * up
          rewrite y -> acme::Gate(x, up, kind="silu", scale=1, sizes=[shape(x, -1), 2])
        }
        """,
    )
    model, _ = rewritten(fusible, parse(f"g (float[T,4] x, float[T,4] u) => (float[T,4] g) {{ {GATE} }}"), "-p", rules)
    (node,) = model.graph.node
    assert (node.domain, node.op_type, node.input, node.output) == ("acme", "Gate", ["x", "u"], ["g"])
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    assert attributes == {"kind": b"silu", "scale": 1.0, "sizes": [4, 2]}
    assert isinstance(attributes["scale"], float)
    assert helper.make_opsetid("acme", 1) in model.opset_import


def test_a_meaning_lets_rules_fuse_a_foreign_operator(fusible, write):
    rules = write("mine.fuse", "extern op acme::Swish(x) = silu(x)")
    original = parse(
        "g (float[T,4] x, float[T,4] u) => (float[T,4] y) { a = acme.Swish(x)  y = Mul(a, u) }", 18, ["acme"]
    )
    _, matches = rewritten(fusible, original, "-p", rules)
    assert uses(matches)["gated_activation"] == 1
    feed = random_feed(original)
    expected = feed["x"] / (1 + np.exp(-feed["x"])) * feed["u"]
    assert_close(in_fusible(fusible, original, feed, "-p", rules), [expected])


# What a rule may build from x: f32[t, 4], and the same in NumPy.
BUILT = {
    "rem(x, 0.3) + min(x, 0) + max(x, 1)": lambda x: np.fmod(x, 0.3) + np.minimum(x, 0) + np.maximum(x, 1),
    "select(x != 0, exp2(x), log2(abs(x)))": np.exp2,
    "x - mean(x, axis=0) + sum(x, axis=-1)": lambda x: x - x.mean(0) + x.sum(-1, keepdims=True),
    "broadcast(reduce_max(x, axis=-1), shape(x))": lambda x: np.broadcast_to(x.max(-1, keepdims=True), x.shape),
    "reshape(transpose(x, [1, 0]), shape(x))": lambda x: x.T.reshape(x.shape),
    "slice(x, axis=0, start=-1, stop=-t - 1, step=-1)": lambda x: x[::-1],
    "x + sum(slice(x, axis=0, start=-2, step=-1), axis=0)": lambda x: x + x[-2::-1].sum(0),
    "x + sum(slice(x, axis=0, start=-7, step=-1), axis=0)": lambda x: x,
    "slice(pad(x, axis=0, before=t // 2, after=0, value=7), axis=0, start=0, stop=t)": (
        lambda x: np.pad(x, [(len(x) // 2, 0), (0, 0)], constant_values=7)[: len(x)]
    ),
    "gather(concat([x, -x], axis=0), iota(t, i64) * 2, axis=0)": lambda x: np.concatenate([x, -x])[::2],
    "cumsum(x, axis=0) + cast(cast(x, f16), f32)": lambda x: x.cumsum(0) + x.astype(np.float16),
    "log1p(x * x * 1e-9) * 1e9 + expm1(x * 1e-9) * 1e9 + atan2(x, x - 1)": lambda x: x * x + x + np.arctan2(x, x - 1),
    "take_along(x, argsort(x, axis=0), axis=0) * prod(x, axis=1)": lambda x: np.sort(x, 0) * x.prod(1, keepdims=True),
    "sum(unfold(pad(x, axis=0, before=2, after=0), axis=0, size=2, dilation=2), axis=-1, keep=false)": (
        lambda x: x + np.pad(x, [(2, 0), (0, 0)])[:-2]
    ),
    "put_along(x, argsort(x, axis=1, count=1), full([t, 1], 9.0), axis=1)": (
        lambda x: np.where(x == x.min(1, keepdims=True), 9, x)
    ),
    "matmul(x, full([4, 4], 2, f32))": lambda x: x @ np.full((4, 4), 2),
}


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize("formula", BUILT)
def test_primitives_that_a_rule_builds_are_written_in_the_models_opset(fusible, write, formula, opset):
    rules = write("mine.fuse", f"rule mine {{ match y = tanh(x: [t, 4])  rewrite y -> {formula} }}")
    original = parse("g (float[T,4] x) => (float[T,4] y) { y = Tanh(x) }", opset)
    model, _ = rewritten(fusible, original, "-p", rules, "--no-std")
    feed = random_feed(original, {"T": 5})
    assert_close(in_runtime(model, feed), [BUILT[formula](feed["x"]).astype(np.float32)])


@pytest.mark.parametrize("built", ["abs(y)", "onnx::Relu(y)"])
@pytest.mark.parametrize("fusing", ["", "rule both { match y = tanh(_) fuse }"])
def test_a_replacement_may_read_what_it_replaces(fusible, write, built, fusing):
    original = parse("g (float[T,4] x) => (float[T,4] out, float[T,4] y) { y = Exp(x)  out = Tanh(y) }")
    rules = write("mine.fuse", f"rule wrap {{ match y = exp(x) rewrite y -> {built} }} {fusing}")
    model, _ = rewritten(fusible, original, "-p", rules, "--no-std")
    assert len(model.graph.node) == 3
    feed = random_feed(original)
    assert_close(in_runtime(model, feed), in_runtime(original, feed))


def test_a_model_without_the_default_domain_gains_it_for_new_nodes(fusible, write):
    original = parse("g (float[T,4] x) => (float[T,4] y) { y = com.microsoft.QuickGelu(x) }", domains=["com.microsoft"])
    del original.opset_import[0]
    rule = "rule r { match y = com.microsoft::QuickGelu(x)\n rewrite y -> x * (tanh(x * 0.851) + 1) * 0.5 }"
    model, _ = checked(fusible, original, "-p", write("mine.fuse", rule), "--no-std")
    assert "Tanh" in operators(model) and helper.make_opsetid("", 21) in model.opset_import


def test_an_operator_that_the_opset_lacks_is_refused(fusible, write):
    rules = write("mine.fuse", "rule mine { match y = tanh(x)  rewrite y -> onnx::Gelu(x) }")
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = Tanh(x) }"), fusible.folder / "model.onnx")
    done = fusible("rewrite", "model.onnx", "-p", rules, "-o", "out.onnx", status=2)
    assert "out.onnx: onnx::Gelu needs opset 20, but the model has opset 18" in done.stderr
    assert not (fusible.folder / "out.onnx").exists()


@pytest.mark.parametrize(
    "node, stored",
    [
        ("DynamicQuantizeMatMul(v, b, c)", "int8[32,8] b, float c"),
        ('Attention<num_heads = 2>(v, b, c, "", "", d)', "float[32,24] b, float[24] c, float[B,2,T,T] d"),
        ('MultiHeadAttention<num_heads = 2>(v, v, b, "", c)', "float[B,T,8] b, int32[B] c"),
        ('GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(v, "", "", b, b, c, c)', "float[B,1,P,4] b, int32[B] c"),
    ],
    ids=lambda text: text[:12],
)
def test_fusion_goes_on_after_an_opaque_operator_of_onnx_runtime(fusible, node, stored):
    original = parse(
        f"g (float[B,T,32] v, float[B,T,8] u, {stored}) => (float[B,T,8] g) {{ x = com.microsoft.{node}  {GATE} }}",
        domains=["com.microsoft"],
    )
    model, matches = rewritten(fusible, original)
    assert uses(matches)["gated_activation"] == 1
    assert model.graph.node[0] == original.graph.node[0]


def test_a_product_of_sizes_is_a_size(fusible):
    original = parse(
        f"""g (float[B,T,4] v, float[4] u) => (float[?,4] g) <int64[1] width = {{4}}> {{
          lead = Shape<end = 2>(v)  rows = ReduceProd(lead)  flat = Concat<axis = 0>(rows, width)  x = Reshape(v, flat)
          {GATE}
        }}"""
    )
    feed = random_feed(original)
    assert_close(in_fusible(fusible, original, feed), in_runtime(original, feed))


def test_a_growing_region_leaves_integer_products_as_they_were(fusible, write):
    rules = write("mine.fuse", "rule mine { match y = silu(x) * up  fuse grow }")
    original = parse(
        f"""g (float[T,4] x, float[T,4] u, uint8[4,3] m, uint8[4,3] n) => (int32[T,3] y, int32[T,3] z) {{
          {GATE}  size = Abs(g)  q = Cast<to = 2>(size)  y = MatMulInteger(q, m)  z = MatMulInteger(q, n)
        }}"""
    )
    model, _ = checked(fusible, original, "-p", rules, "--no-std")
    assert operators(model) == ["mine", "MatMulInteger", "MatMulInteger"]


def test_integer_products_that_share_a_zero_point_stay_integer_products(fusible):
    original = parse(
        """g (float[T,4] x, uint8[4,3] m, uint8[4,3] n) => (float[T,3] y, float[T,3] z) {
          q, scale, zero = DynamicQuantizeLinear(x)
          a = MatMulInteger(q, m, zero)  wide_a = Cast<to = 1>(a)  y = Mul(wide_a, scale)
          b = MatMulInteger(q, n, zero)  wide_b = Cast<to = 1>(b)  z = Mul(wide_b, scale)
        }"""
    )
    model, _ = checked(fusible, original)
    assert operators(model).count("MatMulInteger") == 2


@pytest.mark.parametrize("mode", range(4))
def test_attention_with_a_soft_cap_gives_each_stage_of_its_scores(fusible, mode):
    original = parse(
        f"""g (float[1,2,3,4] q, float[1,2,5,4] k) => (float[1,2,3,4] y, float[1,2,3,5] scores) {{
          y, "", "", scores = Attention<softcap = 0.5, qk_matmul_output_mode = {mode}>(q, k, k)
        }}""",
        opset=23,
    )
    feed = random_feed(original)
    assert_close(in_fusible(fusible, original, feed), in_runtime(original, feed))


def test_a_region_that_holds_an_operator_of_onnx_runtime_states_its_type(fusible):
    original = parse(
        f"""g (float[B,T,32] v, float[B,T,8] u, uint8[8,1,16] b, float[8] c) => (float[B,T,8] g) {{
          x = com.microsoft.MatMulNBits<K = 32, N = 8, bits = 4, block_size = 32>(v, b, c)  {GATE}
        }}""",
        domains=["com.microsoft"],
    )
    model, matches = rewritten(fusible, original, "--target", "cpu")
    assert uses(matches)["gated_activation"] == 1
    feed = random_feed(original) | {"b": np.arange(128, dtype=np.uint8).reshape(8, 1, 16)}
    assert_close(in_runtime(model, feed), in_runtime(original, feed))
