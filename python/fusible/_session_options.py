"""What ONNX Runtime's session options say about a model's weights. They cannot be copied, and tell little."""

import contextlib
import ctypes
import functools
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy
import onnxruntime  # type: ignore[import-untyped]
from onnx import TensorProto, helper

from fusible import _core

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# A probe writes no file, and its weights stay as they are.
_PROBE_SETTINGS = {
    "optimized_model_filepath": "",
    "enable_profiling": False,
    "graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
_locks = weakref.WeakKeyDictionary[Any, threading.RLock]()


class BorrowedOptions(contextlib.ExitStack):
    """Options that one load has to itself. It leaves them as they were, or other models would read its weights."""

    def __init__(self, options: onnxruntime.SessionOptions, are_users: bool = True) -> None:
        super().__init__()
        self.options = options
        self.enter_context(_locks.setdefault(options, threading.RLock()))
        self.users_folder = _data_folder(options)
        if are_users:
            self.callback(set_data_folder, options, self.users_folder)


def _data_folder(options: onnxruntime.SessionOptions) -> str:
    try:
        return str(options.get_session_config_entry(_DATA_FOLDER))
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)
    except RuntimeError:
        return ""  # an entry cannot be removed, but an empty one is ignored


def set_data_folder(options: onnxruntime.SessionOptions, folder: Path | str) -> None:
    if str(folder) != _data_folder(options):  # the runtime warns of each entry that is overwritten
        options.add_session_config_entry(_DATA_FOLDER, os.fsencode(folder))


@functools.cache
def data_folder_applies_to_files() -> bool:
    """ONNX Runtime 1.24 ignores the entry for a model that is a file, and 1.32 does not. So this one is asked."""
    answer = TensorProto(name="answer", data_type=TensorProto.BOOL, dims=[1], data_location=TensorProto.EXTERNAL)
    answer.external_data.add(key="location", value="answer")
    output = helper.make_tensor_value_info("answer", TensorProto.BOOL, [1])
    graph = helper.make_graph([], "probe", [], [output], [answer])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    with tempfile.TemporaryDirectory() as beside, tempfile.TemporaryDirectory() as named:
        Path(beside, "answer").write_bytes(b"\0")
        Path(named, "answer").write_bytes(b"\1")
        file = Path(beside, "probe.onnx")
        file.write_bytes(model.SerializeToString())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        set_data_folder(options, named)
        return bool(onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"]).run(None, {})[0][0])


class Probe:
    """A session of a model whose outputs are another's weights: see src/onnx/runtime_weights.h."""

    def __init__(self, borrowed: BorrowedOptions, model: bytes, data_folder: Path | None) -> None:
        if data_folder is not None:
            set_data_folder(borrowed.options, data_folder)
        with contextlib.ExitStack() as changes:
            for name, value in _PROBE_SETTINGS.items():
                changes.callback(setattr, borrowed.options, name, getattr(borrowed.options, name))
                setattr(borrowed.options, name, value)
            self._session = onnxruntime.InferenceSession(model, borrowed.options, ["CPUExecutionProvider"])
        names = [output.name for output in self._session.get_outputs()]
        self.replaced = _added_initializers(self._session.get_session_options(), names)

    def read(self, name: str, element_type: int, shape: list[int], address: int, size: int) -> None:
        (value,) = self._session.run_with_ort_values([name], {})
        given, wanted = _describe(value.element_type(), value.shape()), _describe(element_type, shape)
        if given != wanted:
            raise _core.Error(f"the session options give '{name}' as {given}, but the model has it as {wanted}")
        if size > 0:
            ctypes.memmove(address, value.data_ptr(), size)


def _describe(element_type: int, shape: list[int]) -> str:
    return f"{TensorProto.DataType.Name(element_type).lower()}{shape}"


def _added_initializers(copy: onnxruntime.SessionOptions, names: list[str]) -> list[str]:
    """The only sign that `add_initializer` has been given a name is that it refuses the name a second time."""
    added, blank = [], onnxruntime.OrtValue.ortvalue_from_numpy(numpy.zeros(1))
    for name in names:
        try:
            copy.add_initializer(name, blank)
        except RuntimeError:
            added.append(name)
    return added
