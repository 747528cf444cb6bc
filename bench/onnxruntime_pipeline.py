"""Times a model in ONNX Runtime before and after patterns/onnxruntime.fuse, with its own optimiser off and on."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

ROOT = Path(__file__).resolve().parent.parent
FUSIBLE = Path(os.environ.get("FUSIBLE_BUILD", ROOT / "build")) / "bin" / "fusible"
LEVELS = {"off": GraphOptimizationLevel.ORT_DISABLE_ALL, "on": GraphOptimizationLevel.ORT_ENABLE_ALL}


def ones_for(model: Path, sizes: dict[str, int]) -> dict[str, np.ndarray]:
    feed = {}
    for info in onnx.load(model, load_external_data=False).graph.input:
        tensor = info.type.tensor_type
        shape = [dim.dim_value or sizes.get(dim.dim_param, 1) for dim in tensor.shape.dim]
        feed[info.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feed


def session(model: Path, level: GraphOptimizationLevel) -> InferenceSession:
    options = SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    return InferenceSession(model, options)


def medians_ms(sessions: list[InferenceSession], feed: dict[str, np.ndarray], repeats: int) -> list[float]:
    """The sessions take turns, and the clock is this thread's own, so other work on the machine counts little."""
    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(repeats):
        for each, taken in zip(sessions, times, strict=True):
            start = time.thread_time()
            each.run(None, feed)
            taken.append(1e3 * (time.thread_time() - start))
    return [statistics.median(taken) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=ROOT / "tests/data/models/llama32_dynamo18_f32.onnx")
    parser.add_argument("--dim", action="append", default=["sequence=16"], help="NAME=SIZE; other sizes are 1")
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    feed = ones_for(arguments.model, {name: int(size) for name, size in (dim.split("=") for dim in arguments.dim)})

    with tempfile.TemporaryDirectory() as folder:
        fused = Path(folder) / "fused.onnx"
        subprocess.run([FUSIBLE, "rewrite", arguments.model, "-p", "onnxruntime", "-o", fused], check=True)
        print(f"\n{'optimiser':<10}{'before':>12}{'after':>12}{'speed-up':>10}")
        for name, level in LEVELS.items():
            sessions = [session(model, level) for model in (arguments.model, fused)]
            before, after = medians_ms(sessions, feed, arguments.repeats)
            print(f"{name:<10}{before:9.2f} ms{after:9.2f} ms{before / after:9.2f}x")


if __name__ == "__main__":
    main()
