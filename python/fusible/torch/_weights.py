"""Parameters and buffers, which rules see as weights. Their values decide no match, so an update is never missed."""

import functools
import operator
from collections.abc import Callable

import torch
from torch import fx

from fusible import _core
from fusible._tensors import to_tensor
from fusible.torch._calls import example, mutated_by, storage_of
from fusible.torch._internals import FakeTensor, TracingContext, constant_fold, enter_freezing, has_frozen_params
from fusible.torch._types import DTYPES


def find(graph: fx.Graph) -> set[fx.Node]:
    """Those that the graph does not write, and whose layout is fixed."""
    written = {storage_of(argument) for node in graph.nodes for argument in mutated_by(node)}
    held = [*graph.find_nodes(op="get_attr"), *_lifted(graph)]
    return {node for node in held if node not in written and _is_plain(example(node))}


def _lifted(graph: fx.Graph) -> list[fx.Node]:
    """`torch.compile` makes them inputs, which it calls static."""
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return []
    static, inputs = set(context.fw_metadata.static_input_indices), graph.find_nodes(op="placeholder")
    if _are_frozen(graph.owning_module):  # freezing numbers those that it leaves anew
        return [it for place, it in enumerate(inputs) if place in static]
    return [it for it in inputs if getattr(it.meta.get("desc"), "idx", None) in static]


def _is_plain(value: object) -> bool:
    if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES or value.layout != torch.strided:
        return False
    return all(isinstance(size, int) for size in (*value.shape, *value.stride()))


def loader(node: fx.Node) -> Callable[[], _core.Tensor] | None:
    """For `verify` and `run`, if the graph's module has the data."""
    if node.op != "get_attr" or node.graph.owning_module is None:
        return None
    tensor = operator.attrgetter(str(node.target))(node.graph.owning_module)
    has_data = not (tensor.is_meta or isinstance(tensor, FakeTensor))
    return functools.partial(to_tensor, f"'{node.name}'", tensor) if has_data else None


def _are_frozen(module: fx.GraphModule | None) -> bool:

    return module is not None and has_frozen_params(module)


def fold_if_frozen(module: fx.GraphModule) -> None:
    """Inductor's `freezing` promises that no weight changes. It has folded only what came before the rules."""
    if _are_frozen(module):
        with enter_freezing():
            constant_fold(module)
