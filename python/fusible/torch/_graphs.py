"""Runs the pipeline on FX graphs, and keeps the reports."""

import copy
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from fusible import _core
from fusible._pipeline import Options, Pipeline, Report
from fusible.torch import _foreign, _mutation, _schemas
from fusible.torch._editor import Editor
from fusible.torch._exporter import Exporter
from fusible.torch._importer import Importer
from fusible.torch._symbols import Bounds
from fusible.torch._types import DTYPES, TORCH_DTYPES, target_of

_reports: list[Report] = []


def reports() -> list[Report]:
    """One for each graph that the back end or an `InductorPass` has rewritten in this process, the oldest first."""
    return list(_reports)


def last_report() -> Report | None:
    """That of the latest graph, if there was one."""
    return _reports[-1] if _reports else None


def clear_reports() -> None:
    _reports.clear()


class TorchPipeline(Pipeline):
    """Operators that the rule files use and do not declare are read from their schemas."""

    def __init__(self, options: Options) -> None:
        self._from_schemas: set[str] = set()
        self._imported: Importer | None = None  # the graph that is being rewritten
        values = {
            name: DTYPES[it] if isinstance(it, torch.dtype) else it for name, it in options.get("set", {}).items()
        }
        super().__init__(options | {"set": values}, self._declare)

    def _declare(self, name: str) -> str | None:
        self._from_schemas.add(name)
        self.context.define(name, functools.partial(self._result_types, name))
        return _schemas.declaration(name)

    def _result_types(self, name: str, *arguments: Any) -> list[Any]:
        """For an operator that a rule builds, from its fake kernel."""
        op, imported = _schemas.find_operator(name), self._imported
        return _foreign.result_types(op, arguments, imported.symbols, imported.device) if op and imported else []

    def why_declined(self, region: _core.Graph, target: str) -> str | None:
        is_ours_to_choose = self.rules.is_standard(region.name) and not self.forces_cores
        if is_ours_to_choose and (reason := _core.why_slower(region, target, self.exact)):
            return reason
        if any(region.type(value).dtype not in TORCH_DTYPES for value in region.inputs + region.outputs):
            return "PyTorch has no tensors of a type that it reads or writes"
        return None if region.inputs else "it reads no tensor, so it has no device"

    def read(self, graph: fx.Graph, tokens: Bounds | None = None) -> Importer:
        self._imported = None
        self._imported = Importer(graph, self.rules, self._from_schemas, tokens)
        return self._imported

    def edit(self, graph: fx.Graph, tokens: Bounds | None = None) -> Report:
        began = time.perf_counter()
        editor = Editor(graph)
        with _mutation.views_spelled_out(editor, self.rules):
            imported = self.read(graph, tokens)
            load_seconds = time.perf_counter() - began
            result = self.rewrite(imported.graph, target_of(imported.device))
            began = time.perf_counter()
            if result.edits:
                Exporter(editor, imported, result, self.exact, self.options.get("tune", False)).replay()
        self._imported = None
        _mutation.write_through_slices(editor)
        return self.report(result, load_seconds, time.perf_counter() - began)

    def edit_and_record(self, graph: fx.Graph, tokens: Bounds | None = None) -> None:
        _reports.append(self.edit(graph, tokens))


def read(model: Any, inputs: Sequence[Any] | None, options: Options) -> tuple[Pipeline, _core.Graph, str]:
    pipeline, graph = TorchPipeline(options), _own_module(model, inputs).graph
    with _mutation.views_spelled_out(Editor(graph), pipeline.rules):
        imported = pipeline.read(graph)
    return pipeline, imported.graph, target_of(imported.device)


def rewrite_copy(model: Any, inputs: Sequence[Any] | None, options: Options) -> tuple[fx.GraphModule, Report]:
    module = _own_module(model, inputs)
    report = TorchPipeline(options).edit(module.graph)
    _mutation.call_in_place(Editor(module.graph))
    module.recompile()
    return module, report


def functionalized(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but all that it mutates is its inputs, by copies at the end."""

    def run(*inputs: Any) -> Any:
        results, after = dispatch_functionalize(lambda *given: (function(*given), given))(*inputs)
        for old, new in zip(tree_leaves(inputs), tree_leaves(after), strict=True):
            if isinstance(old, torch.Tensor) and new is not old:
                old.copy_(new)
        return results

    return run


def _own_module(model: Any, inputs: Sequence[Any] | None) -> fx.GraphModule:
    """A graph of aten operators that may be edited. It shares the model's tensors."""
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module(check_guards=False)
    if isinstance(model, fx.Graph):
        model = fx.GraphModule(model.owning_module or torch.nn.Module(), copy.deepcopy(model))
    if inputs is not None:
        with torch.no_grad():
            trace = make_fx(
                functionalized(model), tracing_mode="fake", _allow_non_fake_inputs=True, record_stack_traces=True
            )
            return trace(*inputs)
    if not isinstance(model, fx.GraphModule):
        raise _core.Error(f"a {type(model).__name__} needs example_inputs, to be traced with")
    if any(node.users and "val" not in node.meta for node in model.graph.nodes if node.op.startswith("call")):
        raise _core.Error("the graph's nodes have no example values: pass example_inputs, or trace it with make_fx")
    return fx.GraphModule(model, copy.deepcopy(model.graph))
