"""Keeps Inductor's passes from changing the values of a graph that the back end compiles.

Its pre-grad and joint-graph passes run before the rules, and its post-grad passes after them. Their patterns leave out
conditions, such as an attention's scale and axes, and no setting turns off a single one. So each match is checked here,
and the right ones still apply.
"""

import contextlib
import copy
import functools
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from fusible.torch._calls import example, storage_of, traced_from
from fusible.torch._editor import Editor
from fusible.torch._internals import (
    CallFunction,
    CppMicroGemmFP32Vec,
    Match,
    PatternMatcherPass,
    get_hash_for_files,
    joint_graph,
    post_grad,
    pre_grad,
    without_peephole_folding,
)

aten = torch.ops.aten

_CAST = torch.ops.prims.convert_element_type.default
_ARITHMETIC = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)
_SCANS = {
    aten.cumsum.default,
    aten.cumprod.default,
    aten.logcumsumexp.default,
    aten.cummax.default,
    aten.cummin.default,
}
_HALVES = {torch.float16, torch.bfloat16}
_TO_HEADS = [0, 2, 1, 3]
_DEFAULTS = {"alpha": 1, "beta": 1, "dtype": None, "rounding_mode": None}


@contextlib.contextmanager
def before_rules() -> Iterator[None]:
    """Dynamo compiles under a lock, so no other compilation sees these replacements."""
    sink_cat, remove_no_ops = pre_grad.sink_cat_after_pointwise, joint_graph.remove_no_ops

    def sink_cat_of_one_type(module: fx.GraphModule) -> Any:
        """It would compute `tanh` of each part before the part is widened."""
        cats = module.graph.find_nodes(op="call_function", target=torch.cat)
        return module if any(map(_has_operands_of_two_types, cats)) else sink_cat(module)

    def remove_inner_no_ops(module: fx.GraphModule, *zeros_and_ones: Any) -> None:
        """`x + 0` is no longer a copy once it is x, which shows if it is returned. The pass reads no keyword."""
        returned = map(storage_of, module.graph.output_node().all_input_nodes)
        calls = {it: it.kwargs for it in returned if it.target in _ARITHMETIC and len(it.args) == 2}
        for node, kwargs in calls.items():
            node.args, node.kwargs = node.args[:1], {"other": node.args[1], **kwargs}
        remove_no_ops(module, *zeros_and_ones)
        for node, kwargs in calls.items():
            node.args, node.kwargs = (*node.args, node.kwargs["other"]), kwargs

    with (
        mock.patch.object(pre_grad, "sink_cat_after_pointwise", sink_cat_of_one_type),
        mock.patch.object(joint_graph, "remove_no_ops", remove_inner_no_ops),
        _checking(joint_graph.pass_patterns),
        without_peephole_folding(),  # x may hold NaN
    ):
        yield


@contextlib.contextmanager
def after_rules() -> Iterator[None]:
    """Entered for each graph, because a backward graph is compiled later, on its first use."""
    # On the CPU, flex_attention would store a whole block for a last block of 8 keys, over the scores after it.
    matmul = CppMicroGemmFP32Vec.TEMPLATE_KERNEL.replace("N % Vectorized::size() == 0", "N == BLOCK_N")
    settings: Any = torch.compiler.config

    with (
        mock.patch.object(CppMicroGemmFP32Vec, "TEMPLATE_KERNEL", matmul),
        _checking(post_grad.pass_patterns),
        # Inductor's cache must not answer with code that it made without these very checks.
        settings.patch(cache_key_tag=f"{settings.cache_key_tag}+fusible-{get_hash_for_files((__file__,)).hex()}"),
    ):
        yield


def keep_roundings(graph: fx.Graph) -> None:
    """Inductor's kernels hold 16-bit floats as f32, so `x.half().float()` would be x. A bitcast makes them round."""
    editor = Editor(graph)
    for reader in list(filter(_computes_in_f32, graph.nodes)):
        for operand in reader.all_input_nodes:
            source = storage_of(operand)
            if (
                _dtype(operand) in _HALVES
                and source.op == "call_function"
                and (_is_users_cast(source) or _is_users_cast(reader) or _casts_its_operand(reader))
            ):
                with editor.before(reader):
                    bits = editor.call(aten.view.dtype, operand, torch.int16)
                    reader.replace_input_with(operand, editor.call(aten.view.dtype, bits, _dtype(operand)))


def _dtype(node: fx.Node) -> torch.dtype | None:
    return getattr(example(node), "dtype", None)


def _computes_in_f32(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return node.target is _CAST or node.target in _SCANS or torch.Tag.pointwise in tags or torch.Tag.reduction in tags


def _casts_its_operand(node: fx.Node) -> bool:
    """As `sum(x, dtype=torch.float32)` does."""
    return node.kwargs.get("dtype") is not None


def _is_users_cast(node: fx.Node) -> bool:
    """As opposed to one in the decomposition of another operator."""
    return node.target is _CAST and traced_from(node) == "aten._to_copy.default"


def _has_operands_of_two_types(node: fx.Node) -> bool:
    values = (operand.meta.get("example_value") for operand in node.all_input_nodes)
    return len({value.dtype for value in values if isinstance(value, torch.Tensor)}) > 1


@contextlib.contextmanager
def _checking(passes: list[PatternMatcherPass]) -> Iterator[None]:
    """The passes stay the same objects, because Inductor registers patterns with them on first use."""
    with contextlib.ExitStack() as stack:
        for each in passes:
            stack.enter_context(mock.patch.object(each, "apply", functools.partial(_apply_checked, each)))
        yield


def _apply_checked(patterns: PatternMatcherPass, graph: fx.Graph) -> int:
    checked = copy.copy(patterns)
    checked.patterns = copy.copy(checked.patterns)
    checked.patterns.update({key: [*map(_checked, entries)] for key, entries in checked.patterns.items()})
    return PatternMatcherPass.apply(checked, graph)


def _checked(entry: Any) -> Any:
    checked = copy.copy(entry)
    checked.extra_check = lambda match: _keeps_values(entry, match) and entry.extra_check(match)
    return checked


def _keeps_values(entry: Any, match: Match) -> bool:
    if _overlooks_a_keyword(match):
        return False
    handler = getattr(entry, "handler", None)
    if handler is joint_graph.pointless_convert:
        source, middle, last = example(match.kwargs["arg"]).dtype, match.kwargs["dtype1"], match.kwargs["dtype2"]
        return middle == last or (source.is_floating_point and _holds(middle, source))
    if handler in (joint_graph.mul_softmax_pattern, joint_graph.div_softmax_pattern):
        # They scale after subtracting the maximum, which moves a rounding to 16 bits.
        dtypes = {_dtype(node) for node in (match.kwargs["inp"], *match.nodes) if isinstance(node, fx.Node)}
        return match.kwargs["keepdim"] and len(dtypes) == 1 and not dtypes & _HALVES
    if handler is joint_graph.scatter_upon_const_tensor:
        # It checks no index. For a gradient, the forward graph has done that.
        return match.output_node().meta.get("partitioner_tag") == "is_backward"
    if handler is post_grad.pointless_cumsum_replacement:
        # It multiplies by the fill as it was written, not as the tensor holds it.
        fill, dtype = match.kwargs["fill_value"], match.kwargs["dtype"]
        if dtype in (torch.float32, torch.float64):
            return isinstance(fill, int | float)
        return isinstance(fill, int) and (dtype == torch.int64 or fill in (0, 1))
    return "query" not in match.kwargs or _is_sdpa(match)


def _overlooks_a_keyword(match: Match) -> bool:
    """A pattern matches a call whatever the keywords that it does not name, and its replacement drops them."""
    return any(
        node.kwargs.get(name, default) != default
        for pattern, node in match.ctx.pattern_to_node.items()
        if isinstance(pattern, CallFunction) and node is not None
        for name, default in _DEFAULTS.items()
        if name not in pattern.kwargs
    )


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    return wide == narrow or (wide.is_floating_point and wide.itemsize > narrow.itemsize)


def _is_sdpa(match: Match) -> bool:
    """Inductor matches an attention's operators, and ignores their numbers, axes and types."""
    nodes = _upstream(match.output_node(), set(match.nodes))  # in training, the match has the gradients too
    query = example(match.kwargs["query"])
    scores, weighted = sorted(node for node in nodes if node.target is aten.bmm.default)
    permutes = [_permutes_before(operand, nodes) for operand in (*scores.args, weighted.args[1])]
    swap = [*range(query.dim() - 2), query.dim() - 1, query.dim() - 2]
    heads = [_TO_HEADS] * len(permutes[0])
    takes_scale = any("scale" in name for name in match.kwargs)

    def is_as_in_sdpa(node: fx.Node) -> bool:
        arguments: Any = fx.map_arg(node.args, example)
        (operand, *rest), result = arguments, example(node)
        if node.target in (aten.amax.default, aten.sum.dim_IntList):
            return rest[0] in ([-1], [operand.dim() - 1])
        if node.target is aten.view.default:  # only batch axes are regrouped
            return statically_known_true(sym_eq(operand.shape[-2:], result.shape[-2:]))
        if node.target is aten.add.Tensor:
            return getattr(rest[0], "dtype", None) == query.dtype and statically_known_true(
                sym_eq(operand.shape, result.shape)
            )
        if node.target is aten.div.Tensor and not isinstance(rest[0], torch.Tensor) and not takes_scale:
            return isinstance(query.shape[-1], int) and math.isclose(rest[0], math.sqrt(query.shape[-1]), rel_tol=1e-7)
        if node.target is _CAST:
            return result.dtype in (query.dtype, torch.float32)
        # Its replacement for a masked fill has a fill of its own, and takes a mask's 2 for false.
        return node.target is not aten.where.self

    return permutes == [heads, [*heads, swap], heads] and all(map(is_as_in_sdpa, nodes))


def _upstream(node: fx.Node, matched: set[fx.Node]) -> set[fx.Node]:
    return {node}.union(*(_upstream(operand, matched) for operand in node.all_input_nodes if operand in matched))


def _permutes_before(node: Any, matched: set[fx.Node]) -> list[list[int]]:
    if node not in matched:
        return []
    earlier = _permutes_before(node.args[0], matched)
    if node.target is not aten.permute.default:
        return earlier
    return [*earlier, [axis % len(node.args[1]) for axis in node.args[1]]]
