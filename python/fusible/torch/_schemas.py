"""PyTorch's operator schemas beside the declarations of rule files."""

import re
from typing import Any

import torch

from fusible import _core
from fusible.torch._internals import OpOverload, OpOverloadPacket, schema_of

Argument = Any  # `torch.Argument`, whose stub lacks most of it

OWN_NAMESPACES = ("aten", "prims")
_RESULT_NAME = re.compile(r"(.*_)?(out|output|result)(_.*)?")
_ATTRIBUTE_TYPES = {"float": "float", "int": "int", "bool": "bool", "str": "string"}


def find_operator(name: str) -> OpOverload | None:
    """`space::name` stands for the default overload, or else the first."""
    namespace, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), base, None) if base else None
    if not isinstance(packet, OpOverloadPacket):
        return None
    overloads = packet.overloads()
    return getattr(packet, overload or ("default" if "default" in overloads else overloads[0]), None)


def declared_name(op: OpOverload, rules: _core.RuleSet) -> str | None:
    """An overload goes by its own declaration if it has one, and else by the operator's."""
    return next((name for name in (op.name(), schema_of(op).name) if rules.parameters(name) is not None), None)


def is_mutated(argument: Argument) -> bool:
    return argument.alias_info is not None and bool(argument.alias_info.is_write)


def mutated_names(op: OpOverload) -> list[str]:
    return [argument.name for argument in schema_of(op).arguments if is_mutated(argument)]


def first_mutated_place(op: OpOverload) -> int:
    """Among the results of `auto_functionalized`. An operator that returns nothing still takes up one place."""
    return max(len(schema_of(op).returns), 1)


def takes_tensors(argument: Argument) -> bool:
    return "Tensor" in str(argument.type)


def pair_up(op: OpOverload, parameters: list[_core.Parameter]) -> dict[str, _core.Parameter]:
    """The parameter for each argument of the schema: that of its name, or else a renamed one at its position."""
    names = [argument.name for argument in schema_of(op).arguments]
    pairs = {parameter.name: parameter for parameter in parameters if parameter.name in names}
    if op.namespace not in OWN_NAMESPACES:
        for name, parameter in zip(names, parameters, strict=False):
            if name not in pairs and parameter.name not in names:
                pairs[name] = parameter
    return pairs


def declaration(name: str) -> str | None:
    """The `extern op` that says what the operator's schema says."""
    op = find_operator(name)
    if op is None:
        return None
    parameters = ", ".join(_parameter(argument) for argument in schema_of(op).arguments)
    results = ", ".join("[..]" for _ in schema_of(op).returns)
    return f"extern op {name}({parameters})" + (f" -> {results}" if results else "")


def _parameter(argument: Argument) -> str:
    """A schema cannot say that a mutated argument is only written, so its name has to."""
    name, kind = f"`{argument.name}`", str(argument.real_type)
    default = " = none" if argument.has_default_value() or kind.startswith("Optional") else ""
    if is_mutated(argument):
        return f"out {name}" if _RESULT_NAME.fullmatch(argument.name) else f"inout {name}{default}"
    if takes_tensors(argument):
        return f"..{name}" if "List" in kind else name + default
    if isinstance(argument.default_value, bool | int | float):
        default = f" = {str(argument.default_value).lower()}"
    kind = kind.removeprefix("Optional[").removesuffix("]")
    return f"{name}: {_ATTRIBUTE_TYPES.get(kind, 'any')}{default}"
