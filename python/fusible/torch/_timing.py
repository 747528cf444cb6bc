"""Times a region beside Inductor's code for the nodes that it would replace."""

import collections
import concurrent.futures
import statistics
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, fx

from fusible import _core
from fusible.torch import _operator
from fusible.torch._calls import example
from fusible.torch._importer import Importer
from fusible.torch._internals import inductor
from fusible.torch._types import dense_strides, has_strides, memory_order

_CALLS_IN_A_REPLAY = 8
_REPLAYS = 9


class Names:
    """Of the values that an FX graph's nodes hold. Several may hold one, as a tensor and its contiguous copy do."""

    def __init__(self, graph: fx.Graph, imported: Importer) -> None:
        values = {node: imported._value(node) for node in graph.nodes}
        self.of_nodes = {node: imported.graph.value_name(it) for node, it in values.items() if it is not None}
        self.nodes = collections.defaultdict[str, list[fx.Node]](list)
        for node, name in self.of_nodes.items():
            self.nodes[name].append(node)


class Excerpt:
    """The part of an FX graph that computes a region's results from its operands."""

    def __init__(self, names: Names, region: _core.Graph) -> None:
        self._region = region
        self._names = names
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}
        self.operands: dict[str, fx.Node] = {}
        self._wanted = [region.value_name(value) for value in region.inputs]
        self.results = [node for it in region.outputs for node in names.nodes[region.value_name(it)][-1:]]
        self.is_whole = len(self.results) == len(region.outputs) and not region.symbols
        if self.is_whole:
            self._graph.output([self._copy(node) for node in self.results])
            self.is_whole &= self.operands.keys() == set(self._wanted)

    def _copy(self, node: fx.Node) -> fx.Node:
        name = self._names.of_nodes.get(node, "")
        if name in self._wanted:
            node = self.operands.setdefault(name, self._names.nodes[name][0])
        if node not in self._copies:
            is_computed = node.op == "call_function" and name not in self._wanted and self.is_whole
            self.is_whole &= is_computed or name in self._wanted
            if is_computed:
                self._copies[node] = self._graph.node_copy(node, self._copy)
            else:
                with self._graph.inserting_before(next(iter(self._graph.nodes), None)):
                    self._copies[node] = self._graph.placeholder(node.name)
            self._copies[node].meta = {}
        return self._copies[node]

    def contenders(self, exact: bool) -> list[Callable[[], object]]:
        """The region and Inductor's code, on the same random operands."""
        tensors = {self._copies[node]: _random_like(example(node)) for node in self.operands.values()}
        ours = [tensors[self._copies[self.operands[name]]] for name in self._wanted]
        theirs = [tensors[node] for node in self._graph.find_nodes(op="placeholder")]
        strides = [[] if has_strides(it, dense_strides(it.shape)) else list(it.stride()) for it in ours]
        orders = [memory_order(example(node)) for node in self.results]
        description = _operator.quote(_core.describe(self._region, strides, orders))
        _operator.read_region(description, exact).tune()
        compiled = inductor.compile(fx.GraphModule({}, self._graph), list(theirs))
        return [lambda: _operator.run(description, exact, ours, []), lambda: compiled(*theirs)]


def _random_like(tensor: Tensor) -> Tensor:
    """Integers are 0, since they may be indices."""
    length = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    make = torch.rand if tensor.is_floating_point() else torch.zeros
    return make(max(length, 0), device=tensor.device).to(tensor.dtype).as_strided(tensor.shape, tensor.stride())


def _microseconds(functions: Sequence[Callable[[], object]]) -> list[float]:
    graphs = [torch.cuda.CUDAGraph() for _ in functions]
    for graph, function in zip(graphs, functions, strict=True):
        function()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            for _ in range(_CALLS_IN_A_REPLAY):
                function()

    def replay(graph: torch.cuda.CUDAGraph) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # hides the launch of the next
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / _CALLS_IN_A_REPLAY

    rounds = [[replay(graph) for graph in graphs] for _ in range(_REPLAYS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def time_region(names: Names, device: torch.device, exact: bool, region: _core.Graph) -> tuple[float, float] | None:
    """Nothing for a region that has a symbolic size, reads from another device, or is part of an operator."""
    excerpt = Excerpt(names, region)
    on_device = (torch.is_tensor(it) and it.device == device for it in map(example, excerpt.operands.values()))
    if not excerpt.is_whole or not all(on_device):
        return None

    def measure() -> tuple[float, float]:
        with torch.no_grad(), torch.cuda.device(device), torch.random.fork_rng([device]):
            ours, theirs = _microseconds(excerpt.contenders(exact))
        return ours, theirs

    # A new thread has none of the modes and contexts of the compilation that is asking.
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(measure).result()
