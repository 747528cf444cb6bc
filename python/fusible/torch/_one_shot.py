"""`torch.ops.fusible.region_of_ranks`: a region that reads a tensor of every rank.

Where the ranks' GPUs reach each other's memory, the kernel reads PyTorch's symmetric memory, and no collective runs.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible import _core
from fusible.torch import _calls, _collectives, _operator
from fusible.torch._calls import example
from fusible.torch._editor import Editor
from fusible.torch._internals import is_erased, process_group, symmetric_memory

_LEAST_BUFFER_BYTES = 1 << 20
_COMMUNICATING = ("_c10d_functional", "c10d", "symm_mem", "vllm")

_library = torch.library.Library("fusible", "FRAGMENT")
# The region has one input for each rank in the place of `inputs[shared]`.
_library.define(
    "region_of_ranks(str description, bool exact, Tensor[] inputs, SymInt[] sizes, int shared, int ranks, str group)"
    " -> Tensor[]",
    tags=(torch.Tag.flexible_layout, torch.Tag.pt2_compliant_tag),
)
operator = torch.ops.fusible.region_of_ranks.default


def gather_inside_regions(editor: Editor, symbol: Callable[[str], fx.Node]) -> None:
    """For each gather that a rule built, and that a region folds back to the size of one rank's share."""
    for wait in list(filter(_calls.is_wait, editor.made)):
        if is_erased(wait) or len(wait.users) != 1:
            continue
        (gather,), (call,) = wait.all_input_nodes, wait.users
        if str(gather.target) != "_c10d_functional.all_gather_into_tensor.default" or not _folds(call, gather):
            continue
        arguments: Any = (*call.args, *gather.args)
        description, exact, inputs, _, share, ranks, group = arguments
        shared = inputs.index(wait)
        region = _operator.read_region(description, exact).graph
        description = _operator.quote(_core.describe_in_pieces(region, shared, ranks))
        inputs = [share if node is wait else node for node in inputs]
        with editor.before(call):
            sizes = [symbol(name) for name in _operator.read_region(description, exact).given_sizes]
            call.replace_all_uses_with(editor.call(operator, description, exact, inputs, sizes, shared, ranks, group))
        for node in (call, wait, gather):
            editor.graph.erase_node(node)


def _folds(call: fx.Node, gather: fx.Node) -> bool:
    """The gather will run where the call does, so it may pass no other collective and no mutation."""
    if call.target is not _operator.operator:
        return False
    between = gather.next
    while between is not call:
        communicates = between.target is operator or getattr(between.target, "namespace", "") in _COMMUNICATING
        if between not in gather.users and (communicates or _calls.mutated_by(between) or _calls.is_wrapper(between)):
            return False
        between = between.next
    count = example(gather.all_input_nodes[0]).numel()
    return all(statically_known_true(result.numel() <= count) for result in example(call))


@functools.cache
def has_symmetric_memory(group_name: str, device: torch.device) -> bool:
    """Whether each rank's GPU reaches all the others. The ranks ask together, and get one answer."""
    if device.type != "cuda" or torch.version.hip:
        return False
    group = process_group(group_name)

    def of_all_ranks(mine: object) -> list[Any]:
        answers: list[Any] = [None] * group.size()
        dist.all_gather_object(answers, mine, group)
        return answers

    visible = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    own = visible[device.index]
    gpus = of_all_ranks(own)
    may_share = os.environ.get("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES") == "1"
    reaches = (may_share or gpus.count(own) == 1) and all(
        gpu in visible and torch.cuda.can_device_access_peer(device, visible.index(gpu)) for gpu in set(gpus) - {own}
    )
    return all(of_all_ranks(reaches))


@functools.cache
def _symmetric_memory(group_name: str, device: torch.device, size: int) -> tuple[Any, Tensor]:
    """Never freed, since a CUDA graph may hold its addresses."""
    buffer = symmetric_memory().empty(size, dtype=torch.uint8, device=device)
    return symmetric_memory().rendezvous(buffer, process_group(group_name)), buffer


def _run(
    description: str, exact: bool, inputs: list[Tensor], sizes: list[int], shared: int, ranks: int, group: str
) -> list[Tensor]:
    def launch(pieces: list[Tensor]) -> list[Tensor]:
        return _operator.run(description, exact, [*inputs[:shared], *pieces, *inputs[shared + 1 :]], sizes)

    own = inputs[shared]
    if own.numel() == 0 or not has_symmetric_memory(group, own.device):
        gathered = _collectives.call("all_gather", own, "", group, ranks)
        return launch(list(gathered.view(ranks, *own.shape)))
    memory, _ = _symmetric_memory(group, own.device, max(_LEAST_BUFFER_BYTES, 1 << (own.nbytes - 1).bit_length()))
    pieces = [memory.get_buffer(rank, own.shape, own.dtype) for rank in range(ranks)]
    pieces[memory.rank].copy_(own)
    memory.barrier()
    results = launch(pieces)
    memory.barrier()  # no rank writes its next tensor while another still reads this one
    return results


def _run_fake(
    description: str, exact: bool, inputs: list[Tensor], sizes: list[int], shared: int, ranks: int, group: str
) -> list[Tensor]:
    pieces = [inputs[shared]] * ranks
    return _operator.run_fake(description, exact, [*inputs[:shared], *pieces, *inputs[shared + 1 :]], sizes)


_library.impl("region_of_ranks", _operator.with_empty_lists(_run), "CompositeExplicitAutograd")
torch.library.register_fake(operator, _run_fake, lib=_library)
