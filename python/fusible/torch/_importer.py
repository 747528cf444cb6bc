"""Reads an FX graph of aten operators."""

import itertools
import operator
import os
import re
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible import _core
from fusible.torch import _calls, _complex, _schemas, _weights
from fusible.torch._calls import Call, Path, example, locate, storage_of
from fusible.torch._internals import FakeTensor, schema_of, tree_leaves, unset_fake_temporarily
from fusible.torch._symbols import Bounds, Symbols
from fusible.torch._types import DTYPES, dense_strides, has_strides, is_host_scalar

aten = torch.ops.aten

_PLACEMENT_ARGUMENTS = ("layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad")
_AS_SUBSCRIPTS: Any = {aten.index.Tensor: aten.index_select.default, aten.index_put.default: aten.index_copy.default}
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_PATH_NOISE = re.compile(r"\b[LG]\['\w+'\]|\b_modules\b|\bgetattr\b")  # Dynamo's: `L['self']._modules['h'][0]`

Operands = tuple[list[int | None], dict[str, Any]]


class Importer:
    """Each node is one operator of `graph`, whose tag is the node's place in `results`.

    Operators that `from_schemas` names were declared from their schemas, not by a rule file.
    """

    def __init__(self, graph: fx.Graph, rules: _core.RuleSet, from_schemas: set[str], tokens: Bounds | None) -> None:
        self.rules = rules
        self._from_schemas = from_schemas
        self._builder = _core.GraphBuilder(rules)
        self.symbols = Symbols(graph, self._builder, tokens)
        self.inputs: list[fx.Node] = []
        self.weights = {node.name: node for node in _weights.find(graph)}
        self.results: list[tuple[fx.Node, list[Path | None]]] = []
        self.objects: dict[str, Any] = {}  # arguments that rules see as these strings
        self.group_namespaces: dict[str, str] = {}  # whose collectives each process group was given to
        self._values: dict[tuple[fx.Node, Path], int] = {}

        nodes = list(graph.nodes)
        tensors = [leaf for node in nodes for leaf in tree_leaves(example(node)) if torch.is_tensor(leaf)]
        self.device = next((each.device for each in tensors if each.device.type != "cpu"), torch.device("cpu"))
        # Copies into the inputs end a functional graph. Nothing can cross them, so they only read.
        self._epilogue = set(filter(_is_epilogue, itertools.takewhile(_may_end_graph, reversed(nodes))))
        self._fixed = self._fixed_storages(nodes)
        self.changed_storages = _changed_storages(nodes, by=nodes)
        self._fixed_values: set[int] = set()
        for node in nodes:
            self._add(node)
        self.graph = self._builder.finish()

    def _fixed_storages(self, nodes: list[fx.Node]) -> set[fx.Node]:
        """Memory that is changed in place, or addressed by its strides, is no pure value. Its views stay opaque."""
        changed = _changed_storages(nodes, by=[node for node in nodes if node not in self._epilogue])
        addressed = (node.all_input_nodes[0] for node in nodes if node.target is aten.as_strided.default)
        return changed | {storage_of(node) for node in addressed if storage_of(node) is not node}

    def _add(self, node: fx.Node) -> None:
        value = example(node)
        if node.name in self.weights:
            self._keep(node, [()], [self._builder.weight(node.name, self.symbols.type(value), _weights.loader(node))])
        elif _is_input(node):
            if isinstance(value, torch.Tensor | torch.SymFloat):
                self.inputs.append(node)
                self._keep(node, [()], [self._builder.input(node.name, self.symbols.type(value))])
        elif node.target in _calls.METADATA_READERS or _calls.is_split(node) or _is_awaited(node):
            return
        elif node.target is operator.getitem and locate(node)[0] is not node:
            if part := _calls.part_of_split(node):
                self._add_call(node, part)
        elif node in self._epilogue or not (_has_effects(node) or _gives_values(node)):
            for index, read in enumerate(self._read_by(node)):
                self._builder.output(f"{node.name}_{index}", read)
        elif not self._add_complex_product(node):
            plainer = _constant_call(node) or _undecomposed_call(node) or _reshaping_call(node) or _unguarded_call(node)
            self._add_call(node, plainer or _calls.read_call(_started_by(node)))

    def _add_complex_product(self, node: fx.Node) -> bool:
        factors = [_complex.real_view(factor, before=node) for factor in _complex.factors(node)]
        views = [each for each in factors if each is not None and example(each).device == self.device]
        if len(views) != 2 or any(storage_of(each) in self._fixed for each in (node, *views)):
            return False
        self._add_operator(node, "aten::complex_product", ([*map(self._value, views)], {}), [()])
        return True

    def _add_call(self, node: fx.Node, call: Call | None) -> None:
        name = _schemas.declared_name(call.op, self.rules) if call and self._may_open(node, call) else None
        if call and name and self._add_declared(node, call, name):
            return
        inputs, attributes = self._operands(call) if call else (list(self._read_by(node)), {})
        if call and name and (lacking := self._undeclared_argument(call, name)):
            attributes["misfit"] = (
                f"the declaration has no parameter for '{lacking}' of its schema, {schema_of(call.op)}"
            )
        paths = [*call.results, *call.mutated.values()] if call else _calls.paths_in(example(node))
        name = call.op.name() if call else f"fx::{getattr(node.target, '__name__', node.target)}"
        while self.rules.parameters(name) is not None:
            name += ".opaque"  # its operands are not where the declaration has them
        self._add_operator(node, name, (inputs, attributes), list(paths))

    def _may_open(self, node: fx.Node, call: Call) -> bool:
        """Kernels run on one device. Of what is computed elsewhere, only constants are taken in."""
        if storage_of(node) in self._fixed or _calls.mutated_by(node):
            return False
        if locate(node)[0].meta.get("unbacked_bindings"):
            return False  # only running it gives the size that it names
        if call.op.namespace == "_c10d_functional" and _started_by(node) is node:
            return False
        results = [example(node, path) for path in (*call.results, *call.mutated.values())]
        given = [example(each) for each in tree_leaves(call.arguments) if isinstance(each, fx.Node)]
        given = [tensor for tensor in given if torch.is_tensor(tensor)]
        is_copy = call.op.overloadpacket in (aten._to_copy, aten.to, aten.copy) and not _fills_with_constant(call)
        placed = [tensor for tensor in given if is_copy or not is_host_scalar(tensor)]
        placed += [tensor for tensor in results if torch.is_tensor(tensor) and (given or not is_host_scalar(tensor))]
        return all(tensor.device == self.device for tensor in placed)

    def _undeclared_argument(self, call: Call, name: str) -> str | None:
        """One that matters in this call, and for which the declaration has no parameter."""
        known = set(_schemas.pair_up(call.op, self.rules.parameters(name) or []))
        if call.op.namespace in _schemas.OWN_NAMESPACES:
            known.update(_PLACEMENT_ARGUMENTS)
        others = (it for it in schema_of(call.op).arguments if it.name not in known)
        return next(
            (it.name for it in others if call.arguments.get(it.name, it.default_value) != it.default_value), None
        )

    def _add_declared(self, node: fx.Node, call: Call, name: str) -> bool:
        if self._undeclared_argument(call, name):
            return False
        parameters = self.rules.parameters(name) or []
        pairs = _schemas.pair_up(call.op, parameters)
        is_own = call.op.namespace in _schemas.OWN_NAMESPACES
        given: dict[str, Any] = {}
        for argument in schema_of(call.op).arguments:
            value = call.arguments.get(argument.name, argument.default_value)
            parameter = pairs.get(argument.name)
            if parameter is None:
                continue
            if not parameter.is_out:
                given[parameter.name] = value
            elif name in self._from_schemas and value is not None and not _calls.is_uninitialised(value):
                return False  # it may well be read
        if "group_name" in call.arguments:
            self.group_namespaces[call.arguments["group_name"]] = call.op.namespace

        written = {
            pairs[each.name].name: each.name
            for each in schema_of(call.op).arguments
            if each.name in pairs and _schemas.is_mutated(each)
        }
        paths: list[Path | None] = [*call.results]
        paths += [call.mutated.get(written[each.name]) for each in parameters if each.name in written]
        read = {locate(user)[1] for user in node.users if user.users}
        while len(paths) > 1 and (paths[-1] is None or (is_own and paths[-1] not in read)):
            paths.pop()
        values = self._add_operator(node, name, self._declared_operands(parameters, given), paths)
        # A copy of memory that later changes is not the same value as that memory.
        return not any(value in self._fixed_values for value in values)

    def _declared_operands(self, parameters: list[_core.Parameter], given: dict[str, Any]) -> Operands:
        inputs: list[int | None] = []
        attributes: dict[str, Any] = {}
        for parameter in parameters:
            argument = given.get(parameter.name)
            if parameter.is_variadic:
                inputs += [self._value(item) for item in argument or ()]
                continue
            value = self._value(argument)
            if value is not None or not (parameter.is_attribute or parameter.is_out):
                inputs.append(value)
            if value is None and argument is not None:
                attributes[parameter.name] = self._datum(argument)
        return inputs, attributes

    def _operands(self, call: Call) -> Operands:
        inputs: list[int | None] = []
        attributes: dict[str, Any] = {}
        for name, argument in call.arguments.items():
            values = [self._value(leaf) for leaf in tree_leaves(argument)]
            if any(value is not None for value in values):
                inputs += values
            elif argument is not None:
                attributes[name] = self._datum(argument)
        return inputs, attributes

    def _add_operator(self, node: fx.Node, name: str, operands: Operands, paths: list[Path | None]) -> list[int]:
        types = [self.symbols.type(None if path is None else example(node, path)) for path in paths]
        tag = len(self.results)
        self.results.append((node, paths))
        values = self._builder.add(name, *operands, types, tag, node.name, _location(node), _has_effects(node))
        for path, value, type in zip(paths, values, types, strict=False):
            if path is not None and type.is_known:
                self._builder.describe(value, "_".join([node.name, *map(str, path)]), type)
        self._keep(node, paths, values)
        return values

    def _keep(self, node: fx.Node, paths: list[Path | None], values: list[int]) -> None:
        self._values |= {(node, path): value for path, value in zip(paths, values, strict=False) if path is not None}
        if storage_of(node) in self._fixed or any(storage_of(user) in self._fixed for user in _calls.items(node)):
            self._fixed_values.update(values)

    def _value(self, argument: object) -> int | None:
        if not isinstance(argument, fx.Node):
            return None
        return self._values.get((argument, ()), self._values.get(locate(argument)))

    def _read_by(self, node: fx.Node) -> Iterator[int]:
        values = (self._value(argument) for argument in node.all_input_nodes)
        return (value for value in values if value is not None)

    def _datum(self, argument: Any) -> Any:
        value = example(argument) if isinstance(argument, fx.Node) else argument
        if isinstance(value, list | tuple):
            return [self._datum(item) for item in value]
        if isinstance(value, torch.SymInt):
            return self.symbols.size(value)
        if isinstance(value, torch.dtype) and value in DTYPES:
            return DTYPES[value]
        if isinstance(value, bool | int | float) or isinstance(argument, str | None):
            return value
        text = f"%{argument.name}" if isinstance(argument, fx.Node) else str(argument)
        self.objects[text] = argument
        return text


def _changed_storages(nodes: list[fx.Node], by: list[fx.Node]) -> set[fx.Node]:
    changed = {storage_of(argument) for node in by for argument in _calls.mutated_by(node)}
    if any(_is_input(storage) for storage in changed):
        changed.update(filter(_is_input, nodes))  # inputs may share memory
    return changed


def _is_input(node: fx.Node) -> bool:
    return node.op in ("placeholder", "get_attr")


def _is_epilogue(node: fx.Node) -> bool:
    return node.op == "output" or (node.target is aten.copy_.default and _is_input(node.all_input_nodes[0]))


def _may_end_graph(node: fx.Node) -> bool:
    """Views of the results may stand among the copies."""
    is_view = storage_of(node) is not node and not _calls.mutated_by(node)
    return _is_epilogue(node) or (is_view and not _is_input(storage_of(node)))


def _has_effects(node: fx.Node) -> bool:
    return bool(_calls.mutated_by(node)) or _calls.is_random(node)


def _gives_values(node: fx.Node) -> bool:
    """Integers and booleans are sizes and attributes, not values of the graph."""
    leaves = tree_leaves(example(node))
    return not all(isinstance(leaf, int | torch.SymInt | torch.SymBool | None) for leaf in leaves)


def _is_awaited(node: fx.Node) -> bool:
    """A collective and its `wait_tensor` are one operator, so that no kernel reads a result that is on its way."""
    waits = [_calls.is_wait(user) for user in node.users]
    return waits == [True] and getattr(node.target, "namespace", None) == "_c10d_functional"


def _started_by(node: fx.Node) -> fx.Node:
    first = node.args[0] if node.args else None
    return first if isinstance(first, fx.Node) and _is_awaited(first) else node


def _constant_call(node: fx.Node) -> Call | None:
    """What `torch.tensor(number)` was traced to, as `full`."""
    if node.target is not aten.lift_fresh_copy.default or node.all_input_nodes[0].op != "get_attr":
        return None
    tensor = operator.attrgetter(str(node.all_input_nodes[0].target))(node.graph.owning_module)
    if isinstance(tensor, FakeTensor) or tensor.numel() != 1:
        return None
    with unset_fake_temporarily():
        return Call(
            aten.full.default, {"size": [*tensor.shape], "fill_value": tensor.item(), "dtype": tensor.dtype}, [()]
        )


def _fills_with_constant(call: Call) -> bool:
    """`x[...] = 0` copies a number from the CPU, wherever x is."""
    source = call.arguments.get("src") if call.op is aten.copy.default else None
    return isinstance(source, fx.Node) and (source.target is aten.full.default or _constant_call(source) is not None)


def _undecomposed_call(node: fx.Node) -> Call | None:
    """Inductor writes these two as subscripts, which would let a negative index count from the end."""
    original = _AS_SUBSCRIPTS.get(node.target)
    if original is None or _calls.traced_from(node) != str(original):
        return None
    given = _calls.named_arguments(node)
    arguments = {"self": given["self"], "dim": len(given["indices"]) - 1, "index": given["indices"][-1]}
    return Call(original, arguments | ({"source": given["values"]} if "values" in given else {}), [()])


def _unguarded_call(node: fx.Node) -> Call | None:
    """The `s - amax(s)` of a softmax of scaled scores. Inductor makes it a choice: the same as written, for a row that
    is not finite, or else with the scale applied last."""
    if node.target is not aten.where.self or _calls.traced_from(node) == "aten.where.self":
        return None
    is_finite, _, written = cast(tuple[fx.Node, ...], node.args)
    if _calls.traced_from(is_finite) != "aten.all.dims" or getattr(written, "target", None) is not aten.sub.Tensor:
        return None
    return _calls.read_call(written) if written.all_input_nodes[-1].target is aten.amax.default else None


def _reshaping_call(node: fx.Node) -> Call | None:
    """An `as_strided` from all of one dense tensor to another, which is how a group norm is decomposed on the CPU."""
    if node.target is not aten.as_strided.default:
        return None
    given = _calls.named_arguments(node)
    whole, view = example(given["self"]), example(node)
    is_dense = all(has_strides(each, dense_strides(each.shape)) for each in (whole, view))
    if (
        not is_dense
        or given.get("storage_offset") is not None
        or not statically_known_true(whole.numel() == view.numel())
    ):
        return None
    return Call(aten.view.default, {"self": given["self"], "size": given["size"]}, [()])


def _location(node: fx.Node) -> str:
    """The innermost line that is not PyTorch's own, and the submodule, which tells one layer from another."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(os.path.dirname(torch.__file__) + os.sep)]
    line = ":".join((own or frames)[-1]) if frames else ""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    module = ".".join(re.findall(r"\w+", _PATH_NOISE.sub("", paths[-1]))) if paths else ""
    return f"{line} in {module}" if line and module else line
