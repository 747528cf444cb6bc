"""Replays a rewrite on the FX graph that it was read from. A node that no rule took stays as it is."""

import collections
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from fusible import _core
from fusible.torch import _calls, _collectives, _foreign, _one_shot, _operator, _primitives, _schemas
from fusible.torch._calls import example, storage_of
from fusible.torch._editor import Editor
from fusible.torch._importer import Importer
from fusible.torch._internals import (
    auto_functionalized_v2,
    inductor,
    is_erased,
    schema_of,
    stable_topological_sort,
    tree_leaves,
)
from fusible.torch._types import TORCH_DTYPES, dense_strides, has_strides, memory_order, to_torch

aten, prims = torch.ops.aten, torch.ops.prims


class Exporter:
    def __init__(
        self, editor: Editor, imported: Importer, result: _core.RewriteResult, exact: bool, tunes: bool
    ) -> None:
        self._editor = editor
        self._imported = imported
        self._result = result
        self._exact = exact
        self._tunes = tunes
        self._sources: dict[str, fx.Node | None] = {}
        self._added: dict[int, list[Any]] = {}
        self._numbers: dict[fx.Node, Any] = {}  # of the constants that were added
        self._aliases: set[fx.Node] = set()

    def replay(self) -> None:
        graph = self._editor.graph
        kept = {node for node in graph.nodes if not node.users and _may_have_effects(node)}
        storages = [storage_of(node) for node in self._outputs()]
        self._aliases = self._views_that_show()
        for edit in self._result.edits:
            self._replay(edit)
        stable_topological_sort(graph)
        self._separate_outputs(storages)
        self._remove_unread(keep=kept)
        _one_shot.gather_inside_regions(self._editor, self._symbol)

    def _replay(self, edit: _core.Edit) -> None:
        # Several nodes may hold one value, as a tensor and its contiguous copy do.
        replaced = [(node, each.new) for each in edit.replaced for node in self._nodes(each.old)]
        if not replaced:
            return
        wanted = {(new.owner, new.index): example(old) for old, new in replaced if new.kind == "added"}
        first_made = len(self._editor.made)
        with self._editor.before(min(old for old, _ in replaced)):
            for added in edit.added:
                like = [wanted.get((added.id, index)) for index in range(len(added.results))]
                self._added[added.id] = self._add(added, like, edit.rule)
            fitted = [(old, self._in_place_of(old, self._nodes(new)[0], edit.rule)) for old, new in replaced]
        made = set(self._editor.made[first_made:])
        fuses = any(added.op == "region" for added in edit.added)
        for old, new in fitted:
            staying = made | self._aliases if fuses and old in self._aliases else made
            old.replace_all_uses_with(new, lambda user, staying=staying: user not in staying)

    def _views_that_show(self) -> set[fx.Node]:
        """The nodes that can tell a view from a region's dense copy of it, and the views that lead to them."""
        graph, outputs = self._editor.graph, set(self._outputs())
        results = tree_leaves(graph.output_node().args[0])
        places = graph.output_node().meta.get("user_visible_output_idxs", range(len(results)))
        visible = {results[place] for place in places if isinstance(results[place], fx.Node)}
        sharers = collections.Counter(map(storage_of, visible))
        telling = [node for node in visible if sharers[storage_of(node)] > 1 or _is_view_with_gaps(node)]
        readers = [node for node in graph.nodes if _calls.reads_by_strides(node) and not _views_mutated_tensor(node)]
        shown = [node for node in outputs if storage_of(node) in outputs]
        shown += [node for node in telling if not _views_mutated_tensor(node)]
        views = {graph.output_node(), *readers}
        for node in shown + [reader.all_input_nodes[0] for reader in readers]:
            base = storage_of(node)
            while node is not base:
                views.add(node)
                node = node.all_input_nodes[0]
        return views

    def _nodes(self, value: _core.HostValue) -> list[Any]:
        if value.kind == "input":
            return [self._imported.inputs[value.owner]]
        if value.kind == "added":
            return [self._added[value.owner][value.index]]
        if value.kind == "result":
            node, paths = self._imported.results[value.owner]
            if (path := paths[value.index]) is not None:
                return self._editor.item(node, path)
        return [None]

    def _add(self, added: _core.AddedOp, like: list[torch.Tensor | None], rule: str) -> list[Any]:
        inputs = [self._nodes(value)[0] for value in added.inputs]
        if added.op == "weight":
            return [self._imported.weights[added.attributes["name"]]]
        if added.op == "region":
            return self._add_region(self._result.region(added), inputs, like)
        if "::" in added.op:
            return self._add_foreign(added, inputs, rule)

        def run(operands: list[Any], symbols: dict[str, Any]) -> list[Any]:
            attributes = {name: to_torch(datum, symbols) for name, datum in added.attributes.items()}
            if added.op in _collectives.NAMES:
                namespace = self._imported.group_namespaces.get(attributes["group"], "")
                return [_collectives.call(added.op, operands[0], namespace, **attributes)]
            return [_primitives.compute(added.op, operands, attributes, self._imported.device)]

        if not _primitives.is_primitive(added.op) and added.op not in _collectives.NAMES:
            raise _core.Error(f"rule '{rule}' builds '{added.op}', which an FX graph cannot hold")
        nodes = self._editor.trace(run, [self._as_tensor(node) for node in inputs], self._symbols)
        if added.op == "full" and not isinstance(added.attributes["value"], _core.Size):
            self._numbers[nodes[0]] = added.attributes["value"]
        return nodes

    def _add_region(self, region: _core.Graph, inputs: list[fx.Node], like: list[torch.Tensor | None]) -> list[fx.Node]:
        """Each result is written in the order that its readers expect."""
        inputs = [self._region_input(node) for node in inputs]
        strides = [self._strides(example(node)) for node in inputs]
        ranks = [len(region.type(value).shape) for value in region.outputs]
        orders = [list(range(n)) if it is None else memory_order(it) for n, it in zip(ranks, like, strict=True)]
        description = _operator.quote(_core.describe(region, strides, orders, _written_last(inputs)))
        described = _operator.read_region(description, self._exact)
        if self._tunes:
            described.tune()
        arguments: dict[str, Any] = {"description": description, "exact": self._exact, "inputs": inputs}
        arguments["sizes"] = [self._symbol(name) for name in described.given_sizes]
        if max(updated := _operator.scattered_inputs(described.graph)) >= 0:
            results = self._add_update(arguments, inputs, described.graph, updated)
        else:
            call = self._editor.call(_operator.operator, *arguments.values())
            results = [self._editor.item(call, (index,))[0] for index in range(len(orders))]
        for index, order in enumerate(orders):
            if order != sorted(order):
                back = [order.index(axis) for axis in range(len(order))]
                results[index] = self._editor.call(aten.permute.default, results[index], back)
        return results

    def _add_update(
        self, arguments: dict[str, Any], inputs: list[fx.Node], region: _core.Graph, updated: list[int]
    ) -> list[fx.Node]:
        """As a wrapped mutation, which Inductor runs in place: a write to a cache must not copy the cache."""
        types = [region.type(value) for value in region.outputs]

        def allocate(symbols: dict[str, Any]) -> list[torch.Tensor]:
            return [torch.empty_strided(**self._layout(type, symbols)) for type in types]

        blanks = self._editor.trace(allocate, self._symbols)
        outputs = [
            inputs[position] if position >= 0 else blank for position, blank in zip(updated, blanks, strict=True)
        ]
        arguments = arguments | {f"_outputs_{index}_base_index": index for index in range(len(outputs))}
        arguments |= {"_outputs_length": len(outputs), "_all_bases": outputs, "updated": updated}
        arguments["inputs"] = [node for position, node in enumerate(inputs) if position not in updated]
        call = self._editor.call(auto_functionalized_v2, _operator.updating_operator, **arguments)
        results = [self._editor.item(call, (1 + index,))[0] for index in range(len(outputs))]

        def reshape(results: list[torch.Tensor], blanks: list[torch.Tensor]) -> list[torch.Tensor]:
            pairs = zip(results, blanks, strict=True)
            return [it if _calls.same_shape(it, blank) else it.view(blank.shape) for it, blank in pairs]

        return self._editor.trace(reshape, results, blanks)

    def _strides(self, tensor: torch.Tensor) -> list[int | _core.Size]:
        return [] if has_strides(tensor, dense_strides(tensor.shape)) else self._imported.symbols.type(tensor).strides

    def _region_input(self, node: fx.Node) -> fx.Node:
        """A kernel takes a float on the CPU by value, unless Inductor's CUDA graphs would then keep a stale one."""
        node, device = self._as_tensor(node), self._imported.device
        tensor = example(node)
        if tensor.device == device:
            return node
        if tensor.dtype not in (torch.float32, torch.float16, torch.bfloat16) or inductor.config.triton.cudagraphs:
            return self._editor.call(prims.device_put.default, node, device)
        source = node.all_input_nodes[0] if node.target is prims.convert_element_type.default else node
        return source if example(source).is_floating_point() and tensor.dtype == torch.float32 else node

    def _as_tensor(self, node: fx.Node) -> fx.Node:
        if isinstance(example(node), torch.SymFloat):
            return self._editor.call(
                aten.scalar_tensor.default, node, dtype=torch.float64, device=self._imported.device
            )
        return node

    def _add_foreign(self, added: _core.AddedOp, inputs: list[Any], rule: str) -> list[Any]:
        op, parameters = _schemas.find_operator(added.op), self._imported.rules.parameters(added.op)
        if op is None or parameters is None:
            raise _core.Error(f"rule '{rule}' builds '{added.op}', which is not registered with PyTorch")
        types = {
            node: self._result.graph.type(each.value) for node, each in zip(inputs, added.inputs, strict=True) if node
        }
        given = _foreign.arguments_by_name(parameters, inputs, added.attributes)
        pairs = _schemas.pair_up(op, parameters)
        for argument in schema_of(op).arguments:
            name = pairs[argument.name].name if argument.name in pairs else ""
            value = given.get(name)
            if (
                name == "group_name"
                and op.namespace != "vllm"
                and self._imported.group_namespaces.get(str(value)) == "vllm"
            ):
                given[name] = _collectives.name_in_torch(str(value))
            elif isinstance(value, str):
                given[name] = self._imported.objects.get(value, value)
            elif isinstance(value, fx.Node) and not _schemas.takes_tensors(argument):
                given[name] = self._numbers.get(value, value)
            elif isinstance(value, fx.Node) and not _schemas.is_mutated(argument):
                given[name] = self._as_typed(self._as_tensor(value), types[value])

        def run(given: dict[str, Any], symbols: dict[str, Any]) -> list[Any]:
            layouts = [self._layout(type, symbols) if type.is_known else None for type in added.results]
            return _foreign.call(
                op, parameters, {name: to_torch(each, symbols) for name, each in given.items()}, layouts
            )

        return self._editor.trace(run, given, self._symbols)

    def _layout(self, type: _core.TensorType, symbols: dict[str, Any]) -> dict[str, Any]:
        shape = to_torch(type.shape, symbols)
        strides = to_torch(type.strides, symbols) or dense_strides(shape)
        return {"size": shape, "stride": strides, "dtype": TORCH_DTYPES[type.dtype], "device": self._imported.device}

    def _as_typed(self, node: fx.Node, type: _core.TensorType) -> fx.Node:
        """An operand that the rule's guards saw as dense is passed as dense."""
        tensor = example(node)
        if not type.is_known or type.strides or has_strides(tensor, dense_strides(tensor.shape)):
            return node
        return self._editor.call(aten.clone.default, node, memory_format=torch.contiguous_format)

    def _in_place_of(self, old: fx.Node, new: fx.Node, rule: str) -> fx.Node:
        want, have = example(old), example(new)
        if not isinstance(want, torch.Tensor):
            return new
        if want.dtype != have.dtype or want.dim() != have.dim() or _calls.differ(want.shape, have.shape):
            said, found = (f"{tensor.dtype}{list(tensor.shape)}" for tensor in (want, have))
            raise _core.Error(f"rule '{rule}' replaces '{old.name}', which is {said}, but its operator gives {found}")
        if want.device != have.device:
            return self._editor.call(prims.device_put.default, new, want.device)
        storages = {storage_of(old), storage_of(new)}
        if (
            len(storages) == 2
            and storage_of(new) not in self._editor.made
            and storages & self._imported.changed_storages
        ):
            new = self._editor.call(aten.clone.default, new)  # or a write to one would show in the other
            have = example(new)
        is_view = storage_of(old) is not old
        if has_strides(have, want.stride()) or (
            is_view and has_strides(have, dense_strides(want.shape, memory_order(want)))
        ):
            return new
        type = self._imported.symbols.type(want)

        def copy(tensor: torch.Tensor, symbols: dict[str, Any]) -> list[Any]:
            strides = dense_strides(tensor.shape, memory_order(want)) if is_view else to_torch(type.strides, symbols)
            return [aten.copy(tensor.new_empty_strided(tensor.shape, strides), tensor)]

        copied: fx.Node = self._editor.trace(copy, new, self._symbols)[0]
        return copied

    @property
    def _symbols(self) -> dict[str, fx.Node]:
        sources = {name: self._source(name) for name in self._imported.symbols.names}
        return {name: node for name, node in sources.items() if node is not None}

    def _symbol(self, name: str) -> fx.Node:
        if (node := self._source(name)) is None:
            raise _core.Error(f"no node of the graph gives the size {name}")
        return node

    def _source(self, name: str) -> fx.Node | None:
        if name not in self._sources:
            symbols = self._imported.symbols
            node, axis = symbols.source(name) or (None, None)
            if axis is not None:
                node = self._editor.call(aten.sym_size.int, node, axis)
            if node is not None and (sign := symbols.signs.get(name)):
                node = self._editor.call(torch.sym_max, self._editor.call(operator.mul, node, sign), 0)
            self._sources[name] = node
        return self._sources[name]

    def _outputs(self) -> list[fx.Node]:
        nodes: list[fx.Node] = []
        fx.map_arg(self._editor.graph.output_node().args, nodes.append)
        return nodes

    def _separate_outputs(self, storages: Sequence[fx.Node]) -> None:
        """An output that had memory of its own still has, though it equals another or an input."""
        owners: dict[fx.Node, fx.Node] = {}
        outputs = []
        for node, before in zip(self._outputs(), storages, strict=True):
            now = storage_of(node)
            owner = owners.setdefault(now, now if now.op in ("placeholder", "get_attr") else before)
            if owner is not before and isinstance(example(node), torch.Tensor):
                place = node.next
                while place.op == "placeholder":
                    place = place.next
                with self._editor.before(place):
                    node = self._editor.call(aten.clone.default, node)
            outputs.append(node)
        output, rest = self._editor.graph.output_node(), iter(outputs)
        output.args = fx.map_arg(output.args, lambda _: next(rest))

    def _remove_unread(self, keep: set[fx.Node]) -> None:
        """A tensor that is only asked for its size goes too, where the inputs can answer."""
        graph = self._editor.graph
        for node in reversed(list(graph.nodes)):
            if node.op != "call_function" or node in keep or _is_impure(node):
                continue
            if all(self._is_answered_by_inputs(user) for user in node.users):
                for user in list(node.users):
                    self._answer(user)
                graph.erase_node(node)
        for node in reversed(self._editor.made):
            if not node.users and not is_erased(node) and _calls.is_number(example(node)):
                graph.erase_node(node)
        stable_topological_sort(graph)

    def _is_answered_by_inputs(self, node: fx.Node) -> bool:
        if node.target not in _calls.SIZE_QUERIES:
            return node.target in _calls.METADATA_READERS
        sources = [self._imported.symbols.source(name) for name in self._imported.symbols.size(example(node)).symbols]
        return all(source is not None and source[0].op == "placeholder" for source in sources)

    def _answer(self, query: fx.Node) -> None:
        if query.users:
            size = self._imported.symbols.size(example(query))
            with self._editor.before(query):
                symbols = {name: self._symbol(name) for name in size.symbols}
                (answer,) = self._editor.trace(lambda values: [to_torch(size, values)], symbols)
            for user in list(query.users):
                user.args, user.kwargs = fx.map_arg((user.args, user.kwargs), lambda it: answer if it is query else it)
        self._editor.graph.erase_node(query)


def _written_last(operands: Sequence[fx.Node]) -> list[int]:
    """The places of those that the graph computes last, which are likely to be in the cache."""
    makers = [_calls.locate(storage_of(node))[0] for node in operands]
    latest = max((node for node in makers if node.op == "call_function"), default=None)
    return [place for place, maker in enumerate(makers) if maker is latest]


def _is_view_with_gaps(node: fx.Node) -> bool:
    """Or with repeats."""
    tensor = example(node)
    if storage_of(node) is node or not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
        return False
    return not has_strides(tensor, dense_strides(tensor.shape, memory_order(tensor)))


def _views_mutated_tensor(node: fx.Node) -> bool:
    """Keeping such a view would keep the mutating operator, and run it beside the region that took it."""
    pending, seen = [node], set()
    while pending:
        maker = _calls.locate(storage_of(pending.pop()))[0]
        if _calls.is_wrapper(maker):
            return True
        if maker.target is aten.slice_scatter.default and maker not in seen:
            seen.add(maker)
            pending += maker.all_input_nodes
    return False


def _is_impure(node: fx.Node) -> bool:
    """FX takes every attention for a random draw, though it has no dropout."""
    return node.is_impure(impure_random=_calls.is_random(node)) and not _calls.is_wait(node)


def _may_have_effects(node: fx.Node) -> bool:
    return (
        _calls.is_wrapper(node)
        or _calls.is_wait(node)
        or (example(node) is None and node.target is not operator.getitem)
    )
