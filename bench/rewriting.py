"""Times rewriting beside onnxscript and ONNX Runtime, in one run. It needs `make test`'s build, and onnxscript."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxscript import ir
from onnxscript.rewriter import pattern

ROOT = Path(__file__).resolve().parent.parent
MODEL = ROOT / "tests" / "data" / "models" / "llama32_dynamo18_f32.onnx"
REPEATS = 15


def median_ms(run: Callable[[Any], object], prepare: Callable[[], Any] = lambda: None) -> float:
    times = []
    for _ in range(REPEATS):
        prepared = prepare()
        start = time.perf_counter()
        run(prepared)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def ours(names: str, repeats: int = 5) -> dict[str, dict[str, float]]:
    """Google Benchmark's medians, from a process of their own."""
    command = [str(ROOT / "build" / "bench" / "bench_rewriting"), f"--benchmark_filter={names}"]
    flags = ["--benchmark_format=json", f"--benchmark_repetitions={repeats}", "--benchmark_min_time=0.1s"]
    flags.append("--benchmark_enable_random_interleaving")
    rows = json.loads(subprocess.run(command + flags, capture_output=True, check=True).stdout)["benchmarks"]
    medians = (row for row in rows if row.get("aggregate_name") == "median")
    return {row["run_name"].split("/iterations")[0].removesuffix("/manual_time"): row for row in medians}


def onnxscript_one_rule() -> float:
    def spelled_out(op: Any, x: Any, w: Any, axes: Any, eps: Any) -> Any:
        mean = op.ReduceMean(op.Pow(x, 2.0), axes)
        return op.Mul(w, op.Mul(x, op.Reciprocal(op.Sqrt(op.Add(mean, eps)))))

    def fused(op: Any, x: Any, w: Any, **_: Any) -> Any:
        return op.SimplifiedLayerNormalization(x, w, axis=-1)

    def apply(model: ir.Model) -> None:
        assert rules.apply_to_model(model) == 65

    rules = pattern.RewriteRuleSet([pattern.RewriteRule(spelled_out, fused)])
    return median_ms(apply, lambda: ir.serde.deserialize_model(onnx.load(MODEL)))


def main() -> None:
    def compare(what: str, figure: float, peer: str, against: float) -> None:
        print(f"{what:<32} {figure:9.2f} ms   {peer:<32} {against:9.2f} ms   {figure / against:6.2f}x")

    times = {name: row["real_time"] for name, row in ours("standard_pipeline|number_of_rules|why").items()}
    compare("standard pipeline", times["standard_pipeline"], "onnxscript, one rule", onnxscript_one_rule())
    with tempfile.TemporaryDirectory() as folder:
        command = [ROOT / "build" / "bin" / "fusible", "rewrite", MODEL, "-o", Path(folder) / "fused.onnx"]
        whole = median_ms(lambda _: subprocess.run(command, capture_output=True, check=True))
    session = median_ms(lambda _: onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"]))
    compare("fusible rewrite, whole command", whole, "ONNX Runtime, load and optimise", session)
    compare("why", times["why_on_deep_model/0"], "standard pipeline", times["standard_pipeline"])
    compare(
        "why, with a miss and its fix", times["why_on_deep_model/1"], "standard pipeline", times["standard_pipeline"]
    )
    compare("1,000 rules", times["number_of_rules/1000"], "10 rules", times["number_of_rules/10"])
    for edits, label in enumerate(["1,000,000 nodes", "1,000,000 nodes, listing edits"]):
        names = [f"graph_of_nodes/{nodes}/{edits}" for nodes in (100_000, 1_000_000)]
        small, large = (ours(name, repeats=3)[name] for name in names)
        compare(label, large["real_time"], "100,000 nodes", small["real_time"])
        print(f"{'  peak memory':<32} {large['peak_mib']:9.0f} MiB")


if __name__ == "__main__":
    main()
