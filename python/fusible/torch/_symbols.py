"""An FX graph's symbolic sizes as Fusible's, and the nodes that give their values."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx

from fusible import _core
from fusible._core import DType, Size, TensorType
from fusible.torch._internals import CompileContext, V, sympy_functions, tree_leaves
from fusible.torch._types import DTYPES

Bounds = tuple[int, int]

_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    sympy_functions.FloorDiv.__name__: operator.floordiv,
    sympy_functions.CleanDiv.__name__: operator.floordiv,
    sympy_functions.Mod.__name__: operator.mod,
    sympy_functions.PythonMod.__name__: operator.mod,
    sympy_functions.Min.__name__: Size.min,
    sympy_functions.Max.__name__: Size.max,
}


class Symbols:
    """`tokens`, if given, bounds the first symbolic size of each input, on whichever axis that is."""

    def __init__(self, graph: fx.Graph, builder: _core.GraphBuilder, tokens: Bounds | None) -> None:
        self._builder = builder
        self._graph = graph
        self._tokens = tokens
        self._expressions: dict[str, Any] = {}
        self.environment: Any = None  # PyTorch's `ShapeEnv`, once a symbol has been met
        examples = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
        self._token_counts = {_first_symbol(example.shape) for example in examples if isinstance(example, torch.Tensor)}
        self.signs: dict[str, int] = {}  # of the symbols that are `max(0, sign * expression)`

    @property
    def names(self) -> list[str]:
        return list(self._expressions)

    def examples(self) -> dict[str, torch.SymInt]:
        values = {name: self.environment.create_symintnode(it, hint=None) for name, it in self._expressions.items()}
        return values | {name: torch.sym_max(values[name] * sign, 0) for name, sign in self.signs.items()}

    def size(self, size: int | torch.SymInt) -> Size:
        return Size(size) if isinstance(size, int) else self._convert(size.node.expr, size.node.shape_env)

    def type(self, example: object) -> TensorType:
        if isinstance(example, torch.SymFloat):
            return TensorType(DType.f64, [])
        if not isinstance(example, torch.Tensor) or example.layout != torch.strided or example.is_nested:
            return TensorType()
        shape, strides = ([self.size(size) for size in sizes] for sizes in (example.shape, example.stride()))
        return TensorType(DTYPES.get(example.dtype, DType.unknown), shape, strides)

    def source(self, name: str) -> tuple[fx.Node, int | None] | None:
        """The first node that is the symbol's expression, or that has it as its size along an axis."""
        for node in self._graph.nodes:
            example = node.meta.get("val")
            sizes = enumerate(example.shape) if isinstance(example, torch.Tensor) else [(None, example)]
            for axis, size in sizes:
                if isinstance(size, torch.SymInt) and size.node.expr == self._expressions[name]:
                    return node, axis
        return None

    def _convert(self, expression: Any, environment: Any) -> Size:
        if expression.is_Integer:
            return Size(int(expression))
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return functools.reduce(operator.mul, [self._convert(expression.base, environment)] * int(expression.exp))
        operation = _OPERATIONS.get(type(expression).__name__)
        if operation is not None and all(part.is_integer for part in expression.args):
            return functools.reduce(operation, (self._convert(part, environment) for part in expression.args))
        self.environment = environment
        known = environment.bound_sympy(expression)
        if known.lower < 0 and expression not in self._lengths:
            # Fusible's symbols are never negative, so any other integer is the difference of two.
            above = self._part(expression, 1, known.upper) if known.upper > 0 else Size(0)
            return above + self._part(expression, -1, -known.lower) * Size(-1)
        name = str(expression)
        if name not in self._expressions:
            self._expressions[name] = expression
            self._state_facts(name, expression, environment)
        return Size.symbol(name)

    @functools.cached_property
    def _lengths(self) -> set[Any]:
        values = tree_leaves([node.meta.get("val") for node in self._graph.nodes])
        shapes: Any = (value.shape for value in values if isinstance(value, torch.Tensor))
        return {size.node.expr for shape in shapes for size in shape if isinstance(size, torch.SymInt)}

    def _part(self, expression: Any, sign: int, most: Any) -> Size:
        name = f"max(0, {sign * expression})"
        self._expressions[name], self.signs[name] = expression, sign
        self._builder.bound(name, 0, int(most) if most.is_Integer else None)
        return Size.symbol(name)

    def _state_facts(self, name: str, symbol: Any, environment: Any) -> None:
        known = environment.bound_sympy(symbol)
        least = _least_size() if known.lower == 2 else int(known.lower) if known.lower.is_Integer else 0
        most = int(known.upper) if known.upper.is_Integer else None
        self._builder.bound(name, *(self._tokens if self._tokens and symbol in self._token_counts else (least, most)))
        for remainder in environment.divisible:
            if remainder.args[0] == symbol and remainder.args[1].is_Integer:
                self._builder.divisor(name, int(remainder.args[1]))


def _first_symbol(shape: Iterable[Any]) -> Any:
    sizes = (size.node.expr for size in shape if isinstance(size, torch.SymInt))
    return next((size for size in sizes if not size.is_Integer), None)


def _least_size() -> int:
    """PyTorch takes a size to be at least 2, which only `torch.compile` guards. An exported program also runs on
    nothing, and servers that drop the guards run a graph on one token."""
    return int(CompileContext.try_get() is not None and not V.aot_compilation)
