"""Calls an operator that a rule built, as its schema wants it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fusible import _core
from fusible.torch import _schemas
from fusible.torch._internals import FakeTensorMode, OpOverload, auto_functionalized, schema_of, tree_leaves
from fusible.torch._symbols import Symbols
from fusible.torch._types import TORCH_DTYPES, to_torch


def arguments_by_name(
    parameters: Sequence[_core.Parameter], inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> dict[str, Any]:
    arguments, rest = dict(attributes), iter(inputs)
    for parameter in parameters:
        if parameter.is_variadic:
            arguments[parameter.name] = list(rest)
        elif not parameter.is_attribute and not parameter.is_out and (input := next(rest, None)) is not None:
            arguments[parameter.name] = input
    return arguments


def call(
    op: OpOverload,
    parameters: list[_core.Parameter],
    given: Mapping[str, Any],
    results: Sequence[Mapping[str, Any] | None],
) -> list[Any]:
    """The operator's own results, then what it writes. `results` has the arguments of `empty_strided` for each.

    Mutation is wrapped, so that the graph stays functional. Inductor takes the wrapper off and works in place.
    """
    if op.namespace in _schemas.OWN_NAMESPACES:
        absent = {it.name: None for it in schema_of(op).arguments if _is_optional(it) and not it.has_default_value()}
        return list(tree_leaves(op.overloadpacket(**(absent | dict(given)))))
    schema, pairs = schema_of(op), _schemas.pair_up(op, parameters)
    mutated = _schemas.mutated_names(op)
    written = [name for parameter in parameters for name in mutated if name in pairs and pairs[name] is parameter]
    layouts = dict(zip(written, results[len(schema.returns) :], strict=False))
    arguments = {}
    for argument in schema.arguments:
        parameter = pairs.get(argument.name)
        value = given.get(parameter.name) if parameter else None
        if parameter and parameter.is_out and (layout := layouts.get(argument.name)):
            value = torch.empty_strided(**layout)
        if str(argument.type).startswith("List") and parameter and not isinstance(value, list | tuple):
            value = [value] if value is not None or "Optional" in str(argument.type) else None
        if value is None and not argument.has_default_value() and not _is_optional(argument):
            raise _core.Error(f"{op.name()} needs its argument '{argument.name}', and the rule does not give it")
        arguments[argument.name] = argument.default_value if value is None else value
    if not mutated:
        returned = op(**arguments)
        is_started = op.namespace == "_c10d_functional"
        return list(tree_leaves(torch.ops._c10d_functional.wait_tensor(returned) if is_started else returned))
    returned = auto_functionalized(op, **arguments)
    own = tree_leaves(returned[: len(schema.returns)])
    return [*own, *(returned[mutated.index(name) - len(mutated)] for name in written)]


def _is_optional(argument: torch.Argument) -> bool:
    return str(argument.type).startswith("Optional")


def result_types(op: OpOverload, arguments: Sequence[Any], symbols: Symbols, device: torch.device) -> list[Any]:
    """`[dtype, shape]` of the operator's own results, for arguments in its schema's order. Empty if unknown."""
    if len(arguments) != len(schema_of(op).arguments):
        return []
    values = symbols.examples()

    def example(argument: Any) -> Any:
        if isinstance(argument, _core.TensorType):
            return torch.empty(to_torch(argument.shape, values), dtype=TORCH_DTYPES[argument.dtype], device=device)
        return [*map(example, argument)] if isinstance(argument, list) else to_torch(argument, values)

    pairs = zip(schema_of(op).arguments, arguments, strict=True)
    given = {it.name: value for it, value in pairs if value is not None or not it.has_default_value()}
    try:
        with FakeTensorMode(shape_env=symbols.environment):
            results = tree_leaves(op(**{name: example(value) for name, value in given.items()}))
    except (RuntimeError, KeyError, _core.Error):  # an `out` buffer is missing, or an operand's type is unknown
        return []
    return (
        [[type.dtype, type.shape] for type in map(symbols.type, results)] if all(map(torch.is_tensor, results)) else []
    )
