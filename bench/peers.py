"""Times the workloads under eager PyTorch, torch.compile and Fusible.

    python peers.py [--tokens 16 512 16384] [--only NAME_OR_FAMILY ...] [--json FILE] [--device cpu] [--dtype float32]

Each figure is the median replay of a CUDA graph that walks more input than L2 holds; the contenders
take turns. "bare" stands in for the hardware's limit: a copy of as many bytes, or the vendor's
product or attention with no epilogue. "tuned" is Inductor with its autotuning on, "overlap" with
dependent launch on, and "peer" the best of Inductor's three modes. Liger and Helion join where they are
installed and cover a workload. On the CPU the calls are timed by the clock, and Inductor has one mode.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from libraries import library_kernels
from torch import Tensor
from torch.utils._pytree import tree_leaves
from workloads import SETTING, WORKLOADS, Workload, causal_attention

import fusible.torch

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


def bare(workload: Workload, input_sets: Sequence[Inputs], moved: int) -> Contender:
    if workload.family == "gemm":
        return lambda a, w, *_: a @ w.T, input_sets
    if workload.family == "attention":
        return lambda q, k, v, _: causal_attention(q, k, v), input_sets
    return torch.neg, [(torch.randn(moved // 8, device=SETTING.device),) for _ in input_sets]


def ran_a_core() -> bool:
    matches = (fusible.torch.last_report() or {}).get("matches", [])
    return any(match["rule"].startswith(("matmul", "decode", "attention")) for match in matches)


def measure(workload: Workload, tokens: int) -> dict[str, Any]:
    first = workload.make_inputs(tokens)
    want = workload.function(*first)
    input_sets = [workload.make_inputs(tokens) for _ in range(max(4, INPUT_BYTES // byte_count(first)))]
    contenders = {
        "bare": bare(workload, input_sets, byte_count((first, want))),
        "eager": (workload.function, input_sets),
    }
    on_gpu = SETTING.device == "cuda"
    tuning = "max_autotune" if workload.family == "gemm" else "coordinate_descent_tuning"
    modes: dict[str, dict[str, Any]] = {"compile": {}}
    if on_gpu:
        modes |= {"tuned": {"options": {tuning: True}}, "overlap": {"options": {"triton.enable_pdl": True}}}
    row: dict[str, Any] = {"workload": workload.name, "family": workload.family, "tokens": tokens}
    torch._dynamo.reset()
    for name, how in (modes | {"fusible": {"backend": "fusible"}}).items():
        compiled, row[f"{name}_cold_s"] = cold_compile(workload.function, first, **how)
        assert_close(want, compiled(*first))
        contenders[name] = compiled, input_sets
    if workload.family != "memory":
        declined = (fusible.torch.last_report() or {}).get("declined", [])
        row["core"] = "ran" if ran_a_core() else f"declined: {declined[0]['reason']}"
    for name, function in (library_kernels(workload.name) if on_gpu else {}).items():
        assert_close(want, function(*first))
        contenders[name] = function, input_sets
    times = (time_together if on_gpu else time_together_on_cpu)(contenders)
    times["peer"] = min(times[name] for name in modes)
    return row | {f"{name}_us": us for name, us in times.items()}


def summarize(rows: Sequence[dict[str, Any]]) -> None:
    for family in dict.fromkeys(row["family"] for row in rows):
        chosen = [row for row in rows if row["family"] == family]
        for peer, name in (("peer", "bare"), ("compile", "fusible"), ("peer", "fusible")):
            ratios = [r[f"{peer}_us"] / r[f"{name}_us"] for r in chosen]
            mean = statistics.geometric_mean(ratios)
            print(f"{family}: {peer} / {name}: geometric mean {mean:.2f}, least {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 512, 16384])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--json")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    arguments = parser.parse_args()
    SETTING.device, SETTING.dtype = arguments.device, getattr(torch, arguments.dtype)
    print(
        torch.cuda.get_device_name() if arguments.device == "cuda" else f"{torch.get_num_threads()} threads",
        "torch",
        torch.__version__,
    )
    rows = []
    for workload in WORKLOADS:
        if arguments.only and not {workload.name, workload.family} & set(arguments.only):
            continue
        for tokens in arguments.tokens:
            rows.append(measure(workload, tokens))
            print(
                workload.name,
                tokens,
                *(f"{k}={v:.2f}" for k, v in rows[-1].items() if isinstance(v, float)),
                rows[-1].get("core", ""),
                flush=True,
            )
            if arguments.json:
                with open(arguments.json, "w") as file:
                    json.dump(rows, file, indent=1)
    summarize(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        for tool in ("TORCHINDUCTOR", "TRITON", "FUSIBLE"):
            os.environ[f"{tool}_CACHE_DIR"] = f"{cache}/{tool}"
        main()
