"""Which subgraphs of higher-order operators can hold no region."""

from torch import fx

from fusible.torch._internals import module_under_post_grad_passes

# Inductor compiles the subgraphs of these as graphs of their own.
_CALLING = ("cond", "while_loop", "while_loop_stack_output", "invoke_subgraph", "scan", "map_impl")


def inlined(module: fx.GraphModule) -> set[object]:
    """The subgraphs that become part of one of Inductor's kernels, as the `score_mod` of `flex_attention` does."""
    found: set[object] = set()
    children = dict(module.named_children())
    for node in module.graph.find_nodes(op="get_attr"):
        if isinstance(child := children.get(node.target), fx.GraphModule):
            is_called = all(getattr(user.target, "__name__", "") in _CALLING for user in node.users)
            found |= inlined(child) if is_called else set(child.modules())
    return found


def is_being_inlined(graph: fx.Graph) -> bool:
    outermost = module_under_post_grad_passes()
    return outermost is not None and graph.owning_module in inlined(outermost)
