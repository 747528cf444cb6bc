"""Times the one-shot kernel beside its separate steps, by the method of timing.py.

All buffers are on one GPU, so this shows what fusing the steps saves, and nothing of the links between GPUs.
"""

import tempfile
from pathlib import Path
from typing import Any

import torch
from timing import assert_close, time_together
from torch import Tensor

import fusible.torch

WIDTH, INPUT_SETS = 4096, 32
OPS = """
op summed({buffers}) = cast({total}, bf16)
op add_and_norm(x, residual, w) {{
  sum = x + residual
  return cast(rms_unit(cast(sum, f32), 1e-6), bf16) * w, sum
}}
op one_shot(residual, w, {buffers}) = add_and_norm(summed({buffers}), residual, w)
"""


def load_ops(ranks: int) -> Any:
    names = [f"b{rank}" for rank in range(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "one_shot.fuse"
        file.write_text(OPS.format(buffers=", ".join(names), total=" + ".join(f"cast({it}, f32)" for it in names)))
        return fusible.torch.load(file)


def measure(ranks: int, tokens: int) -> dict[str, float]:
    ops = load_ops(ranks)

    def separate(residual: Tensor, w: Tensor, *buffers: Tensor) -> Any:
        return ops.add_and_norm(ops.summed(*buffers), residual, w)

    shapes = [(tokens, WIDTH), (WIDTH,), *[(tokens, WIDTH)] * ranks]
    inputs = [tuple(torch.randn(shape, device="cuda").bfloat16() for shape in shapes) for _ in range(INPUT_SETS)]
    assert_close(separate(*inputs[0]), ops.one_shot(*inputs[0]))
    return time_together({"one_shot": (ops.one_shot, inputs), "separate": (separate, inputs)})


if __name__ == "__main__":
    with torch.no_grad():
        for ranks, tokens in [(2, 16), (2, 4096), (4, 16), (4, 256), (8, 16), (8, 64)]:
            print(f"ranks={ranks} tokens={tokens}", *(f"{k}={us:.2f}us" for k, us in measure(ranks, tokens).items()))
