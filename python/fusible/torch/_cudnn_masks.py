"""Gives back to a boolean mask of SDPA the -inf that it stands for, so that a kernel may skip the keys that it hides.

For cuDNN, PyTorch turns a `False` into a bias of -65504. That is kept only in a row that sees no key, where it decides
the result.
"""

import torch
from torch import Tensor, fx

from fusible.torch._calls import example, named_arguments
from fusible.torch._editor import Editor

aten = torch.ops.aten

_CUDNN_FALSE = (-65504, -65536)  # in f16, and rounded to bf16


def restore(graph: fx.Graph) -> None:
    editor = Editor(graph)
    biases: dict[tuple[fx.Node, float, torch.dtype], fx.Node] = {}  # layers share their mask
    for call in graph.find_nodes(op="call_function", target=aten._scaled_dot_product_cudnn_attention.default):
        given = named_arguments(call)
        bias = given["attn_bias"]
        # No kernel of ours has a backward pass. Under a causal mask, a row's only visible keys may be hidden after all.
        if bias is None or bias.target is not aten.where.self or given["compute_log_sumexp"] or given.get("is_causal"):
            continue
        seen, kept, hidden = bias.args
        if _number(kept) != 0 or (fill := _number(hidden)) not in _CUDNN_FALSE or example(seen).dim() == 0:
            continue
        if (key := (seen, fill, example(bias).dtype)) not in biases:
            with editor.before(call):
                (biases[key],) = editor.trace(_bias, seen, kept, hidden)
        call.replace_input_with(bias, biases[key])
        if not bias.users:
            graph.erase_node(bias)


def _bias(seen: Tensor, kept: Tensor, hidden: Tensor) -> list[Tensor]:
    fill = torch.where(seen.any(-1, keepdim=True), torch.full_like(hidden, -torch.inf), hidden)
    return [torch.where(seen, kept, fill)]


def _number(node: fx.Node) -> float:
    """NaN unless it is a constant scalar."""
    is_constant = node.target is aten.full.default and example(node).dim() == 0
    number = node.args[1] if is_constant else None
    return number if isinstance(number, int | float) else torch.nan
