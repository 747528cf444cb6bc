"""The ops of patterns/vllm_layers.fuse as functions on tensors.

Unlike an op from `fusible.torch.load`, each knows which axes count tokens, so no batch size compiles a kernel. Under
`torch.compile` a call is a plain `fusible::region`, which vLLM can store in its cache.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import guard_scalar

from fusible import _core
from fusible._core import Size, TensorType
from fusible._sources import Source
from fusible.torch import _operator
from fusible.torch._graphs import TorchPipeline
from fusible.torch._types import DTYPES
from fusible.vllm._setting import VARIABLE, UsersOp

TokenAxes = Callable[..., Sequence[int]]
"""From an op's arguments, how many leading axes count tokens in each of the first few."""

Signature = tuple[Any, ...]
"""For each argument its value, or for a tensor its type, its number of token axes and its other sizes."""


def _rows(x: Tensor, *_: Any) -> Sequence[int]:
    return (x.dim() - 1,)


def _rows_of_two(x: Tensor, *_: Any) -> Sequence[int]:
    return x.dim() - 1, x.dim() - 1


TOKEN_AXES: dict[str, TokenAxes] = {
    "rms_norm": _rows,
    "fused_add_rms_norm": _rows_of_two,
    "gemma_rms_norm": _rows,
    "gemma_fused_add_rms_norm": _rows_of_two,
    "layer_norm": _rows,
    "rms_norm_gated": _rows_of_two,
    "silu_and_mul": _rows,
    "mul_and_silu": _rows,
    "gelu_and_mul": _rows,
    "gelu_and_mul_sparse": _rows,
    "fatrelu_and_mul": _rows,
    "silu_and_mul_with_clamp": _rows,
    "swigluoai_and_mul": _rows,
    "situ_and_mul": _rows,
    "swiglustep_and_mul": _rows,
    "gelu": _rows,
    "gelu_tanh": _rows,
    "quick_gelu": _rows,
    "relu2": _rows,
    "rotary_embedding": lambda positions, *_: (positions.dim(),) * 3,
    "rotary_embedding_query_only": lambda positions, *_: (positions.dim(),) * 2,
    "apply_rotary_emb": lambda x, *_: (x.dim() - 2, 1, 1),
    "quant_fp8_static": _rows,
    "quant_fp8_per_tensor": _rows,
    "quant_fp8_per_token": _rows,
    "quant_fp8_per_group": _rows,
    "quant_fp8_per_group_by_column": _rows,
}


@functools.cache
def _rules(file: Path | None = None) -> TorchPipeline:
    return TorchPipeline({"patterns": file or Source('import "vllm_layers.fuse"'), "standard_rules": False})


class Kernel:
    """One op, or the user's in its place."""

    def __init__(self, name: str, own: UsersOp | None) -> None:
        self.name, self.own, self.was_used = name, own, False
        self._standard = f"vllm_layer::{name}"
        self._token_axes = TOKEN_AXES[name]
        self._launch = _core.Launcher(torch, self._bind).launch
        if own is not None:
            self._check(own)

    def _check(self, own: UsersOp) -> None:
        rules, wanted = _rules(own.file).rules, _parameters(_rules(), self._standard)
        if own.name not in rules.ops:
            raise _core.Error(f"{VARIABLE}: {own.file} defines no op '{own.name}'")
        if len(_parameters(_rules(own.file), own.name)) != len(wanted):
            raise _core.Error(
                f"{VARIABLE}: '{own.name}' of {own.file} must take the arguments of {self.name}({', '.join(wanted)})"
            )

    def __call__(self, *arguments: Any) -> Any:
        """Gives new contiguous tensors: one, or a tuple."""
        if is_dynamo_compiling() or not _operator.is_eager() or (results := self._launch(arguments, True)) is None:
            tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
            results = _operator.operator(_description(self.name, self._signature(arguments)), False, tensors, [])
        return results[0] if len(results) == 1 else tuple(results)

    def _bind(self, arguments: Sequence[Any]) -> _core.Binding:
        region = _operator.read_region(_description(self.name, self._signature(arguments)), False)
        return _operator.binding(region, [], arguments[0].device)

    def _signature(self, arguments: Sequence[Any]) -> Signature:
        counts = self._token_axes(*arguments)
        described: list[Any] = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, Tensor):
                count = counts[place] if place < len(counts) else 0
                described.append((argument.dtype, count, *[guard_scalar(size) for size in argument.shape[count:]]))
            else:
                described.append(guard_scalar(argument) if isinstance(argument, (int, float)) else argument)
        return tuple(described)

    @functools.cache  # noqa: B019 (a kernel lives as long as the process)
    def describe(self, signature: Signature) -> str:
        graph = _graph(_rules(), self._standard, signature, {})
        if self.own is not None:
            graph = self._own_graph(self.own, signature, list(map(graph.type, graph.outputs)))
        self.was_used = True
        orders = [list(range(len(graph.type(value).shape))) for value in graph.outputs]
        return _operator.quote(_core.describe(graph, [[] for _ in graph.inputs], orders))

    def _own_graph(self, own: UsersOp, signature: Signature, wanted: list[TensorType]) -> _core.Graph:
        """Its results are cast to the types that vLLM expects."""
        subject = f"{VARIABLE}: '{own.name}' of {own.file}"
        try:
            graph = _graph(_rules(own.file), own.name, signature, dict(enumerate(it.dtype for it in wanted)))
        except _core.Error as error:
            raise _core.Error(f"{subject} does not fit a call of {self.name}: {error}") from None
        gives, needs = (", ".join(map(str, types)) for types in (map(graph.type, graph.outputs), wanted))
        if gives != needs:
            raise _core.Error(f"{subject} gives {gives}, but {self.name} gives {needs}")
        return graph


def _parameters(pipeline: TorchPipeline, op: str) -> list[str]:
    return [parameter.name for parameter in pipeline.rules.parameters(op) or ()]


def _graph(pipeline: TorchPipeline, op: str, signature: Signature, dtypes: dict[int, _core.DType]) -> _core.Graph:
    tensors = [_tensor_type(*it) if isinstance(it, tuple) else None for it in signature]
    attributes = {
        name: DTYPES[it] if isinstance(it, torch.dtype) else it
        for name, it in zip(_parameters(pipeline, op), signature, strict=True)
        if not isinstance(it, tuple | None)
    }
    return _core.op_graph(pipeline.rules, op, tensors, attributes, [], dtypes, False)


def _tensor_type(dtype: torch.dtype, token_axes: int, *sizes: int) -> TensorType:
    tokens = [
        Size.symbol(f"n{axis}") for axis in reversed(range(token_axes))
    ]  # aligned at the last, as in broadcasting
    return TensorType(DTYPES[dtype], [*tokens, *map(Size, sizes)])


KERNELS: dict[str, Kernel] = {}
"""Those that the setting asks for."""


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _description(name: str, signature: Signature) -> str:
    return KERNELS[name].describe(signature)


def choose(ops: Mapping[str, UsersOp | None]) -> str:
    """Fills `KERNELS`. Gives a digest of all that decides what they compute."""
    kernels = {name: Kernel(name, own) for name, own in ops.items()}
    KERNELS.clear()
    KERNELS.update(kernels)
    parts = [(name, own and own.name, _rules(own and own.file).fingerprint()) for name, own in sorted(ops.items())]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
