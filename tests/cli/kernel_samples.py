"""A small region with its reference, for the tests of the compile driver."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parent.parent / "data"
NVIDIA_TARGETS = ["sm_80", "sm_90", "sm_100"]
AMD_TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1100"]


def norm_graph(width=4096, dtype="f32", epsilon=1e-6):
    return f"""
        graph (x: {dtype}[rows, {width}], w: {dtype}[{width}]) {{
          region norm(x, w) {{
            wide = cast(x, f32)
            y = cast(wide / sqrt(mean(wide * wide, axis=-1) + {epsilon}), {dtype}) * w
            return y
          }}
          return y
        }}"""


def save_f32(path, **tensors):
    header, offset = {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [offset, offset + tensor.nbytes]}
        offset += tensor.nbytes
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(each.tobytes() for each in tensors.values()))


def load_only_f32(path):
    content = path.read_bytes()
    return np.frombuffer(content, np.float32, offset=8 + struct.unpack_from("<Q", content)[0])


class Norm:
    """The norm as a model in a test's folder, with inputs and the right answer."""

    def __init__(self, fusible, width=4096, rows=4):
        self.fusible = fusible
        self.folder = fusible.folder
        (self.folder / "norm.fuse").write_text(norm_graph(width))
        random = np.random.default_rng(0)
        x = random.normal(size=(rows, width)).astype(np.float32) * np.arange(1, rows + 1, dtype=np.float32)[:, None]
        w = random.normal(size=width).astype(np.float32)
        save_f32(self.folder / "in.safetensors", x=x, w=w)
        self.expected = (x / np.sqrt(np.mean(np.square(x, dtype=np.float64), -1, keepdims=True) + 1e-6) * w).ravel()

    def compile(self, target, *flags, **options):
        """Gives the path of the kernel's files, less the extension."""
        self.fusible("compile", "norm.fuse", "--target", target, "-o", "kernels", *flags, **options)
        return next((self.folder / "kernels").glob("*.json")).with_suffix("")

    def start(self, *flags, **options):
        files = ["--inputs", "in.safetensors", "--outputs", "out.safetensors"]
        return self.fusible("run", "norm.fuse", *files, *flags, **options)

    def gives(self, *flags, times=1, **options):
        """Whether a run gives that multiple of the right answer."""
        self.start(*flags, **options)
        return self.has_result(times)

    def has_result(self, times=1):
        return np.allclose(load_only_f32(self.folder / "out.safetensors"), times * self.expected, rtol=1e-5, atol=1e-6)


def edit(file, old, new):
    text = file.read_text()
    assert old in text, f"{file.name} has no {old!r}:\n{text}"
    file.write_text(text.replace(old, new))


def metadata(kernel):
    return json.loads(kernel.with_suffix(".json").read_text())


def kernel_cases(fusible, *arguments):
    """How many regions of each rule one run of `verify` checks. It must pass, and with no warning."""
    done = fusible("verify", *arguments, "--trials", "1")
    assert not done.stderr
    rows = [line.split() for line in done.stdout.splitlines() if line.startswith("kernel ")]
    return {row[1]: int(row[2]) for row in rows}


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"there is no {name} in PATH")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def instructions(binary):
    return tool("cuobjdump", "-sass", binary) if binary.suffix == ".cubin" else tool("llvm-objdump", "-d", binary)


def hip_headers():
    folder = Path(os.environ.get("FUSIBLE_TEST_HIP_HEADERS", "/opt/rocm/include"))
    if not (folder / "hip/hip_runtime_api.h").exists():
        pytest.skip(f"AMD's HIP headers are not in {folder}; FUSIBLE_TEST_HIP_HEADERS names another folder")
    return folder
