"""The two ways into Inductor: a back end for `torch.compile`, and a pass for Inductor's own hooks."""

import functools
import hashlib
import importlib
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import fx

from fusible._arguments import check_type
from fusible.torch import (
    _constant_masks,
    _counters,
    _cudnn_masks,
    _host_choices,
    _inductor_passes,
    _mutation,
    _operator,
    _subgraphs,
    _weights,
)
from fusible.torch._graphs import TorchPipeline
from fusible.torch._internals import CustomGraphPass, compile_fx, functorch_config, get_donated_idxs, inductor
from fusible.torch._memory import MemoryPeak, free_early
from fusible.torch._symbols import Bounds
from fusible.torch._types import target_of, why_no_kernels


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`torch.compile(model, backend="fusible")`. Options that are Inductor's go to Inductor."""
    known = set(inductor.list_options())
    patches = {name: value for name, value in (options or {}).items() if name in known}
    ours: Any = {name: value for name, value in (options or {}).items() if name not in known}
    patches = inductor.list_mode_options(mode or "default") | patches
    check_type("set", ours.get("set", {}), Mapping)
    ours["set"] = {"fuse_chains": True, **ours.get("set", {})}
    pipeline = TorchPipeline({"tune": bool(patches.get("max_autotune"))} | ours)

    def compile_graph(graph: fx.GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Any:
        _cudnn_masks.restore(graph.graph)
        kwargs["layout_opt"] = _host_choices.settle(graph, inputs, kwargs)
        pipeline.memory = None
        if kwargs.get("is_backward"):
            free_early(graph.graph, donated := get_donated_idxs() or [])
            pipeline.memory = MemoryPeak(graph.graph, donated)
        inlined = _subgraphs.inlined(graph)
        for each in reversed(list(graph.modules())):
            if isinstance(each, fx.GraphModule) and each not in inlined:
                pipeline.edit_and_record(each.graph)
                _weights.fold_if_frozen(each)
                _inductor_passes.keep_roundings(each.graph)
                _counters.step_together(each.graph)
                each.recompile()
        with _inductor_passes.after_rules(), _operator.compiling_meanwhile(graph):
            return compile_fx.compile_fx_inner(graph, inputs, **kwargs)

    _host_choices.unblock_attention(module)
    return lower(module, example_inputs, compile_graph, patches)


def lower(
    module: fx.GraphModule, inputs: Sequence[Any], compile_graph: Callable[..., Any], patches: dict[str, Any]
) -> Any:
    """All that comes between Dynamo and the rules: Inductor's early passes, AOTAutograd and its decompositions."""
    # AOTAutograd's cache would skip the rewrite and cannot tell it from none. Inductor's sees the rewritten graph.
    with (
        functorch_config.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False),
        _inductor_passes.before_rules(),
        _constant_masks.dropped(),
    ):
        return compile_fx.compile_fx(module, inputs, inner_compile=compile_graph, config_patches=patches)


class Range(Protocol):
    """vLLM's compile range: the least and the most tokens."""

    start: int
    end: int


class InductorPass(CustomGraphPass):
    """For `post_grad_custom_pre_pass` and `post_grad_custom_post_pass`, in Inductor or in vLLM."""

    def __init__(self, patterns: Any = (), **options: Any) -> None:
        self._options: Any = {"patterns": patterns, **options}
        self._tokens: Bounds | None = None
        self._renew_nonce()
        self._pipeline.fingerprint()  # bad rules and options fail here, not in the middle of a compilation
        _register_with_vllm()

    @functools.cached_property
    def _pipeline(self) -> TorchPipeline:
        return TorchPipeline(self._options)

    def __call__(self, graph: fx.Graph) -> None:
        tokens, self._tokens = self._tokens, None
        if _subgraphs.is_being_inlined(graph):
            return
        self._renew_nonce()
        with _mutation.operands_kept_for_new_readers(graph):
            self._pipeline.edit_and_record(graph, tokens or _vllm_tokens())

    def uuid(self) -> str:
        # A graph that was left unfused for want of a compiler must not be found once there is one.
        obstacle = why_no_kernels(target_of(torch.device("cuda"))) if torch.cuda.is_initialized() else ""
        key = self._pipeline.fingerprint(), self._tokens, self._nonce, obstacle
        return hashlib.sha256(repr(key).encode()).hexdigest()

    def _renew_nonce(self) -> None:
        """No key can tell what Python functions will answer, so with those no cached graph may be found."""
        self._nonce = secrets.token_hex() if self._options.get("functions") else ""

    def is_applicable_for_range(self, compile_range: Range) -> bool:
        """vLLM asks this before each call. The range then bounds the token count in guards."""
        self._tokens = compile_range.start, compile_range.end
        return True

    def __deepcopy__(self, memo: dict[int, Any]) -> "InductorPass":
        return self  # Inductor copies its whole configuration often

    def __getstate__(self) -> Any:
        return self._options, self._nonce

    def __setstate__(self, state: Any) -> None:
        """A worker may not have registered the operators that the rules name yet, so those load on first use."""
        (self._options, self._nonce), self._tokens = state, None
        _register_with_vllm()


_VLLM_MODULE = "vllm.compilation.passes.inductor_pass"


def _register_with_vllm() -> None:
    """vLLM takes only instances of its own abstract class."""
    if "vllm" in sys.modules:
        importlib.import_module(_VLLM_MODULE).InductorPass.register(InductorPass)


def _vllm_tokens() -> Bounds | None:
    context = getattr(sys.modules.get(_VLLM_MODULE), "_pass_context", None)
    return None if context is None else (context.compile_range.start, context.compile_range.end)
