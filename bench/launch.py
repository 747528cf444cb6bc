"""The host's time for one call of an op from `fusible.torch.load`, beside that for `torch.add`.

    PYTHONPATH=build/python python bench/launch.py

The tensors are one row of 64, so that the work itself takes next to no time. The contenders take turns.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import fusible

RULES = """
op add_rms_norm(x, residual, w, eps) {
  sum = x + residual
  return rms_norm(sum, w, eps), sum
}
"""
CALLS, ROUNDS = 200, 101  # few enough calls in a round that a GPU's queue does not fill


def microseconds(call: Callable[[], object]) -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - began) / CALLS * 1e6


def measure(ops: fusible.torch.Ops, device: str) -> None:
    x, residual, w = (torch.randn(shape, device=device) for shape in [(1, 64), (1, 64), (64,)])
    calls: dict[str, Callable[[], object]] = {
        "torch.add": lambda: torch.add(x, residual),
        "rms_norm": lambda: ops.rms_norm(x, w, 1e-6),
        "add_rms_norm": lambda: ops.add_rms_norm(x, residual, w, 1e-6),
    }
    rounds = [{name: microseconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in calls}
    for name, median in medians.items():
        print(f"{device:5} {name:13} {median:6.2f} us  {median / medians['torch.add']:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "launch.fuse")).write_text(RULES)
        loaded = fusible.torch.load(file)
    for each in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        measure(loaded, each)
