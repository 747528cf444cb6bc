"""Takes a captured graph down the back end's own path, and stops where the rules would run."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NoReturn, cast

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fusible import _core
from fusible.torch import _backend
from fusible.torch._calls import example, storage_of, traced_from
from fusible.torch._internals import (
    CustomGraphPass,
    FakeTensorConverter,
    FakeTensorMode,
    compile_lock,
    copy_signature,
    detect_fake_mode,
    tree_leaves,
)
from fusible.torch._types import without_autocast

aten, prims = torch.ops.aten, torch.ops.prims

# The result must draw the model's random numbers, and share its weights.
INDUCTOR_SETTINGS = {"fallback_random": True, "freezing": False, "cpp_wrapper": False}
_DYNAMO_PREFIX = re.compile(r"^[LG]__model___(?=[A-Za-z])")
_BY_STRIDES = (aten.as_strided.default, aten.as_strided_scatter.default)


def of_captured(captured: fx.GraphModule, inputs: list[Any], names: list[str]) -> tuple[fx.GraphModule, bool]:
    """Also says whether it detaches a tensor, which the graph no longer shows."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
    return _lowered(captured, [_fake(mode, x) if isinstance(x, Tensor) else x for x in inputs], names, mode)


def of_exported(exported: fx.GraphModule) -> fx.GraphModule | None:
    """Nothing if that graph would not take all that the program does: other strides, or some of its sizes."""
    if any(node.meta.get("unbacked_bindings") for node in exported.graph.nodes):
        return None
    inputs = exported.graph.find_nodes(op="placeholder")
    mode = detect_fake_mode([example(node) for node in exported.graph.nodes])
    if mode is None or mode.shape_env is None:
        return None
    guards = len(mode.shape_env.guards)
    with without_autocast():
        module, _ = _lowered(exported, list(map(example, inputs)), [node.name for node in inputs], mode)
    if len(mode.shape_env.guards) > guards or any(node.target in _BY_STRIDES for node in module.graph.nodes):
        return None
    return module


def _fake(mode: FakeTensorMode, tensor: Tensor) -> Tensor:
    """With memory of its own, or AOTAutograd would merge inputs."""
    fake = FakeTensorConverter().from_real_tensor(mode, tensor.detach())
    fake.fake_device = _on_cpu_if_meta(fake.fake_device)
    return fake


def _on_cpu_if_meta(argument: Any) -> Any:
    """Inductor would drop all work on meta tensors, and so leave nothing to ask about."""
    return torch.device("cpu") if isinstance(argument, torch.device) and argument.type == "meta" else argument


class _Reached(Exception):
    pass


class _FindDetach(CustomGraphPass):
    found = False

    def __call__(self, graph: fx.Graph) -> None:
        self.found |= any(traced_from(node) == "aten.detach.default" and bool(node.users) for node in graph.nodes)

    def uuid(self) -> None:
        return None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_FindDetach":
        return self


def _lowered(
    module: fx.GraphModule, examples: Sequence[Any], names: Sequence[str], mode: FakeTensorMode
) -> tuple[fx.GraphModule, bool]:
    """The model's tensors are inputs meanwhile, as they are for the back end."""
    held = {it.target: operator.attrgetter(it.target)(module) for it in module.graph.find_nodes(op="get_attr")}
    state = {name: value for name, value in held.items() if isinstance(value, Tensor)}
    flat, inputs = _with_state_as_inputs(module, examples, list(state))
    given = [*(examples[place] for place in inputs), *(_fake(mode, tensor) for tensor in state.values())]

    def stop(reached: fx.GraphModule, *_: Any, **__: Any) -> NoReturn:
        raise _Reached(reached)

    detach = _FindDetach()
    try:
        with compile_lock, torch.no_grad():
            _backend.lower(flat, given, stop, INDUCTOR_SETTINGS | {"joint_custom_pre_pass": detach})
    except _Reached as stopped:
        (lowered,) = stopped.args
    placeholders = lowered.graph.find_nodes(op="placeholder")
    counts = (len(cast(Any, it.graph.output_node().args[0])) for it in (flat, lowered))
    if len(placeholders) != len(given) or operator.ne(*counts):
        raise _core.Error("a model that takes a tensor subclass, or reshapes an input in place, needs torch.compile")

    graph = fx.Graph()
    sources = [graph.create_node("placeholder", f"input_{place}", name=name) for place, name in enumerate(names)]
    for node in sources:
        node.target = node.name
    sources = [
        *(sources[place] for place in inputs),
        *(graph.create_node("get_attr", it, name=_DYNAMO_PREFIX.sub("", it)) for it in state),
    ]
    for source, placeholder in zip(sources, placeholders, strict=True):
        source.meta["val"] = example(placeholder)
    results = iter(cast(Any, graph.graph_copy(lowered.graph, dict(zip(placeholders, sources, strict=True)))))
    graph.output(fx.node.map_aggregate(module.graph.output_node().args[0], lambda _: next(results)))
    _return_views_of_inputs(graph)
    copy_signature(module.graph, graph)
    constants = {it.target: getattr(lowered, it.target) for it in lowered.graph.find_nodes(op="get_attr")}
    return fx.GraphModule(state | constants, graph), detach.found


def _with_state_as_inputs(
    module: fx.GraphModule, examples: Sequence[Any], state: list[str]
) -> tuple[fx.GraphModule, list[int]]:
    """Also gives the places of the inputs that it keeps, which are those that are no constants."""
    graph, known, kept = fx.Graph(), dict[fx.Node, Any](), []
    for place, (node, value) in enumerate(zip(module.graph.find_nodes(op="placeholder"), examples, strict=True)):
        known[node] = value
        if isinstance(value, Tensor | torch.SymInt):
            known[node] = graph.node_copy(node)
            kept.append(place)
    held = {name: graph.placeholder(f"state_{place}") for place, name in enumerate(state)}
    for node in module.graph.find_nodes(op="get_attr"):
        if node.target in held:
            known[node] = held[node.target]
            known[node].meta = dict(node.meta)
    results: list[Any] = []
    fx.node.map_aggregate(graph.graph_copy(module.graph, known), results.append)
    graph.output(tuple(results))
    for node in graph.nodes:
        node.meta.pop("unbacked_bindings", None)  # their symbols are of Dynamo's environment
        node.args, node.kwargs = cast(Any, fx.node.map_aggregate((node.args, node.kwargs), _on_cpu_if_meta))
    return fx.GraphModule(module, graph), kept


def _return_views_of_inputs(graph: fx.Graph) -> None:
    """A result that was a mutated input, or a view of one, shares that input's memory again."""
    inputs = {it.args[1]: it.args[0] for it in graph.find_nodes(op="call_function", target=aten.copy_.default)}

    def on_input(node: fx.Node) -> Any:
        if node in inputs or storage_of(node) is node:
            return inputs.get(node, node)
        viewed = node.all_input_nodes[0]
        base = on_input(viewed)
        return node if base is viewed else graph.node_copy(node, lambda it: base if it is viewed else it)

    output = graph.output_node()
    with graph.inserting_before(output):
        output.args = fx.map_arg(output.args, on_input)


def for_eager(graph: fx.Graph) -> None:
    """As Inductor does, takes a view for a reshape, since an operator may give other strides than its fake kernel."""
    for node in graph.find_nodes(op="call_function", target=aten.view.default):
        node.target = aten.reshape.default
    for node in graph.find_nodes(op="call_function", target=prims.convert_element_type.default):
        node.target, node.args, node.kwargs = aten._to_copy.default, node.args[:1], {"dtype": node.args[1]}


def has_decomposed_gradient(graph: fx.Graph) -> bool:
    """Whether a part of an operator is left that computes on floats. Autograd may give it another gradient than the
    whole: `softplus` becomes a `where`, whose unused side overflows."""

    def is_part(node: fx.Node) -> bool:
        whole, own = (name.rpartition(".")[0] for name in (traced_from(node), str(node.target)))
        is_copy = storage_of(node) is not node or node.target in (aten.clone.default, aten._to_copy.default)
        operands = tree_leaves([example(operand) for operand in node.all_input_nodes])
        reads_floats = any(isinstance(it, Tensor) and it.is_floating_point() for it in operands)
        return whole not in ("", own) and node.target is not operator.getitem and not is_copy and reads_floats

    return any(is_part(node) for node in graph.nodes if node.op == "call_function")
