"""Fuses a small Llama, runs it through generated kernels, and compares with the unfused model in ONNX Runtime."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parent.parent
FUSIBLE = Path(os.environ.get("FUSIBLE_BUILD", ROOT / "build")) / "bin" / "fusible"
MODEL = ROOT / "examples" / "llama.onnx"
TOLERANCE = 1e-5


def fusible(folder: Path, *arguments: str) -> None:
    print("\n$ fusible", *arguments, flush=True)
    subprocess.run([FUSIBLE, *arguments], cwd=folder, check=True)


def in_runtime(model: Path, feed: dict[str, np.ndarray]) -> np.ndarray:
    return onnxruntime.InferenceSession(model).run(None, feed)[0]


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def demonstrate(folder: Path) -> bool:
    tokens = np.random.default_rng(0).integers(0, 128, size=(3, 19))
    feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    (folder / "llama.onnx").symlink_to(MODEL)
    (folder / "inputs").mkdir()
    for number, (name, array) in enumerate(feed.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / "inputs" / f"input_{number}.pb")

    fusible(folder, "rewrite", "llama.onnx", "-o", "fused.onnx")
    fusible(folder, "run", "fused.onnx", "--inputs", "inputs", "--outputs", "outputs")

    unfused = in_runtime(MODEL, feed)
    results = {
        "generated kernels": numpy_helper.to_array(onnx.load_tensor(folder / "outputs" / "output_0.pb")),
        "fused.onnx in ONNX Runtime": in_runtime(folder / "fused.onnx", feed),
    }
    errors = {label: relative_error(result, unfused) for label, result in results.items()}
    print("\nRelative error against the unfused model in ONNX Runtime:")
    for label, error in errors.items():
        print(f"  {label:28}{error:.1e}")
    return all(error <= TOLERANCE for error in errors.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not demonstrate(Path(scratch)):
            sys.exit(f"An error is above {TOLERANCE:.0e}.")
