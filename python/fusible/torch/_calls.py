"""What an FX node calls, and which memory it shares or changes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from fusible.torch._internals import (
    HigherOrderOperator,
    OpOverload,
    auto_functionalized,
    auto_functionalized_v2,
    schema_of,
)
from fusible.torch._schemas import first_mutated_place, is_mutated, mutated_names

aten = torch.ops.aten

Path = tuple[int, ...]
"""The items to take, one within the other, to reach a result of a node."""

SIZE_QUERIES = (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int, aten.sym_storage_offset.default)
METADATA_READERS = (*SIZE_QUERIES, aten._assert_tensor_metadata.default)
_SPLITS = (aten.split, aten.split_with_sizes, aten.chunk, aten.unbind)
_BY_STRIDES = (aten.as_strided, aten.as_strided_scatter, aten.as_strided_copy, aten.resize, aten.resize_as)
_UNINITIALISED = (aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted, aten.new_empty)


@dataclass
class Call:
    """An operator on its arguments, with mutation unwrapped."""

    op: OpOverload
    arguments: dict[str, Any]  # by the schema's names, without those left at their defaults
    results: list[Path]  # the operator's own
    mutated: dict[str, Path] = field(default_factory=dict)  # the new value of each mutated argument


def example(node: fx.Node, path: Path = ()) -> Any:
    value: Any = node.meta.get("val")
    for index in path:
        value = value[index]
    return value


def paths_in(value: object, path: Path = ()) -> list[Path]:
    if isinstance(value, tuple | list):
        return [inner for index, item in enumerate(value) for inner in paths_in(item, (*path, index))]
    return [] if value is None else [path]


def locate(node: fx.Node) -> tuple[fx.Node, Path]:
    """The call that a node is a result of, and which."""
    if node.target is operator.getitem and isinstance(node.args[0], fx.Node) and isinstance(node.args[1], int):
        if isinstance(example(node.args[0]), tuple | list):
            call, path = locate(node.args[0])
            return call, (*path, node.args[1])
    return node, ()


def named_arguments(node: fx.Node) -> dict[str, Any]:
    assert isinstance(node.target, OpOverload)
    names = [argument.name for argument in schema_of(node.target).arguments]
    return dict(zip(names, node.args, strict=False)) | node.kwargs


def is_wrapper(node: fx.Node) -> bool:
    return node.target in (auto_functionalized, auto_functionalized_v2)


def read_call(node: fx.Node) -> Call | None:
    """Nothing if the node calls no one operator on whole tensors."""
    if isinstance(node.target, OpOverload):
        return Call(node.target, named_arguments(node), paths_in(example(node)))
    op = node.args[0] if is_wrapper(node) else None
    if not isinstance(op, OpOverload):
        return None
    own_count = first_mutated_place(op)
    call = Call(op, dict(node.kwargs), [path for path in paths_in(example(node)) if path[0] < own_count])
    mutated = mutated_names(op)
    if node.target is auto_functionalized:
        places = {name: place for place, name in enumerate(mutated) if call.arguments.get(name) is not None}
    else:
        bases = call.arguments.pop("_all_bases")
        places = {name: call.arguments.pop(f"_{name}_base_index", None) for name in mutated}
        places = {name: place for name, place in places.items() if place is not None}
        call.arguments |= {name: bases[place] for name, place in places.items()}
        for name in places:
            call.arguments.pop(f"_{name}_alias", None)
    call.mutated = {name: (own_count + place,) for name, place in places.items()}
    is_whole = call.arguments.keys() <= {argument.name for argument in schema_of(op).arguments}
    return call if is_whole and all(isinstance(call.arguments[name], fx.Node) for name in places) else None


def items(node: fx.Node) -> list[fx.Node]:
    return [user for user in node.users if user.target is operator.getitem]


def is_split(node: fx.Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _SPLITS and len(items(node)) == len(node.users)


def part_of_split(node: fx.Node) -> Call | None:
    """An item of a split, as the slice that it is."""
    split, path = locate(node)
    if not path or not is_split(split):
        return None
    arguments, index = named_arguments(split), path[0] % len(example(split))
    whole = {"self": arguments["self"], "dim": arguments.get("dim", 0)}
    if split.target is aten.unbind.int:
        return Call(aten.select.int, whole | {"index": index}, [()])
    lengths = [part.shape[whole["dim"]] for part in example(split)]
    return Call(aten.slice.Tensor, whole | {"start": sum(lengths[:index]), "end": sum(lengths[: index + 1])}, [()])


def storage_of(node: fx.Node) -> fx.Node:
    """The node that made the memory which this one views."""
    call, _ = locate(node)
    if isinstance(call.target, OpOverload) and call.args and isinstance(call.args[0], fx.Node):
        aliases = any(result.alias_info is not None for result in schema_of(call.target).returns)
        if aliases or call.target is aten._unsafe_view.default:
            return storage_of(call.args[0])
    return node


def reads_by_strides(node: fx.Node) -> bool:
    """Whether its result depends on how its first operand lies in memory."""
    return getattr(node.target, "overloadpacket", None) in _BY_STRIDES


def traced_from(node: fx.Node) -> str:
    """The operator that the node is, or is in the decomposition of. Nodes hold copies of it, so this is its name."""
    return str(node.meta.get("original_aten"))


def is_wait(node: fx.Node) -> bool:
    return str(node.target) == "_c10d_functional.wait_tensor.default"


def is_uninitialised(node: fx.Node) -> bool:
    source = storage_of(node)
    if source.target is torch.ops.prims.convert_element_type.default:
        return is_uninitialised(source.all_input_nodes[0])
    return getattr(source.target, "overloadpacket", None) in _UNINITIALISED


def mutated_by(node: fx.Node) -> list[fx.Node]:
    """A function that has no schema may change any argument."""
    if node.target is aten.detach_.default:
        return []
    if isinstance(node.target, OpOverload):
        arguments, changed = named_arguments(node), list[fx.Node]()
        for argument in filter(is_mutated, schema_of(node.target).arguments):
            fx.map_arg(arguments.get(argument.name), changed.append)
        return changed
    if node.op not in ("call_function", "call_method", "call_module") or node.target is operator.getitem:
        return []
    is_pure = isinstance(node.target, HigherOrderOperator) and "mutation" not in node.target.name()
    return [] if is_pure else [input for input in node.all_input_nodes if not is_number(example(input))]


def is_random(node: fx.Node) -> bool:
    if not isinstance(node.target, OpOverload) or torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    has_dropout = any(argument.name == "dropout_p" for argument in schema_of(node.target).arguments)
    return not has_dropout or bool(named_arguments(node).get("dropout_p", 0) != 0)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def differ(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whether two shapes of one rank are known to be unequal."""
    return any(statically_known_true(x != y) for x, y in zip(a, b, strict=True))


def same_shape(a: torch.Tensor, b: torch.Tensor) -> bool:
    return statically_known_true(sym_eq(tuple(a.shape), tuple(b.shape)))
