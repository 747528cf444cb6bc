"""Makes Inductor's code launch a region directly. PyTorch's dispatcher would cost more than a small kernel does."""

from typing import Any

import torch
from torch._inductor import ir
from torch._inductor.lowering import register_lowering
from torch.utils._pytree import tree_map_only

from fusible.torch import _operator

# The generated code imports `torch`, and nothing of ours.
torch.ops.fusible.run_region = _operator.run  # type: ignore[attr-defined]


class DirectCall(ir.FallbackKernel):
    def set_python_kernel_name(self, python_kernel_name: str | None) -> None:
        super().set_python_kernel_name("torch.ops.fusible.run_region")


def _lower(*arguments: Any) -> Any:
    return tree_map_only(ir.IRNode, ir.TensorBox.create, DirectCall.create(_operator.operator, *arguments))


register_lowering(_operator.operator, type_promotion_kind=None)(_lower)
