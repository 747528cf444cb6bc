"""Fills the fuzzers' folders with small inputs to start from: `python seeds.py FOLDER`."""

import re
import sys
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

ROOT = Path(__file__).resolve().parents[2]
LARGEST_BYTES = 4096


def rule_texts():
    for file in [*ROOT.glob("patterns/**/*.fuse"), *ROOT.glob("tests/**/*.fuse")]:
        yield file.read_bytes()
        yield from re.split(rb"\n\n+", file.read_bytes())
    yield from re.findall(rb"```fuse\n(.*?)```", (ROOT / "docs/language.md").read_bytes(), re.DOTALL)


def models():
    for file in ROOT.glob("tests/data/traps/*.onnxtxt"):
        yield file.read_bytes()
        yield onnx.parser.parse_model(file.read_text()).SerializeToString()
    for case in load_model_tests(kind="node"):
        yield (Path(case.model_dir) / "model.onnx").read_bytes() if case.model_dir else case.model.SerializeToString()


if __name__ == "__main__":
    for name, seeds in {"rules": rule_texts(), "models": models()}.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seed for seed in seeds if len(seed) <= LARGEST_BYTES):
            (folder / f"seed_{index}").write_bytes(seed)
