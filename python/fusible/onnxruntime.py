"""ONNX Runtime sessions in which regions run as generated kernels, on the CPU."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import onnxruntime  # type: ignore[import-untyped]

from fusible import _arguments, _core, _models
from fusible._models import Rewritten
from fusible._pipeline import Options, Pipeline
from fusible._sources import File

__all__ = ["library_path", "register", "rewrite", "session"]

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_loading = threading.RLock()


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


class _Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """One with external data and the user's options. They name the data's folder only while it loads.

    Any other session made with them would read its weights from that folder, even one that is given a file.
    """

    def __init__(self, content: bytes, sess_options: Any, providers: Sequence[Any], data_folder: Path) -> None:
        self.__options, self.__data_folder = sess_options, data_folder
        with self.__own_folder():
            super().__init__(content, sess_options, providers)

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Loads the model again. `run` calls it too, when a provider fails."""
        with self.__own_folder():
            super().set_providers(providers, provider_options)

    @contextlib.contextmanager
    def __own_folder(self) -> Iterator[None]:
        with _loading:
            before = ""  # an entry cannot be removed, but an empty one is ignored
            with contextlib.suppress(RuntimeError):
                before = self.__options.get_session_config_entry(_DATA_FOLDER)
            self.__options.add_session_config_entry(_DATA_FOLDER, str(self.__data_folder))
            try:
                yield
            finally:
                self.__options.add_session_config_entry(_DATA_FOLDER, before)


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
    content, data_folder = _Model(model, options).serialized()
    if data_folder is not None:
        if sess_options is not None:
            return _Session(content, registered, providers, data_folder)
        registered.add_session_config_entry(_DATA_FOLDER, str(data_folder))
    return onnxruntime.InferenceSession(content, registered, providers)
