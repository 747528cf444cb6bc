"""The standard rules on the blocks of experts, samplers, state spaces and diffusion models, as models write them."""

import pytest
import torch
import torch.nn.functional as F
from torch_helpers import assert_same, check, counts, on_each_device, targets, trace

import fusible


def router(logits):
    weights, experts = logits.softmax(-1).topk(4)
    return weights / weights.sum(-1, keepdim=True), experts


def router_in_groups(logits, bias):
    scores = logits.sigmoid()
    groups = (scores + bias).view(-1, 4, 8)
    merits = groups.topk(2)[0].sum(-1)
    chosen = torch.zeros_like(merits).scatter(1, merits.topk(2)[1], 1)
    hidden = ~chosen[..., None].expand(-1, 4, 8).reshape(-1, 32).bool()
    experts = (scores + bias).masked_fill(hidden, -torch.inf).topk(3)[1]
    weights = scores.gather(1, experts)
    return weights / (weights.sum(-1, keepdim=True) + 1e-20) * 2.5, experts


def dispatch(experts):
    grouped, order = experts.sort(stable=True)
    back = torch.empty_like(order)
    back[order] = torch.arange(len(order), device=order.device)
    return order, grouped.float().histc(8, 0, 7).cumsum(0, dtype=torch.int32), back


def top_k(logits):
    logits = logits / 0.7
    return logits.masked_fill(logits < logits.topk(20)[0][..., -1, None], -torch.inf).softmax(-1)


def top_p(logits):
    ordered, tokens = logits.sort()
    hidden = ordered.softmax(-1).cumsum(-1) <= 0.1
    hidden[..., -1:] = False
    return logits.masked_fill(hidden.scatter(1, tokens, hidden), -torch.inf)


def complex_rope(q, k, turns):
    pairs = (torch.view_as_complex(x.unflatten(-1, (-1, 2))) for x in (q, k))
    return [torch.view_as_real(x * turns[:, None]).flatten(-2) for x in pairs]


def strided_rope(x, cos, sin):
    y = torch.empty_like(x)
    y[..., 0::2] = x[..., 0::2] * cos - x[..., 1::2] * sin
    y[..., 1::2] = x[..., 0::2] * sin + x[..., 1::2] * cos
    return y


def conv_step(past, x, w, bias):
    inputs = torch.cat([past, x], -1)
    return F.silu(F.conv1d(inputs, w, bias, groups=8)[..., -1:]), inputs[..., 1:]


def delta_step(state, q, k, v, decay, beta):
    state = state * decay.exp()[..., None, None]
    delta = (v - (state * k[..., None]).sum(-2)) * beta[..., None]
    state = state + k[..., None] * delta[..., None, :]
    return (state * q[..., None]).sum(-2), state


def mamba_step(state, x, dt, z, b, c, a, d):
    step = F.softplus(dt)[..., None]
    state = state * torch.exp(step * -a.exp()) + step * b[:, None] * x[..., None]
    return ((state @ c[..., None]).squeeze(-1) + x * d) * F.silu(z), state


def modulated(x, y, gate, scale, shift):
    total = x + gate[:, None] * y
    return F.layer_norm(total, [16]) * (1 + scale[:, None]) + shift[:, None], total


# The rule, the function, and the shapes of its inputs or the inputs themselves.
BLOCKS = [
    ("moe_router", router, (5, 32)),
    ("moe_router", router_in_groups, (5, 32), (32,)),
    ("moe_dispatch", dispatch, torch.arange(40) * 7 % 8),
    ("moe_combine", lambda y, w: (y * w[..., None]).sum(1), (5, 4, 16), (5, 4)),
    ("top_k_filter", top_k, (3, 1000)),
    ("top_p_filter", top_p, (3, 100)),
    ("cross_entropy", lambda x, y: F.cross_entropy(x, y, reduction="none"), (3, 50), torch.tensor([7, -100, 49])),
    ("qk_rope", complex_rope, (5, 4, 16), (5, 2, 16), torch.polar(torch.ones(5, 8), torch.arange(40.0).view(5, 8))),
    ("rope", strided_rope, (5, 4, 16), (5, 1, 8), (5, 1, 8)),
    ("causal_conv", lambda x, w: F.silu(F.conv1d(x.mT, w, padding=3, groups=8)[..., :6]), (2, 6, 8), (8, 1, 4)),
    ("causal_conv", conv_step, (2, 8, 4), (2, 8, 1), (8, 1, 4), (8,)),
    ("gated_delta_step", delta_step, (3, 8, 16), (3, 8), (3, 8), (3, 16), (3,), (3,)),
    ("mamba_step", mamba_step, (2, 8, 4), *[(2, 8)] * 3, (2, 4), (2, 4), (8, 4), (8,)),
    ("group_norm", lambda x, w, b: F.silu(F.group_norm(x, 2, w, b)), (2, 8, 3, 5), (8,), (8,)),
    ("modulated_norm", modulated, (2, 5, 16), (2, 5, 16), *[(2, 16)] * 3),
]


@on_each_device
@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: f"{block[0]}-{block[1].__name__}")
def test_one_rule_takes_the_whole_block(block, device):
    rule, function, *given = block
    torch.manual_seed(0)
    inputs = [(each if torch.is_tensor(each) else torch.randn(each)).to(device) for each in given]
    module, report = check(function, *inputs)
    assert counts(report) == {rule: 1}, module.code
    free = ("fusible.", "getitem", "view", "squeeze", "permute", "slice.", "empty", "sort")
    assert [name for name in targets(module) if not any(word in name for word in free)] == []


def top_p_moved_on(logits):
    ordered, tokens = logits.sort(descending=True)
    hidden = ordered.softmax(-1).cumsum(-1) > 0.8
    hidden[..., 1:] = hidden[..., :-1].clone()
    hidden[..., 0] = False
    return logits.masked_fill(hidden.scatter(1, tokens, hidden), -torch.inf)


def test_top_p_may_keep_the_token_that_crosses_the_bound():
    _, report = check(top_p_moved_on, torch.randn(3, 50))
    assert counts(report) == {"top_p_filter": 1}


@pytest.mark.parametrize("smoothing, rule", [(0.0, "cross_entropy"), (0.1, "smoothed_cross_entropy")])
@pytest.mark.parametrize("weights", [None, torch.linspace(0.5, 2, 50)], ids=["plain", "weighted"])
def test_cross_entropy_may_weigh_classes_and_smooth_labels(weights, smoothing, rule):
    def loss(logits, labels, *weights):
        return F.cross_entropy(logits, labels, *weights, label_smoothing=smoothing)

    _, report = check(loss, torch.randn(3, 50), torch.tensor([7, -100, 49]), *([] if weights is None else [weights]))
    assert counts(report) == {rule: 1}


def test_an_extent_may_be_a_difference_of_symbols():
    """With a dilation it is `length - 2 * width + 2`, which is negative if both symbols are given one usual value."""

    def function(x, w):
        return F.silu(F.conv1d(x, w, dilation=2))

    x, w = torch.randn(2, 5, 19), torch.randn(3, 5, 4)
    module, report = fusible.rewrite(trace(function, x, w, dynamic=True))
    assert counts(report) == {"activation": 1}
    assert_same(module(x, w), function(x, w))


def test_a_router_serves_any_count_of_tokens():
    module, report = fusible.rewrite(trace(router, torch.randn(5, 32), dynamic=True))
    assert counts(report) == {"moe_router": 1}
    logits = torch.randn(9, 32)
    assert_same(module(logits), router(logits))


@pytest.mark.parametrize(
    "pattern, function, shapes, reason",
    [
        ("argsort(-x)", lambda x: (-x).sort(), [(2, 152000)], "the host's sort"),
        (
            'put_along(_, _, -u, combine="add")',
            lambda x, u: x.index_add(0, torch.arange(4096) // 2, -u),
            [(2048, 8), (4096, 8)],
            "the host's scatter",
        ),
        ("reduce_max(unfold(_, step=_), axis=_)", lambda x: F.max_pool2d(x, 7, 1), [(1, 2, 9, 9)], "49 windows"),
    ],
)
def test_what_has_no_fast_kernel_stays_with_the_host(write, pattern, function, shapes, reason):
    rules = write("mine.fuse", f"rule mine {{ match y = {pattern}  fuse }}")
    _, report = fusible.rewrite(trace(function, *map(torch.randn, shapes)), patterns=rules)
    assert "mine" not in counts(report)
    assert reason in str(report["declined"])


def test_a_rule_may_build_a_dense_convolution(write):
    rules = """rule scale_the_weight {
      match y = aten::convolution(x, w, none, stride, padding, dilation, false, more, 1) * 2
      rewrite y -> aten::convolution(x, w * 2, none, stride, padding, dilation, false, more, 1) + 0.0
    }"""
    inputs = torch.randn(1, 3, 8), torch.randn(4, 3, 2)
    _, report = check(lambda x, w: F.conv1d(x, w) * 2, *inputs, patterns=write("mine.fuse", rules))
    assert counts(report) == {"scale_the_weight": 1}
