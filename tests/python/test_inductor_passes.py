"""Under the back end, Inductor's own passes and kernels keep eager's values."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch._inductor import compile_fx
from torch._inductor.utils import run_and_get_code
from torch.nn.attention.flex_attention import flex_attention
from torch_helpers import assert_same, clones, counts, on_each_device, rms_norm

import fusible


def compiled(function, **settings):
    return torch.compile(function, backend="fusible", fullgraph=True, **settings)


@pytest.fixture
def no_code(monkeypatch):
    """The graph runs as the passes and rules left it, which spares Inductor's C++."""
    from torch._functorch.aot_autograd import make_boxed_func

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx_inner", lambda graph, *_, **__: make_boxed_func(graph))


def inductor_without_code(module, inputs):
    return compile_fx.compile_fx(module, inputs, inner_compile=compile_fx.compile_fx_inner)


def heads(x):
    return x.permute(0, 2, 1, 3)


def padded(q, k, v, mask):
    scores = heads(q) @ heads(k).mT / 3.0
    hidden = (mask[0, 0, :2].round() == 0).view(2, 1, 1, 8).expand_as(scores)
    return scores.masked_fill(hidden, -1e4).softmax(-1) @ heads(v)


# Each with whether it is what Inductor's SDPA computes, unless that depends on the release.
ATTENTIONS = {
    "usual": (lambda q, k, v, mask: (q @ k.mT / 8**0.5 + mask).softmax(-1) @ v, True),
    "given_scale": (lambda q, k, v, mask: (q @ k.mT * 0.7).softmax(-1) @ v, True),
    "heads": (lambda q, k, v, mask: (heads(q) @ heads(k).mT / 0.5 + mask).softmax(-1) @ heads(v), True),
    "other_scale": (lambda q, k, v, mask: (q @ k.mT / 0.5 + mask).softmax(-1) @ v, None),
    "other_axis": (lambda q, k, v, mask: (q @ k.mT * 0.7).softmax(-2) @ v, False),
    "other_transpose": (lambda q, k, v, mask: (q @ k.transpose(1, 2) * 0.7).softmax(-1) @ v, False),
    "other_heads": (lambda q, k, v, mask: (heads(q) @ heads(k).mT / 2).softmax(-1) @ v.permute(0, 3, 1, 2), False),
    "scaled_mask": (lambda q, k, v, mask: torch.add(q @ k.mT / 8**0.5, mask, alpha=3).softmax(-1) @ v, False),
    "other_fill": (padded, False),
}


@pytest.mark.parametrize(
    ("name", "training", "dynamic"),
    [(name, False, False) for name in ATTENTIONS]
    + [("usual", True, False), ("other_scale", True, False), ("given_scale", False, True)],
)
def test_attention_becomes_sdpa_only_where_it_is_that(no_code, name, training, dynamic):
    function, is_sdpa = ATTENTIONS[name]
    operands = [torch.randn(2, 8, 8, 8, requires_grad=training) for _ in range(3)]
    mask = torch.randn(1, 1, 8, 8)
    counters.clear()
    with torch.set_grad_enabled(training):
        results = [f(*operands, mask) for f in (compiled(function, dynamic=dynamic), function)]
        got, want = ((y, torch.autograd.grad(y.sin().sum(), operands) if training else ()) for y in results)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    is_fused = bool(counters["inductor"]["fuse_attention"])
    if dynamic:  # some releases find no attention then
        torch.compile(function, backend=inductor_without_code, dynamic=True)(*operands, mask)
        is_sdpa = counters["inductor"]["fuse_attention"] > is_fused
    assert is_sdpa in (is_fused, None)


def copy_then_change(x):
    before = x + torch.zeros_like(x)
    x.add_(1)
    return before


VALUES = {
    "round_trip": lambda x: rms_norm((x + x.cos()).bfloat16().float(), x[0]),
    "two_narrowings": lambda x: (x * 1e5).half().bfloat16(),
    "integers_through_half": lambda x: (x * 1e4).int().half().float(),
    "times_zero": lambda x: x.log() * 0,
    "scaled_softmax": lambda x: (x.bfloat16() * 3.3).float().softmax(-1),
    "maximum_of_another_axis": lambda x: (scaled := x * x[:, :1]) - scaled.amax(1, False),
    "cat_of_two_types": lambda x: torch.cat([x.bfloat16(), x]).tanh(),
    "plus_zeros": copy_then_change,
}


@pytest.mark.parametrize("name", VALUES)
def test_simplifications_keep_values(no_code, name):
    ours = [torch.randn(8, 8)]
    theirs = clones(ours)
    assert_same((compiled(VALUES[name])(*ours), ours), (VALUES[name](*theirs), theirs))


def test_arithmetic_that_changes_nothing_still_gives_a_copy(no_code):
    def function(x):
        return x + 0, x - 0.0, 1 * x, (x / 1).t(), x * torch.ones_like(x), (x + 0) * 1

    results = compiled(function)(x := torch.randn(8, 8))
    assert_same(results, function(x))
    assert len({it.data_ptr() for it in (x, *results)}) == 7


def test_a_sum_becomes_addmm_only_without_a_factor():
    def function(bias, x, y):
        return bias + x @ y, torch.add(bias, y @ x, alpha=3), torch.add(x @ x, y @ y, alpha=3)

    given = torch.randn(8), torch.randn(8, 8), torch.randn(8, 8)
    got, (code,) = run_and_get_code(compiled(function), *given)
    torch.testing.assert_close(got, function(*given))
    assert code.count("extern_kernels.addmm(") == 1


@torch.enable_grad()
def test_a_backward_graph_keeps_a_factor():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, y):
            context.save_for_backward(y)
            return x @ y

        @staticmethod
        def backward(context, gradient):
            (y,) = context.saved_tensors
            return torch.add(y, gradient @ y, alpha=3), None

    def function(x, y):
        return Product.apply(x, y)

    x, y, gradient = torch.randn(8, 8, requires_grad=True), torch.randn(8, 8), torch.randn(8, 8)
    torch.testing.assert_close(*(torch.autograd.grad(f(x, y), x, gradient) for f in (compiled(function), function)))


def test_the_cumsum_of_a_constant_keeps_its_type_and_fill():
    def function(x):
        fills = (2, torch.bool), (2.5, torch.int64), (1.0, torch.int32), (1, torch.float32)
        sums = [torch.full((2, 4), fill, dtype=dtype).cumsum(1) + x for fill, dtype in fills]
        return *sums, torch.full((2, 4), 0.5).cumsum(1, dtype=torch.float64) + x

    x = torch.arange(4)
    torch.testing.assert_close(compiled(function)(x), function(x))


def test_a_scatter_into_a_constant_checks_its_indices(no_code):
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(lambda index: torch.full((2, 4), 0.0).scatter(1, index, 1.0))(torch.tensor([[1], [4]]))


@on_each_device
def test_casts_round_in_inductors_own_kernels(device):
    def function(x):
        return (
            x.bfloat16().float() * 3,
            x.half() * x,
            (x.bfloat16() * x.bfloat16()).T.float(),
            torch.cat([x.half(), -x.half()]).float(),
        )

    x = torch.randn(4, 32, device=device)
    assert_same(compiled(function, options={"set": {"fuse_chains": False}})(x), function(x))


@on_each_device
def test_casts_round_before_inductors_own_reductions(device):
    def function(x):
        return (
            x.bfloat16().sum(-1, dtype=torch.float32),
            x.half().mean(-1, dtype=torch.float32),
            x.bfloat16().cumsum(-1, dtype=torch.float32),
            torch.cat([x.half(), -x.half()]).sum(-1, dtype=torch.float32),
            x.bfloat16().argmax(-1),
        )

    x = 1000 + torch.rand(4, 32, device=device)
    torch.testing.assert_close(compiled(function)(x), function(x))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_takes_a_last_block_of_eight_keys():
    def function(q, k, v):
        return flex_attention(q, k, v)

    fast = compiled(function)
    for given in torch.randn(8, 3, 1, 2, 24, 16):
        torch.testing.assert_close(fast(*given), function(*given), rtol=1e-4, atol=1e-4)


def test_a_norm_fuses_with_the_casts_around_it(no_code):
    def function(x, weight):
        return F.silu(F.rms_norm(F.gelu(x), (32,), weight))

    given = torch.randn(4, 32).bfloat16(), torch.randn(32).bfloat16()
    assert_same(compiled(function)(*given), function(*given), given)
    assert any("rms_norm" in rule for rule in counts(fusible.torch.last_report()))
