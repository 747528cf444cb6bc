"""Corners of single operators that ONNX's own tests leave out."""

import numpy as np
import pytest
from onnx_tools import assert_close, in_fusible, in_runtime, parse, random_feed, rewritten, saved, write_inputs


def softplus(x):
    return np.logaddexp(0, x)


ACTIVATIONS = {
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Selu": lambda x: 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_an_activation_in_f16_keeps_small_results(fusible, op):
    x = np.array([-9, -7, -2.998, -1e-3, -1e-4, 0, 12, 100], np.float16)
    (y,) = in_fusible(fusible, parse(f"g (float16[8] x) => (float16[8] y) {{ y = {op}(x) }}"), {"x": x})
    np.testing.assert_allclose(y, ACTIVATIONS[op](x.astype(np.float64)), rtol=2e-3)


def test_softplus_in_f32_keeps_small_results(fusible):
    x = np.array([-np.inf, -80, -20, -15, -1, 0, 20, np.inf], np.float32)
    (y,) = in_fusible(fusible, parse("g (float[8] x) => (float[8] y) { y = Softplus(x) }"), {"x": x})
    np.testing.assert_allclose(y, softplus(x.astype(np.float64)), rtol=1e-6)


def test_a_log_softmax_in_f16_takes_more_terms_than_f16_can_count(fusible):
    model = parse("g (float16[70000] x) => (float16[70000] y) { y = LogSoftmax(x) }")
    (y,) = in_fusible(fusible, model, {"x": np.zeros(70000, np.float16)})
    np.testing.assert_allclose(y, -np.log(70000), rtol=1e-3)


@pytest.mark.parametrize("kind", ["bool", "float"])
@pytest.mark.parametrize("flags", [(), ("--no-std",)], ids=["fused", "unfused"])
def test_attention_gives_zeros_for_a_row_that_is_masked_all_through(fusible, kind, flags):
    model = parse(
        f"""g (float[1,1,2,4] q, float[1,1,3,4] v, {kind}[2,3] mask) => (float[1,1,2,4] y) {{
          y = Attention<is_causal = 1>(q, v, v, mask)
        }}""",
        opset=23,
    )
    seen = np.array([[False, True, True], [False, True, True]])
    feed = random_feed(model) | {"mask": seen if kind == "bool" else np.where(seen, 0, -np.inf).astype(np.float32)}
    (y,) = in_fusible(fusible, model, feed, *flags)
    np.testing.assert_allclose(y[0, 0], [np.zeros(4), feed["v"][0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    "equation, shapes",
    [
        ("bhtd,bhsd->bhts", ["2,T,4,5", "2,T,3,5"]),
        ("ij,jk,kl->li", ["2,3", "3,4", "4,5"]),
        ("...ii,...j", ["2,3,3", "2,4"]),
        ("ab,cb", ["2,3", "4,3"]),
        ("tec,te->c", ["T,2,3", "T,2"]),
    ],
)
def test_einsum_is_a_chain_of_products(fusible, equation, shapes):
    inputs = ", ".join(f"float[{shape}] x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    model = parse(f'g ({inputs}) => (float[] y) {{ y = Einsum<equation = "{equation}">({names}) }}')
    feed = random_feed(model)
    assert_close(in_fusible(fusible, model, feed), [np.einsum(equation, *feed.values())])


@pytest.mark.parametrize(
    "node",
    [
        "Conv<group = 4, pads = [2, 0, 0, 1], strides = [1, 2], dilations = [2, 1]>(x, w)",
        'Conv<group = 4, auto_pad = "SAME_LOWER", strides = [2, 2]>(x, w)',
        "AveragePool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1>(x)",
        'MaxPool<kernel_shape = [2, 3], auto_pad = "SAME_UPPER">(x)',
        'Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", by)',
        'Resize<mode = "linear">(x, "", by)',
    ],
)
def test_windows_over_a_symbolic_axis_are_the_runtimes(fusible, node):
    model = parse(
        f"""g (float[2,4,T,7] x, float[8,1,2,3] w) => (float[?,?,?,?] y)
        <float[4] by = {{1, 1, 2, 1.5}}> {{ y = {node} }}"""
    )
    feed = random_feed(model, {"T": 6})
    assert_close(in_fusible(fusible, model, feed), in_runtime(model, feed))


def test_a_resized_length_is_worked_out_in_f32(fusible):
    model = parse(
        'g (float[1,1,10,10] x) => (float[1,1,7,9] y) <float[4] by = {1, 1, 0.7, 0.9}> { y = Resize(x, "", by) }'
    )
    feed = random_feed(model)
    assert_close(in_fusible(fusible, model, feed), in_runtime(model, feed))


@pytest.mark.parametrize(
    "node",
    [
        'Resize<mode = "linear">(x, "", by)',
        'MaxPool<kernel_shape = [1, 1], strides = [4, 4], auto_pad = "SAME_UPPER">(x)',
        'AveragePool<kernel_shape = [2, 3], dilations = [2, 2], auto_pad = "SAME_LOWER">(x)',
    ],
)
def test_a_form_on_which_runtimes_differ_stays_opaque(fusible, node):
    model = parse(
        f"g (float[1,2,7,8] x) => (float[?,?,?,?] y) <float[4] by = {{1, 1, 1.1, 1.1}}> {{ y = {node} }}", opset=19
    )
    write_inputs(fusible.folder / "in", random_feed(model))
    done = fusible("run", saved(fusible, model), "--inputs", "in", "--outputs", "out", status=2)
    assert "has no known meaning" in done.stderr


def test_a_fused_resize_keeps_its_scales(fusible, write):
    model = parse(
        """g (float[1,2,3,4] x) => (float[1,2,6,8] y) <float[4] by = {1, 1, 2, 2}> {
          wide = Resize(x, "", by)
          y = Exp(wide)
        }"""
    )
    rules = write("mine.fuse", "rule mine { match y = exp(gather(_, _))  fuse }")
    fused, matches = rewritten(fusible, model, "-p", rules, "--target", "cpu")
    assert [match["rule"] for match in matches] == ["mine"]
    feed = random_feed(model)
    assert_close(in_runtime(fused, feed), in_runtime(model, feed))


@pytest.mark.parametrize("length", ["5", "T"])
@pytest.mark.parametrize("start, end", [(-10, -20), (-5, -6), (-2, -20), (9, 1), (-10, 3)])
def test_a_backward_slice_clamps_as_the_runtime_does(fusible, length, start, end):
    model = parse(
        f"""g (float[{length}] x) => (float[?] y)
        <int64[1] start = {{{start}}}, int64[1] end = {{{end}}}, int64[1] axis = {{0}}, int64[1] step = {{-1}}> {{
          y = Slice(x, start, end, axis, step)
        }}"""
    )
    feed = random_feed(model, {"T": 5})
    assert_close(in_fusible(fusible, model, feed), in_runtime(model, feed))


@pytest.mark.parametrize("kind", ["float", "double"])
@pytest.mark.parametrize("start, limit, step", [(0.1, 1.6, 0.5), (1.6, 0.1, -0.5), (0, 0.9, 0.3), (0, 1, 0.1)])
def test_a_range_of_floats_has_the_runtimes_length(fusible, kind, start, limit, step):
    model = parse(
        f"""g ({kind}[1] x) => ({kind}[?] y) <{kind} a = {{{start}}}, {kind} b = {{{limit}}}, {kind} c = {{{step}}}> {{
          steps = Range(a, b, c)  y = Add(steps, x)
        }}"""
    )
    feed = random_feed(model)
    assert_close(in_fusible(fusible, model, feed), in_runtime(model, feed))


@pytest.mark.parametrize(
    "node, at",
    [
        ("GatherND(x, at)", [[0, 5]]),
        ("GatherND(x, at)", [[1, -5]]),
        ("GatherND(x, at)", [[-4, 0]]),
        ("GatherND(x, at)", [[1 << 62, 1]]),
        ("GatherND<batch_dims = 1>(x, at)", [[4], [0], [0]]),
        ("ScatterND(x, at, row)", [[0, 5]]),
        ("ScatterElements<axis = 1>(x, at, cell)", [[4]]),
    ],
)
def test_an_index_out_of_range_does_not_reach_another_row(fusible, node, at):
    model = parse(
        f"""g (float[3,4] x, int64[{len(at)},{len(at[0])}] at) => (float[] y)
        <float[1] row = {{1}}, float[1,1] cell = {{1}}> {{ y = {node} }}"""
    )
    write_inputs(fusible.folder / "in", random_feed(model) | {"at": np.array(at)})
    done = fusible("run", saved(fusible, model), "--target", "cpu", "--inputs", "in", "--outputs", "out", status=2)
    assert "out of range" in done.stderr


def test_a_batch_norm_that_trains_is_not_run_as_inference(fusible):
    model = parse(
        "g (float[4,2] x, float[2] w) => (float[4,2] y) { y, a, b, c, d = BatchNormalization(x, w, w, w, w) }", 9
    )
    write_inputs(fusible.folder / "in", random_feed(model))
    done = fusible("run", saved(fusible, model), "--inputs", "in", "--outputs", "out", status=2)
    assert "BatchNormalization has no known meaning" in done.stderr


@pytest.mark.parametrize("op", ["SimplifiedLayerNormalization", "LayerNormalization"])
def test_the_runtimes_own_operators_stay_out_of_functions(fusible, op):
    """It crashes on them there."""
    original = parse(
        f"g (float[T,8] x, float[8] w) => (float[T,8] y) {{ y = {op}<axis = -1, epsilon = 1e-6>(x, w) }}", 14
    )
    model, _ = rewritten(fusible, original, check=False)
    assert op not in [node.op_type for node in model.functions[0].node]
    feed = random_feed(original)
    assert_close(in_runtime(model, feed), in_runtime(original, feed))
