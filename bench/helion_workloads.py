"""Three of the workloads in Helion."""

import helion
import helion.language as hl
import torch
from torch import Tensor


@helion.kernel
def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    normed = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        wide = x[rows, :].float()
        scale = torch.rsqrt(torch.mean(wide * wide, -1, keepdim=True) + 1e-6)
        normed[rows, :] = (wide * scale).to(x.dtype) * weight[:]
    return normed


@helion.kernel
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    normed, total = torch.empty_like(x), torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        added = x[rows, :] + residual[rows, :]
        total[rows, :] = added
        wide = added.float()
        scale = torch.rsqrt(torch.mean(wide * wide, -1, keepdim=True) + 1e-6)
        normed[rows, :] = (wide * scale).to(x.dtype) * weight[:]
    return normed, total


@helion.kernel
def silu_mul(x: Tensor) -> Tensor:
    half = x.size(1) // 2
    gate, up = x[:, :half], x[:, half:]
    gated = torch.empty([x.size(0), half], dtype=x.dtype, device=x.device)
    for rows, columns in hl.tile(gated.size()):
        wide = gate[rows, columns].float()
        gated[rows, columns] = (wide * torch.sigmoid(wide)).to(x.dtype) * up[rows, columns]
    return gated
