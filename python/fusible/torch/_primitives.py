"""Each primitive in PyTorch's operators. Operands come first, then the attributes by name."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fusible import _core
from fusible.torch._types import to_torch

aten = torch.ops.aten


def _cast(x: Tensor, to: torch.dtype | _core.DType, saturate: bool = False) -> Tensor:
    if to in (_core.DType.int4, _core.DType.uint4):  # PyTorch computes with neither: int8 holds their values
        least = -8 if to == _core.DType.int4 else 0
        whole = x.nan_to_num(0).clamp(least, least + 15) if x.is_floating_point() else x
        return ((whole.to(torch.int8) - least) & 15) + least
    if isinstance(to, _core.DType):  # f4e2m1, which PyTorch has only in pairs: f16 holds its values
        step = torch.where(x.abs() < 2, 0.5, torch.where(x.abs() < 4, 1.0, 2.0))
        return ((x / step).round() * step).clamp(-6, 6).half()
    if saturate:
        x = (x if x.dtype == torch.float64 else x.float()).clamp(-torch.finfo(to).max, torch.finfo(to).max)
    return x.to(to)


def _slice(x: Tensor, axis: int, start: int, stop: int, step: int) -> Any:
    if step > 0:
        return aten.slice(x, axis, start, stop, step)
    return aten.slice(aten.slice(x, axis, stop + 1, start + 1).flip(axis), axis, None, None, -step)


def _slice_scatter(x: Tensor, updates: Tensor, axis: int, start: int, stop: int, step: int) -> Any:
    if step > 0:
        return x.slice_scatter(updates, axis, start, stop, step)
    return _scatter(x, torch.arange(start, stop, step, device=x.device), updates, axis)


def _scatter(x: Tensor, indices: Tensor, updates: Tensor, axis: int, drop: bool = False) -> Any:
    indices = indices.long()  # PyTorch takes uint8 for a mask
    if drop:  # to a spare place past the end
        length = x.shape[axis]
        spare = [1 if i == axis % x.dim() else size for i, size in enumerate(x.shape)]
        longer = torch.cat([x, x.new_zeros(spare)], axis)
        indices = torch.where(indices < 0, length, indices.clamp(max=length))
        return _scatter(longer, indices, updates, axis).narrow(axis, 0, length)
    return aten.index_put(x, [None] * (axis % x.dim()) + [indices], updates)


def _from_start(indices: Tensor, length: int) -> Tensor:
    indices = indices.long()
    return torch.where((indices < 0) & (indices >= -length), indices + length, indices)


def _put_along(x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: str) -> Tensor:
    indices = _from_start(indices, x.shape[axis])
    if combine == "replace":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, {"add": "sum", "mul": "prod"}.get(combine, f"a{combine}"))


def _unfold(x: Tensor, axis: int, size: int, step: int, dilation: int) -> Tensor:
    return x.unfold(axis, (size - 1) * dilation + 1, step)[..., ::dilation]


def _product(x: Tensor, axis: int | list[int], keep: bool) -> Tensor:
    for each in sorted(axis if isinstance(axis, list) else [axis]):
        x = x.prod(each, keep, dtype=x.dtype)
    return x


def _matmul(a: Tensor, b: Tensor, offsets: Tensor | None = None) -> Tensor:
    if offsets is None:
        return a @ b
    return torch.nn.functional.grouped_mm(a, b, offs=offsets[1:].int())


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axis, keep: function(x, axis, keepdim=keep).to(x.dtype)


def _extreme(function: Callable[..., Tensor], bound: float) -> Callable[..., Tensor]:
    """That of no elements, which PyTorch refuses, is the type's value nearest to `bound`."""

    def reduce(x: Tensor, axis: list[int], keep: bool) -> Tensor:
        if x.numel() > 0:
            return function(x, axis, keepdim=keep)
        shape = x.sum(axis, keepdim=keep).shape
        if x.is_floating_point() or x.dtype == torch.bool:
            return x.new_full(shape, bound if x.is_floating_point() else bound > 0)
        return x.new_full(shape, torch.iinfo(x.dtype).max if bound > 0 else torch.iinfo(x.dtype).min)

    return reduce


def _clamped_mean(x: Tensor, axis: list[int], keep: bool) -> Tensor:
    """Between the extremes of its row, as in kernels, so that equal elements centre to 0. Its gradient is a mean's."""
    mean = x.mean(axis, keepdim=keep)
    if x.numel() == 0:
        return mean
    row, rounded = x.detach(), mean.detach()
    error = rounded - rounded.clamp(row.amin(axis, keep), row.amax(axis, keep))
    return mean - error.nan_to_num(0, 0, 0)


_NAMESAKES = "add sub mul pow less less_equal greater greater_equal not_equal neg abs exp exp2 log log2 sqrt sin cos"
_NAMESAKES += " tanh erf sigmoid floor ceil round isnan log1p expm1 atan2"

_COMPUTED: dict[str, Callable[..., Any]] = {name: getattr(torch, name) for name in _NAMESAKES.split()} | {
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "rem": torch.fmod,
    "min": torch.minimum,
    "max": torch.maximum,
    "equal": torch.eq,
    "logical_and": torch.bitwise_and,
    "logical_or": torch.bitwise_or,
    "logical_xor": torch.bitwise_xor,
    "logical_not": torch.bitwise_not,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "select": torch.where,
    "cast": _cast,
    "bitcast": lambda x, to: x.view(to),
    "sum": _reduction(torch.sum),
    "mean": _reduction(torch.mean),
    "reduce_max": _extreme(torch.amax, -math.inf),
    "reduce_min": _extreme(torch.amin, math.inf),
    "prod": _product,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.permute(perm),
    "slice": _slice,
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "broadcast": lambda x, shape: x.expand(shape),
    "pad": lambda x, axis, before, after, value: aten.constant_pad_nd(x, [0, 0] * (-axis - 1) + [before, after], value),
    "gather": lambda x, indices, axis: aten.index(x, [None] * (axis % x.dim()) + [indices.long()]),
    "unfold": _unfold,
    "take_along": lambda x, indices, axis: x.gather(axis, _from_start(indices, x.shape[axis])),
    "put_along": _put_along,
    "argsort": lambda x, axis, descending, count: x.sort(stable=True, dim=axis, descending=descending)[1].narrow(
        axis, 0, count
    ),
    "scatter": _scatter,
    "slice_scatter": _slice_scatter,
    "cumsum": lambda x, axis: x.cumsum(axis, dtype=x.dtype),
    "cumprod": lambda x, axis: x.cumprod(axis, dtype=x.dtype),
    "cummax": lambda x, axis: x.cummax(axis)[0],
    "logcumsumexp": lambda x, axis: x.logcumsumexp(axis),
    "matmul": _matmul,
}

_GENERATED: dict[str, Callable[..., Tensor]] = {
    "full": lambda device, shape, value, dtype, narrowest: torch.full(shape, value, dtype=dtype, device=device),
    "iota": lambda device, length, dtype: torch.arange(length, dtype=dtype, device=device),
    "sizes": lambda device, shape, values, dtype: torch.cat(
        [torch.full([1], value, dtype=dtype, device=device) for value in values]
    ).reshape(shape),
}


def is_primitive(op: str) -> bool:
    return op in _COMPUTED or op in _GENERATED


def compute(op: str, operands: Sequence[Any], attributes: Mapping[str, Any], device: torch.device) -> Any:
    if op in _GENERATED:
        return _GENERATED[op](device, **attributes)
    return _COMPUTED[op](*operands, **attributes)


def run_unfused(
    graph: _core.Graph, inputs: Sequence[Tensor], symbols: Mapping[str, Any], device: torch.device
) -> list[Tensor]:
    """The graph as one PyTorch operator after another, which autograd can follow."""
    values = {
        value: x.to(device, to_torch(graph.type(value).dtype, {}))
        for value, x in zip(graph.inputs, inputs, strict=True)
    }
    subtracts = any(node.op == "sub" for node in graph.nodes())
    for node in graph.nodes():
        attributes = {name: to_torch(datum, symbols) for name, datum in node.attributes.items()}
        operands = [values[value] for value in node.inputs]
        if node.op == "mean" and subtracts:
            values[node.outputs[0]] = _clamped_mean(operands[0], **attributes)
        else:
            values[node.outputs[0]] = compute(node.op, operands, attributes, device)
    return [values[value].clone(memory_format=torch.contiguous_format) for value in graph.outputs]
