"""Times the ops of ops.fuse against the best of eager PyTorch and Inductor, by the method of timing.py.

No standard rule names them, so their speed is the generator's own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from race import Row, Timer, race, race_parser
from timing import INPUT_BYTES, Function, Inputs, byte_count, cold_compile, mean_and_least, time_together
from torch import Tensor
from torch.utils._pytree import tree_leaves

import fusible.torch

FP8 = torch.float8_e4m3fn


def f32(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda")


def bf16(*shape: int) -> Tensor:
    return f32(*shape).bfloat16()


def indices(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape, device="cuda")


def to_fp8(x: Tensor) -> Tensor:
    return x.clamp(-448, 448).to(FP8)


def unit(x: Tensor) -> Tensor:
    return x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)


def fp8_per_tensor(x: Tensor) -> tuple[Tensor, ...]:
    scale = x.float().abs().amax((0, 1), keepdim=True).clamp(min=1e-10) / 448
    return to_fp8(x.float() / scale), scale


def fp8_both_ways(x: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    codes = to_fp8(x.float() * scale)
    return codes, codes.T.contiguous()


def fp8_blocks(x: Tensor) -> tuple[Tensor, ...]:
    blocks = x.float().view(32, 128, 112, 128)
    scale = blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-10) / 448
    return to_fp8(blocks / scale).view_as(x), scale


def norm_backward(dy: Tensor, x: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    root = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
    u, g = x.float() * root, dy.float() * w.float()
    return ((g - u * (g * u).mean(-1, keepdim=True)) * root).to(x.dtype), (dy.float() * u).sum(0).to(x.dtype)


def standardized(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    variance, mean = torch.var_mean(x.float(), axes, correction=0, keepdim=True)
    return (x.float() - mean) * torch.rsqrt(variance + 1e-5)


def gated_modulated_norm(x: Tensor, y: Tensor, gate: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
    total = x + gate * y
    return F.layer_norm(total, total.shape[-1:], eps=1e-6) * (1 + scale) + shift, total


def adam(p: Tensor, m: Tensor, v: Tensor, g: Tensor) -> tuple[Tensor, ...]:
    m, v = 0.9 * m + 0.1 * g.float(), 0.999 * v + 0.001 * g.float().square()
    return p - 0.001 * m / (v.sqrt() + 1e-8), m, v


def gate_backward(dy: Tensor, x: Tensor) -> Tensor:
    gate, up = x.float().chunk(2, -1)
    s = gate.sigmoid()
    return torch.cat([dy * up * s * (1 + gate * (1 - s)), dy * gate * s], -1).to(x.dtype)


def decode_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q.flatten(1, 2)[:, :, None], k, v, enable_gqa=True).view_as(q)


def int4_linear(x: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
    codes = torch.cat([packed & 15, packed >> 4], -1).flatten(-2)
    return F.linear(x, ((codes.to(x.dtype) - 8) * scale).flatten(-2))


def fp8_linear_gelu(x: Tensor, w: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return F.gelu(torch._scaled_mm(x, w.T, rows, columns, out_dtype=torch.bfloat16))


def linear_inputs(rows: int, columns: int, depth: int) -> Inputs:
    return bf16(rows, depth), bf16(columns, depth) * depth**-0.5, bf16(rows, columns)


def attention_inputs(batch: int, keys: int) -> Inputs:
    return bf16(batch, 8, 4, 128), bf16(batch, 8, keys, 128), bf16(batch, 8, keys, 128)


def norm_inputs(rows: int) -> Inputs:
    return bf16(rows, 4096), bf16(4096), bf16(6144, 4096) / 64


def int8_inputs(rows: int) -> Inputs:
    return bf16(rows, 4096), (indices(255, 14336, 4096) - 127).to(torch.int8), bf16(14336) / 1000


def int4_inputs(rows: int) -> Inputs:
    return bf16(rows, 4096), indices(256, 14336, 32, 64, 1).byte(), bf16(14336, 32, 1) / 100


def fp8_inputs(rows: int) -> Inputs:
    return f32(rows, 4096).to(FP8), f32(14336, 4096).to(FP8), f32(rows, 1).abs() / 8, f32(1, 14336).abs() / 8


TWINS: dict[str, Function] = {
    "bias_gradient": lambda x: x.float().sum(0).to(x.dtype),
    "gradient_norm": lambda x: x.float().square().sum((0, 1), keepdim=True).sqrt(),
    "cross_entropy": lambda x, t: F.cross_entropy(x.float(), t[:, 0], reduction="none")[:, None],
    "sampling_softmax": lambda x, t: (x.float() / t).softmax(-1),
    "router_softmax": lambda x: x.float().softmax(-1),
    "running_mass": lambda p: p.cumsum(-1),
    "group_norm_silu": lambda x, w, b: F.silu(standardized(x, (2, 3)) * w + b).to(x.dtype),
    "group_norm_silu_nhwc": lambda x, w, b: F.silu(standardized(x, (1, 3)) * w + b).to(x.dtype),
    "column_standardize": lambda x: standardized(x, (0,)).to(x.dtype),
    "expert_combine": lambda y, w: (y.float() * w).sum(1).to(y.dtype),
    "embed_norm": lambda table, ids, w: unit(table[ids]).to(w.dtype) * w,
    "channels_last_relu": lambda x: x.relu().transpose(1, 2).contiguous(),
    "fp8_per_tensor": fp8_per_tensor,
    "fp8_both_ways": fp8_both_ways,
    "fp8_blocks": fp8_blocks,
    "norm_backward": norm_backward,
    "gated_modulated_norm": gated_modulated_norm,
    "adam": adam,
    "gate_backward": gate_backward,
    "decode_attention": decode_attention,
    "linear_residual": lambda x, w, residual: F.linear(x, w) + residual,
    "norm_linear": lambda x, gain, w: F.linear(unit(x).to(x.dtype) * gain, w),
    "int8_linear": lambda x, w, scale: F.linear(x, w.to(x.dtype)) * scale,
    "int4_linear": int4_linear,
    "fp8_linear_gelu": fp8_linear_gelu,
}

# The inputs of an op. After a colon comes the name of a further shape.
MEMORY_BOUND: dict[str, Callable[[], Inputs]] = {
    "bias_gradient": lambda: (bf16(16384, 4096),),
    "bias_gradient:narrow": lambda: (bf16(262144, 128),),
    "gradient_norm": lambda: (bf16(8192, 4096),),
    "fp8_per_tensor": lambda: (bf16(4096, 4096),),
    "fp8_both_ways": lambda: (bf16(8192, 4096), f32(1).abs()),
    "fp8_blocks": lambda: (bf16(4096, 14336),),
    "norm_backward": lambda: (bf16(8192, 4096), bf16(8192, 4096), bf16(4096)),
    "gate_backward": lambda: (bf16(4096, 8192), bf16(4096, 16384)),
    "cross_entropy": lambda: (bf16(1024, 128256), indices(128256, 1024, 1)),
    "cross_entropy:odd": lambda: (bf16(2048, 50257), indices(50257, 2048, 1)),
    "sampling_softmax:1": lambda: (bf16(1, 151936), f32(1, 1).abs() + 0.5),
    "sampling_softmax:64": lambda: (bf16(64, 151936), f32(64, 1).abs() + 0.5),
    "router_softmax": lambda: (bf16(16384, 60),),
    "running_mass": lambda: (f32(64, 128256).abs(),),
    "group_norm_silu": lambda: (bf16(2, 32, 8, 65536), bf16(32, 8, 1), bf16(32, 8, 1)),
    "group_norm_silu_nhwc": lambda: (bf16(2, 16384, 32, 10), bf16(32, 10), bf16(32, 10)),
    "column_standardize": lambda: (bf16(16384, 1024),),
    "gated_modulated_norm": lambda: (
        bf16(2, 4096, 3072),
        bf16(2, 4096, 3072),
        bf16(2, 1, 3072),
        bf16(2, 1, 3072),
        bf16(2, 1, 3072),
    ),
    "adam": lambda: (f32(4096, 4096), f32(4096, 4096), f32(4096, 4096).abs(), bf16(4096, 4096)),
    "expert_combine": lambda: (bf16(4096, 8, 2048), f32(4096, 8, 1)),
    "embed_norm": lambda: (bf16(32000, 2048), indices(32000, 8192), bf16(2048)),
    "channels_last_relu": lambda: (bf16(32, 256, 3136),),
}
PRODUCTS: dict[str, Callable[[], Inputs]] = {
    "decode_attention:1x32k": partial(attention_inputs, 1, 32768),
    "decode_attention:16x2k": partial(attention_inputs, 16, 2048),
    **{f"linear_residual:{rows}": partial(linear_inputs, rows, 4096, 14336) for rows in (1, 16, 128)},
    "linear_residual:small": partial(linear_inputs, 16, 2048, 2048),
    **{f"norm_linear:{rows}": partial(norm_inputs, rows) for rows in (1, 16)},
    **{f"int8_linear:{rows}": partial(int8_inputs, rows) for rows in (1, 16)},
    **{f"int4_linear:{rows}": partial(int4_inputs, rows) for rows in (1, 16)},
    **{f"fp8_linear_gelu:{rows}": partial(fp8_inputs, rows) for rows in (16, 4096)},
}
CASES = MEMORY_BOUND | PRODUCTS


def prepare(case: str) -> Timer:
    name = case.partition(":")[0]
    ours, twin = getattr(fusible.torch.load(Path(__file__).with_suffix(".fuse")), name), TWINS[name]
    first = CASES[case]()
    for wanted, got in zip(tree_leaves(twin(*first)), tree_leaves(ours(*first)), strict=True):
        assert (wanted.float() - got.float()).norm() < 0.02 * wanted.float().norm()
    functions = {"fusible": ours, "eager": twin}
    for mode, options in {"compile": {}, "tuned": {"coordinate_descent_tuning": True}}.items():
        functions[mode], _ = cold_compile(twin, first, options=options)
    sets = min(max(INPUT_BYTES // byte_count(first), 3), 64)

    def timer() -> Row:
        input_sets = [CASES[case]() for _ in range(sets)]
        times = time_together({mode: (function, input_sets) for mode, function in functions.items()})
        return {"ratio": min(times["eager"], times["compile"], times["tuned"]) / times["fusible"]} | times

    return timer


def summarize(rows: Sequence[Row]) -> None:
    for family, cases in {"memory-bound": MEMORY_BOUND, "products": PRODUCTS}.items():
        if ratios := [row["ratio"] for row in rows if row["case"] in cases]:
            print(f"{family}: {mean_and_least(ratios)}")


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    arguments = parser.parse_args()
    race(prepare, arguments.only, arguments, summarize)


if __name__ == "__main__":
    main()
