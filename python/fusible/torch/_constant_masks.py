"""Takes from attention a mask that depends on no input, if it turns out to be causal or to hide nothing.

Eager code sees that at run time and passes `is_causal`, but traced code cannot look, and so spells the mask out. The
libraries' kernels then read it, and compute every score that it hides, in both passes.
"""

import contextlib
import enum
import operator
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx

from fusible.torch._calls import example, is_random, is_uninitialised, mutated_by, named_arguments
from fusible.torch._internals import OpOverload, compile_fx, disable_current_modes, schema_of, tree_leaves

# By the bytes of the mask's type. The first is the least f16, which PyTorch itself may add for a `False`.
_HIDING_BIAS = {2: -65504, 4: -1e30, 8: -1e30}
# Of any tensor that is worked out while compiling.
_MOST_BYTES = 1 << 30


class _Mask(enum.Enum):
    HIDES_NOTHING = enum.auto()
    CAUSAL = enum.auto()
    OTHER = enum.auto()


@contextlib.contextmanager
def dropped() -> Iterator[None]:
    """After Inductor's passes on the joint graph, where the forward and the backward call still share their mask."""
    passes = compile_fx.joint_graph_passes  # type: ignore[attr-defined]

    def with_ours(module: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        result = passes(module, *args, **kwargs)
        drop(module)
        return result

    with mock.patch.object(compile_fx, "joint_graph_passes", with_ours):
        yield


def drop(module: fx.GraphModule) -> None:
    calls = [(node, name) for node in module.graph.nodes if (name := _mask_parameter(node))]
    if not calls:
        return
    numbers = _number_constants(module.graph)
    kinds: dict[int, _Mask] = {}
    for node, name in calls:
        mask = named_arguments(node)[name]
        if mask not in numbers:
            continue
        if numbers[mask] not in kinds:
            with disable_current_modes():
                kinds[numbers[mask]] = _kind_of(_evaluate(mask))
        if kinds[numbers[mask]] is not _Mask.OTHER:
            _set_argument(node, name, None)
        if kinds[numbers[mask]] is _Mask.CAUSAL:
            _set_argument(node, "is_causal", True)
    for node in reversed(numbers):
        if not node.users:
            module.graph.erase_node(node)
    module.recompile()


def _mask_parameter(node: fx.Node) -> str | None:
    if not isinstance(node.target, OpOverload) or not node.target.name().startswith("aten::_scaled_dot_product_"):
        return None
    given = named_arguments(node)
    return next((name for name in ("attn_bias", "attn_mask") if given.get(name) is not None), None)


def _number_constants(graph: fx.Graph) -> dict[fx.Node, int]:
    """The nodes that depend on no input, in order. Those that are made alike, as by each layer, get one number."""
    numbers: dict[fx.Node, int] = {}
    spellings: dict[str, int] = {}
    for node in graph.nodes:
        if all(it in numbers for it in node.all_input_nodes) and _can_be_evaluated(node):
            arguments = fx.map_arg((node.args, node.kwargs), lambda it: f"%{numbers[it]}")
            numbers[node] = spellings.setdefault(f"{node.target}{arguments}", len(spellings))
    return numbers


def _can_be_evaluated(node: fx.Node) -> bool:
    is_known = node.target is operator.getitem or getattr(node.target, "namespace", "") in ("aten", "prims")
    if not is_known or is_random(node) or is_uninitialised(node) or mutated_by(node):
        return False
    sizes = [it.untyped_storage().nbytes() if _has_memory(it) else None for it in tree_leaves(example(node))]
    return all(isinstance(size, int) and size <= _MOST_BYTES for size in sizes)


def _has_memory(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and value.device.type != "meta"


def _evaluate(constant: fx.Node) -> Tensor:
    needed = {constant}
    for node in reversed(constant.graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in sorted(needed):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[constant])
    value: Tensor = fx.Interpreter(torch.nn.Module(), graph=graph).run()
    return value


def _kind_of(bias: Tensor) -> _Mask:
    if bias.dim() < 2 or not bias.is_floating_point():
        return _Mask.OTHER
    bias = bias[tuple(slice(0, 1) if step == 0 else slice(None) for step in bias.stride()[:-2])]
    is_seen = bias == 0
    if is_seen.all():
        return _Mask.HIDES_NOTHING
    queries, keys = bias.shape[-2:]
    # Libraries differ on where the diagonal of an oblong lies.
    if queries != keys:
        return _Mask.OTHER
    is_past = torch.ones(queries, keys, dtype=torch.bool, device=bias.device).tril()
    return (
        _Mask.CAUSAL if torch.where(is_past, is_seen, bias <= _HIDING_BIAS[bias.element_size()]).all() else _Mask.OTHER
    )


def _set_argument(node: fx.Node, name: str, value: Any) -> None:
    """Positional arguments that were left out get their defaults."""
    assert isinstance(node.target, OpOverload)
    parameters = [it for it in schema_of(node.target).arguments if not it.kwarg_only]
    given = named_arguments(node) | {name: value}
    node.args = tuple(given.pop(it.name, it.default_value) for it in parameters)
    node.kwargs = given
