"""Implementations of vLLM's IR operators. vLLM checks that each function has the operator's own signature."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible.vllm._calls import fits, fits_norm, fits_rope
from fusible.vllm._kernels import KERNELS


def rms_norm(x: Tensor, weight: Tensor | None, epsilon: float, variance_size: int | None = None) -> Tensor:
    result: Tensor = KERNELS["rms_norm"](x, weight, epsilon)
    return result


def fused_add_rms_norm(
    x: Tensor, x_residual: Tensor, weight: Tensor | None, epsilon: float, variance_size: int | None = None
) -> tuple[Tensor, Tensor]:
    results: tuple[Tensor, Tensor] = KERNELS["fused_add_rms_norm"](x, x_residual, weight, epsilon)
    return results


def gelu_and_mul_sparse(x: Tensor, std_multiplier: float, approximate: str = "none") -> Tensor:
    result: Tensor = KERNELS["gelu_and_mul_sparse"](x, std_multiplier, approximate)
    return result


def rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox: bool
) -> tuple[Tensor, Tensor]:
    kernel = KERNELS["rotary_embedding"]
    results: tuple[Tensor, Tensor] = kernel(_used(positions, query), query, key, head_size, cos_sin_cache, is_neox)
    return results


def rotary_embedding_query_only(
    positions: Tensor, query: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox: bool
) -> Tensor:
    kernel = KERNELS["rotary_embedding_query_only"]
    result: Tensor = kernel(_used(positions, query), query, head_size, cos_sin_cache, is_neox)
    return result


def _used(positions: Tensor, query: Tensor) -> Tensor:
    """A row of positions may be longer than the query."""
    is_whole = positions.dim() != 1 or statically_known_true(positions.shape[0] == query.shape[0])
    return positions if is_whole else positions[: query.shape[0]]


IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., bool]] = {
    rms_norm: lambda x, weight, epsilon, variance_size=None: (
        variance_size is None and fits_norm("rms_norm", x, None, weight)
    ),
    fused_add_rms_norm: lambda x, x_residual, weight, epsilon, variance_size=None: (
        variance_size is None and fits_norm("fused_add_rms_norm", x, x_residual, weight)
    ),
    gelu_and_mul_sparse: lambda x, std_multiplier, approximate="none": fits("gelu_and_mul_sparse", x),
    rotary_embedding: lambda positions, query, key, head_size, cos_sin_cache, is_neox: fits_rope(
        _used(positions, query), query, key, cos_sin_cache
    ),
    rotary_embedding_query_only: lambda positions, query, head_size, cos_sin_cache, is_neox: fits_rope(
        _used(positions, query), query, None, cos_sin_cache
    ),
}
"""Each function, and whether it takes a call."""
