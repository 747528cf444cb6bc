"""The weights that a session's options replace or supply are the ones that its kernels use."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import OrtValue

import fusible

sys.path.append(str(Path(__file__).parents[1] / "onnx"))
from onnx_tools import assert_close, parse

FOLDER = "session.model_external_initializers_file_folder_path"
GATE = "s = Sigmoid(a)  m = Mul(a, s)  y = Mul(m, b)"
FUSE = "rule mine { match y = silu(a) * b  fuse }"
FOLD = "rule mine { match y = silu(a) * const b  rewrite y -> silu(a) * (b + b) * 0.5 }"
# Its values are too large to fold, but the runtime would fold them.
GROW = "rule mine { match y = silu(a) * const b  rewrite y -> silu(a) * mean(concat(b, b, b, axis=0), axis=0) }"


def gate(weight, nodes=GATE):
    model = parse(f"g (float[n, {weight.shape[-1]}] a) => (float[n, {weight.shape[-1]}] y) {{ {nodes} }}")
    model.graph.initializer.append(numpy_helper.from_array(weight, "b"))
    return model


def saved_apart(model, folder):
    folder.mkdir(exist_ok=True)
    data = model.graph.initializer[0].raw_data
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "model.data")
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.data").write_bytes(data)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def new_options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


def session_of(model, options, rule=FUSE):
    return fusible.onnxruntime.session(model, options, patterns=fusible.Source(rule), standard_rules=False)


def assert_uses(session, weight, **feed):
    a = normal(3, weight.shape[-1])
    assert_close(session.run(None, {"a": a} | feed), [a / (1 + np.exp(-a)) * weight])


@pytest.mark.parametrize("rule", [FUSE, FOLD, GROW], ids=["fuse", "fold", "grow"])
@pytest.mark.parametrize("width", [8, 512, 5000])
@pytest.mark.parametrize("way", ["inline", "over_file", "external", "external_alone", "file_in_memory"])
def test_the_options_replace_a_weight(way, width, rule, tmp_path):
    model, weight, options = gate(np.ones((1, width), np.float32)), normal(1, width), new_options()
    report = fusible.onnxruntime.rewrite(model, patterns=fusible.Source(rule), standard_rules=False).report
    assert len(report["matches"]) == 1
    model = model if way == "inline" else saved_apart(model, tmp_path)
    value, data = OrtValue.ortvalue_from_numpy(weight), weight.tobytes()
    if way in ("inline", "over_file"):
        options.add_initializer("b", value)
    elif way != "file_in_memory":
        options.add_external_initializers(["b"], [value])
    elif hasattr(options, "add_external_initializers_from_files_in_memory"):
        options.add_external_initializers_from_files_in_memory(["model.data"], [data], [len(data)])
    else:
        pytest.skip("this ONNX Runtime takes no file in memory")
    if way == "external_alone":
        (tmp_path / "model.data").unlink()
        model = model.read_bytes()
    session = session_of(model, options, rule)
    assert_uses(session, weight)
    assert [it.name for it in session.get_inputs()] == ["a"]


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Constant<value = float[1] {1}>()  s = Sigmoid(a)  m = Mul(a, s)  y = Mul(m, c)",
        """yes = Constant<value = bool {1}>()  y = If(yes) <
            then_branch = one () => (z) <float[1] c = {1}> { s = Sigmoid(a)  m = Mul(a, s)  z = Mul(m, c) },
            else_branch = other () => (z) { z = Neg(a) }>""",
    ],
    ids=["constant_node", "in_a_body"],
)
def test_the_options_replace_whatever_the_runtime_holds_as_an_initializer(nodes):
    options, value = new_options(), OrtValue.ortvalue_from_numpy(np.float32([3]))
    options.add_initializer("c", value)
    assert_uses(session_of(gate(normal(8), nodes), options), np.full(8, 3, np.float32))


@pytest.mark.parametrize(
    ("attribute", "given"),
    [
        ("value_float = 1.0", np.array(3, np.float32)),
        ("value_floats = [1.0, 1.0]", np.float32([3, 4])),
        ("value_int = 1", np.array(3, np.int64)),
        ("value_ints = [1, 1]", np.int64([3, 4])),
    ],
    ids=["float", "floats", "int", "ints"],
)
def test_the_options_replace_a_constant_node_of_numbers(attribute, given):
    model = parse(f"g (float[n, 2] a) => (float[n, 2] y) {{ c = Constant<{attribute}>()  b = Cast<to = 1>(c) {GATE} }}")
    rule = "rule mine { match y = silu(a) * const b  fuse }"
    options, value = new_options(), OrtValue.ortvalue_from_numpy(given)
    assert_uses(session_of(model, options, rule), np.ones(2, np.float32))
    options.add_initializer("c", value)
    assert_uses(session_of(model, options, rule), np.ones(2, np.float32) * given.astype(np.float32))


@pytest.mark.parametrize("in_node", [False, True], ids=["initializer", "constant_node"])
def test_the_options_replace_a_sparse_weight(in_node):
    model, options, weight = gate(normal(8)), new_options(), normal(8)
    del model.graph.initializer[:]
    values, indices = numpy_helper.from_array(np.float32([2]), "b"), numpy_helper.from_array(np.int64([0]))
    sparse = onnx.helper.make_sparse_tensor(values, indices, [8])
    if in_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["b"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
        assert_uses(session_of(model, options, FOLD), np.float32([2, 0, 0, 0, 0, 0, 0, 0]))
    options.add_initializer("b", value := OrtValue.ortvalue_from_numpy(weight))
    assert_uses(session_of(model, options, FOLD), value.numpy())


@pytest.mark.parametrize("rule", [FUSE, FOLD], ids=["fuse", "fold"])
@pytest.mark.parametrize("width", [8, 5000])
def test_the_options_replace_a_weight_that_an_old_model_lists_as_an_input(width, rule, tmp_path):
    model, options = gate(np.ones(width, np.float32)), new_options()
    model.ir_version, model.opset_import[0].version = 3, 8
    model.graph.input.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [width]))
    options.add_initializer("b", value := OrtValue.ortvalue_from_numpy(normal(width)))
    session = session_of(saved_apart(model, tmp_path), options, rule)
    assert_uses(session, value.numpy())
    assert [it.name for it in session.get_inputs()] == ["a"]


@pytest.mark.parametrize("location", ["link.data", "sub/../model.data"])
def test_a_file_in_memory_is_known_by_its_location_as_written(location, tmp_path):
    model, options, weight = gate(np.ones(5000, np.float32)), new_options(), normal(5000)
    if not hasattr(options, "add_external_initializers_from_files_in_memory"):
        pytest.skip("this ONNX Runtime takes no file in memory")
    file, data = saved_apart(model, tmp_path), weight.tobytes()
    (tmp_path / "sub").mkdir()
    (tmp_path / "link.data").symlink_to("model.data")
    model.graph.initializer[0].external_data[0].value = location
    file.write_bytes(model.SerializeToString())
    assert_uses(session_of(file, None), np.ones(5000, np.float32))
    options.add_external_initializers_from_files_in_memory([location], [data], [len(data)])
    assert_uses(session_of(file, options), weight)


def test_a_replaced_literal_still_fits_a_rule(tmp_path):
    model = parse("""g (float[n, 8] a) => (float[n, 8] y) <float eps = {0.001}, float two = {2}> {
        s = Pow(a, two)  m = ReduceMean(s, axes)  e = Add(m, eps)  r = Sqrt(e)  y = Div(a, r)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(np.int64([-1]), "axes"))
    options, a = new_options(), normal(3, 8)
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    given = {"eps": np.array(4, np.float32), "axes": np.int64([0]), "two": np.array(2, np.float32)}
    values = {name: OrtValue.ortvalue_from_numpy(array) for name, array in given.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    session = session_of(model, options, "rule mine { match y = x / sqrt(mean(square(x), axis=_) + const e)  fuse }")
    assert_close(session.run(None, {"a": a}), [a / np.sqrt((a**2).mean(0) + 4)])
    assert [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node] == ["Region"]
    session.end_profiling()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_default_of_an_input_may_be_replaced_and_fed():
    model, options, weight = gate(np.ones(8, np.float32)), new_options(), normal(8)
    model.graph.input.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [8]))
    options.add_initializer("b", value := OrtValue.ortvalue_from_numpy(weight))
    session = session_of(model, options)
    assert_uses(session, value.numpy())
    assert_uses(session, -weight, b=-weight)


@pytest.mark.parametrize(("weight", "given"), [(np.ones(9, np.float32), r"float\[9\]"), (np.ones(8), r"double\[8\]")])
def test_a_replacement_of_another_type_is_an_error(weight, given):
    options, value = new_options(), OrtValue.ortvalue_from_numpy(weight)
    options.add_initializer("b", value)
    with pytest.raises(fusible.Error, match=rf"give 'b' as {given}, but the model has it as float\[8\]"):
        session_of(gate(normal(8)), options)


@pytest.mark.parametrize("width", [8, 5000])
@pytest.mark.parametrize("name", ["plain", os.fsdecode(b"not utf-8 \xff")], ids=["plain", "not_utf8"])
def test_external_data_is_beside_the_file_or_where_the_options_say(name, width, tmp_path):
    weight, options = normal(width), new_options()
    file = saved_apart(gate(weight), tmp_path / name)
    assert_uses(session_of(file, None), weight)
    assert_uses(session_of(file, options), weight)
    with pytest.raises(fusible.Error, match='"model.data", is missing from the working folder: give the model as a'):
        session_of(file.read_bytes(), None)
    options.add_session_config_entry(FOLDER, os.fsencode(file.parent))
    assert_uses(session_of(file.read_bytes(), options), weight)


@pytest.mark.parametrize("width", [8, 5000])
def test_a_file_heeds_the_options_folder_if_the_runtime_does(width, tmp_path):
    file = saved_apart(gate(normal(width)), tmp_path / "base")
    saved_apart(gate(normal(width) + 5), tmp_path / "tuned").unlink()
    options, feed = new_options(), {"a": normal(3, width)}
    options.add_session_config_entry(FOLDER, str(tmp_path / "tuned"))
    expected = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"]).run(None, feed)
    assert_close(session_of(file, options).run(None, feed), expected)


def test_with_no_options_the_runtime_has_nothing_to_warn_of(tmp_path, capfd):
    session_of(saved_apart(gate(normal(8)), tmp_path), None)
    assert capfd.readouterr().err == ""


def test_a_sessions_options_serve_another_model(tmp_path):
    options = None
    for number in range(4):  # a later copy may get the address of options that are gone
        weight = normal(2048) + number
        session = session_of(saved_apart(gate(weight), tmp_path / str(number)), options)
        assert_uses(session, weight)
        options = session.get_session_options()
        assert options.get_session_config_entry(FOLDER) == ""
