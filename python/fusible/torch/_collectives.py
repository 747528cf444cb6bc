"""Collectives, by the operators of the library that their group belongs to."""

import sys
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fusible import _core
from fusible.torch._internals import process_group

NAMES = ("all_reduce", "reduce_scatter", "all_gather")


def name_in_torch(vllm_name: str) -> str:
    """vLLM has names of its own for PyTorch's groups."""
    groups = getattr(sys.modules.get("vllm.distributed.parallel_state"), "_groups", {})
    return str(groups[vllm_name]().device_group.group_name) if vllm_name in groups else vllm_name


def call(op: str, x: Tensor, namespace: str, group: str, world_size: int = 1, axis: int = 0) -> Any:
    if namespace == "vllm":
        sharding = () if op == "all_reduce" else (axis % x.dim(), world_size)
        return getattr(torch.ops.vllm, op)(x, *sharding, group)
    functional = torch.ops._c10d_functional
    if op == "all_reduce":
        return functional.wait_tensor(functional.all_reduce(x, "sum", group))
    if axis % x.dim() != 0:
        return call(op, x.movedim(axis, 0), namespace, group, world_size).movedim(0, axis)
    if dist.is_initialized() and (ranks := process_group(group).size()) != world_size:
        raise _core.Error(f"the process group '{group}' has {ranks} ranks, but world_size is {world_size}")
    rows = x.contiguous()
    if op == "reduce_scatter":
        return functional.wait_tensor(functional.reduce_scatter_tensor(rows, "sum", world_size, group))
    if x.is_floating_point() and x.element_size() == 1:  # gloo knows no fp8
        return call(op, rows.view(torch.uint8), namespace, group, world_size).view(x.dtype)
    return functional.wait_tensor(functional.all_gather_into_tensor(rows, world_size, group))
