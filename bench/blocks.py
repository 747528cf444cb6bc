"""Times blocks of experts, sampling, state spaces and diffusion models, by the method of timing.py.

Each is plain PyTorch under `torch.compile`, with the standard rules. The peer is the best of eager and Inductor.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from ops import bf16, f32, indices
from race import Row, Timer, race, race_parser
from timing import INPUT_BYTES, Function, Inputs, byte_count, cold_compile, mean_and_least, time_together
from torch import Tensor
from torch._inductor.exc import InductorError
from torch.utils._pytree import tree_leaves

import fusible.torch

EXPERTS, CHOSEN, VOCABULARY = 128, 8, 152000


def moe_router(logits: Tensor) -> tuple[Tensor, ...]:
    weights, experts = logits.softmax(-1, dtype=torch.float32).topk(CHOSEN)
    return (weights / weights.sum(-1, keepdim=True)).to(logits.dtype), experts


def moe_dispatch(experts: Tensor) -> tuple[Tensor, ...]:
    grouped, order = experts.flatten().sort()
    back = torch.empty_like(order)
    back[order] = torch.arange(len(order), device=order.device)
    return order, grouped.int().histc(EXPERTS, 0, EXPERTS - 1).cumsum(0, dtype=torch.int32), back


def moe_combine(outputs: Tensor, weights: Tensor) -> Tensor:
    return (outputs * weights[..., None]).sum(1)


def top_k_filter(logits: Tensor) -> Tensor:
    logits = logits / 0.7
    return logits.masked_fill(logits < logits.topk(50).values[:, -1:], -torch.inf).softmax(-1)


def top_p_filter(logits: Tensor) -> tuple[Tensor, ...]:
    ordered, tokens = logits.sort(descending=True)
    p = ordered.softmax(-1)
    return ordered.masked_fill(p.cumsum(-1) - p > 0.9, -torch.inf).softmax(-1), tokens


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), labels, reduction="none")


def complex_rope(q: Tensor, k: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
    pairs = (torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) for x in (q, k))
    return tuple(torch.view_as_real(x * turns).flatten(-2).to(q.dtype) for x in pairs)


def strided_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin, y = cos[..., 0::2], sin[..., 1::2], torch.empty_like(x)
    y[..., 0::2] = even * cos - odd * sin
    y[..., 1::2] = even * sin + odd * cos
    return y


def causal_conv(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    """On [batch, tokens, channels], as a projection gives it."""
    y = F.conv1d(x.transpose(1, 2), w, bias, padding=3, groups=x.shape[2])
    return F.silu(y[..., : x.shape[1]]).transpose(1, 2)


def gated_delta_step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    state = state * decay.exp()[..., None, None]
    delta = (v - (state * k[..., None]).sum(-2)) * beta[..., None]
    state = state + k[..., None] * delta[..., None, :]
    return (state * q[..., None]).sum(-2), state


def mamba_step(
    state: Tensor, x: Tensor, dt: Tensor, z: Tensor, b: Tensor, c: Tensor, a: Tensor, d: Tensor
) -> tuple[Tensor, ...]:
    step = F.softplus(dt.float())[..., None]
    state = state * torch.exp(step * a) + step * b[:, None] * x[..., None]
    y = (state @ c.float()[..., None]).squeeze(-1) + x * d
    return (y * F.silu(z)).to(x.dtype), state


def group_norm(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, 32, w, bias))


def modulated_norm(x: Tensor, y: Tensor, gate: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
    total = x + gate * y
    return F.layer_norm(total, total.shape[-1:], eps=1e-6) * (1 + scale) + shift, total


@dataclass
class Block:
    function: Function
    make_inputs: Callable[[int], Inputs]
    tokens: tuple[int, ...] = (1, 512, 16384)  # fewer where memory or the rule's reach ends


def each(make: Callable[..., Tensor], count: int, *shape: int) -> Inputs:
    return tuple(make(*shape) for _ in range(count))


BLOCKS = [
    Block(moe_router, lambda t: (bf16(t, EXPERTS),)),
    Block(moe_dispatch, lambda t: (indices(EXPERTS, t, CHOSEN),), (1, 16, 128)),
    Block(moe_combine, lambda t: (bf16(t, CHOSEN, 2048), bf16(t, CHOSEN))),
    Block(top_k_filter, lambda t: (f32(t, VOCABULARY),), (1, 32, 4096)),
    Block(top_p_filter, lambda t: (f32(t, VOCABULARY),), (1, 1024)),  # PyTorch 2.11 cannot compile 32 or 256
    Block(cross_entropy, lambda t: (bf16(t, VOCABULARY), indices(VOCABULARY, t))),
    Block(complex_rope, lambda t: (bf16(t, 32, 128), bf16(t, 8, 128), torch.view_as_complex(f32(t, 1, 64, 2)))),
    Block(strided_rope, lambda t: (bf16(t, 24, 128), *each(f32, 2, t, 1, 128))),
    Block(causal_conv, lambda t: (bf16(1, t, 8192), bf16(8192, 1, 4), bf16(8192))),
    Block(
        gated_delta_step,
        lambda t: (f32(t, 32, 128, 128), *each(f32, 3, t, 32, 128), -f32(t, 32).abs(), f32(t, 32).sigmoid()),
        (1, 16, 256),
    ),
    Block(
        mamba_step,
        lambda t: (f32(t, 5120, 16), *each(bf16, 3, t, 5120), *each(bf16, 2, t, 16), -f32(5120, 16).abs(), f32(5120)),
        (1, 32, 1024),
    ),
    Block(group_norm, lambda t: (bf16(2, 320, t // 128, 64), *each(bf16, 2, 320)), (512, 4096, 16384)),
    Block(modulated_norm, lambda t: (*each(bf16, 2, 2, t // 2, 3072), *each(bf16, 3, 2, 1, 3072)), (2, 512, 16384)),
]
CASES = {f"{block.function.__name__}:{tokens}": (block, tokens) for block in BLOCKS for tokens in block.tokens}


def assert_right(wanted: object, got: object) -> None:
    """Coarse, and blind to indices, which may differ among equal logits. It keeps a broken kernel from being timed."""
    for a, b in zip(tree_leaves(wanted), tree_leaves(got), strict=True):
        assert not a.is_floating_point() or (a.float() - b.float()).norm() < 0.02 * a.float().norm()


def prepare(case: str) -> Timer:
    block, tokens = CASES[case]
    first = block.make_inputs(tokens)
    functions = {"eager": block.function, "fusible": cold_compile(block.function, first, backend="fusible")[0]}
    rules = " ".join(match["rule"] for match in (fusible.torch.last_report() or {})["matches"])
    # Inductor may fail on the long scan of `top_p_filter` if it splits reductions.
    for options in ({}, {"split_reductions": False}):
        with contextlib.suppress(InductorError):
            functions["inductor"], _ = cold_compile(block.function, first, options=options)
            break
    assert_right(block.function(*first), functions["fusible"](*first))
    sets = min(max(INPUT_BYTES // byte_count(first), 2), 32)

    def timer() -> Row:
        input_sets = [block.make_inputs(tokens) for _ in range(sets)]
        times = time_together({name: (function, input_sets) for name, function in functions.items()})
        peer = min(times["eager"], times.get("inductor", math.inf))
        return {"ratio": peer / times["fusible"], **times, "note": rules}

    return timer


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    arguments = parser.parse_args()
    race(prepare, arguments.only, arguments, lambda rows: print(mean_and_least(row["ratio"] for row in rows)))


if __name__ == "__main__":
    main()
