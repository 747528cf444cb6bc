"""Masks of attention that depend on no input."""

import pytest
import torch
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch_helpers import on_each_device

from fusible.torch import _constant_masks
from fusible.torch._calls import named_arguments

aten = torch.ops.aten
attend = torch.nn.functional.scaled_dot_product_attention
LENGTH = 16


def attentions(graph):
    """Whether each has a mask, and whether it is causal."""
    calls = [named_arguments(node) for node in graph.nodes if "_scaled_dot_product" in str(node.target)]
    return [(it.get("attn_mask", it.get("attn_bias")) is not None, it.get("is_causal", False)) for it in calls]


@pytest.fixture
def seen(monkeypatch):
    found = []

    def run_as_it_is(module, inputs, **settings):
        found.extend(attentions(module.graph))
        return make_boxed_func(module.forward)

    monkeypatch.setattr(compile_fx, "compile_fx_inner", run_as_it_is)
    return found


def distance(q, keys=LENGTH):
    return torch.arange(LENGTH, device=q.device)[:, None] - torch.arange(keys, device=q.device)


def packed(q, period):
    """As `transformers` keeps apart the sequences that lie in one row."""
    positions = torch.arange(LENGTH, device=q.device) % period
    sequence = (torch.diff(positions, prepend=positions[:1] - 1) != 1).cumsum(0)
    return ((distance(q) >= 0) & (sequence[:, None] == sequence)).expand(2, 1, LENGTH, LENGTH)


def with_a_hole(q):
    mask = (distance(q) >= 0).repeat(2, 1, 1, 1)
    mask[1, 0, 5, 2] = False
    return mask


CAUSAL, NO_MASK, KEPT = (False, True), (False, False), (True, False)
MASKS = {
    "one sequence": (lambda q: packed(q, LENGTH), CAUSAL),
    "the least number": (lambda q: torch.where(distance(q) >= 0, 0, torch.finfo(q.dtype).min).to(q.dtype), CAUSAL),
    "a window that is never reached": (lambda q: distance(q).abs() < LENGTH, NO_MASK),
    "two sequences": (lambda q: packed(q, LENGTH // 2), KEPT),
    "one sample differs": (with_a_hole, KEPT),
    "one key ahead": (lambda q: distance(q) >= -1, KEPT),
    "a penalty": (lambda q: torch.where(distance(q) >= 0, 0, -2).to(q.dtype), KEPT),
    "a slope": (lambda q: torch.where(distance(q) >= 0, -distance(q) / 4, -torch.inf).to(q.dtype), KEPT),
    "an input decides": (lambda q: (distance(q) >= 0) | (q[0, 0, 0, 0] > 100), KEPT),
}


@on_each_device
@pytest.mark.parametrize("name", MASKS)
def test_both_passes_lose_only_a_mask_that_says_nothing_more(seen, device, name):
    mask_of, expected = MASKS[name]
    dtype, tolerance = (torch.float32, 1e-4) if device == "cpu" else (torch.float16, 2e-2)

    def function(q):
        return attend(q, q.flip(-1), q.cos(), mask_of(q))

    q = torch.randn(2, 2, LENGTH, 64, device=device, dtype=dtype, requires_grad=True)
    with torch.enable_grad():
        results = torch.compile(function, backend="fusible", options={"standard_rules": False})(q), function(q)
        got, want = ((it, *torch.autograd.grad(it, q, q.detach().sin())) for it in results)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)
    assert seen == [expected, expected]


@pytest.mark.parametrize(
    ("keys", "mask_of"),
    [(2 * LENGTH, lambda q: distance(q, 2 * LENGTH) >= 0), (LENGTH, lambda q: torch.rand(LENGTH, LENGTH) < 2)],
    ids=["oblong", "random"],
)
def test_a_mask_stays(seen, keys, mask_of):
    q, k = torch.randn(1, 1, LENGTH, 8), torch.randn(1, 1, keys, 8)
    got = torch.compile(lambda q, k: attend(q, k, k, mask_of(q)), backend="fusible")(q, k)
    torch.testing.assert_close(got, attend(q, k, k, mask_of(q)))
    assert seen == [KEPT]


@pytest.mark.parametrize(
    "op", [aten._scaled_dot_product_cudnn_attention.default, aten._scaled_dot_product_efficient_attention.default]
)
def test_the_operators_of_a_gpu_lose_theirs_with_all_that_made_it(op):
    def function(q):
        return op(q, q, q, torch.where(distance(q) >= 0, 0, -65504.0).to(q.dtype), False, scale=0.5)[0]

    with FakeTensorMode():
        q = torch.empty(1, 1, LENGTH, 64, dtype=torch.bfloat16)
        module = make_fx(function)(q)
        _constant_masks.drop(module)
    (call,) = (node for node in module.graph.nodes if isinstance(node.target, torch._ops.OpOverload))
    assert (call.args[3:], call.kwargs) == ((None, False, 0.0, True, *call.args[7:]), {"scale": 0.5})
