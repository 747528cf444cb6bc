"""An FX graph's symbolic sizes as Fusible's, and the nodes that give their values."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._sympy import functions

from fusible import _core
from fusible._core import DType, Size, TensorType
from fusible.torch._types import DTYPES

Bounds = tuple[int, int]

_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    functions.FloorDiv.__name__: operator.floordiv,
    functions.CleanDiv.__name__: operator.floordiv,
    functions.Mod.__name__: operator.mod,
    functions.PythonMod.__name__: operator.mod,
    functions.Min.__name__: Size.min,
    functions.Max.__name__: Size.max,
}


class Symbols:
    """`tokens`, if given, bounds every symbol that is the first size of an input."""

    def __init__(self, graph: fx.Graph, builder: _core.GraphBuilder, tokens: Bounds | None) -> None:
        self._builder = builder
        self._graph = graph
        self._tokens = tokens
        self._expressions: dict[str, Any] = {}
        self.environment: Any = None  # PyTorch's `ShapeEnv`, once a symbol has been met
        examples = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
        firsts: list[Any] = [
            example.shape[0] for example in examples if isinstance(example, torch.Tensor) and example.dim()
        ]
        self._token_counts = {size.node.expr for size in firsts if isinstance(size, torch.SymInt)}

    @property
    def names(self) -> list[str]:
        return list(self._expressions)

    def examples(self) -> dict[str, torch.SymInt]:
        return {name: self.environment.create_symintnode(it, hint=None) for name, it in self._expressions.items()}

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
        """The first node that is the symbol's value, or that has it as its size along an axis."""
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
        name = str(expression)
        if name not in self._expressions:
            self._expressions[name], self.environment = expression, environment
            self._state_facts(name, expression, environment)
        return Size.symbol(name)

    def _state_facts(self, name: str, symbol: Any, environment: Any) -> None:
        known = environment.bound_sympy(symbol)
        # PyTorch takes a size to be at least 2, but servers that drop its guards run the graph on one token.
        least = 1 if known.lower == 2 else int(known.lower) if known.lower.is_Integer else 0
        most = int(known.upper) if known.upper.is_Integer else None
        self._builder.bound(name, *(self._tokens if self._tokens and symbol in self._token_counts else (least, most)))
        for remainder in environment.divisible:
            if remainder.args[0] == symbol and remainder.args[1].is_Integer:
                self._builder.divisor(name, int(remainder.args[1]))
