"""Each kind of model, behind one interface."""

import abc
import dataclasses
import functools
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fusible import _arguments, _core
from fusible._graphs import Graph, edits_of
from fusible._pipeline import Options, Pipeline, Report
from fusible._sources import Source
from fusible._tensors import is_tensor, to_tensor

Inputs = Sequence[Any] | Mapping[str, Any] | None
"""By position or by name."""

Judge = Callable[[Any], object]


class Rewritten(NamedTuple):
    """What `rewrite` gives."""

    model: Any  # an `onnx.ModelProto`, a `torch.fx.GraphModule` or a `Graph`, as was given
    report: Report


class Model(abc.ABC):
    """A model with its rules, its target and any example inputs."""

    name = "model"
    pipeline: Pipeline
    target: str
    kernels_from: Path | None = None  # the folder of `compile` that it is, whose kernels are the ones to run

    @property
    @abc.abstractmethod
    def imported(self) -> _core.Graph: ...

    @abc.abstractmethod
    def rewritten(self, limit: int | None = None, output: Path | None = None) -> Rewritten:
        """With only the first `limit` matches applied."""

    @abc.abstractmethod
    def examples(self) -> list[Any] | None:
        """One for each input of the graph: an array, or None for its default."""

    def tensors(self) -> list[_core.Tensor] | None:
        if (examples := self.examples()) is None:
            return None
        named = zip(map(self.imported.value_name, self.imported.inputs), examples, strict=True)
        return [_core.Tensor() if array is None else to_tensor(f"input '{name}'", array) for name, array in named]

    def example_sizes(self) -> dict[str, int]:
        """Of the axes that the graph leaves free."""
        return {
            size.name: length
            for value, array in zip(self.graph.inputs, self.examples() or (), strict=False)
            if is_tensor(array) and self.graph.type(value).is_known
            for size, length in zip(self.graph.type(value).shape, array.shape, strict=False)
            if isinstance(size, _core.Size) and size.name
        }

    def judge(self) -> Judge | None:
        """One that runs the rewritten model in its own host, if that can be done."""
        return None

    def for_kernels(self) -> _core.Graph:
        return self.graph

    def write_rule(self, write: Callable[[_core.Graph, _core.RuleSet], str]) -> str:
        """What `write` makes of the graph, with declarations by which the model's operators are found again."""
        return write(self.graph, self.pipeline.rules)

    @functools.cached_property
    def graph(self) -> _core.Graph:
        return self.pipeline.narrow(self.imported)

    def job(self, simulate: bool = False) -> tuple[_core.RuleSet, _core.Settings]:
        return self.pipeline.rules, settings_for(self.pipeline, self.target, simulate)

    def job_to_run(self, simulate: bool = False) -> tuple[_core.RuleSet, _core.Settings]:
        return self.pipeline.rules, settings_for(self.pipeline, self.target, simulate, self.kernels_from)

    def with_regions(self, graph: _core.Graph) -> _core.Graph:
        return graph if self.kernels_from else _core.rewrite(graph, *self.job(), None).graph


def settings_for(pipeline: Pipeline, target: str, simulate: bool, kernels_from: Path | None = None) -> _core.Settings:
    _arguments.check_type("simulate", simulate, bool)
    if simulate and target == "cpu":
        raise _core.Error("simulate needs a GPU target, such as target='sm_90'")
    return pipeline.settings(target, simulate, kernels_from)


def checked_target(target: str | None) -> str:
    _arguments.check_type("target", target or "", str)
    target = target or _core.default_target()
    _core.check_target(target)
    return target


def load(model: Any, inputs: Inputs, target: str | None, options: Options) -> Model:
    loaded = _load(model, inputs, target, options)
    if loaded.pipeline.facts or loaded.pipeline.bounds:
        loaded.pipeline.check_size_names(loaded.imported)
    return loaded


def _load(model: Any, inputs: Inputs, target: str | None, options: Options) -> Model:
    given: Any = (inputs,) if is_tensor(inputs) else inputs
    if given is not None:
        _arguments.check_type("example_inputs", given, tuple, list, Mapping)
    file = _arguments.path("model", model) if isinstance(model, str | os.PathLike) else None
    if isinstance(model, Graph | Source) or (file and (_holds_text(file) or _core.is_kernel_folder(file))):
        return _GraphModel(model, given, target, options)
    if file or is_onnx_in_memory(model):
        return OnnxModel(model, given, target, options)
    if "torch" not in sys.modules:
        raise TypeError(f"{type(model).__name__} is no kind of model: see help(fusible)")
    from fusible.torch._modules import TorchModel

    return TorchModel(model, given, target and checked_target(target), options)


def is_onnx_in_memory(model: Any) -> bool:
    onnx = sys.modules.get("onnx")
    return isinstance(model, bytes) or (onnx is not None and isinstance(model, onnx.ModelProto))


def _holds_text(file: Path) -> bool:
    return file.suffix.lower() == ".fuse"


def _name_of(file: Any) -> str:
    return os.fsencode(Path(file).stem).decode(errors="replace")


def _in_order(graph: _core.Graph, inputs: Inputs) -> list[Any] | None:
    if inputs is None:
        return None
    names = list(map(graph.value_name, graph.inputs))
    if not isinstance(inputs, Mapping):
        if len(inputs) > len(names):
            raise _core.Error(f"the model has {len(names)} inputs, but {len(inputs)} are given")
        inputs = dict(zip(names, inputs, strict=False))
    for name in inputs.keys() - names:
        raise _core.Error(f"the model has no input '{name}'; its inputs are {', '.join(names)}")
    return list(map(inputs.get, names))


def check_spares(output: Path, files: Sequence[Path], content: str) -> None:
    if output.is_file() and any(file.is_file() and output.samefile(file) for file in files):
        raise _core.Error(f"{output}: the file holds {content}, which would be lost")


class OnnxModel(Model):
    pipeline_class = Pipeline

    def __init__(self, model: Any, inputs: Inputs, target: str | None, options: Options) -> None:
        self.pipeline, self.target, self._inputs = self.pipeline_class(options), checked_target(target), inputs
        began = time.perf_counter()
        if isinstance(model, str | os.PathLike):
            self.name = _name_of(model)
            self._model = self._read(_arguments.path("model", model))
        else:
            self._model = self._read(model if isinstance(model, bytes) else model.SerializeToString())
        self._seconds = time.perf_counter() - began

    def _read(self, model: Path | bytes) -> _core.OnnxModel:
        rules = self.pipeline.rules
        return _core.OnnxModel.parse(rules, model) if isinstance(model, bytes) else _core.OnnxModel.load(rules, model)

    @property
    def imported(self) -> _core.Graph:
        return self._model.graph

    def rewritten(self, limit: int | None = None, output: Path | None = None) -> Rewritten:
        import onnx

        if output is not None:
            if _holds_text(output):
                raise _core.Error(f"{output}: an ONNX model is saved as ONNX; `load_graph` gives its .fuse text")
            check_spares(output, self._model.external_data_files, "the model's external data")
        result = self.pipeline.rewrite(self.imported, self.target, limit)
        began = time.perf_counter()
        graph = self._as_written(result.graph)
        if output is not None:
            self._model.save(graph, output)
        proto = onnx.load_model_from_string(self._model.serialize(graph))
        return Rewritten(proto, self.pipeline.report(result, self._seconds, time.perf_counter() - began))

    def _as_written(self, graph: _core.Graph) -> _core.Graph:
        return graph

    def examples(self) -> list[Any] | None:
        return _in_order(self.imported, self._inputs)

    def for_kernels(self) -> _core.Graph:
        """Kernels are simplest if axes of one name are one size. So they are, unless the inputs differ."""
        graph = self._model.for_kernels(self.pipeline.rules, True).graph
        if (tensors := self.tensors()) is not None:
            try:
                _core.check_inputs(graph, tensors)
            except _core.Error:
                graph = self._model.for_kernels(self.pipeline.rules, False).graph
        return self.pipeline.narrow(graph)


class _GraphModel(Model):
    def __init__(self, model: Any, inputs: Inputs, target: str | None, options: Options) -> None:
        self._inputs = inputs
        if isinstance(model, Graph):
            self.pipeline, self._graph = Pipeline(model._options | options), model
            self.pipeline.weighs_small_products = model._weighs_small_products
        elif not isinstance(model, Source) and _core.is_kernel_folder(Path(model)):
            self.pipeline, folder = Pipeline(options), _core.KernelFolder.load(Path(model))
            self.name, self.kernels_from, self._graph = _name_of(model), folder.path, Graph(folder.graph, options)
            target = target or folder.target
        else:
            self.pipeline = Pipeline(options)
            if isinstance(model, Source):
                file = _core.GraphFile.parse(self.pipeline.rules, model.text, f"<graph of {model.name}>")
            else:
                self.name, values = _name_of(model), dict(options.get("set", {}))
                file = _core.GraphFile.load(self.pipeline.rules, _arguments.path("model", model), values)
            self.pipeline.adopt(file)
            self._graph = Graph(file.graph, options, _weighs_small_products=file.weighs_small_products)
            target = target or (file.target if file.target != "cpu" else None)  # as for a graph that names none
        self.target = checked_target(target)

    @property
    def imported(self) -> _core.Graph:
        return self._graph._graph

    def rewritten(self, limit: int | None = None, output: Path | None = None) -> Rewritten:
        if output is not None and not _holds_text(output) and not output.is_char_device():
            raise _core.Error(f"{output}: a graph is saved as text, so the name must end in .fuse")
        result, tags = self.pipeline.rewrite(self.imported, self.target, limit), self._graph._tags
        edits = [] if tags is None else edits_of(result, tags)
        graph = dataclasses.replace(self._graph, _graph=result.graph, _tags=None, edits=edits)
        if output is not None:
            _core.write_file(output, str(graph))
        return Rewritten(graph, self.pipeline.report(result, 0, 0))

    def examples(self) -> list[Any] | None:
        return _in_order(self.imported, self._inputs)
