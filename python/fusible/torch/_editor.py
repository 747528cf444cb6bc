"""Adds nodes to an FX graph, each with the example value that Inductor expects."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from fusible.torch import _calls
from fusible.torch._calls import Path, example
from fusible.torch._internals import (
    FakeTensor,
    FakeTensorMode,
    enable_python_dispatcher,
    select_decomp_table,
    tree_leaves,
)


class Editor:
    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.made: list[fx.Node] = []
        self._origin: dict[str, Any] = {}

    @functools.cached_property
    def mode(self) -> FakeTensorMode:
        examples = (leaf for node in self.graph.nodes for leaf in tree_leaves(example(node)))
        return next((each.fake_mode for each in examples if isinstance(each, FakeTensor)), None) or FakeTensorMode()

    @contextlib.contextmanager
    def before(self, node: fx.Node) -> Iterator[None]:
        """New nodes go there, and count as coming from the same line of Python."""
        self._origin = {key: node.meta[key] for key in ("stack_trace", "nn_module_stack") if key in node.meta}
        with self.graph.inserting_before(node):
            yield

    def call(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        fake_args, fake_kwargs = fx.map_arg((args, kwargs), self._fake)
        with self.mode, enable_python_dispatcher():
            value = target(*fake_args, **fake_kwargs)
        return self._keep(self.graph.call_function(target, args, kwargs), {"val": value})

    def item(self, node: fx.Node, path: Path) -> list[fx.Node]:
        """The nodes that stand for one result of a call. There is at least one."""
        if not path:
            return [node]
        items = [item for item in _calls.items(node) if item.args[1] == path[0]]
        if not items:
            with self.graph.inserting_after(node):
                item = self.graph.call_function(operator.getitem, (node, path[0]))
            items.append(self._keep(item, {"val": example(node, path[:1])}))
        return [inner for item in items for inner in self.item(item, path[1:])]

    def trace(self, function: Callable[..., Sequence[Any]], *args: Any) -> list[Any]:
        """Adds the operators that `function` runs, in the form that Inductor lowers. Arguments may nest nodes."""

        nodes: list[fx.Node] = []
        fx.map_arg(args, nodes.append)
        nodes = list(dict.fromkeys(nodes))

        def on_examples(*examples: Any) -> list[Any]:
            return list(function(*fx.map_arg(args, dict(zip(nodes, examples, strict=True)).__getitem__)))

        with self.mode, enable_python_dispatcher(), torch.no_grad():
            traced = make_fx(on_examples, select_decomp_table())(*map(self._fake, nodes)).graph
        copies = dict(zip(traced.find_nodes(op="placeholder"), nodes, strict=True))
        # The tracer takes an object that is no tensor or size for a constant.
        objects = {id(example(node)): node for node in nodes if not _is_traced(example(node))}
        for node in traced.nodes:
            if node.op == "call_function":
                copy = copies[node] = self._keep(self.graph.node_copy(node, copies.__getitem__), {})
                copy.args, copy.kwargs = fx.node.map_aggregate(
                    (copy.args, copy.kwargs), lambda it: objects.get(id(it), it)
                )
        return list(fx.map_arg(traced.output_node().args[0], copies.__getitem__))  # type: ignore[arg-type]

    def _keep(self, node: fx.Node, meta: dict[str, Any]) -> fx.Node:
        node.meta |= self._origin | meta
        self.made.append(node)
        return node

    def _fake(self, node: fx.Node) -> Any:
        """A graph that was traced on real tensors has a fake mode for each node."""
        value = example(node)
        if not isinstance(value, torch.Tensor) or getattr(value, "fake_mode", None) is self.mode:
            return value
        with self.mode:
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)


def _is_traced(value: object) -> bool:
    return value is None or isinstance(value, torch.Tensor) or _calls.is_number(value)
