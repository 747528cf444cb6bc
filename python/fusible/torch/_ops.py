"""The ops of rule files as functions on tensors, each of which runs as one kernel."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import guard_scalar, statically_known_true

from fusible import _core
from fusible._core import Size, TensorType
from fusible._sources import File, Source
from fusible.torch import _operator
from fusible.torch._graphs import TorchPipeline
from fusible.torch._internals import dispatch_mode_count
from fusible.torch._operator import is_eager
from fusible.torch._types import DTYPES

_COMPILED_VALUES = 3  # of each parameter. One more kernel takes all others as an argument
_MOST_DESCRIBED = 4096  # a server meets many token counts
_SYMBOLIC = (torch.SymInt, torch.SymFloat)


class _Described(NamedTuple):
    description: str
    device: torch.device
    numbers: list[int]  # the places of the arguments that are the region's last inputs


class Ops:
    """Each op and pattern is an attribute: those of the files, and the standard ones."""

    def __init__(self, functions: dict[str, Callable[..., Any]]) -> None:
        vars(self).update(functions)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"the rule files define no op '{name}'")


def load(*files: File | Source, numerics: Literal["fast", "exact"] = "fast") -> Ops:
    """Each op of the files, and each standard one, as a function on tensors and numbers."""
    pipeline = TorchPipeline({"patterns": files, "numerics": numerics})
    return Ops({name: _function(_Op(pipeline, name)) for name in pipeline.rules.ops if "::" not in name})


def _function(op: "_Op") -> Callable[..., Any]:
    launch = _core.Launcher(torch, op.bind).launch
    names = op.names

    through_dispatcher = torch.compiler.allow_in_graph(lambda *arguments: op.dispatch(arguments))

    def function(*arguments: Any, **named: Any) -> Any:
        if named:
            arguments = _by_position(op.name, names, arguments, named)
        if is_dynamo_compiling() or not is_eager() or (results := launch(arguments, True)) is None:
            results = through_dispatcher(*arguments)
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"{op.name}({', '.join(names)})"
    return function


def _by_position(op: str, names: Sequence[str], arguments: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
    for name in named:
        if name not in names[len(arguments) :]:
            raise TypeError(
                f"'{op}' " + ("is given twice its argument" if name in names else "has no parameter") + f" '{name}'"
            )
    return (*arguments, *[named.get(name) for name in names[len(arguments) :]])


class _Op:
    def __init__(self, pipeline: TorchPipeline, name: str) -> None:
        self.name = name
        self.names = tuple(parameter.name for parameter in pipeline.rules.parameters(name) or ())
        self._pipeline = pipeline
        self._first_values: dict[str, set[str]] = {name: set() for name in self.names}
        self._needed: set[str] = set()  # the parameters whose values shape the graph, such as an axis
        self._described: dict[Hashable, _Described] = {}

    def bind(self, arguments: Sequence[Any]) -> _core.Binding:
        description, device, numbers = self._describe_once(arguments)
        return _operator.binding(_operator.read_region(description, self._pipeline.exact), [], device, numbers)

    def dispatch(self, arguments: Sequence[Any]) -> Any:
        if dispatch_mode_count():  # in a graph that is being traced, a plain number is a constant
            symbolic = [name for name, it in zip(self.names, arguments, strict=False) if isinstance(it, _SYMBOLIC)]
            description, device, numbers = self._describe(arguments, symbolic)
        else:
            description, device, numbers = self._describe_once(arguments)
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        tensors += [_as_tensor(arguments[place], device) for place in numbers]
        return _operator.operator(description, self._pipeline.exact, tensors, [])

    def _changes(self, name: str, argument: Any) -> bool:
        """Whether it is a number, and none of its parameter's first few. A value always gets the same answer."""
        if not isinstance(argument, int | float) or isinstance(argument, bool) or name in self._needed:
            return False
        first = self._first_values[name]
        if len(first) < _COMPILED_VALUES:
            first.add(repr(argument))
        return repr(argument) not in first

    def _describe_once(self, arguments: Sequence[Any]) -> _Described:
        """The launcher asks again for each new value of a number."""
        changing = [name for name, it in zip(self.names, arguments, strict=False) if self._changes(name, it)]
        key = tuple(
            (it.shape, it.dtype, it.device, it.layout)
            if isinstance(it, Tensor)
            else (type(it) if name in changing else repr(it))
            for name, it in itertools.zip_longest(self.names, arguments)
        )
        if (described := self._described.get(key)) is None:
            described = self._describe(arguments, changing)
            if len(self._described) >= _MOST_DESCRIBED:
                self._described.clear()
            if len(described.numbers) == len(changing):
                self._described[key] = described
        return described

    def _describe(self, arguments: Sequence[Any], changing: list[str]) -> _Described:
        if len(arguments) > len(self.names):
            raise TypeError(f"'{self.name}' takes {len(self.names)} arguments, but is given {len(arguments)}")
        given = {name: argument for name, argument in zip(self.names, arguments, strict=False) if argument is not None}
        tensors = {name: argument for name, argument in given.items() if isinstance(argument, Tensor)}
        if not tensors:
            raise TypeError(f"'{self.name}' needs a tensor among its arguments")
        attributes = {
            name: _of_its_kind(it) if name in changing else self._attribute(name, it)
            for name, it in given.items()
            if name not in tensors
        }
        device = _operator.common_device(list(tensors.values()), [f"'{name}' of '{self.name}'" for name in tensors])
        dtypes = self._dtypes(tensors, device)

        def build(shapes: Sequence[Sequence[int | str]]) -> _core.Graph:
            sizes = ([Size.symbol(size) if isinstance(size, str) else Size(size) for size in shape] for shape in shapes)
            types = {name: TensorType(dtypes[name], shape) for name, shape in zip(tensors, sizes, strict=True)}
            result_dtypes = self._result_dtypes(types, attributes, _weak_scalars(tensors))
            return self._build(types, attributes, changing, result_dtypes)

        shapes = [tensor.shape for tensor in tensors.values()]
        is_concrete = all(isinstance(size, int) for shape in shapes for size in shape)
        try:
            graph = build(shapes) if is_concrete else None  # a symbol would hide sizes that do not agree
            try:
                graph = build(_with_symbols(shapes))
            except _core.Error:  # the op depends on a size that was left open
                graph = graph or build([[int(size) for size in shape] for shape in shapes])
        except _core.NeedsValue as needed:
            self._needed.add(str(needed))
            return self._describe(arguments, [name for name in changing if name != str(needed)])
        orders = [list(range(len(graph.type(value).shape))) for value in graph.outputs]
        description = _operator.quote(_core.describe(graph, [[] for _ in graph.inputs], orders))
        return _Described(description, device, [self.names.index(name) for name in changing])

    def _result_dtypes(
        self, types: dict[str, TensorType], attributes: dict[str, Any], numbers: dict[str, float]
    ) -> dict[int, _core.DType]:
        """As in PyTorch, a scalar tensor widens a result no more than a number does. It keeps its own precision."""
        if not numbers:
            return {}
        try:
            others = {name: it for name, it in types.items() if name not in numbers}
            graph = self._build(others, attributes | numbers, [], {})
        except _core.Error:  # the op asks for a tensor there
            return {}
        return {index: type.dtype for index, type in enumerate(map(graph.type, graph.outputs)) if type.shape}

    def _build(
        self,
        types: dict[str, TensorType],
        attributes: dict[str, Any],
        changing: list[str],
        dtypes: dict[int, _core.DType],
    ) -> _core.Graph:
        rules, tensors = self._pipeline.rules, [types.get(name) for name in self.names]
        try:
            return _core.op_graph(rules, self.name, tensors, attributes, changing, dtypes, self._pipeline.exact)
        except _core.Error as error:
            given = ", ".join(
                [f"{name}: {type}" for name, type in types.items()] + [f"{n}={it}" for n, it in attributes.items()]
            )
            raise _core.Error(f"{self.name}({given}): {error}") from None

    def _dtypes(self, tensors: dict[str, Tensor], device: torch.device) -> dict[str, _core.DType]:
        """A scalar on the CPU brings no f64 arithmetic to a GPU that has none to do."""
        for name, tensor in tensors.items():
            if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
                kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
                raise TypeError(f"'{name}' of '{self.name}' is a {kind} tensor, which kernels cannot read")
        doubles = [it for it in tensors.values() if it.dtype == torch.float64]
        dtypes = DTYPES if any(it.device == device for it in doubles) else DTYPES | {torch.float64: _core.DType.f32}
        return {name: dtypes[tensor.dtype] for name, tensor in tensors.items()}

    def _attribute(self, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._attribute(name, item) for item in value]
        if isinstance(value, torch.dtype) and value in DTYPES:
            return DTYPES[value]
        if isinstance(value, int | float | torch.SymInt | torch.SymFloat):
            return guard_scalar(value)
        if isinstance(value, str):
            return value
        raise TypeError(
            f"'{name}' of '{self.name}' must be a tensor, a number, a string or a type, not {type(value).__name__}"
        )


def _of_its_kind(number: Any) -> int | float:
    """Stands for a number whose value is left open. Asking a symbol for its value would fix it."""
    return 2 if isinstance(number, int | torch.SymInt) else 0.5


def _as_tensor(number: Any, device: torch.device) -> Tensor:
    """A product is one of the few uses of a symbolic float for which `torch.compile` does not fix its value."""
    dtype = torch.int64 if isinstance(number, int | torch.SymInt) else torch.float64
    one: Tensor = torch.ones((), dtype=dtype, device=device)
    return one.mul(number)


def _weak_scalars(tensors: dict[str, Tensor]) -> dict[str, float]:
    """A number of its kind for each tensor of rank 0 that PyTorch would not let widen another tensor."""
    others = {tensor.dtype for tensor in tensors.values() if tensor.dim()}
    if any(dtype.is_floating_point and dtype.itemsize == 1 for dtype in others):  # these take no part in promotion
        return {}

    def is_weak(scalar: torch.dtype) -> bool:
        kin = (dtype for dtype in others - {torch.bool} if dtype.is_floating_point == scalar.is_floating_point)
        return scalar != torch.bool and any(dtype != scalar for dtype in kin)

    scalars = {name: tensor.dtype for name, tensor in tensors.items() if not tensor.dim()}
    return {name: 0.5 if dtype.is_floating_point else 2 for name, dtype in scalars.items() if is_weak(dtype)}


def _with_symbols(shapes: Sequence[Sequence[Any]]) -> list[list[int | str]]:
    """Row lengths, and the 1s that broadcast, are compiled in. Each other size that differs is a symbol."""
    fixed = [1, *(int(shape[-1]) for shape in shapes if shape)]
    seen: list[Any] = []

    def name(size: Any) -> int | str:
        if any(statically_known_true(size == length) for length in fixed):
            return int(size)
        seen.append(size)
        return f"n{next(index for index, other in enumerate(seen) if other == size)}"

    return [[*map(name, shape[:-1]), *map(int, shape[-1:])] for shape in shapes]
