"""Every private name of PyTorch that Fusible uses, for want of a public one. No other module may use any.

tests/python/test_internals.py states what each must do, so a new release of PyTorch shows there what it has changed.
"""
# ruff: noqa: F401

import traceback
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch._dynamo as dynamo
import torch._inductor as inductor
from torch import fx
from torch._C import _are_functorch_transforms_active as are_functorch_transforms_active
from torch._C import _AutoDispatchBelowAutograd as below_autograd
from torch._C import _is_alias_of as is_alias_of  # type: ignore[attr-defined]
from torch._C import _len_torch_dispatch_stack as dispatch_mode_count
from torch._C._dynamo.guards import _empty_strided_cpu as empty_strided_cpu  # type: ignore[attr-defined]
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.comptime import ComptimeContext, comptime
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.guards import _get_closure_vars as guard_globals
from torch._dynamo.variables.base import AttributeMutationExisting, ValueMutationExisting, VariableTracker
from torch._dynamo.variables.tensor import TensorVariable
from torch._functorch import config as functorch_config
from torch._guards import CompileContext, Guard, TracingContext, detect_fake_mode
from torch._higher_order_ops.auto_functionalize import auto_functionalized, auto_functionalized_v2
from torch._inductor import compile_fx, ir, lowering
from torch._inductor.codegen.cpp_micro_gemm import CppMicroGemmFP32Vec
from torch._inductor.constant_folding import constant_fold
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.freezing_utils import enter_freezing, has_frozen_params
from torch._inductor.fx_passes import joint_graph, post_grad, pre_grad
from torch._inductor.fx_passes.reinplace import reinplace_inplaceable_ops_core
from torch._inductor.graph import GraphLowering
from torch._inductor.ir import _CollectiveKernel as CollectiveKernel
from torch._inductor.pattern_matcher import CallFunction, Match, PatternMatcherPass, stable_topological_sort
from torch._inductor.utils import convert_shape_to_inductor, get_donated_idxs, is_pointwise_use
from torch._inductor.virtualized import V
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorConverter, FakeTensorMode, unset_fake_temporarily
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes as disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only
from torch.utils._sympy import functions as sympy_functions

# What Dynamo's graph calls where a block begins or ends that has no gradients.
GRADIENT_SWITCHES = (torch._C._set_grad_enabled, torch.autograd.grad_mode._enter_inference_mode)


def schema_of(op: OpOverload) -> Any:
    return op._schema


def is_erased(node: fx.Node) -> bool:
    return node._erased


def copy_signature(source: fx.Graph, target: fx.Graph) -> None:
    """How the generated function nests its arguments and results."""
    target.set_codegen(source._codegen)


def forward_pre_hooks(module: torch.nn.Module) -> Iterator[tuple[Callable[..., Any], bool]]:
    """Each, and whether it takes the keywords too."""
    for key, hook in module._forward_pre_hooks.items():
        yield hook, key in module._forward_pre_hooks_with_kwargs


def drop_forward_pre_hooks(attributes: dict[str, Any]) -> None:
    attributes["_forward_pre_hooks"] = {}


def may_have_tangents() -> bool:
    return forward_ad._current_level >= 0


def process_group(name: Any) -> Any:
    from torch.distributed import distributed_c10d  # some builds of PyTorch lack it

    return distributed_c10d._resolve_process_group(name)  # type: ignore[attr-defined]


def symmetric_memory() -> Any:
    from torch.distributed import _symmetric_memory

    return _symmetric_memory


def traced_output(context: ComptimeContext) -> Any:
    """Dynamo's `OutputGraph`."""
    return context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output


def traced_local(context: ComptimeContext, name: str) -> Any:
    """Its `VariableTracker`."""
    return context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker()


def modified_variables(side_effects: Any) -> Any:
    return side_effects._get_modified_vars()


def is_called_from_cpp(wrapper: Any, op: Any) -> bool:
    """Whether Inductor's C++ wrapper calls the operator directly, and not through Python. Early releases never do."""
    can_box = getattr(wrapper, "_compatible_with_cpp_boxed_dispatch", None)
    return can_box is not None and bool(can_box(op))


def without_peephole_folding() -> Any:
    """A context in which Inductor does not take `x * 0` for zeros."""
    return mock.patch.object(joint_graph.UniformValueConstantFolder, "_add_peephole_patterns", lambda _: None)


def module_under_post_grad_passes() -> fx.GraphModule | None:
    """The outermost. Inductor hands a pass each subgraph alone, and only its recursion knows the parent."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    modules = [it.f_locals["gm"] for it in frames if it.f_code is compile_fx._recursive_post_grad_passes.__code__]
    return modules[-1] if modules else None
