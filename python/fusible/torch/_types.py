"""Element types, sizes, layouts and targets, between PyTorch's terms and Fusible's."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible import _core
from fusible._core import DType, Size, target_for
from fusible.torch._internals import sympy_functions

DTYPES = {
    torch.float64: DType.f64,
    torch.float32: DType.f32,
    torch.float16: DType.f16,
    torch.bfloat16: DType.bf16,
    torch.float8_e4m3fn: DType.f8e4m3,
    torch.float8_e4m3fnuz: DType.f8e4m3fnuz,
    torch.float8_e5m2: DType.f8e5m2,
    torch.float8_e5m2fnuz: DType.f8e5m2fnuz,
    torch.float8_e8m0fnu: DType.f8e8m0,
    torch.int64: DType.i64,
    torch.int32: DType.i32,
    torch.int16: DType.i16,
    torch.int8: DType.i8,
    torch.uint64: DType.u64,
    torch.uint32: DType.u32,
    torch.uint16: DType.u16,
    torch.uint8: DType.u8,
    torch.bool: DType.bool,
}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


def to_torch(datum: Any, symbols: Mapping[str, Any]) -> Any:
    """An attribute or a shape as PyTorch takes it, given the symbols' integers or `SymInt`s."""
    if isinstance(datum, list):
        return [to_torch(item, symbols) for item in datum]
    if isinstance(datum, Size):
        return datum.evaluate(symbols, torch.sym_min, torch.sym_max)
    return TORCH_DTYPES.get(datum, datum) if isinstance(datum, DType) else datum


def is_host_scalar(tensor: torch.Tensor) -> bool:
    """Such a tensor may join tensors on any device."""
    return tensor.device.type == "cpu" and tensor.dim() == 0


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


@functools.cache
def target_of(device: torch.device) -> str:
    if device.type != "cuda":
        return device.type
    properties = torch.cuda.get_device_properties(device)
    arch = (
        str(properties.gcnArchName).split(":")[0] if torch.version.hip else f"sm_{properties.major}{properties.minor}"
    )
    return target_for(arch) or arch


@functools.cache
def why_no_kernels(target: str) -> str:
    return _core.why_no_kernels(target)


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost. Those of length 1 keep their places."""
    order = list(range(tensor.dim()))
    long = [axis for axis in order if not statically_known_true(tensor.shape[axis] == 1)]
    steps = {axis: example_size(tensor.stride(axis)) for axis in long}
    if 0 not in steps.values():
        for place, axis in zip(long, sorted(long, key=lambda axis: -steps[axis]), strict=True):
            order[place] = axis
    return order


def dense_strides(shape: Sequence[Any], order: Sequence[int] | None = None) -> list[Any]:
    strides: list[Any] = [1] * len(shape)
    step = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step = step * shape[axis]
    return strides


def has_strides(tensor: torch.Tensor, strides: Sequence[Any]) -> bool:
    axes = zip(tensor.shape, tensor.stride(), strides, strict=True)
    return all(statically_known_true(size == 1) or _same_stride(a, b) for size, a, b in axes)


def _same_stride(a: Any, b: Any) -> bool:
    """Some of PyTorch's strides have `max(1, size)` for `size`, which differs only for a tensor with no elements."""
    if not (isinstance(a, torch.SymInt) and isinstance(b, torch.SymInt)):
        return statically_known_true(a == b)
    maximum: Any = sympy_functions.Max
    first, second = (it.node.expr.replace(maximum, lambda *parts: maximum(*set(parts) - {1})) for it in (a, b))
    return first == second or statically_known_true(a == b)


def example_size(size: int | torch.SymInt) -> int:
    """A value that the size may have, found with no guard."""
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(size.node.hint if size.node.has_hint() else expression.subs(dict.fromkeys(expression.free_symbols, 2)))
