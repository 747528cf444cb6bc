"""Judges a rewritten module by the original graph, run in its own types and in f64."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from fusible.torch._calls import example, is_random, mutated_by, storage_of
from fusible.torch._internals import tree_leaves, tree_map
from fusible.torch._types import without_autocast

aten = torch.ops.aten

_TIMES_UNFUSED_ERROR = 4
_TIMES_UNFUSED_ERROR_OF_PART = 16  # a few elements may happen to round well
_LEAST_RATIO = 1e-5  # two graphs mean the same if they differ as constants written to six digits do
_GAP = 4  # in powers of two
_FEWEST_IN_BULK = 8
_WIDENED = dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64) | dict.fromkeys(
    (torch.complex64, torch.complex32), torch.complex128
)


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(_WIDENED.get(value.dtype, value.dtype))
    return _WIDENED.get(value, value) if isinstance(value, torch.dtype) else value


def _comparable(result: Any) -> Any:
    """A number or a tensor, as a real tensor on the CPU."""
    if isinstance(result, int | float | complex):
        result = torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None, device="cpu")
    if not isinstance(result, Tensor):
        return result
    return torch.view_as_real(result.cpu().resolve_conj()) if result.is_complex() else result.cpu()


def _ceilings(values: Tensor) -> Iterator[float]:
    """Magnitudes that part the bulk of the values from far larger ones: many lie just below each, none just above."""
    exponents, counts = torch.frexp(values[values != 0]).exponent.unique(return_counts=True)
    for exponent in exponents[:-1][exponents.diff() > _GAP].tolist():
        if counts[(exponents > exponent - _GAP) & (exponents <= exponent)].sum() >= _FEWEST_IN_BULK:
            yield 2.0**exponent


def mutated_sources(graph: fx.Graph) -> list[fx.Node]:
    """The inputs and the state that the graph writes to."""
    written = {storage_of(argument) for node in graph.nodes for argument in mutated_by(node)}
    return [node for node in graph.nodes if node in written and not node.op.startswith("call")]


class _InF64(fx.Interpreter):
    """An operator that has no kernel for f64, or whose result would mean something else there, keeps its types."""

    def run_node(self, node: fx.Node) -> Any:
        if node.op != "call_function" or node.target is operator.getitem or not callable(node.target):
            return super().run_node(node)
        is_own = getattr(node.target, "namespace", "") in ("aten", "prims")
        if is_own and not is_random(node) and node.target is not aten.view.dtype:
            args, kwargs = tree_map(_widened, self.fetch_args_kwargs_from_env(node))
            try:
                return tree_map(_widened, node.target(*args, **kwargs))
            except RuntimeError:
                pass
        args, kwargs = fx.map_arg((node.args, node.kwargs), self._in_own_type)
        return tree_map(_widened, node.target(*args, **kwargs))

    def _in_own_type(self, node: fx.Node) -> Any:
        value, original = self.env[node], example(node)
        return value.to(original.dtype) if isinstance(original, Tensor) else value


class Reference:
    """What a graph gives for some inputs: its results, then the inputs and the state that it mutates."""

    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> None:
        self._inputs = inputs
        self._mutated = [node.name for node in mutated_sources(module.graph)]
        self._unfused, self._exact = self._run(fx.Interpreter(module)), self._run(_InF64(module))
        values = tree_leaves([example(node) for node in module.graph.nodes])
        dtypes = {it.dtype for it in values if isinstance(it, Tensor) and it.dtype in _WIDENED}
        self._least_ratio = max([_LEAST_RATIO, *(torch.finfo(dtype).eps for dtype in dtypes)])

    def check(self, module: fx.GraphModule) -> None:
        """Raises `AssertionError` if the module errs far more than the original does by rounding."""
        found = self._run(fx.Interpreter(module))
        for (name, got), unfused, exact in zip(
            found.items(), self._unfused.values(), self._exact.values(), strict=True
        ):
            if isinstance(got, Tensor) and (problem := self._problem(got, unfused, exact)):
                raise AssertionError(f"{name} {problem}")

    def _run(self, interpreter: fx.Interpreter) -> dict[str, Any]:
        graph, widen = interpreter.graph, _widened if isinstance(interpreter, _InF64) else lambda x: x
        interpreter.extra_traceback = False
        known = dict(zip(graph.find_nodes(op="placeholder"), self._inputs, strict=True))
        known |= {it: operator.attrgetter(it.target)(interpreter.module) for it in graph.find_nodes(op="get_attr")}
        copies = {node: widen(value.detach().clone()) for node, value in known.items() if node.name in self._mutated}
        with torch.no_grad(), without_autocast(), torch.random.fork_rng():
            torch.manual_seed(0)
            results = interpreter.run(initial_env=known | copies, enable_io_processing=False)
        named = {f"result {place}": value for place, value in enumerate(tree_leaves(results))}
        named |= {f"the mutated '{node.name}'": value for node, value in copies.items()}
        return {name: _comparable(value) for name, value in named.items()}

    def _problem(self, got: Tensor, unfused: Tensor, exact: Tensor) -> str | None:
        if (got.dtype, got.shape) != (unfused.dtype, unfused.shape):
            return f"is {got.dtype}{list(got.shape)}, but should be {unfused.dtype}{list(unfused.shape)}"
        if not got.is_floating_point() or got.element_size() == 1:
            wrong, by_rounding = (int((it.to(exact.dtype) != exact).sum()) for it in (got, unfused))
            # A quantiser's code changes with the last bit of its operand.
            at_boundaries = got.numel() // 100 if got.element_size() == 1 and got.dtype != torch.bool else 0
            is_right = wrong <= _TIMES_UNFUSED_ERROR * by_rounding + at_boundaries
            return None if is_right else f"differs in {wrong} of {got.numel()} elements"
        got, unfused, exact = got.double(), unfused.double(), exact.double()
        finite = unfused.isfinite() & exact.isfinite()
        agreed = ~finite & torch.isclose(unfused, exact, equal_nan=True)
        if special := int((finite & ~got.isfinite() | agreed & ~torch.isclose(got, exact, equal_nan=True)).sum()):
            return f"differs in NaN or infinity, in {special} of {got.numel()} elements"
        # A mask's value would set the scale of the whole. So they are judged again without the elements that the
        # rewrite left as they were, and without those that tower over the rest.
        parts = [finite & (got != unfused), *(finite & (exact.abs() < it) for it in _ceilings(exact[finite]))]
        for part, times in [(finite, _TIMES_UNFUSED_ERROR), *((it, _TIMES_UNFUSED_ERROR_OF_PART) for it in parts)]:
            if part.any() and (problem := self._excess(got[part], unfused[part], exact[part], times)):
                return problem if part is finite else f"{problem}, in {int(part.sum())} of {got.numel()} elements"
        return None

    def _excess(self, got: Tensor, unfused: Tensor, exact: Tensor, times_rounding: int) -> str | None:
        for order, measure in ((2, "an RMS"), (torch.inf, "a largest")):
            error, rounding, size = (
                torch.linalg.vector_norm(it, order) for it in (got - exact, unfused - exact, exact)
            )
            if error > times_rounding * rounding + self._least_ratio * size:
                unit, of_what = (size, " of its size") if size else (1, "")
                return f"has {measure} error of {error / unit:.1e}{of_what}, where rounding gives {rounding / unit:.1e}"
        return None
