"""Keeps a backward graph from holding more memory at once than Inductor's code does.

Inductor may write a pointwise result over an operand that nothing reads later. A region's results are always new.
"""

import collections
import itertools
from collections.abc import Sequence

import torch
from torch import fx

from fusible import _core
from fusible.torch._calls import METADATA_READERS, example, is_random, locate, mutated_by, storage_of
from fusible.torch._internals import tree_leaves
from fusible.torch._types import example_size

_LIBRARY_WORDS = ("mm", "convolution", "attention")
_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.bmm.default)


def free_early(graph: fx.Graph, donated: Sequence[int]) -> None:
    """A layer's weight gradient frees a saved tensor, so it goes before the gradient of the layer's input.

    Inductor's own reordering finds that only in some graphs. `donated` are the places of the inputs that may be freed.
    """
    inputs = graph.find_nodes(op="placeholder")
    saved = {inputs[place] for place in donated}
    readers = collections.defaultdict(set)
    for node in graph.nodes:
        if storage_of(node) is node and node.target not in METADATA_READERS:
            for operand in node.all_input_nodes:
                readers[storage_of(operand)].add(node)
    for earlier, call in itertools.pairwise(_library_calls(graph)):
        operands = set(map(storage_of, call.all_input_nodes))
        freed = sum(_bytes_of(example(it)) for it in operands & saved if readers[it] == {call})
        if call.target in _PRODUCTS and _bytes_of(example(call)) < min(freed, _bytes_of(example(earlier))):
            for node in _moving_with(call, earlier):
                earlier.prepend(node)


def _moving_with(call: fx.Node, earlier: fx.Node) -> list[fx.Node]:
    """The call, after the views that it reads. It is empty unless they can all go before the earlier node."""
    moving, node = [call], call
    while node is not earlier:
        node = node.prev
        is_read = any(node in it.all_input_nodes for it in moving)
        if mutated_by(node) or is_random(node) or (is_read and storage_of(node) is node):
            return []
        if is_read:
            moving.insert(0, node)
    return moving


class MemoryPeak:
    """Counts what is stored however the graph is fused: the saved tensors that it may free, which are at the places
    `donated`, its results, and the operands and results of its library calls."""

    def __init__(self, graph: fx.Graph, donated: Sequence[int]) -> None:
        nodes = list(graph.nodes)
        self._places = {node.name: place for place, node in enumerate(nodes)}
        calls = _library_calls(graph)
        stored = {_owner(it) for node in (*calls, graph.output_node()) for it in node.all_input_nodes} | {*calls}
        inputs = graph.find_nodes(op="placeholder")
        stored = (stored - {*inputs}) | {inputs[place] for place in donated}
        self._sizes = [_bytes_of(example(node)) for node in nodes]
        self._owners = {node.name: _owner(node) for node in nodes}
        self._last_reads = {_owner(it): place for place, node in enumerate(nodes) for it in node.all_input_nodes}
        self._bytes = {node: _bytes_of(example(node)) for node in stored}

        changes = [0] * (len(nodes) + 1)
        for node, size in self._bytes.items():
            changes[self._places[node.name]] += size
            changes[self._last_reads.get(node, self._places[node.name]) + 1] -= size
        self._held = list(itertools.accumulate(changes))
        self._peak = max((self._held[self._places[node.name]] for node in calls), default=None)

    def is_raised_by(self, region: _core.Graph) -> bool:
        operands = {self._owners.get(region.value_name(value)) for value in region.inputs}
        places = [self._places.get(region.value_name(value)) for value in region.outputs]
        if self._peak is None or None in places:
            return False
        end = max(place for place in places if place is not None)
        done_with = [it for it in operands if it in self._bytes and self._last_reads[it] <= end]
        results = [self._sizes[place] for place in places if place is not None]
        overwritten = sum(size for size in {self._bytes[it] for it in done_with} if size in results)
        still_held = sum(self._bytes[it] for it in done_with if self._last_reads[it] < end)
        return overwritten > 0 and self._held[end] + still_held > self._peak


def _library_calls(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if any(it in getattr(node.target, "__name__", "") for it in _LIBRARY_WORDS)]


def _owner(node: fx.Node) -> fx.Node:
    return locate(storage_of(node))[0]


def _bytes_of(value: object) -> int:
    tensors = (leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor))
    return sum(example_size(tensor.numel()) * tensor.element_size() for tensor in tensors)
