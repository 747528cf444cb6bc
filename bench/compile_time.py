"""The median time to turn a new region into a binary: `python bench/compile_time.py --target sm_90`.

Each kernel of each test model is compiled with the cache off, one at a time. Its time runs from the region to the
binary, and for the first of a model includes loading the compiler.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def compile_seconds(program: Path, model: Path, target: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        table = subprocess.run(
            [program, "compile", model, "--target", target, "-o", folder],
            env=os.environ | {"FUSIBLE_CACHE_DIR": folder, "FUSIBLE_COMPILE_JOBS": "1"},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    return {name: float(seconds) for name, seconds in re.findall(r"^(\w+) .* ([\d.]+) s$", table, re.MULTILINE)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, default=sorted(ROOT.glob("tests/data/models/*.onnx")))
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    by_kernel: dict[str, float] = {}
    for model in arguments.models:
        by_kernel |= compile_seconds(arguments.build / "bin/fusible", model, arguments.target)
    seconds = sorted(by_kernel.values())
    print(
        f"{len(seconds)} distinct kernels for {arguments.target}: median {statistics.median(seconds):.3f} s, "
        f"least {seconds[0]:.3f} s, most {seconds[-1]:.3f} s"
    )


if __name__ == "__main__":
    main()
