"""Regions as kernels inside ONNX Runtime, against ONNX Runtime alone."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

import fusible

sys.path.append(str(Path(__file__).parents[1] / "onnx"))
from onnx_tools import (
    DATA,
    MANIFEST,
    assert_close,
    in_reference,
    in_runtime,
    load,
    model_feed,
    parse,
    random_feed,
    trap_feed,
)

DOMAIN = "libfusible_onnxruntime"
GATE = "s = Sigmoid(a)  m = Mul(a, s)  y = Mul(m, b)"


def gate(shape="rows, 64"):
    return parse(f"g (float[{shape}] a, float[{shape}] b) => (float[{shape}] y) {{ {GATE} }}")


def rule(pattern):
    return {"patterns": fusible.Source(f"rule mine {{\n match {pattern}\n fuse\n}}"), "standard_rules": False}


def options_with(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return options


def loaded(model, threads=1):
    return onnxruntime.InferenceSession(model.SerializeToString(), fusible.onnxruntime.register(options_with(threads)))


def regions(graph):
    found = [node for node in graph.node if node.domain == DOMAIN]
    return found + [inner for node in graph.node for each in node.attribute for inner in regions(each.g)]


def checked(original, feeds, count=1, **options):
    """The rewritten model, which has so many regions and gives the original's results."""
    model = fusible.onnxruntime.rewrite(original, **options).model
    assert len(regions(model.graph)) == count
    session = loaded(model)
    for feed in feeds:
        assert_close(session.run(None, feed), in_runtime(original, feed))
    return model


def normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", [name for name, entry in MANIFEST.items() if entry["dtype"] != "bfloat16"])
def test_a_model_gives_the_results_of_onnx_runtime(name):
    path, entry = DATA / "models" / name, MANIFEST[name]
    model, report = fusible.onnxruntime.rewrite(path)
    fused = [match["rule"] for match in report["matches"] if match["action"] == "fuse"]
    assert len(regions(model.graph)) == len(fused) >= entry["ground_truth"]["attention_blocks"] * 2
    session = loaded(model)
    for sizes in [
        {"batch": 3, "sequence": 19, "past": 4, "total": 23},
        {"batch": 1, "sequence": 1, "past": 9, "total": 10},
    ]:
        feed = model_feed(entry, sizes)
        tolerance = {"float32": 1e-4, "float16": 1e-2}[entry["dtype"]]
        assert_close(session.run(None, feed), in_runtime(path, feed), tolerance)


def test_the_traps_give_the_results_of_onnx(subtests):
    """ONNX Runtime alone does not in all: it drops a cast to f16 and back."""
    compared = 0
    for path in sorted((DATA / "traps").glob("*.onnxtxt")):
        model, feed = fusible.onnxruntime.rewrite(path).model, trap_feed(path)
        if regions(model.graph):
            with subtests.test(path.stem):
                actual, expected = loaded(model).run(None, feed), in_reference(load(path), feed)
                typed = [got.view(want.dtype) for got, want in zip(actual, expected, strict=True)]  # fp8 comes as bytes
                assert_close(typed, expected)
            compared += 1
    assert compared >= 15


def test_a_session_takes_the_users_rule_and_options(root, tmp_path):
    options = options_with(2)
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    path, mine = root / "examples/star_relu.onnxtxt", rule("y = square(relu(x)) * scale + bias")
    for _ in range(2):  # the options serve again
        session = fusible.onnxruntime.session(path, sess_options=options, **mine)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert [(node.name, node.domain) for node in onnx.load(tmp_path / "optimised.onnx").graph.node] == [
        ("mine", DOMAIN)
    ]
    for tokens in (0, 1, 7, 500):
        feed = normal(x=(tokens, 1024))
        assert_close(session.run(None, feed), in_runtime(load(path), feed))


def test_any_open_axis_may_broadcast():
    shapes = [(5, 70), (1, 70), (5, 1), (1, 1)]
    model = checked(gate("rows, width"), [normal(a=a, b=b) for a in shapes for b in shapes])
    with pytest.raises(Fail, match=r"gated_activation.*axes of length 4 \(b::rows\) and 5 \(rows\) do not broadcast"):
        loaded(model).run(None, normal(a=(5, 70), b=(4, 70)))


def test_a_size_that_no_operand_has_reaches_the_kernel():
    original = parse("""g (float[batch, tokens] ids, float[rows, 8] x) => (float[batch, tokens, 8] y) {
        outer = Shape(ids)  eight = Constant<value_ints = [8]>()  shape = Concat<axis = 0>(outer, eight)
        t = Tanh(x)  r = Reshape(t, shape)  y = Softsign(r)
    }""")
    feeds = [normal(ids=(2, 3), x=(6, 8)), normal(ids=(3, 2), x=(6, 8))]
    model = checked(original, feeds, **rule("y = abs(reshape(tanh(x), _))"))
    with pytest.raises(Fail, match="40 elements cannot be reshaped"):
        loaded(model).run(None, normal(ids=(2, 3), x=(5, 8)))


def test_a_kernel_gets_scratch_memory_and_reports_a_bad_index():
    original = parse("""g (float[n, 64] x, int64[m] rows) => (float[1, 1] y) {
        picked = Gather(x, rows)  e = Exp(picked)  y = ReduceSum(e)
    }""")
    feed = normal(x=(9, 64)) | {"rows": np.arange(40_000) % 9}
    mine = rule("y = sum(exp(gather(x, rows, axis=_)), axis=_)")
    session = loaded(checked(original, [], **mine), threads=3)
    exact = np.exp(feed["x"].astype(np.float64))[feed["rows"]].sum()
    np.testing.assert_allclose(session.run(None, feed)[0], exact, rtol=1e-6)
    feed["rows"][-1] = 9
    with pytest.raises(Fail, match="an index is out of range"):
        session.run(None, feed)


def test_regions_in_branches_whose_outputs_have_no_type():
    body = f"() => (y) {{ {GATE} }}"
    original = parse(f"""g (bool c, float[n, 8] a, float[n, 8] b) => (float[n, 8] z) {{
        z = If(c) <then_branch = one {body}, else_branch = other {body.replace("m, b", "m, a")}>
    }}""")
    checked(original, [random_feed(original) | {"c": np.array(way)} for way in (True, False)], count=2)


def test_a_region_of_weights_is_left_for_the_runtime_to_fold():
    original = parse(f"g (float[n, 64] x) => (float[n, 64] z) {{ {GATE}  z = Sub(x, y) }}")
    original.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in normal(a=64, b=64).items())
    model = checked(original, [normal(x=(3, 64))], count=0)
    assert model.graph.node[0].domain == "fusible"


def test_a_plain_rewrite_can_be_given_kernels_and_a_second_rewrite_changes_nothing():
    model = checked(fusible.rewrite(gate(), target="cpu").model, [normal(a=(3, 64), b=(3, 64))])
    assert fusible.onnxruntime.rewrite(model).model == model


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("t = Add(x, x)  y = Softmax(t)", "own softmax"),
        ("s = Constant<value_float = 0.1>()  t = Relu(x)  y = QuantizeLinear(t, s)", "quantisers"),
        ("a = Conv(x, x)  s = Sigmoid(a)  y = Mul(a, s)", "convolution"),
        ("t = MatMul(x, x)  y = Relu(t)", "own matmul"),
    ],
)
def test_a_standard_rule_leaves_what_onnx_runtime_does_better(nodes, reason):
    model, report = fusible.onnxruntime.rewrite(parse(f"g (float[4, 4, 4, 4] x) => (y) {{ {nodes} }}"))
    assert regions(model.graph) == []
    assert any(reason in declined["reason"] for declined in report["declined"])


def test_a_rule_of_the_users_is_taken_as_asked():
    original = parse("g (float[n, 40] x) => (float[n, 40] y) { y = Softmax(x) }")
    checked(original, [normal(x=(3, 40))], **rule("y = softmax(x)"))


def test_exact_numerics_round_every_node():
    original = parse("g (float[n] a, float[n] b) => (float[n] y) { m = Mul(a, b)  y = Add(m, a) }")
    feed = normal(a=1000, b=1000)
    results = {
        numerics: fusible.onnxruntime.session(original, numerics=numerics, **rule("y = a * b + c")).run(None, feed)[0]
        for numerics in ("fast", "exact")
    }
    assert (results["exact"] == feed["a"] * feed["b"] + feed["a"]).all()
    assert (results["exact"] != results["fast"]).any()


@pytest.mark.parametrize("is_linked", [False, True])
def test_external_data_stays_where_it_is(tmp_path, is_linked):
    """A Hugging Face cache links both the model and its data to a folder of blobs."""
    original = parse(f"g (float[n, 2048] a) => (float[n, 2048] y) {{ {GATE} }}")
    original.graph.initializer.append(numpy_helper.from_array(normal(b=2048)["b"], "b"))
    feed = normal(a=(2, 2048))
    expected = in_runtime(original, feed)
    folder = tmp_path / "snapshot"
    folder.mkdir()
    onnx.save(original, folder / "model.onnx", save_as_external_data=True, location="model.data")
    if is_linked:
        (tmp_path / "blobs").mkdir()
        for number, file in enumerate(list(folder.iterdir())):
            file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert_close(fusible.onnxruntime.session(folder / "model.onnx").run(None, feed), expected)
    assert sorted(file.name for file in folder.iterdir()) == ["model.data", "model.onnx"]


def test_a_session_keeps_its_own_weights_when_its_options_serve_another_model(tmp_path):
    options, feed, sessions = options_with(1), normal(a=(2, 2048)), {}
    for weight in (1, 2):
        model = parse(f"g (float[n, 2048] a) => (float[n, 2048] y) {{ {GATE} }}")
        model.graph.initializer.append(numpy_helper.from_array(np.full(2048, weight, np.float32), "b"))
        (folder := tmp_path / str(weight)).mkdir()
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.data")
        sessions[weight] = fusible.onnxruntime.session(folder / "model.onnx", options)
    assert options.get_session_config_entry("session.model_external_initializers_file_folder_path") == ""
    plain = onnxruntime.InferenceSession(tmp_path / "1/model.onnx", options)
    for weight, session in [(1, plain), *sessions.items()]:
        session.set_providers(["CPUExecutionProvider"])
        assert_close(session.run(None, feed), [feed["a"] / (1 + np.exp(-feed["a"])) * weight])


@pytest.mark.parametrize("rows", [0, 3])
def test_an_input_may_lie_at_any_address(rows):
    feed = normal(a=(rows, 64), b=(rows, 64))
    shifted = {
        name: np.frombuffer(b"." + array.tobytes(), np.float32, offset=1).reshape(array.shape)
        for name, array in feed.items()
    }
    assert_close(fusible.onnxruntime.session(gate()).run(None, shifted), in_runtime(gate(), feed))


def test_many_threads_run_one_session_at_many_sizes():
    original = gate("rows, width")
    session = fusible.onnxruntime.session(original, options_with(3))
    feeds = [normal(a=(rows, 300), b=(rows, width)) for rows in range(1, 400, 20) for width in (300, 1)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds * 4))
    for feed, result in zip(feeds * 4, results, strict=True):
        assert_close(result, [feed["a"] / (1 + np.exp(-feed["a"])) * feed["b"]])


THREADS_AT_WORK = """
import pathlib, sys, time
import numpy as np, onnxruntime

def nanoseconds():
    tasks = pathlib.Path("/proc/self/task").iterdir()
    return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
options.intra_op_num_threads = 2
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
others = nanoseconds()
session = onnxruntime.InferenceSession(sys.argv[2], options)
(worker,) = nanoseconds().keys() - others.keys()
x, end = np.ones((8192, 64), np.float32), time.monotonic() + 60
while nanoseconds()[worker] < 20e6:
    session.run(None, {"a": x, "b": x})
    assert time.monotonic() < end, "the session's worker is idle"
assert nanoseconds().keys() == others.keys() | {worker}
"""


def test_it_works_on_the_sessions_threads_and_starts_none(tmp_path):
    fusible.onnxruntime.rewrite(gate(), output=tmp_path / "fused.onnx")
    command = [sys.executable, "-c", THREADS_AT_WORK, fusible.onnxruntime.library_path(), tmp_path / "fused.onnx"]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "4"}, check=True)


def with_attribute(name, change):
    def edit(model):
        (node,) = regions(model.graph)
        (old,) = (each for each in node.attribute if each.name == name)
        node.attribute.remove(old)
        if (new := change(helper.get_attribute_value(old))) is not None:
            node.attribute.append(helper.make_attribute(name, new))

    return edit


def with_output_type(model):
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (with_attribute("format", lambda _: 2), "it has format 2, and this version of Fusible reads format 1"),
        (with_attribute("region", lambda _: None), "its attribute 'region' is missing"),
        (with_attribute("region", lambda text: text[:-20]), "<region>:"),
        (with_attribute("region", lambda text: text.replace(b"sigmoid(", b"nothing(")), "nothing"),
        (with_attribute("region", lambda text: text.replace(b"f32", b"f64")), "input 0 is f32, but .* is f64"),
        (with_attribute("numerics", lambda _: "sloppy"), "'fast' or 'exact'"),
        (lambda model: model.graph.node[-1].input.pop(), "it has 1 input and 1 output, but its region has 2 and 1"),
        (with_output_type, "output 0 is f16, but that of its region is f32"),
    ],
)
def test_a_bad_region_is_refused_at_load(edit, message):
    model = fusible.onnxruntime.rewrite(gate()).model
    edit(model)
    with pytest.raises(Exception, match=f'(?s)Fusible cannot load the node "gated_activation": .*{message}'):
        loaded(model)


def test_a_node_that_the_runtime_has_widened_gives_the_same_results():
    """Later versions of ONNX Runtime do so to an f16 node between others that they run in f32."""
    model = fusible.onnxruntime.rewrite(
        parse(f"g (float16[64] a, float16[64] b) => (float16[64] y) {{ {GATE} }}")
    ).model
    feed = normal(a=64, b=64)
    (narrow,) = loaded(model).run(None, {name: array.astype(np.float16) for name, array in feed.items()})
    for info in [*model.graph.input, *model.graph.output]:
        info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    (wide,) = loaded(model).run(None, feed)
    assert wide.dtype == np.float32 and (wide.astype(np.float16) == narrow).all()


def test_a_stated_bound_is_checked():
    session = fusible.onnxruntime.session(gate(), options_with(1), dim={"rows": (1, 8)})
    with pytest.raises(Fail, match="rows is 9, but the kernel assumes it is at most 8"):
        session.run(None, normal(a=(9, 64), b=(9, 64)))


def test_a_missing_library_is_named(monkeypatch, tmp_path):
    with pytest.raises(Fail, match="libfusible_onnxruntime:Region.* is not a registered function/op"):
        onnxruntime.InferenceSession(fusible.onnxruntime.rewrite(gate()).model.SerializeToString())
    monkeypatch.setattr(fusible.onnxruntime, "__file__", str(tmp_path / "onnxruntime.py"))
    with pytest.raises(fusible.Error, match="libfusible_onnxruntime.so: the library for ONNX Runtime is missing"):
        fusible.onnxruntime.session(gate())


def test_only_an_onnx_model_is_taken():
    with pytest.raises(TypeError, match="must be an ONNX model"):
        fusible.onnxruntime.session(lambda x: x)


def test_a_model_of_format_1_still_runs():
    session = loaded(load(DATA / "onnxruntime_format_1.onnxtxt"))
    feed = normal(x=(3, 8), r=(1, 8), w=8)
    total = feed["x"] + feed["r"]
    assert_close(
        session.run(None, feed), [total / np.sqrt((total**2).mean(-1, keepdims=True) + 1e-6) * feed["w"], total]
    )
