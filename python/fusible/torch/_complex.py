"""Products of complex tensors. Rules know no complex type, so they see one as arithmetic on pairs of reals."""

import contextlib
from collections.abc import Iterator

import torch
from torch import fx

from fusible.torch._calls import example, storage_of
from fusible.torch._editor import Editor
from fusible.torch._internals import is_erased

aten = torch.ops.aten


def factors(node: fx.Node) -> list[fx.Node]:
    """The two, if the node is the real view of their product. Else none."""
    product = node.all_input_nodes[0] if node.target is aten.view_as_real.default else None
    if product is None or product.target is not aten.mul.Tensor:
        return []
    tensors = [each for each in product.args if isinstance(each, fx.Node) and torch.is_tensor(example(each))]
    plain = [each for each in tensors if example(each).dtype == example(product).dtype and not example(each).is_conj()]
    return plain if len(plain) == 2 else []


def real_view(factor: fx.Node, before: fx.Node) -> fx.Node | None:
    if factor.target is aten.view_as_complex.default:
        return factor.all_input_nodes[0]
    views = factor.graph.find_nodes(op="call_function", target=aten.view_as_real.default)
    return next((view for view in views if view < before and _are_alike(view.args[0], factor)), None)


def _are_alike(a: object, b: object) -> bool:
    """Queries and keys often take the same view of one table, each for itself."""
    if a is b or not (isinstance(a, fx.Node) and isinstance(b, fx.Node)):
        return a is b
    is_same_step = storage_of(a) is not a and (a.target, a.args[1:], a.kwargs) == (b.target, b.args[1:], b.kwargs)
    return is_same_step and _are_alike(a.args[0], b.args[0])


@contextlib.contextmanager
def real_views_added(editor: Editor) -> Iterator[None]:
    """Meanwhile each factor has one, even a table that a model holds as complex numbers."""
    added = []
    for node in editor.graph.find_nodes(op="call_function", target=aten.view_as_real.default):
        for factor in factors(node):
            if real_view(factor, before=node) is None:
                with editor.before(node):
                    added.append(editor.call(aten.view_as_real.default, factor))
    yield
    for view in added:
        if not view.users and not is_erased(view):
            editor.graph.erase_node(view)
