"""Operators that mutate views of a tensor, between the two versions of `auto_functionalized`.

Version 1 takes the views and gives their new values, as rules see it. Version 2 takes the whole tensors, and only
that one runs in place on a view.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible import _core
from fusible.torch import _calls, _schemas
from fusible.torch._calls import example, storage_of
from fusible.torch._editor import Editor
from fusible.torch._internals import (
    OpOverload,
    V,
    auto_functionalized,
    auto_functionalized_v2,
    is_erased,
    post_grad,
    reinplace_inplaceable_ops_core,
    schema_of,
    stable_topological_sort,
)
from fusible.torch._types import dense_strides, has_strides

aten = torch.ops.aten


@dataclass(frozen=True)
class _View:
    """A tensor as `rows`, then a part of one axis, then that as `shape`. An absent step is left out."""

    rows: list[Any] | None = None
    part: tuple[Any, Any, Any] | None = None  # axis, start, stop
    shape: list[Any] | None = None
    axes: list[int] | None = None  # in place of all those: the tensor with its axes in this order

    def read(self, editor: Editor, base: fx.Node) -> fx.Node:
        if self.axes:
            return editor.call(aten.permute.default, base, self.axes)
        node = editor.call(aten.reshape.default, base, self.rows) if self.rows else base
        node = editor.call(aten.slice.Tensor, node, *self.part) if self.part else node
        return editor.call(aten.reshape.default, node, self.shape) if self.shape else node

    def write(self, editor: Editor, base: fx.Node, value: fx.Node) -> fx.Node:
        def scatter(base: torch.Tensor, value: torch.Tensor) -> list[torch.Tensor]:
            if self.axes:
                return [value.movedim(tuple(range(value.dim())), tuple(self.axes))]
            if self.part is None:
                return [value.reshape(base.shape)]
            if self.rows is None:
                return [aten.slice_scatter(base, value, *self.part)]
            _, start, stop = self.part
            return [
                aten.slice_scatter(base.reshape(self.rows), value.reshape(-1, stop - start), *self.part).reshape(
                    base.shape
                )
            ]

        written: fx.Node = editor.trace(scatter, base, value)[0]
        return written


def _take_view(arguments: dict[str, Any], name: str, base: torch.Tensor) -> _View | None:
    """Removes what version 2 says of a mutated argument. Nothing if that is no slice, reshape or transpose."""
    keys = ("alias", "slice_dim", "slice_start", "slice_end", "size", "stride", "storage_offset")
    _, axis, start, stop, shape, strides, offset = (arguments.pop(f"_{name}_{key}", None) for key in keys)
    if axis is not None:
        return _View(part=(axis, start, stop)) if isinstance(start, int) and isinstance(stop, int) else None
    if shape is None:
        return _View()
    sizes, steps = fx.map_arg((shape, strides), example)
    if not has_strides(base, dense_strides(base.shape)) or not isinstance(offset, int):
        return None
    if _are_equal(steps, dense_strides(sizes)) and _are_equal([math.prod(sizes)], [base.numel()]):
        return _View(shape=shape)
    for axes in itertools.permutations(range(base.dim())) if len(sizes) == base.dim() and offset == 0 else ():
        if _are_equal([*sizes, *steps], [*map(base.size, axes), *map(base.stride, axes)]):
            return _View(axes=list(axes))
    width, row = math.prod(sizes[1:]), steps[0]
    is_columns = _are_equal([*steps[1:], sizes[0] * row], [*dense_strides(sizes[1:]), base.numel()])
    if is_columns and isinstance(width, int) and isinstance(row, int) and offset + width <= row:
        return _View([-1, row], (1, offset, offset + width), shape)
    return None


def _are_equal(a: Any, b: Any) -> bool:
    return all(statically_known_true(x == y) for x, y in zip(a, b, strict=True))


@contextlib.contextmanager
def views_spelled_out(editor: Editor, rules: _core.RuleSet) -> Iterator[None]:
    """Meanwhile, a declared operator that mutates views is version 1 between slices and scatters."""
    spelled = []
    for node in editor.graph.find_nodes(op="call_function", target=auto_functionalized_v2):
        op = node.args[0]
        if isinstance(op, OpOverload) and _schemas.declared_name(op, rules) and _calls.read_call(node) is None:
            spelled.append(_SpelledOut(editor, node, op))
    yield
    for each in spelled:
        each.restore_if_untaken()
    if spelled:
        _tidy(editor.graph)


class _SpelledOut:
    """Version 1 takes over the readers of a node of version 2, which stays beside it."""

    def __init__(self, editor: Editor, node: fx.Node, op: OpOverload) -> None:
        self._editor, self._node = editor, node
        self._call: fx.Node | None = None
        arguments: dict[str, Any] = dict(node.kwargs)
        bases = list(arguments.pop("_all_bases"))
        own_count = _schemas.first_mutated_place(op)
        self._views: dict[int, tuple[int, _View]] = {}  # for a result of version 1: that of version 2, and the view
        with editor.before(node):
            for place, name in enumerate(_schemas.mutated_names(op), own_count):
                base, arguments[name] = arguments.pop(f"_{name}_base_index", None), None
                if base is not None:
                    if (view := _take_view(arguments, name, example(bases[base]))) is None:
                        return
                    arguments[name] = view.read(editor, bases[base])
                    self._views[place] = own_count + base, view
            if any(name.startswith("_") and name.endswith("_length") for name in arguments):
                return  # a list of tensors
            self._call = editor.call(auto_functionalized, op, **arguments)
            self._results = {place: editor.item(self._call, (place,))[0] for place in range(len(schema_of(op).returns))}
            self._results |= dict(enumerate(bases, own_count))
            for place, (whole, view) in self._views.items():
                self._results[whole] = view.write(editor, self._results[whole], editor.item(self._call, (place,))[0])
        for place, result in self._results.items():
            _redirect(editor, node, place, result)

    def restore_if_untaken(self) -> None:
        editor = self._editor
        if self._call is None or is_erased(self._call) or is_erased(self._node):
            return
        with editor.before(self._node.next):
            for place, result in self._results.items():
                result.replace_all_uses_with(editor.item(self._node, (place,))[0])
            for place, (whole, view) in self._views.items():
                _redirect(editor, self._call, place, view.read(editor, editor.item(self._node, (whole,))[0]))


def _redirect(editor: Editor, call: fx.Node, place: int, to: fx.Node) -> None:
    for item in editor.item(call, (place,)):
        item.replace_all_uses_with(to)


def _tidy(graph: fx.Graph) -> None:
    stable_topological_sort(graph)
    graph.eliminate_dead_code()


def write_through_slices(editor: Editor) -> None:
    """A new operator that mutates slices which are then scattered back becomes version 2 on the whole tensor."""
    calls = [node for node in editor.made if node.target is auto_functionalized and not is_erased(node)]
    if any([_write_through_slices(editor, call) for call in calls]):
        _tidy(editor.graph)


def _write_through_slices(editor: Editor, call: fx.Node) -> bool:
    op, arguments = call.args[0], dict[str, Any](call.kwargs)
    assert isinstance(op, OpOverload)
    own_count = _schemas.first_mutated_place(op)
    bases: list[fx.Node] = []
    latest: dict[fx.Node, fx.Node] = {}  # each sliced base after the scatters so far
    views: dict[int, tuple[int, _View]] = {}
    for place, name in enumerate(_schemas.mutated_names(op), own_count):
        if (argument := arguments.pop(name)) is None:
            arguments[f"_{name}_base_index"] = None
            continue
        base, view = argument, _View()
        if sliced := _as_slice(argument):
            whole, part = sliced
            readers = [reader for item in editor.item(call, (place,)) for reader in item.users]
            scatters = [each for each in readers if _as_scatter(each) == (latest.get(whole, whole), part)]
            if scatters:
                base, view, latest[whole] = whole, _View(part=part), scatters[0]
                arguments |= {f"_{name}_slice_{key}": it for key, it in zip(("dim", "start", "end"), part, strict=True)}
        if view.part is None or base not in bases:
            bases.append(base)
        index = bases.index(base) if view.part else len(bases) - 1
        arguments[f"_{name}_base_index"], views[place] = index, (own_count + index, view)
    if not latest:
        return False
    with editor.before(call):
        whole_call = editor.call(auto_functionalized_v2, op, **arguments, _all_bases=bases)
        for base, scatter in latest.items():
            scatter.replace_all_uses_with(editor.item(whole_call, (own_count + bases.index(base),))[0])
        for place in range(len(schema_of(op).returns)):
            _redirect(editor, call, place, editor.item(whole_call, (place,))[0])
        for place, (result, view) in views.items():
            _redirect(editor, call, place, view.read(editor, editor.item(whole_call, (result,))[0]))
    return True


def _part(tensor: torch.Tensor, arguments: dict[str, Any]) -> tuple[int, int, int] | None:
    axis = arguments.get("dim", 0) % tensor.dim()
    length, start, stop = tensor.shape[axis], arguments.get("start"), arguments.get("end")
    if arguments.get("step", 1) != 1 or not all(isinstance(it, int | None) for it in (length, start, stop)):
        return None
    return axis, *slice(start, stop).indices(length)[:2]


def _as_slice(node: fx.Node) -> tuple[fx.Node, tuple[int, int, int]] | None:
    call = _calls.part_of_split(node) or _calls.read_call(node)
    if call is None or call.op is not aten.slice.Tensor:
        return None
    part = _part(example(call.arguments["self"]), call.arguments)
    return part and (call.arguments["self"], part)


def _as_scatter(node: fx.Node) -> tuple[fx.Node, tuple[int, int, int] | None] | None:
    if node.target is not aten.slice_scatter.default:
        return None
    arguments = _calls.named_arguments(node)
    return arguments["self"], _part(example(node), arguments)


@contextlib.contextmanager
def operands_kept_for_new_readers(graph: fx.Graph) -> Iterator[None]:
    """vLLM takes version 1 off without asking who else reads an operand. One that gains a later reader is copied."""
    before = set(_later_readers(graph))
    yield
    editor = Editor(graph)
    for call, name in dict.fromkeys(read[:2] for read in _later_readers(graph) if read not in before):
        with editor.before(call):  # not `clone`, which vLLM would remove
            (copy,) = editor.trace(lambda x: [aten.copy(torch.empty_like(x), x)], call.kwargs[name])
        call.update_kwarg(name, copy)


def _later_readers(graph: fx.Graph) -> list[tuple[fx.Node, str, fx.Node]]:
    """Each call of version 1, an argument that it mutates, and a later node that reads that argument's memory."""
    calls = graph.find_nodes(op="call_function", target=auto_functionalized)
    readers = collections.defaultdict(list)
    for node in graph.nodes if calls else ():
        if node.op == "placeholder" and not any(_overwrites(user, node) for user in node.users):
            readers[node].append(graph.output_node())  # the caller
        for operand in node.all_input_nodes:
            is_view = storage_of(node) is storage_of(operand) and not _calls.mutated_by(node)
            if not (is_view or _overwrites(node, operand) or node.target in _calls.METADATA_READERS):
                readers[storage_of(operand)].append(node)
    return [
        (call, name, reader)
        for call in calls
        for name in _schemas.mutated_names(call.args[0])
        if isinstance(call.kwargs.get(name), fx.Node)
        for reader in readers[storage_of(call.kwargs[name])]
        if reader > call
    ]


def _overwrites(node: fx.Node, operand: fx.Node) -> bool:
    return node.target is aten.copy_.default and node.args[0] is operand


def call_in_place(editor: Editor) -> None:
    """Takes the wrappers off as Inductor would, for a graph that runs without it."""
    if any(map(_calls.is_wrapper, editor.graph.nodes)):
        with V.set_fake_mode(editor.mode):
            reinplace_inplaceable_ops_core(editor.graph)
            post_grad.decompose_auto_functionalized(editor.graph)
