"""A function or a module as the graph that the back end would see. Dynamo reads its Python, so none of that runs."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from types import BuiltinMethodType, CodeType, MethodType
from typing import Any

import torch
from torch import Tensor, fx, nn

from fusible import _core
from fusible.torch import _aten_graph
from fusible.torch._internals import (
    GRADIENT_SWITCHES,
    AttributeMutationExisting,
    ComptimeContext,
    Guard,
    TensorVariable,
    ValueMutationExisting,
    VariableTracker,
    comptime,
    dynamo,
    guard_globals,
    modified_variables,
    traced_local,
    traced_output,
    tree_leaves,
    tree_map_only,
)

aten = torch.ops.aten

_EXISTING = (AttributeMutationExisting, ValueMutationExisting)
_DYNAMO_SETTINGS = {
    "allow_rnn": True,
    "reorderable_logging_functions": {print, warnings.warn},
}
_PLAIN_RESULTS = (Tensor, int, float, str, type(None), torch.dtype, torch.device)  # unlike a cache of keys
_STOPS_GRADIENTS = (*GRADIENT_SWITCHES, aten.detach_.default)


class Reads:
    """The Python values that a trace took for constants: attributes, globals, and which tensors the model holds."""

    def __init__(self, sources: Sequence[str] = (), scope: dict[str, Any] | None = None, stale: bool = False) -> None:
        self._sources, self._scope, self._stale = sources, scope or {}, stale
        self._readers = [eval(f"lambda: {source}", self._scope) for source in sources]
        self._values = self._read()  # kept, so that no other object gets the id of one
        self._seen = list(map(_fingerprint, self._values))
        self.tensors = {id(value) for value in self._values if isinstance(value, Tensor)}
        self.modes = {it for source, it in zip(sources, self._values, strict=True) if source.endswith(".training")}

    @classmethod
    def of(cls, guards: Iterable[Guard], model: Any, global_scope: dict[str, Any]) -> "Reads":
        """Dynamo names each guard by an expression on the locals `L` and the globals `G` of the traced frame."""
        sources = set()
        for guard in guards:
            if "L['model']" in guard.name or "G[" in guard.name:
                sources.add(guard.name)
                if attribute := getattr(guard.create_fn, "keywords", {}).get("attr"):  # one that may be absent
                    sources.add(f"getattr({guard.name}, {attribute!r})")
                if guard.name.endswith(".is_grad_enabled"):
                    sources.add(f"{guard.name}()")
        return cls(sorted(sources), {**guard_globals(), "L": {"model": model}, "G": global_scope})

    def hold(self) -> bool:
        return not self._stale and list(map(_fingerprint, self._read())) == self._seen

    def train(self, mode: bool) -> None:
        """Switches the model, or the outermost modules that a function calls. Those decide for their children."""
        model = self._scope.get("L", {}).get("model")
        modules = {model} if isinstance(model, nn.Module) else {it for it in self._read() if isinstance(it, nn.Module)}
        for module in modules - {child for parent in modules for child in parent.modules() if child is not parent}:
            module.train(mode)

    def _read(self) -> list[Any]:
        values = []
        for reader in self._readers:
            try:
                values.append(reader())
            except (AttributeError, LookupError, TypeError) as absence:
                values.append(type(absence))
        return values

    def __deepcopy__(self, memo: dict[int, Any]) -> "Reads":
        return Reads(self._sources, self._scope | {"L": copy.deepcopy(self._scope.get("L", {}), memo)}, not self.hold())

    def __reduce__(self) -> Any:
        return Reads, ((), None, not self.hold()), {"modes": self.modes}  # a module is saved without its model


def _fingerprint(value: Any) -> Any:
    """Equal for as long as code that read the value would do the same. A tensor's elements may change."""
    if value is None or isinstance(value, int | str | torch.device | MethodType | BuiltinMethodType):
        return type(value), value
    if isinstance(value, float):
        return repr(value)  # -0.0 is not 0.0, and NaN is NaN
    if isinstance(value, Tensor):
        return id(value), layout(value)
    if isinstance(value, list | tuple | Set | Mapping):  # each value that is read of a mapping has its own source
        return type(value), list(map(_fingerprint, value))
    return id(value)


def layout(x: Tensor) -> Any:
    return x.dtype, x.device, x.shape, x.stride() if x.layout == torch.strided else x.layout


def repeats(leaves: Sequence[Any]) -> dict[int, int]:
    """For each place of a tensor that was given before, its first place."""
    first: dict[int, int] = {}
    places = {place: first.setdefault(id(x), place) for place, x in enumerate(leaves) if isinstance(x, Tensor)}
    return {place: earlier for place, earlier in places.items() if place != earlier}


@dataclass
class Trace:
    module: fx.GraphModule  # it shares the model's tensors, and those that the model closes over
    has_own_gradients: bool  # whether autograd gives the model another gradient than it would give its operators
    changes_objects: bool = False  # whether the model changes a Python object or returns one, which no graph does
    is_lowered: bool = False  # as for the back end: decomposed, and functional but for copies at its end
    reads: Reads = field(default_factory=Reads)
    repeats: dict[int, int] = field(default_factory=dict)  # among the inputs, if they make no difference to the model


Call = tuple[tuple[Any, ...], dict[str, Any]]
"""Arguments by position and by name."""


def trace(model: Callable[..., Any], inputs: Call) -> Trace:
    # Dynamo would take one tensor that is given twice for one argument.
    distinct = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), inputs)
    captured, seen = _capture(model, distinct)
    module, detaches = _aten_graph.of_captured(captured, tree_leaves(distinct), _input_names(model, inputs))
    # A block without gradients leaves no mark where they are off already.
    is_own = seen["backward"] or not torch.is_grad_enabled() or stops_gradients(captured) or detaches
    repeated = repeats(tree_leaves(inputs))
    if repeated and _steps(_capture(model, inputs)[0], repeated) != _steps(captured, repeated):
        repeated = {}
    return Trace(module, is_own, seen["changes"], True, Reads.of(seen["guards"], model, seen["globals"]), repeated)


def _input_names(model: Callable[..., Any], inputs: Call) -> list[str]:
    """For each leaf, the name of the parameter that it is given to."""
    try:
        parameters = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
    except ValueError:  # one of PyTorch's own functions
        parameters = inspect.Signature().parameters.values()
    by_position = (it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD))
    named = [*((next(by_position, "x"), argument) for argument in inputs[0]), *inputs[1].items()]
    return [name for name, argument in named for _ in tree_leaves(argument)]


def _steps(module: fx.GraphModule, repeated: dict[int, int]) -> list[Any]:
    """What it computes when those of its inputs are repeated."""
    names = {node: f"%{repeated.get(place, place)}" for place, node in enumerate(module.graph.nodes)}
    return [(node.target, repr(fx.map_arg((node.args, node.kwargs), names.__getitem__))) for node in names]


def _capture(model: Callable[..., Any], inputs: Call) -> tuple[fx.GraphModule, dict[str, Any]]:
    seen: dict[str, Any] = {}

    def observe(context: ComptimeContext) -> None:
        output = traced_output(context)
        is_plain = context.get_local("is_plain").as_python_constant()
        seen["changes"] = _changes_objects(output.side_effects) or not is_plain
        if not is_plain:
            traced_local(context, "tensors").items += _tensors_in(traced_local(context, "results"), output.side_effects)
        has_function = not set(output.tracing_context.traced_code).isdisjoint(_forwards(torch.autograd.Function))
        seen["backward"] = has_function or bool(output.side_effects.tensor_hooks)
        seen["guards"], seen["globals"] = output.guards, dict(output.global_scope)
        _drop_changes(output.side_effects)

    def observed(*given: Any, **named: Any) -> Any:
        results = model(*given, **named)
        is_plain = all(isinstance(leaf, _PLAIN_RESULTS) for leaf in tree_leaves(results))
        tensors: list[Tensor] = []  # `observe` fills it
        comptime(observe)
        return results if is_plain else tensors

    try:
        with dynamo.config.patch(_DYNAMO_SETTINGS):
            return dynamo.export(observed, tracing_mode="fake")(*inputs[0], **inputs[1]).graph_module, seen
    except dynamo.exc.TorchDynamoException as error:
        name = getattr(model, "__name__", type(model).__name__)
        raise _core.Error(f"'{name}' cannot be traced as one graph: {error}") from error


def stops_gradients(module: fx.GraphModule) -> bool:
    return any(
        node.target in _STOPS_GRADIENTS or (node.target in ("detach", aten.detach.default) and node.users)
        for node in module.graph.nodes
    )


def _forwards(function: type[torch.autograd.Function]) -> Iterator[CodeType | None]:
    """Where no input needs a gradient, Dynamo inlines a custom function's `forward` like any other code."""
    for subclass in function.__subclasses__():
        yield getattr(subclass.forward, "__code__", None)
        yield from _forwards(subclass)


def _tensors_in(results: VariableTracker, effects: Any) -> list[VariableTracker]:
    """Dynamo keeps the fields of a new object apart from it, as assignments."""
    found: list[VariableTracker] = []
    seen: dict[int, Any] = {}

    def visit(variable: VariableTracker) -> None:
        if type(variable) is TensorVariable:
            found.append(variable)
        VariableTracker.visit(visit, effects.store_attr_mutations.get(variable, ()), seen)

    VariableTracker.visit(visit, results, seen)
    return found


def _drop_changes(effects: Any) -> None:
    """Dynamo would make them, with fake tensors. It must still fill in new objects, such as a result's fields."""
    effects.tensor_hooks.clear()
    for key, variable in list(effects.id_to_variable.items()):
        if isinstance(variable.mutation_type, _EXISTING) and effects.is_modified(variable):
            del effects.id_to_variable[key]


def _changes_objects(effects: Any) -> bool:
    """An attribute that is set and then set back, as by a context manager, is no change."""

    def is_restored(variable: Any) -> bool:
        stores, owner = effects.store_attr_mutations.get(variable, {}), getattr(variable, "value", None)
        return bool(stores) and all(
            new.is_python_constant() and getattr(owner, name, new) is new.as_python_constant()
            for name, new in stores.items()
        )

    return any(
        isinstance(variable.mutation_type, _EXISTING) and not is_restored(variable)
        for variable in modified_variables(effects)
    )
