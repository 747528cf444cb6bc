"""How Inductor's code calls our operators."""

from typing import Any

import torch

from fusible.torch import _one_shot, _operator
from fusible.torch._internals import CollectiveKernel, OpOverload, V, ir, is_called_from_cpp, lowering, tree_map_only

# The generated code imports `torch`, and nothing of ours.
torch.ops.fusible.run_region = _operator.run  # type: ignore[attr-defined]


class ListCall(ir.FallbackKernel):
    """Of an operator that returns `Tensor[]`."""

    def codegen(self, wrapper: Any) -> None:
        outputs = self.outputs
        if V.graph.cpp_wrapper and not V.graph.aot_mode and not is_called_from_cpp(wrapper, self.op_overload):
            self.outputs = [*outputs, None]  # its call through Python would take a list of one tensor for that tensor
        super().codegen(wrapper)
        self.outputs = outputs


class DirectCall(ListCall):
    """PyTorch's dispatcher would cost more than a small kernel does. The C++ wrapper can call only operators."""

    def set_python_kernel_name(self, python_kernel_name: str | None) -> None:
        super().set_python_kernel_name(python_kernel_name if V.graph.cpp_wrapper else "torch.ops.fusible.run_region")


class CollectiveCall(ListCall, CollectiveKernel):
    """The scheduler keeps collectives in order."""


def _lower_as(kernel: type[ir.FallbackKernel], op: OpOverload) -> None:
    def lower(*arguments: Any) -> Any:
        return tree_map_only(ir.IRNode, ir.TensorBox.create, kernel.create(op, *arguments))

    lowering.register_lowering(op, type_promotion_kind=None)(lower)


_lower_as(DirectCall, _operator.operator)
_lower_as(CollectiveCall, _one_shot.operator)
