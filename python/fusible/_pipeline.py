"""The options that every entry point takes, and the rules that they load."""

import difflib
import functools
import json
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from fusible import _core

Report = dict[str, Any]
"""What `fusible rewrite --report` writes: `matches`, `declined`, `passes`, `fingerprint` and `seconds`."""

File = str | os.PathLike[str]


class Options(TypedDict, total=False):
    patterns: File | Sequence[File]  # rule files
    standard_rules: bool  # False leaves them out; the standard ops stay
    set: Mapping[str, Any]  # values for the rule files' options
    disable: str | Sequence[str]  # passes and rules
    pipeline: str
    assume: str | Sequence[str]  # facts about sizes, such as "tokens % 8 == 0"
    functions: Mapping[str, Callable[..., Any]]  # the bodies of `extern fn`s
    numerics: Literal["fast", "exact"]
    cores: Literal["faster", "always"]  # when a large matmul or attention is fused
    tune: bool  # time the tiles of each such kernel, when it is first called


def _several(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | os.PathLike) else list(items)


def _check(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        close = difflib.get_close_matches(name, Options.__optional_keys__, n=1)
        raise _core.Error(f"there is no option '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""))
    for name, (usual, other) in {"numerics": ("fast", "exact"), "cores": ("faster", "always")}.items():
        if (given := options.get(name, usual)) not in (usual, other):
            raise _core.Error(f"{name} must be '{usual}' or '{other}', not {given!r}")
    for name, value in options.get("set", {}).items():
        if not isinstance(value, bool | int | float | str | list | tuple | _core.DType | None):
            raise _core.Error(f"option '{name}' must be a number, a string, a type or a list, not {value!r}")


class Pipeline:
    """Loaded rules with their settings. `declare` gives the `extern op` for a name that no file declares."""

    def __init__(self, options: Options, declare: Callable[[str], str | None] = lambda _: None) -> None:
        _check(options)
        began = time.perf_counter()
        self.options = options
        self.exact = options.get("numerics") == "exact"
        self.forces_cores = options.get("cores") == "always"
        self.context = _core.Context()
        for name, function in options.get("functions", {}).items():
            self.context.define(name, function)
        files = [Path(file) for file in _several(options.get("patterns", []))]
        self.rules = self.context.load(files, options.get("standard_rules", True), declare)
        self._seconds = time.perf_counter() - began
        for warning in self.rules.warnings:
            warnings.warn(warning, stacklevel=2)

    def settings(self, target: str) -> _core.RewriteOptions:
        values, disabled = dict(self.options.get("set", {})), _several(self.options.get("disable", []))
        pipeline, check = self.options.get("pipeline", ""), functools.partial(self.why_declined, target=target)
        return _core.RewriteOptions(values, pipeline, disabled, target, self.exact, self.forces_cores, check)

    def why_declined(self, region: _core.Graph, target: str) -> str | None:
        """The host may decline a region that the target would take."""
        return None

    def fingerprint(self) -> str:
        """Of all that decides a rewrite besides the graph and its device, and what the functions return."""
        facts = _several(self.options.get("assume", []))
        modes = ["exact"] * self.exact + ["cores"] * self.forces_cores + ["tune"] * self.options.get("tune", False)
        return " ".join([_core.fingerprint(self.rules, self.settings("cpu")), *facts, *modes])

    def narrow(self, graph: _core.Graph) -> _core.Graph:
        for fact in _several(self.options.get("assume", [])):
            graph.assume(fact)
        return graph

    def rewrite(self, graph: _core.Graph, target: str) -> _core.RewriteResult:
        return _core.rewrite(self.narrow(graph), self.rules, self.settings(target))

    def report(self, result: _core.RewriteResult, load: float, save: float) -> Report:
        report: Report = json.loads(result.report)
        report["seconds"] |= {"rules": self._seconds, "load": load, "save": save}
        return report
