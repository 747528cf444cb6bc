"""Runs the pipeline on FX graphs, and keeps the reports."""

import functools
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from fusible import _core
from fusible._arguments import check_type
from fusible._pipeline import Options, Pipeline, Report
from fusible.torch import _complex, _foreign, _mutation, _schemas, _timing
from fusible.torch._editor import Editor
from fusible.torch._exporter import Exporter
from fusible.torch._importer import Importer
from fusible.torch._memory import MemoryPeak
from fusible.torch._symbols import Bounds
from fusible.torch._types import DTYPES, TORCH_DTYPES, target_of, why_no_kernels

_reports: list[Report] = []


def reports() -> list[Report]:
    """One for each graph that the back end or an `InductorPass` has rewritten in this process, the oldest first."""
    return list(_reports)


def last_report() -> Report | None:
    """That of the latest graph, if there was one."""
    return _reports[-1] if _reports else None


def clear_reports() -> None:
    _reports.clear()


@functools.cache
def _warn_if_no_kernels(target: str) -> None:
    if reason := why_no_kernels(target):
        warnings.warn(f"Fusible fuses nothing, and leaves the work to PyTorch: {reason}", stacklevel=1)


class TorchPipeline(Pipeline):
    """Operators that the rule files use and do not declare are read from their schemas.

    `target` stands in for that of a graph's device, and need not be one that this machine can compile for.
    """

    weighs_small_products = True
    memory: MemoryPeak | None = None  # of the graph, if standard rules may not raise it

    def __init__(self, options: Options, target: str | None = None) -> None:
        self._target = target
        self._from_schemas: set[str] = set()
        self._imported: Importer | None = None  # the graph that is being rewritten
        self._names: _timing.Names | None = None  # of its values, if decisions are timed
        check_type("set", given := options.get("set", {}), Mapping)
        values = {name: DTYPES.get(it, it) if isinstance(it, torch.dtype) else it for name, it in given.items()}
        super().__init__(options | {"set": values}, self._declare)

    def own_functions(self) -> dict[str, Callable[..., Any]]:
        """The dialect has no meaning for a dense convolution, so it cannot tell the type of one that a rule builds."""
        return {"aten::convolution": functools.partial(self._result_types, "aten::convolution")}

    def _declare(self, name: str) -> str | None:
        self._from_schemas.add(name)
        self.loader.define(name, functools.partial(self._result_types, name))
        return _schemas.declaration(name)

    def _result_types(self, name: str, *arguments: Any) -> list[Any]:
        """For an operator that a rule builds, from its fake kernel."""
        op, imported = _schemas.find_operator(name), self._imported
        return _foreign.result_types(op, arguments, imported.symbols, imported.device) if op and imported else []

    def why_declined(self, region: _core.Graph, target: str) -> str | None:
        if self._target is None and (obstacle := why_no_kernels(target)):
            return obstacle
        if any(region.type(value).dtype not in TORCH_DTYPES for value in region.inputs + region.outputs):
            return "PyTorch has no tensors of a type that it reads or writes"
        if self.memory and region.name not in self.rules.users_rules and self.memory.is_raised_by(region):
            return "it would raise the peak of memory, since the host writes its result over a tensor that is done with"
        return None if region.inputs else "it reads no tensor, so it has no device"

    def timer(self, target: str) -> Callable[[_core.Graph], tuple[float, float] | None] | None:
        if self._names is None or self._imported is None:
            return None
        return functools.partial(_timing.time_region, self._names, self._imported.device, self.exact)

    def read(self, graph: fx.Graph, tokens: Bounds | None = None) -> Importer:
        self._imported = None
        self._imported = Importer(graph, self.rules, self._from_schemas, tokens)
        return self._imported

    def target_for(self, imported: Importer) -> str:
        if self._target is None:
            _warn_if_no_kernels(target_of(imported.device))
        return self._target or target_of(imported.device)

    def edit(self, graph: fx.Graph, tokens: Bounds | None = None, limit: int | None = None) -> Report:
        began, outer = time.perf_counter(), self._imported
        editor = Editor(graph)
        with _mutation.views_spelled_out(editor, self.rules), _complex.real_views_added(editor):
            imported = self.read(graph, tokens)
            load_seconds = time.perf_counter() - began
            if self.options.get("tune") and imported.device.type == "cuda" and self._target is None:
                self._names = _timing.Names(graph, imported)
            try:
                result = self.rewrite(imported.graph, self.target_for(imported), limit)
            finally:
                self._names = None
            began = time.perf_counter()
            if result.edits:
                Exporter(editor, imported, result, self.exact, self.options.get("tune", False)).replay()
        self._imported = outer
        _mutation.write_through_slices(editor)
        return self.report(result, load_seconds, time.perf_counter() - began)

    def edit_and_record(self, graph: fx.Graph, tokens: Bounds | None = None) -> None:
        _reports.append(self.edit(graph, tokens))
