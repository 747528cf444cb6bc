"""How every benchmark times its contenders.

Each figure is the median replay of a CUDA graph that walks more input than L2 holds, and the contenders take turns.
"""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

INPUT_BYTES = 128 << 20
Function = Callable[..., object]
Inputs = tuple[Tensor, ...]
Contender = tuple[Function, Sequence[Inputs]]


def time_together(contenders: dict[str, Contender]) -> dict[str, float]:
    """Microseconds a call, by name."""
    graphs, outputs = {name: torch.cuda.CUDAGraph() for name in contenders}, {}
    for name, (function, input_sets) in contenders.items():
        function(*input_sets[0])
        with torch.cuda.graph(graphs[name]):
            outputs[name] = [function(*inputs) for inputs in input_sets]  # alive: no shared buffer
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(15):
        for name, graph in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()  # hides the launch of the timed replay
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) * 1000 / len(outputs[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def time_together_on_cpu(contenders: dict[str, Contender]) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(15):
        for name, (function, input_sets) in contenders.items():
            began = time.perf_counter()
            for inputs in input_sets:
                function(*inputs)
            samples[name].append((time.perf_counter() - began) * 1e6 / len(input_sets))
    return {name: statistics.median(times) for name, times in samples.items()}


def cold_compile(function: Function, inputs: Inputs, **how: Any) -> tuple[Function, float]:
    """The compiled function, and the seconds that its first call took."""
    compiled = torch.compile(function, dynamic=False, fullgraph=True, **how)
    began = time.perf_counter()
    compiled(*inputs)
    return compiled, time.perf_counter() - began


def byte_count(tree: object) -> int:
    return sum(leaf.nbytes for leaf in tree_leaves(tree))


def assert_close(want: object, got: object) -> None:
    """Coarse: it only keeps a broken kernel from being timed."""
    for a, b in zip(tree_leaves(want), tree_leaves(got), strict=True):
        error = (a.float() - b.float()).norm() / a.float().norm()
        assert error < (0.04 if a.element_size() == 1 else 0.015), f"relative error {error}"


def mean_and_least(ratios: Iterable[float]) -> str:
    ordered = sorted(ratios)
    return f"geometric mean {statistics.geometric_mean(ordered):.2f}x, least {ordered[0]:.2f}x"
