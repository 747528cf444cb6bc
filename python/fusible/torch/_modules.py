"""PyTorch's models. A rewritten module computes what its model does, for any call."""

import copy
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from functorch.compile import make_boxed_func  # type: ignore[import-untyped]
from torch import Tensor, fx

from fusible import _core
from fusible._models import Inputs, Judge, Model, Rewritten
from fusible._pipeline import Options, Report
from fusible._sources import Source
from fusible.torch import _aten_graph, _backend, _mutation, _schemas, _tracing
from fusible.torch._editor import Editor
from fusible.torch._graphs import TorchPipeline
from fusible.torch._importer import Importer
from fusible.torch._internals import (
    copy_signature,
    drop_forward_pre_hooks,
    forward_pre_hooks,
    is_alias_of,
    may_have_tangents,
    tree_flatten,
    tree_leaves,
)
from fusible.torch._reference import Reference, mutated_sources
from fusible.torch._tracing import Call
from fusible.torch._types import without_autocast


class TorchModel(Model):
    pipeline: TorchPipeline

    def __init__(self, model: Any, inputs: Inputs, target: str | None, options: Options) -> None:
        self.pipeline, self._target = TorchPipeline(options, target), target
        self._model = _as_callable(model)
        name = getattr(model, "__name__", type(model).__name__)
        self.name = name if name.isidentifier() else "function"
        self._call = None if inputs is None else ((), dict(inputs)) if isinstance(inputs, Mapping) else ((*inputs,), {})
        is_exported = isinstance(model, torch.export.ExportedProgram)
        self._example = self._call or (model.example_inputs if is_exported else None)
        self._trace = _trace(self._model, self._call, is_exported)

    @functools.cached_property
    def _importer(self) -> Importer:
        return self._read(self.pipeline)

    def _read(self, pipeline: TorchPipeline) -> Importer:
        graph = _copy(self._trace.module).graph
        with _mutation.views_spelled_out(Editor(graph), pipeline.rules):
            return pipeline.read(graph)

    @property
    def imported(self) -> _core.Graph:
        return self._importer.graph

    @functools.cached_property
    def target(self) -> str:  # type: ignore[override]
        return self.pipeline.target_for(self._importer)

    def rewritten(self, limit: int | None = None, output: Path | None = None) -> Rewritten:
        if output is not None:
            raise _core.Error("'output' is for ONNX models and graphs; save a module as any other")
        model, trace = self._model, self._trace
        plain, guards = _copy(trace.module), _Guards.of(trace, self._call)
        report = _rewrite(plain, self.pipeline, limit)
        if limit is not None:
            _own_mutated_state(plain, trace.module)
        if trace.is_lowered:
            _aten_graph.for_eager(plain.graph)
            guards.has_own_gradients |= _aten_graph.has_decomposed_gradient(plain.graph)
        # A limit counts the matches of this graph, so no other may stand in for it.
        module = _guarded(
            plain, guards, _Fallback(model, self.pipeline.options, self._target) if limit is None else None
        )
        module.training = getattr(model, "training", False not in trace.reads.modes)
        if self._call is None:  # an exported program checks its inputs in a hook
            for hook, with_kwargs in forward_pre_hooks(model):
                module.register_forward_pre_hook(functools.partial(_call_hook, hook, model), with_kwargs=with_kwargs)
        return Rewritten(module, report)

    def examples(self) -> list[Any] | None:
        if self._example is None:
            return None
        module = self._trace.module
        given = {it.name: x for it, x in zip(_placeholders(module), tree_leaves(self._example), strict=True)}
        return [
            given[node.name] if node.op == "placeholder" else operator.attrgetter(str(node.target))(module)
            for node in self._importer.inputs
        ]

    def _has_data(self) -> bool:
        examples = self.examples()
        return examples is not None and not any(value.is_meta for value in examples)

    def tensors(self) -> list[_core.Tensor] | None:
        return super().tensors() if self._has_data() else None

    def write_rule(self, write: Callable[[_core.Graph, _core.RuleSet], str]) -> str:
        """The writer would invent names for an operator's arguments, but those of its schema are what count."""
        text = write(self.graph, self.pipeline.rules)
        names = re.findall(r"^extern op `?([^`(]+)", text, re.MULTILINE)
        declared = "".join(f"{it}\n\n" for it in map(_schemas.declaration, names) if it)
        if not declared:
            return text
        pipeline = TorchPipeline(self.pipeline.options | {"patterns": [*self.pipeline.patterns, Source(declared)]})
        return declared + write(pipeline.narrow(self._read(pipeline).graph), pipeline.rules)

    def judge(self) -> Judge | None:
        return Reference(self._trace.module, tree_leaves(self._example)).check if self._has_data() else None


def _placeholders(module: fx.GraphModule) -> list[fx.Node]:
    return list(module.graph.find_nodes(op="placeholder"))


def _copy(module: fx.GraphModule) -> fx.GraphModule:
    """It shares the tensors."""
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {})).meta = dict(module.graph.output_node().meta)
    copy_signature(module.graph, graph)
    return fx.GraphModule(module, graph)


def _own_mutated_state(module: fx.GraphModule, original: fx.GraphModule) -> None:
    """Gives the module copies of the tensors that it writes to, so that running it leaves the model alone."""
    copies: dict[Tensor, Tensor] = {}
    for name in (str(node.target) for node in mutated_sources(original.graph) if node.op == "get_attr"):
        tensor = operator.attrgetter(name)(original)
        own = tensor.detach().clone()
        own = torch.nn.Parameter(own, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else own
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, copies.setdefault(tensor, own))


def _call_hook(hook: Callable[..., Any], owner: torch.nn.Module, _: torch.nn.Module, *arguments: Any) -> Any:
    return hook(owner, *arguments)


def _rewrite(module: fx.GraphModule, pipeline: TorchPipeline, limit: int | None = None) -> Report:
    report = pipeline.edit(module.graph, limit=limit)
    _mutation.call_in_place(Editor(module.graph))
    module.recompile()
    return report


def _as_callable(model: Any) -> Any:
    if isinstance(model, torch.export.ExportedProgram):
        return model.module(check_guards=False)
    if isinstance(model, fx.Graph):
        return fx.GraphModule(model.owning_module or torch.nn.Module(), copy.deepcopy(model))
    if not callable(model):
        raise TypeError(f"{type(model).__name__} is no kind of model: see help(fusible)")
    return model


def _trace(model: Any, call: Call | None, is_exported: bool) -> _tracing.Trace:
    if call is not None:
        return _tracing.trace(model, call)
    if not isinstance(model, fx.GraphModule):
        raise _core.Error(f"a {type(model).__name__} needs example_inputs, to be traced with")
    if any(node.users and "val" not in node.meta for node in model.graph.nodes if node.op.startswith("call")):
        raise _core.Error("the graph's nodes have no example values: pass example_inputs, or trace it with make_fx")
    lowered = _aten_graph.of_exported(model) if is_exported else None
    return _tracing.Trace(lowered or model, _tracing.stops_gradients(model), is_lowered=lowered is not None)


@dataclass
class _Guards:
    """What must hold of a call for the graph to do what the model would."""

    has_own_gradients: bool
    changes_objects: bool
    state: list[str]  # the attributes that the graph reads
    reads: _tracing.Reads
    repeats: dict[int, int]
    mode: bool | None = None  # what `train` or `eval` last asked for
    autocast: dict[str, torch.dtype] = field(default_factory=dict)
    signature: Any = None  # that of the example inputs, if there were any
    mutated: list[int] = field(default_factory=list)  # places among the inputs, which the state follows

    @classmethod
    def of(cls, trace: _tracing.Trace, call: Call | None) -> "_Guards":
        graph = trace.module.graph
        reads = graph.find_nodes(op="get_attr")
        state = [node.target for node in reads]
        guards = cls(trace.has_own_gradients, trace.changes_objects, state, trace.reads, trace.repeats)
        if call is not None:
            guards.signature, guards.autocast = _signature(call), _autocast()
        if trace.is_lowered:
            copies = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
            sources = [*graph.find_nodes(op="placeholder"), *reads]
            guards.mutated = [sources.index(node.args[0]) for node in copies]
        return guards

    def model_is_as_traced(self) -> bool:
        if self.changes_objects or _autocast() != self.autocast or not self.reads.hold():
            return False
        return self.mode is None or all(mode == self.mode for mode in self.reads.modes)

    def check_export(self, leaves: list[Any], model_is_as_traced: bool) -> None:
        """A program is one graph, with no model to fall back on. It is for inference, so gradients do not count."""
        if not model_is_as_traced:
            raise _core.Error("the module cannot be exported: its model has changed since, or changes Python objects")
        if self.signature is not None and [_describe(leaf) for leaf in leaves] != self.signature[1]:
            raise _core.Error(
                "the module can be exported only with inputs like those that it was rewritten for; "
                "for dynamic sizes, rewrite an exported program that has them"
            )

    def hold(self, module: fx.GraphModule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if not self.model_is_as_traced():
            return False
        if self.signature is not None and not self._is_like_example((args, kwargs)):
            return False
        if self.has_own_gradients and may_have_tangents():
            return False
        checks_gradients = self.has_own_gradients and torch.is_grad_enabled()
        if not checks_gradients and not self.mutated:
            return True
        values = [*tree_leaves((args, kwargs)), *(operator.attrgetter(name)(module) for name in self.state)]
        tensors = [value for value in values if isinstance(value, Tensor)]
        if checks_gradients and any(tensor.requires_grad for tensor in tensors):
            return False
        # A functional graph does not see a write to one tensor through another.
        return all(sum(is_alias_of(values[place], it) for it in tensors) == 1 for place in self.mutated)

    def _is_like_example(self, call: Call) -> bool:
        leaves = tree_leaves(call)
        return (
            _signature(call) == self.signature
            and _tracing.repeats(leaves) in ({}, self.repeats)  # the model may ask whether `a is b`
            and self.reads.tensors.isdisjoint(map(id, leaves))
        )


def _autocast() -> dict[str, torch.dtype]:
    return {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}


def _describe(leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return type(leaf), repr(leaf) if isinstance(leaf, float) else leaf  # -0.0 is not 0.0
    return _tracing.layout(leaf)


def _signature(call: Call) -> Any:
    leaves, structure = tree_flatten(call)
    return structure, [_describe(leaf) for leaf in leaves], torch.get_default_dtype()


class _Fallback:
    """The model under `torch.compile` with the same rules, and without Inductor."""

    def __init__(self, model: Callable[..., Any] | None, options: Options, target: str | None = None) -> None:
        self._model, self._options, self._target = model, options, target

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        if self._model is None:
            raise _core.Error("the module was saved without its model, so it takes only calls like its example")
        pipeline = TorchPipeline(self._options, self._target)

        def compile_graph(module: fx.GraphModule, *_: Any, **__: Any) -> Any:
            _rewrite(module, pipeline)
            _aten_graph.for_eager(module.graph)
            module.recompile()
            return make_boxed_func(module)

        def backend(module: fx.GraphModule, inputs: Any) -> Any:
            return _backend.lower(module, inputs, compile_graph, _aten_graph.INDUCTOR_SETTINGS)

        return torch.compile(self._model, backend=backend)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Fallback":
        return _Fallback(copy.deepcopy(self._model, memo), self._options, self._target)

    def __reduce__(self) -> Any:
        return _Fallback, (None, {})  # a lambda cannot be pickled


class GuardedModule(fx.GraphModule):
    """Runs its graph for calls like the example, and traces the model anew for others."""

    def recompile(self) -> Any:
        code = super().recompile()
        run_graph = type(self).forward  # each graph module has a class of its own

        # Dynamo cannot trace it.
        @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
        def model_is_as_traced() -> bool:
            return bool(self.meta["fusible"][0].model_is_as_traced())

        def process_inputs(*args: Any) -> Any:
            """`torch.export` interprets a graph module, and this is all of ours that it then calls."""
            if torch.compiler.is_exporting():
                self.meta["fusible"][0].check_export(tree_leaves(args), model_is_as_traced())
            return fx.Graph.process_inputs(self.graph, *args)

        self.graph.process_inputs = process_inputs  # type: ignore[method-assign]

        @functools.wraps(run_graph)
        def forward(module: GuardedModule, *args: Any, **kwargs: Any) -> Any:
            guards, fallback = module.meta["fusible"]  # unlike an attribute, this survives a copy
            if torch.compiler.is_exporting():
                guards.check_export(tree_leaves((args, kwargs)), model_is_as_traced())
            elif fallback is not None and not guards.hold(module, args, kwargs):
                return fallback.compiled(*args, **kwargs)
            if not guards.autocast:
                return run_graph(module, *args, **kwargs)
            with without_autocast():  # the graph has its casts already
                return run_graph(module, *args, **kwargs)

        type(self).forward = forward
        return code

    def train(self, mode: bool = True) -> Self:
        """The mode is the model's, like the tensors."""
        guards, fallback = self.meta["fusible"]
        guards.mode = mode
        if fallback is not None:
            guards.reads.train(mode)
        return super().train(mode)

    def __reduce__(self) -> Any:
        load, (attributes, imports) = super().__reduce__()  # type: ignore[no-untyped-call]
        drop_forward_pre_hooks(attributes)  # an exported program's cannot be pickled, and FX restores none
        return _unpickle, (load, (attributes, imports), *self.meta["fusible"])


def _guarded(plain: fx.GraphModule, guards: _Guards, fallback: _Fallback | None) -> GuardedModule:
    module = GuardedModule(plain, plain.graph)
    module.meta["fusible"] = guards, fallback
    return module


def _unpickle(load: Callable[..., Any], saved: Any, guards: _Guards, fallback: _Fallback) -> GuardedModule:
    return _guarded(load(*saved), guards, fallback)
