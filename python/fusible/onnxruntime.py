"""ONNX Runtime sessions in which regions run as generated kernels, on the CPU."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import onnxruntime  # type: ignore[import-untyped]

from fusible import _arguments, _core, _models
from fusible._models import Rewritten
from fusible._pipeline import Options, Pipeline
from fusible._session_options import BorrowedOptions, Probe, data_folder_applies_to_files, set_data_folder
from fusible._sources import File

__all__ = ["library_path", "register", "rewrite", "session"]


class _Pipeline(Pipeline):
    def settings(self, target: str, simulate: bool = False, kernels_from: Path | None = None) -> _core.Settings:
        settings = super().settings(target, simulate, kernels_from)
        _core.defer_to_onnxruntime(settings, self.rules)
        return settings


class _Model(_models.OnnxModel):
    """One whose regions are written for the library's operator."""

    pipeline_class = _Pipeline

    def __init__(self, model: Any, options: Options) -> None:
        if not isinstance(model, str | os.PathLike) and not _models.is_onnx_in_memory(model):
            raise TypeError(f"model must be an ONNX model, its bytes or its path, not {type(model).__name__}")
        super().__init__(model, None, "cpu", options)
        # The runtime lets an axis be 1 beside its namesake, so its kernels must too.
        self._model = self._model.for_kernels(self.pipeline.rules, False)
        self.pipeline.check_size_names(self.imported)

    def _as_written(self, graph: _core.Graph) -> _core.Graph:
        return _core.with_kernel_operators(graph, self.pipeline.exact)

    def serialized(self) -> tuple[bytes, Path | None]:
        """With the folder of its external data, which is not copied."""
        graph = self.pipeline.rewrite(self.imported, self.target).graph
        return self._model.serialize_for_runtime(self._as_written(graph))


class _ModelUnderOptions(_Model):
    """It has the weights that the user's session options give it."""

    def __init__(self, model: Any, options: Options, borrowed: BorrowedOptions) -> None:
        self._borrowed = borrowed
        super().__init__(model, options)

    def _read(self, model: Path | bytes) -> _core.OnnxModel:
        # External data is sought beside `file`, which is not read if there is `data`.
        folder = self._borrowed.users_folder
        if isinstance(model, bytes):
            file, data = Path(folder, "<model>"), model
        elif folder and model.is_file() and data_folder_applies_to_files():
            file, data = Path(folder, model.name), model.read_bytes()
        else:
            file, data = model, None
        probe = functools.partial(Probe, self._borrowed)
        return _core.OnnxModel.load_for_runtime(self.pipeline.rules, file, data, probe)


class _Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """One with external data. Its options name the data's folder only while it loads."""

    def __init__(self, content: bytes, borrowed: BorrowedOptions, providers: Sequence[Any], data_folder: Path) -> None:
        self.__options, self.__users_folder, self.__data_folder = borrowed.options, borrowed.users_folder, data_folder
        set_data_folder(borrowed.options, data_folder)
        super().__init__(content, borrowed.options, providers)

    def get_session_options(self) -> onnxruntime.SessionOptions:
        copy = super().get_session_options()
        set_data_folder(copy, self.__users_folder)
        return copy

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Loads the model again. `run` calls it too, when a provider fails."""
        with BorrowedOptions(self.__options):
            set_data_folder(self.__options, self.__data_folder)
            super().set_providers(providers, provider_options)


def library_path() -> Path:
    """The custom-operator library, which needs no Python. It needs the other files of its folder."""
    path = Path(__file__).parent / "lib" / "libfusible_onnxruntime.so"
    if not path.is_file():
        raise _core.Error(f"{path}: the library for ONNX Runtime is missing; install Fusible again")
    return path


def register(sess_options: onnxruntime.SessionOptions | None = None) -> onnxruntime.SessionOptions:
    """Adds the library to the options, or to new ones, and returns them. They then load what `rewrite` wrote."""
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
    _arguments.check_type("sess_options", sess_options, onnxruntime.SessionOptions)
    sess_options.register_custom_ops_library(str(library_path()))
    return sess_options


def rewrite(model: Any, *, output: File | None = None, **options: Unpack[Options]) -> Rewritten:
    """As `fusible.rewrite` on an ONNX model, but each region becomes a node of the library's operator."""
    file = None if output is None else _arguments.path("output", output)
    loaded = _Model(model, options)
    if file is not None:
        _models.check_spares(file, loaded.pipeline.rules.files, "rules")
    return loaded.rewritten(output=file)


def session(
    model: Any,
    sess_options: onnxruntime.SessionOptions | None = None,
    providers: Sequence[Any] = ("CPUExecutionProvider",),
    **options: Unpack[Options],
) -> onnxruntime.InferenceSession:
    """Rewrites an ONNX model, its bytes or its file, and loads the result. The keywords are `fusible.Options`."""
    registered = register(sess_options)
    with BorrowedOptions(registered, are_users=sess_options is not None) as borrowed:
        loaded = _Model(model, options) if sess_options is None else _ModelUnderOptions(model, options, borrowed)
        content, data_folder = loaded.serialized()
        if data_folder is None:
            return onnxruntime.InferenceSession(content, registered, providers)
        return _Session(content, borrowed, providers, data_folder)
