"""Times `fusible.onnxruntime.session` beside ONNX Runtime alone, whose optimiser is on in both.

It needs `make test`'s build, and onnxscript for the first export of a model. It exits 1 if a goal is missed.
"""

import argparse
import functools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx_exports import MODELS, Feed
from onnxruntime import InferenceSession, SessionOptions

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "build" / "python"))

import fusible  # noqa: E402

MODEL_GOAL, RULE_GOAL = 1.0, 1.5

# Formulas that ONNX Runtime has no operator for: the rule, and a model of its nodes alone.
RULES = {
    "star_relu": (
        "y = square(relu(x)) * scale + bias",
        "r = Relu(x) s = Mul(r, r) t = Mul(s, a) y = Add(t, b)",
    ),
    "dynamic_tanh": (
        "y = tanh(x * alpha) * w + bias",
        "alpha = Constant<value = float {0.5}>() s = Mul(x, alpha) t = Tanh(s) u = Mul(t, a) y = Add(u, b)",
    ),
    "snake": (
        "y = x + square(sin(x * alpha)) * inverse",
        "s = Mul(x, a) t = Sin(s) u = Mul(t, t) v = Mul(u, b) y = Add(x, v)",
    ),
    "entropy": (
        "y = sum(softmax(x) * log(softmax(x)), [-1])",
        "last = Constant<value_ints = [-1]>() p = Softmax(x) l = Log(p) t = Mul(p, l) y = ReduceSum(t, last)",
    ),
}
WIDTH = 1536


def rule_model(nodes: str) -> bytes:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 18]> g (float[rows, {WIDTH}] x) => (float[rows, ?] y) {{ {nodes} }}'
    )
    for name, row in zip("ab", np.random.default_rng(0).standard_normal((2, WIDTH), np.float32), strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(row, name))
    return model.SerializeToString()


def cases(folder: Path, only: list[str]) -> Iterator[tuple[str, Path | bytes, dict, dict[str, Feed], float]]:
    for name, prepare in MODELS.items():
        if not only or name in only:
            file, feeds = prepare(folder)
            yield name, file, {}, feeds, MODEL_GOAL
    random = np.random.default_rng(1)
    feeds = {f"{rows} x {WIDTH}": {"x": random.standard_normal((rows, WIDTH), np.float32)} for rows in (16, 128, 2048)}
    for name, (pattern, nodes) in RULES.items():
        if not only or name in only:
            rule = fusible.Source(f"rule {name} {{\n  match {pattern}\n  fuse\n}}")
            yield name, rule_model(nodes), {"patterns": rule, "standard_rules": False}, feeds, RULE_GOAL


def session_options(threads: int) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Else the threads of the session that has just run would spin on the cores of the other.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def take_turns(sessions: list[InferenceSession], feed: Feed, threads: int, seconds: float) -> list[list[float]]:
    """With one thread the clock is that thread's own, so other work on the machine counts little."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    times: list[list[float]] = [[] for _ in sessions]
    end = clock() + seconds
    while clock() < end or len(times[0]) < 7:
        for session, taken in zip(sessions, times, strict=True):
            start = clock()
            session.run(None, feed)
            taken.append(1e3 * (clock() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", choices=[*MODELS, *RULES], metavar="NAME", help="by default, all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sessions", type=int, default=3, help="of each side")
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "exports", help="keeps the exported models")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    print(f"{'':<22}{'input':<14}{'alone':>13}{'with kernels':>14}{'speed-up':>10}{'error':>10}")
    missed = False
    for name, model, options, feeds, goal in cases(arguments.folder, arguments.only):
        # Where its weights happen to lie changes a session's time by up to 4%, so each side has several.
        loaders = [InferenceSession, functools.partial(fusible.onnxruntime.session, **options)] * arguments.sessions
        sessions = [load(model, session_options(arguments.threads)) for load in loaders]
        for label, feed in feeds.items():
            expected, actual, *_ = (session.run(None, feed)[0] for session in sessions)
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            taken = np.array(take_turns(sessions, feed, arguments.threads, arguments.seconds))
            alone, fused = taken[0::2].mean(axis=0), taken[1::2].mean(axis=0)
            speed_up = np.median(alone / fused)
            verdict = "  wrong" if not error < 1e-4 else f"  under {goal}x" if speed_up < goal else ""
            missed |= bool(verdict)
            times = f"{np.median(alone):10.3f} ms{np.median(fused):11.3f} ms"
            print(f"{name:<22}{label:<14}{times}{speed_up:9.2f}x{error:10.1e}{verdict}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
