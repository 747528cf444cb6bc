"""The options that every entry point takes, and the rules that they load."""

import collections
import difflib
import functools
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from fusible import _arguments, _core
from fusible._arguments import several
from fusible._sources import File, Source

Report = dict[str, Any]
"""What `fusible rewrite --report` writes: `matches`, `declined`, `passes`, `fingerprint` and `seconds`."""


class Options(TypedDict, total=False):
    """The keywords that every function takes."""

    patterns: File | Source | Sequence[File | Source]  # rule files
    standard_rules: bool  # False leaves them out; the standard ops stay
    set: Mapping[str, Any]  # values for the rule files' options
    disable: str | Sequence[str]  # passes and rules
    pipeline: str
    dim: Mapping[str, int | tuple[int | None, int | None]]  # a value for a size, or its least and its most
    assume: str | Sequence[str]  # facts about sizes, such as "tokens % 8 == 0"
    functions: Mapping[str, Callable[..., Any]]  # the bodies of `extern fn`s
    numerics: Literal["fast", "exact"]
    cores: Literal["faster", "always"]  # when a large matmul or attention is fused
    tune: bool  # time the tiles of each such kernel, when it is first called


_OPTION_TYPES = {
    "standard_rules": bool,
    "set": Mapping,
    "dim": Mapping,
    "pipeline": str,
    "functions": Mapping,
    "tune": bool,
}


def check_options(options: Options) -> None:
    for name in options.keys() - Options.__optional_keys__:
        close = difflib.get_close_matches(name, Options.__optional_keys__, n=1)
        raise _core.Error(f"there is no option '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""))
    for name, kind in _OPTION_TYPES.items():
        if name in options:
            _arguments.check_type(name, options.get(name), kind)
    for name, function in options.get("functions", {}).items():
        if not callable(function):
            raise TypeError(f"functions[{name!r}] is not callable")
    for name, (usual, other) in {"numerics": ("fast", "exact"), "cores": ("faster", "always")}.items():
        if (given := options.get(name, usual)) not in (usual, other):
            raise _core.Error(f"{name} must be '{usual}' or '{other}', not {given!r}")
    for name, value in options.get("set", {}).items():
        if not isinstance(value, bool | int | float | str | list | tuple | _core.DType | None):
            raise _core.Error(f"option '{name}' must be a number, a string, a type or a list, not {value!r}")


def _bounds(name: str, given: Any) -> tuple[int | None, int | None]:
    _arguments.check_type("a key of dim", name, str)
    ends = given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
    least, most = (None if end is None else _arguments.count(f"dim[{name!r}]", end) for end in ends)
    return least, most


def _from_schema(name: str) -> str | None:
    """Rules that name PyTorch's operators also serve for a dump, and with no model."""
    if "torch" not in sys.modules:
        return None
    from fusible.torch._schemas import declaration

    return declaration(name)


class Pipeline:
    """Loaded rules with their settings. `declare` gives the `extern op` for a name that no file declares.

    For one that is `under_check`, the graphs of tests are checked too, and warnings are left to the caller.
    """

    weighs_small_products = False  # against the vendor's kernels, as large ones always are

    def __init__(
        self, options: Options, declare: Callable[[str], str | None] = _from_schema, under_check: bool = False
    ) -> None:
        check_options(options)
        began = time.perf_counter()
        self.options = options
        self.exact = options.get("numerics") == "exact"
        self.forces_cores = options.get("cores") == "always"
        self.disabled = several("disable", options.get("disable", []), str)
        self.facts = several("assume", options.get("assume", []), str)
        self.bounds = {name: _bounds(name, given) for name, given in options.get("dim", {}).items()}
        self.loader = _core.Loader()
        for name, function in {**self.own_functions(), **options.get("functions", {})}.items():
            self.loader.define(name, function)
        self.patterns = several("patterns", options.get("patterns", []), str, os.PathLike, Source)
        self._add_patterns()
        self.rules = self.loader.load(options.get("standard_rules", True), under_check, declare)
        self._seconds = time.perf_counter() - began
        for warning in () if under_check else self.rules.warnings:
            warnings.warn(warning, stacklevel=2)

    def own_functions(self) -> dict[str, Callable[..., Any]]:
        """Those that the host supplies to the rules, beside the user's."""
        return {}

    def _add_patterns(self) -> None:
        named = collections.Counter[str]()
        for each in dict.fromkeys(self.patterns):
            if isinstance(each, Source):
                named[each.name] += 1
                number = f" {named[each.name]}" if named[each.name] > 1 else ""
                self.loader.add_text(f"<{each.name}{number}>", each.text)
            else:
                self.loader.add_file(_arguments.path("patterns", each))

    def adopt(self, file: _core.GraphFile) -> None:
        """Takes on the rules and settings that a graph's file brings. The options override those."""
        self.rules, self.disabled = file.rules, [*file.disabled, *self.disabled]
        values = file.values | dict(self.options.get("set", {}))
        self.options = self.options | {"set": values, "pipeline": self.options.get("pipeline") or file.pipeline}
        self.exact |= file.exact and "numerics" not in self.options
        self.forces_cores |= file.forces_cores and "cores" not in self.options
        self.weighs_small_products = file.weighs_small_products

    def settings(self, target: str, simulate: bool = False, kernels_from: Path | None = None) -> _core.Settings:
        return _core.Settings(
            rules=self.rules,
            values=dict(self.options.get("set", {})),
            pipeline=self.options.get("pipeline", ""),
            disabled=self.disabled,
            target=target,
            simulate=simulate,
            exact=self.exact,
            forces_cores=self.forces_cores,
            weighs_small_products=self.weighs_small_products,
            kernels_from=kernels_from,
            tune=self.options.get("tune", False),
            check=functools.partial(self.why_declined, target=target),
            timer=self.timer(target),
        )

    def timer(self, target: str) -> Callable[[_core.Graph], tuple[float, float] | None] | None:
        """Gives the microseconds of a region and of the host's code for it, if close decisions are to be timed."""
        return None

    def why_declined(self, region: _core.Graph, target: str) -> str | None:
        """The host may decline a region that the target would take."""
        return None

    def fingerprint(self) -> str:
        """Of all that decides a rewrite besides the graph and its device, and what the functions return."""
        modes = ["exact"] * self.exact + ["cores"] * self.forces_cores + ["tune"] * self.options.get("tune", False)
        return " ".join(
            [_core.fingerprint(self.rules, self.settings("cpu")), *self.facts, *map(str, self.bounds.items()), *modes]
        )

    def narrow(self, graph: _core.Graph) -> _core.Graph:
        if self.facts or self.bounds:
            graph = graph.copy()
            graph.narrow(self.bounds, self.facts)
        return graph

    def check_size_names(self, graph: _core.Graph) -> None:
        """For a whole model. The back end sees many graphs, of which each may lack some sizes."""
        for name in graph.copy().narrow(self.bounds, self.facts):
            if name not in (known := graph.symbols):
                others = f"its sizes are {', '.join(known)}" if known else "all its sizes are fixed"
                raise _core.Error(f"the model has no size '{name}'; {others}")

    def rewrite(self, graph: _core.Graph, target: str, limit: int | None = None) -> _core.RewriteResult:
        """It applies only the first `limit` matches."""
        return _core.rewrite(self.narrow(graph), self.rules, self.settings(target), limit)

    def report(self, result: _core.RewriteResult, load: float, save: float) -> Report:
        report: Report = json.loads(result.report)
        report["seconds"] |= {"rules": self._seconds, "load": load, "save": save}
        return report
