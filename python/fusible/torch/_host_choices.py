"""Settles the host's library calls before the rules run, so that those see the work between the calls as it will be.

Inductor decides the layout of convolutions, and which biases leave their call, only while it lowers a graph. And a few
operands are brought to the form that the libraries have fast kernels for.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible.torch._calls import example, is_random, locate, mutated_by, named_arguments, reads_by_strides, storage_of
from fusible.torch._editor import Editor
from fusible.torch._internals import (
    FakeTensor,
    GraphLowering,
    OpOverload,
    compile_fx,
    enable_python_dispatcher,
    is_pointwise_use,
    lowering,
    post_grad,
    tree_leaves,
)
from fusible.torch._types import dense_strides, has_strides, memory_order

aten = torch.ops.aten

_CHANNELS_LAST = [0, 2, 3, 1]
# With fewer results cuBLAS splits the depth, and its kernels that also add a bias then take up to three times as long.
_MOST_SPLIT_RESULTS = 1 << 17


def unblock_attention(module: fx.GraphModule) -> None:
    """On Dynamo's graph. With a mask whose rows are not dense, SDPA would store its scores in f32 and fuse nothing."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
        tensor = mask.meta.get("example_value") if isinstance(mask, fx.Node) else None
        if not isinstance(tensor, FakeTensor):  # none, a subclass, or one that `torch.func` has wrapped
            continue
        if not _is_gpu(tensor) or tensor.dim() < 2 or statically_known_true(tensor.stride(-1) == 1):
            continue
        # What is the same for all samples or heads stays so, unless each has a gradient of its own.
        steps = () if tensor.requires_grad else tensor.stride()[:-2]
        part = tuple(slice(0, 1) if statically_known_true(step == 0) else slice(None) for step in steps)
        with graph.inserting_before(node), tensor.fake_mode:
            narrow = graph.call_function(operator.getitem, (mask, part))
            dense = graph.call_method("contiguous", (narrow,))
            narrow.meta["example_value"], dense.meta["example_value"] = tensor[part], tensor[part].contiguous()
        if len(node.args) > 3:
            node.update_arg(3, dense)
        else:
            node.update_kwarg("attn_mask", dense)
    module.recompile()


def settle(module: fx.GraphModule, inputs: Sequence[Any], settings: Mapping[str, Any]) -> bool:
    """Takes the keywords of Inductor's `compile_fx_inner`, and gives its `layout_opt`."""
    if settings.get("layout_opt") is not None:  # freezing has laid the graph out
        return bool(settings["layout_opt"])
    if settings.get("is_backward"):
        _follow_saved_layouts(module, inputs)
    is_channels_last = GraphLowering.decide_layout_opt(module, is_inference=settings.get("is_inference", False))
    _detach_biases(module.graph)
    if module.graph.find_nodes(op="call_function", target=aten.convolution.default):
        _Convolutions(module.graph, is_channels_last).apply()
    return False


def _follow_saved_layouts(module: fx.GraphModule, inputs: Sequence[Any]) -> None:
    """A backward graph was traced before the forward one chose how to lay out what it saves."""
    pairs = zip(map(example, module.graph.find_nodes(op="placeholder")), inputs, strict=True)
    if not any(torch.is_tensor(traced) and not has_strides(traced, given.stride()) for traced, given in pairs):
        return
    readers = filter(reads_by_strides, module.graph.nodes)
    pinned = {it: example(it) for it in (storage_of(node.args[0]) for node in readers)}
    post_grad.view_to_reshape(module)
    _trace_again(module, inputs)
    moved = [node for node, traced in pinned.items() if not has_strides(example(node), traced.stride())]
    for node in moved:
        _restore(Editor(module.graph), node, memory_order(pinned[node]))
    if moved:
        _trace_again(module, inputs)


def _trace_again(module: fx.GraphModule, inputs: Sequence[Any]) -> None:
    module.recompile()
    with torch.no_grad():
        compile_fx.fake_tensor_prop(module, inputs)


def _restore(editor: Editor, node: fx.Node, order: list[int]) -> fx.Node:
    """Gives the node's readers a copy whose axes lie in that order."""
    readers, call = list(node.users), editor.call
    place = node.next
    while place.op == "placeholder":
        place = place.next
    with editor.before(place):
        if order == sorted(order):
            copy = call(aten.clone.default, node, memory_format=torch.contiguous_format)
        else:
            moved = call(aten.permute.default, node, order)
            dense = call(aten.clone.default, moved, memory_format=torch.contiguous_format)
            copy = call(aten.permute.default, dense, [order.index(axis) for axis in range(len(order))])
    for reader in readers:
        reader.replace_input_with(node, copy)
    return copy


def _detach_biases(graph: fx.Graph) -> None:
    """On a GPU cuDNN is slower with a bias, and so is cuBLAS for wide floats."""
    editor = Editor(graph)
    for node in graph.find_nodes(op="call_function", target=aten.convolution.default):
        source, weight, bias, *rest = node.args
        is_empty = statically_known_true(example(node).numel() == 0)  # it may then have no channels for the bias
        if isinstance(bias, fx.Node) and _is_gpu(example(node)) and not is_empty:
            with editor.before(node):
                plain = editor.call(aten.convolution.default, source, weight, None, *rest)
                column = editor.call(aten.reshape.default, bias, [-1] + [1] * (example(node).dim() - 2))
                _replace(node, editor.call(aten.add.Tensor, plain, column))
    for node in graph.find_nodes(op="call_function", target=aten.addmm.default):
        result = example(node)
        is_wide = _is_gpu(result) and result.dtype in (torch.float32, torch.float64)
        is_small = statically_known_true(result.numel() <= _MOST_SPLIT_RESULTS)
        if is_wide and not node.kwargs and (is_small or all(map(is_pointwise_use, node.users))):
            with editor.before(node):
                product = editor.call(aten.mm.default, *node.args[1:])
                _replace(node, editor.call(aten.add.Tensor, product, node.args[0]))


def _is_gpu(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cuda"


def _replace(old: fx.Node, new: fx.Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


class _Convolutions:
    """Gives those of images their operands' layout, and carries the new strides through the graph."""

    def __init__(self, graph: fx.Graph, is_channels_last: bool) -> None:
        self._is_channels_last = is_channels_last
        self._graph = graph
        self._editor = Editor(graph)
        self._changed: set[fx.Node] = set()
        self._converted: dict[fx.Node, fx.Node] = {}
        output = graph.output_node()
        results = tree_leaves(output.args[0])
        visible = set(output.meta.get("user_visible_output_idxs", range(len(results))))
        operands = [it for node in graph.nodes if _depends_on_strides(node) for it in node.all_input_nodes]
        operands += [it for place, it in enumerate(results) if place in visible and isinstance(it, fx.Node)]
        self._pinned = set(map(storage_of, operands))
        # Inductor would lay out the hidden base of a visible view as it likes.
        shown = {storage_of(results[place]) for place in visible if isinstance(results[place], fx.Node)}
        bases = {place for place, it in enumerate(results) if isinstance(it, fx.Node) and it in shown}
        output.meta["user_visible_output_idxs"] = sorted(visible | bases)

    def apply(self) -> None:
        for node in list(self._graph.nodes):
            if node.target is aten.convolution.default and example(node).dim() == 4:
                with self._editor.before(node):
                    if _embeds_patches(node):
                        self._multiply_patches(node)
                    elif self._is_channels_last:
                        node.args = tuple(map(self._convert, node.args))
            if node.op == "call_function" and not self._changed.isdisjoint(node.all_input_nodes):
                self._propagate(node)
        self._save_converted()

    def _multiply_patches(self, node: fx.Node) -> None:
        """The node becomes a view of the product."""
        image, weight = cast(tuple[fx.Node, ...], node.args[:2])
        batch, _, rows, columns = example(node).shape
        filters, channels, height, width = example(weight).shape
        call = self._editor.call
        tiles = call(aten.reshape.default, image, [batch, channels, rows, height, columns, width])
        moved = call(aten.permute.default, tiles, [0, 2, 4, 1, 3, 5])
        dense = call(aten.clone.default, moved, memory_format=torch.contiguous_format)
        patches = call(aten.reshape.default, dense, [batch * rows * columns, -1])
        matrix = call(aten.permute.default, call(aten.reshape.default, weight, [filters, -1]), [1, 0])
        pixels = call(aten.reshape.default, call(aten.mm.default, patches, matrix), [batch, rows, columns, filters])
        node.target, node.args = aten.permute.default, (pixels, [0, 3, 1, 2])
        if node in self._pinned:
            self._pinned.add(storage_of(node))
        self._changed.add(pixels)

    def _convert(self, operand: Any) -> Any:
        tensor = example(operand) if isinstance(operand, fx.Node) else None
        if tensor is None or not torch.is_tensor(tensor) or tensor.dim() != 4:
            return operand
        if has_strides(tensor, dense_strides(tensor.shape, _CHANNELS_LAST)):
            return operand
        if operand not in self._converted:
            self._converted[operand] = self._copy_to_channels_last(operand)
            self._changed.add(self._converted[operand])
        return self._converted[operand]

    def _copy_to_channels_last(self, operand: fx.Node) -> fx.Node:
        """To rules a copy is the value itself, which a region then writes in that layout. No region makes an input of
        the graph, so its copy is spelled as a transpose, with a view back that they cannot cancel it against."""
        tensor, call = example(operand), self._editor.call
        is_static = all(isinstance(size, int) for size in tensor.shape)
        if storage_of(operand).op == "call_function" or not _is_gpu(tensor) or not is_static:
            return call(aten.clone.default, operand, memory_format=torch.channels_last)
        moved = call(aten.permute.default, operand, _CHANNELS_LAST)
        copy = call(aten.clone.default, moved, memory_format=torch.contiguous_format)
        return call(aten.as_strided.default, copy, list(tensor.shape), dense_strides(tensor.shape, _CHANNELS_LAST))

    def _propagate(self, node: fx.Node) -> None:
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
        before = example(node)
        args, kwargs = fx.map_arg((node.args, node.kwargs), example)
        with self._editor.mode, enable_python_dispatcher(), torch.no_grad():
            after = node.meta["val"] = node.target(*args, **kwargs)  # type: ignore[operator]
        if torch.is_tensor(after) and has_strides(after, before.stride()):
            return
        if torch.is_tensor(after) and node in self._pinned:
            self._pinned.add(storage_of(_restore(self._editor, node, memory_order(before))))
        elif any(map(torch.is_tensor, tree_leaves(after))):
            self._changed.add(node)

    def _save_converted(self) -> None:
        """The backward graph's convolutions want the same layout. But that graph may repeat what depends on strides,
        and autograd makes visible views again from their base, which is then a hidden result."""

        def saved(result: fx.Node) -> fx.Node:
            return result if storage_of(result) in self._pinned else self._converted.get(result, result)

        output = self._graph.output_node()
        output.args = fx.map_arg(output.args, saved)


def _embeds_patches(convolution: fx.Node) -> bool:
    """Its windows tile an image of a few channels. cuDNN pads those, and takes several times a product's time."""
    given = named_arguments(convolution)
    image, weight = example(given["input"]), example(given["weight"])
    if not _is_gpu(image) or not all(isinstance(size, int) for size in (*image.shape, *weight.shape)):
        return False
    window = list(weight.shape[2:])
    is_plain = given["groups"] == 1 and not given["transposed"] and {*given["dilation"]} == {1}
    tiles = list(given["stride"]) == window and not any(given["padding"])
    fits = not any(side % size for side, size in zip(image.shape[2:], window, strict=True))
    return is_plain and tiles and fits and min(window) > 1 and image.shape[1] < 8 and image.numel() * len(weight) > 0


def _depends_on_strides(node: fx.Node) -> bool:
    """Or cannot simply be traced again."""
    if node.op != "call_function" or node.target in (aten.convolution.default, operator.getitem):
        return False
    op = node.target
    if not isinstance(op, OpOverload) or op.namespace not in ("aten", "prims") or reads_by_strides(node):
        return True
    has_new_sizes = bool(locate(node)[0].meta.get("unbacked_bindings"))
    asks = op in (aten.sym_stride.int, aten._assert_tensor_metadata.default, aten.view.dtype)
    if is_random(node):  # it draws in the order of memory
        return True
    return asks or has_new_sizes or bool(mutated_by(node)) or lowering.maybe_layout_constraints(op) is not None
