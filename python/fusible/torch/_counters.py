"""Steps a graph's counters, such as the lengths of a key-value cache, in one launch at its end.

Inductor gives each its own kernel, in the middle of a layer, where it also ends the overlap of the launches around it.
"""

import collections

import torch
from torch import fx

from fusible.torch._calls import example

aten = torch.ops.aten


def step_together(graph: fx.Graph) -> None:
    writes = collections.defaultdict(list)
    for write in graph.find_nodes(op="call_function", target=aten.copy_.default):
        if (step := _step_of(write)) is not None:
            writes[step, example(write.args[0]).device].append(write)
    for (step, _), alike in writes.items():
        if len(alike) < 2:
            continue
        with graph.inserting_before(graph.output_node()):
            graph.call_function(aten._foreach_add_.Scalar, ([write.args[0] for write in alike], step))
        for write in alike:
            total = write.args[1]
            graph.erase_node(write)
            graph.erase_node(total)


def _step_of(write: fx.Node) -> int | None:
    """What it adds to an int64 scalar that is an input of the graph, if nothing reads the sum."""
    counter, total = write.all_input_nodes[0], write.all_input_nodes[-1]
    if counter.op != "placeholder" or example(counter).dim() > 0 or example(counter).dtype != torch.int64:
        return None
    if total.target is not aten.add.Tensor or total.kwargs or write.users or len(total.users) > 1:
        return None
    operand, step = total.args
    return step if operand is counter and isinstance(step, int) else None
