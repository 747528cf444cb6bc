"""A tensor-parallel Llama block under Fusible, checked against the same block in one process.

    torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py

It runs with sharded norms, and then with one-shot all-reduces. It uses NCCL where there are GPUs, and gloo on the CPU.
"""

import argparse
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.distributed._functional_collectives import all_reduce

import fusible.torch

TOKENS, HIDDEN, HEAD, INTERMEDIATE, VOCABULARY = 512, 128, 32, 256, 64

# For each weight: its shape, and the axis along which the ranks share it.
WEIGHTS = {
    "embedding": ((VOCABULARY, HIDDEN), 0),
    **dict.fromkeys(["q", "k", "v"], ((HIDDEN, HIDDEN), 1)),
    "out": ((HIDDEN, HIDDEN), 0),
    **dict.fromkeys(["gate", "up"], ((HIDDEN, INTERMEDIATE), 1)),
    "down": ((INTERMEDIATE, HIDDEN), 0),
}


def block(words: Tensor, w: dict[str, Tensor], gains: Tensor, summed: Callable[[Tensor], Tensor]) -> Tensor:
    x = summed(words @ w["embedding"])
    y = F.rms_norm(x, [HIDDEN], gains[0], 1e-6)
    q, k, v = ((y @ w[name]).view(1, TOKENS, -1, HEAD).transpose(1, 2) for name in "qkv")
    attended = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(TOKENS, -1)
    x = x + summed(attended @ w["out"])
    y = F.rms_norm(x, [HIDDEN], gains[1], 1e-6)
    x = x + summed((F.silu(y @ w["gate"]) * (y @ w["up"])) @ w["down"])
    return F.rms_norm(x, [HIDDEN], gains[2], 1e-6)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init-method", default="env://")
    arguments = parser.parse_args()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, init_method=arguments.init_method, rank=rank, world_size=ranks)

    torch.manual_seed(0)
    words = F.one_hot(torch.randint(VOCABULARY, (TOKENS,))).float().to(device)
    whole = {name: (torch.randn(shape) / shape[0] ** 0.5).to(device) for name, (shape, _) in WEIGHTS.items()}
    gains = (1 + torch.rand(3, HIDDEN)).to(device)
    mine = {name: whole[name].chunk(ranks, axis)[rank].contiguous() for name, (_, axis) in WEIGHTS.items()}
    want = block(words, whole, gains, lambda x: x)

    for settings in ({}, {"sequence_parallel_min_tokens": 2 * TOKENS, "all_reduce_fusion": "one_shot"}):
        torch.compiler.reset()
        options: dict[str, Any] = {"set": {"world_size": ranks, **settings}}
        parallel = torch.compile(block, backend="fusible", options=options, fullgraph=True)
        got = parallel(words.chunk(ranks, 1)[rank], mine, gains, lambda x: all_reduce(x, "sum", dist.group.WORLD))
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
        matches = Counter(match["rule"] for match in fusible.torch.last_report()["matches"])
        print(f"rank {rank} equals the whole block:", *(f"{rule}={count}" for rule, count in sorted(matches.items())))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
