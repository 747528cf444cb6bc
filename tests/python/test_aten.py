"""The meanings in dialects/aten.fuse, against PyTorch's own operators."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch_helpers import assert_same, trace

from fusible.torch._graphs import TorchPipeline
from fusible.torch._primitives import run_unfused

aten = torch.ops.aten


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


X, Y, ROW, CUBE = floats(3, 8), floats(3, 8).flip(0), floats(8), floats(2, 3, 8)
HALF, SCALAR = X.bfloat16(), torch.tensor(0.3, dtype=torch.float64)
WHOLE, INDEX, MASK = (X * 5).int(), torch.tensor([2, 0]), X > 0
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")

CASES = {
    "arithmetic": (lambda x, y: (x + y, x - 2, 3 - x, x * y, x / y, 2 / x, -x, x**2, 2**x, torch.fmod(x, y)), X, Y),
    "alpha": (
        lambda x, y: (torch.add(x, y, alpha=0.3), torch.sub(x, 2, alpha=3), torch.addcmul(x, x, y, value=2)),
        X,
        Y,
    ),
    "alpha_in_the_promoted_type": (
        lambda n, d, x, h: (
            (torch.add(n, n, alpha=3), torch.sub(n.long(), 1, alpha=2), torch.addcmul(n, n % 7, n % 5, value=3)),
            (torch.add(d, x, alpha=0.1), torch.sub(x, d, alpha=0.1), torch.addcmul(d, x, x, value=0.1)),
            (torch.add(h, x, alpha=0.3), torch.rsub(n, 2, alpha=3)),
        ),
        WHOLE + 2**25 + 1,
        X.double(),
        Y,
        HALF,
    ),
    "alpha_of_halves": (lambda h: (torch.add(h, h, alpha=0.3), torch.addcmul(h, h, h, value=0.3)), HALF),
    "numbers_beside_halves": (lambda h: (h * 0.088, h + 1, 1e-3 - h, h / 3, h.clamp(min=0.1), h > 0.1), HALF),
    "tiny_number_beside_f16": (lambda h: h * 1e-8 * 1e8, X.half() * 1000),
    "scalar_tensors": (lambda h, x, s: (h * s, s - h, x + s, x.clamp(min=s), s * s), HALF, X, SCALAR),
    "mixed_tensors": (
        lambda h, x, n, m: (h + x, h * n, n / n.abs().clamp(min=1), n * 0.5, m * 2, m * h),
        HALF,
        X,
        WHOLE,
        MASK,
    ),
    "integers": (
        lambda n: (n + 1, n * n, n % 3, n % -3, n & 6, n | 1, ~n, n.sum(), n.cumsum(1), n < 0.5, n.exp()),
        WHOLE,
    ),
    "bits": (
        lambda n: (
            n ^ 5,
            n << 3,
            n >> 1,
            (n - 9) >> n,
            n.byte() << 7,
            n.char() >> 9,
            n.int() << -1,
            n.logical_xor(n > 2),
        ),
        WHOLE,
    ),
    "extremes": (
        lambda x: (x.argmax(), x.argmin(0), x.round().argmax(1, True), x.log().argmin(1), x.argmax(keepdim=True)),
        X,
    ),
    "logsumexp": (lambda x: ((100 * x).logsumexp(-1), (x / 0).clamp(max=0).logsumexp([0, 1], True)), X),
    "floor_divide": (lambda n: (torch.floor_divide(n, 3), torch.floor_divide(n, -2)), WHOLE),
    "triangles": (lambda x: (x.tril(), x.triu(2), x.tril(-1)), CUBE),
    "rearranging": (
        lambda x: (
            x.flip(0, 2),
            x.roll(3, -1),
            x.roll((-1, 4), (0, 1)),
            x.repeat(2, 1, 2, 1),
            torch.stack([x, -x, x], -2),
        ),
        CUBE,
    ),
    "comparisons": (lambda x, y: (x == y, x != y, x < y, x <= 0, x > y, x >= 0, x.maximum(y), x.min(y)), X, Y),
    "logic": (
        lambda x, m: (m & (x < 1), m.logical_or(x > 1), x.logical_not(), x.where(m, 0.5), x.masked_fill(m, -1e9)),
        X,
        MASK,
    ),
    "rounding": (lambda x: (x.floor(), x.ceil(), (x * 2).round(), x.abs(), x.log().isnan(), (x / 0).isinf()), X),
    "functions": (lambda x: (x.exp(), x.exp2(), x.log2(), x.sqrt(), x.rsqrt(), x.reciprocal(), x.square()), X),
    "more_functions": (lambda x: (x.sin(), x.cos(), x.tanh(), x.erf(), x.sigmoid(), x.clamp(-0.5, 0.5)), X),
    "activations": (lambda x: (F.relu(x), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.glu(x)), HALF),
    "more_activations": (lambda x: (F.leaky_relu(x, 0.2), F.hardtanh(x)), X),
    "both_extremes": (lambda x: tuple(x.aminmax(dim=1)), CUBE),
    "reductions": (
        lambda x: (x.sum(), x.sum((0, 2)), x.mean(-1, True), x.amax(1), x.amin(), x.max(), x.max(1).values),
        CUBE,
    ),
    "wider_reductions": (lambda h: (h.sum(-1, dtype=torch.float32), h.mean(0, dtype=torch.float32)), HALF),
    "spread": (
        lambda x: (x.var(-1), x.var(1, correction=0, keepdim=True), *torch.var_mean(x, (0, 1)), x.norm(dim=-1)),
        CUBE,
    ),
    "any_and_all": (lambda m: (m.any(1), m.all(0, True)), MASK),
    "safe_softmax": (lambda x: aten._safe_softmax(x, 1), X.index_fill(0, INDEX, -torch.inf)),
    "softmax": (lambda x: (x.softmax(-1), x.softmax(0, torch.float32), x.log_softmax(1)), HALF),
    "layer_norm": (
        lambda x, w: (F.layer_norm(x, [8], w, w), F.layer_norm(x, [3, 8]), F.layer_norm(x, [8], w, None, 0.1)),
        CUBE,
        ROW,
    ),
    "rms_norm": (lambda x, w: (F.rms_norm(x, [8], w, 1e-3), F.rms_norm(x, [3, 8])), CUBE, ROW),
    "products": (
        lambda x, y, c: (x @ y.T, c @ c.mT, F.linear(c, x, y[:, 0]), torch.addmm(x.T @ y, x.T, y, beta=2, alpha=3)),
        X,
        Y,
        CUBE,
    ),
    "casts": (
        lambda x, n: ((x * 400).to(torch.float8_e4m3fn), x.type_as(n), x.view(torch.int32), x.half().clone()),
        X,
        WHOLE,
    ),
    "reshapes": (
        lambda x: (x.view(6, -1), x.flatten(1), x.unflatten(-1, (2, 4)), x[None, :, None].squeeze(2), x.squeeze(0)),
        CUBE,
    ),
    "transposes": (
        lambda x: (x.permute(2, 0, 1), x.transpose(0, -1).contiguous(), x[0].t(), x[:, :1].expand(4, -1, 5, 8)),
        CUBE,
    ),
    "slices": (lambda x: (x[:, 1:], x[..., ::3], x[..., -3:99], x[-1], x.narrow(2, -4, 2), x.flip(1)), CUBE),
    "splits": (lambda x: (*x.chunk(3, -1), *x.split([1, 2], 1), *x.unbind(0)), CUBE),
    "joins": (lambda x, y: (torch.cat([x, y, x], 1), torch.stack([x, y], -1), F.pad(x, (1, 2, 0, 1), value=3.0)), X, Y),
    "lookups": (
        lambda x, i: (x[i], x[:, i], x.index_select(1, i), F.embedding(i, x), x.gather(1, i.expand(3, 2))),
        X,
        INDEX,
    ),
    "writes": (
        lambda x, y, i: (x.index_put((i,), y[:2]), x.index_copy(1, i, y[:, 6:]), x.slice_scatter(y[:, :2], 1, 3, 5)),
        X,
        Y,
        INDEX,
    ),
    "inverse_functions": (
        lambda x, y: (x.asin(), x.acos(), x.atan(), x.atan2(y), x.tan(), x.asinh(), (x * x).acosh(), x.atanh()),
        X,
        Y,
    ),
    "far_and_near_zero": (
        lambda x: [
            x.expm1() / x.exp(),
            x.sinh() / x.cosh() / x.tanh(),
            x.cosh().log(),
            x.asinh() / x,
            x.abs().log1p() / x,
            (1 + x.abs()).acosh(),
            x.abs().log10(),
        ],
        torch.tensor([1e-12, -1e-5, 0.3, -25, 89, 1e30]),
    ),
    "signs_and_rounding": (
        lambda x, n: (
            (x.sign(), n.sign(), (3 * x).trunc(), x % 0.7, x.log().nan_to_num(), (x / 0).isfinite())
            + (n.div(3, rounding_mode="trunc"), x.div(0.3, rounding_mode="trunc"), x.lerp(-x, 0.8), x.addcdiv(x, x + 9))
        ),
        X,
        WHOLE,
    ),
    "smooth_activations": (
        lambda x: (F.elu(x, 0.5), F.softplus(x * 9, 2), F.hardsigmoid(x), F.hardswish(x), F.mish(x), F.logsigmoid(x)),
        X,
    ),
    "orders": (
        lambda x: (
            (*x.topk(3), *x.topk(2, 0, largest=False), *x.round().sort(stable=True), *x.sort(0, True))
            + (x.argsort(), *x.round().max(1), *x.log().min(0, True))
        ),
        X,
    ),
    "scans": (
        lambda x, n: (
            (x.cumprod(1), x.logcumsumexp(0), *x.round().cummax(1), *n.cummin(1), *x.log().cummin(1))
            + (x.prod(), x.prod(1, True), (n % 3 + 1).prod(0), x.any(), (n > 0).all((0, 1)))
        ),
        X,
        WHOLE,
    ),
    "scatters": (
        lambda x, y, i: (
            (x.scatter_add(1, i, y), x.scatter(1, i[:2, :1], y), x.scatter(1, i, 2.0), x.index_add(1, i[0], y))
            + tuple(x.scatter_reduce(1, i, y, how, include_self=own) for how in REDUCTIONS for own in (True, False))
        ),
        X,
        Y,
        WHOLE.long() % 3,
    ),
    "several_indices": (
        lambda x, i: (
            (x[i - 1, i], x[:, i, i[:, None]], x[i - 1, :, i], x.index_put((i - 1, i), x[0, 0]))
            + (x.index_put((i * 0, i * 0), x[0, 0], True), aten.index_put(x, [i // 2, None, i], x[0, :, 0]))
        ),
        CUBE,
        INDEX,
    ),
    "masked_writes": (
        lambda x, m: (x.index_put((m,), x[0, 0]), x.masked_scatter(m, -x), x.select_scatter(x[0], 0, -1)),
        X,
        MASK,
    ),
    "histogram": (lambda x: (x.histc(5, -1, 1), (x * 2).round().histc(4, 0, 3)), X),
    "depthwise": (
        lambda x, w: (
            aten.convolution(x[0], w[:, :, 0], None, [2], [3], [2], False, [0], 3),
            aten.convolution(x, w, w[:, 0, 0, 0], [1, 2], [1], [1], False, [0], 3),
        ),
        floats(2, 3, 3, 8),
        floats(6, 1, 2, 3),
    ),
    "pooling": (
        lambda x: (
            aten.max_pool2d_with_indices(x, [3, 2], [2, 2], [1, 0], [1, 2], True)[0],
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, (2, 3), 1, 1, count_include_pad=False),
            aten._adaptive_avg_pool2d(x, [3, 2]),
            x.unfold(2, 3, 2),
        ),
        floats(2, 3, 6, 8),
    ),
    "borders_and_diagonals": (
        lambda x: (
            F.pad(x, (2, 3), "reflect"),
            F.pad(x, (1, 2, 2, 0), "replicate"),
            x.diagonal(1, 1, 2),
            x.diagonal(-1),
        ),
        CUBE,
    ),
    "upsampling": (
        lambda x: (
            F.interpolate(x, scale_factor=2.0),
            F.interpolate(x, (14, 46)),
            F.interpolate(x, (5, 3), mode="bilinear"),
            F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        ),
        floats(1, 2, 4, 8),
    ),
    "channel_norms": (
        lambda x, w: (F.group_norm(x, 2, w, -w), F.batch_norm(x, w, w.abs(), w, w)),
        floats(2, 8, 3, 4),
        ROW,
    ),
    "losses": (
        lambda x, i: (F.cross_entropy(x[:2], i), F.cross_entropy(x[:2], i, ignore_index=2, reduction="none")),
        X,
        INDEX,
    ),
    "greatest_of_booleans": (
        lambda m, i: m.scatter_reduce(1, i.expand(3, 2), m & ~m, "amax", include_self=False),
        MASK,
        INDEX,
    ),
    "any_and_all_of_nothing": (lambda m: (m.any(0), m.all(0), m.all()), MASK[:0]),
    "variance_of_too_few": (lambda x: x.var(0, correction=5), X),
    "complex_product": (
        lambda x: torch.view_as_real(torch.view_as_complex(x) * torch.view_as_complex(x[0] + 1)),
        floats(3, 4, 2),
    ),
    "constants": (
        lambda x: (x + torch.ones(8), x * torch.arange(1, 17, 2), x + torch.full((3, 1), 2.5), x * torch.tensor(1.5)),
        X,
    ),
}


@pytest.fixture(scope="module")
def pipeline():
    return TorchPipeline({})


@pytest.mark.parametrize("form", ["composite", "decomposed"])
@pytest.mark.parametrize("case", CASES)
def test_every_operator_is_opened_and_means_what_it_computes(pipeline, case, form):
    function, *inputs = CASES[case]
    if form == "composite":
        module = torch.export.export(
            type("Case", (torch.nn.Module,), {"forward": lambda _, *x: function(*x)})(), (*inputs,)
        )
        module = module.module(check_guards=False)
    else:
        module = trace(function, *inputs)
    imported = pipeline.read(module.graph)
    assert not any("::" in node.op for node in imported.graph.nodes()), str(imported.graph)
    given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
    given = [given.get(node, SCALAR) for node in imported.inputs]
    assert_same(run_unfused(imported.graph, given, {}, torch.device("cpu")), function(*inputs))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.conv1d(x, x[None]),  # it is dense
        lambda x: torch.div(x, 2, rounding_mode="floor"),
        lambda x: x.histc(4),  # its bounds are data
        lambda x: F.adaptive_avg_pool2d(x[None], 3),  # its windows differ
        lambda x: x.view(torch.bfloat16),
    ],
)
def test_a_form_with_another_meaning_stays_opaque(pipeline, function):
    graph = pipeline.read(trace(function, X, decomposed=False).graph).graph
    assert any("::" in node.op for node in graph.nodes())


@pytest.mark.skipif(not torch.__version__.startswith("2.10."), reason="the table is that of environment-dev.yml")
def test_the_manual_lists_what_stays_opaque():
    subprocess.run([sys.executable, Path(__file__).parents[2] / "tools/opaque_operators", "--check"], check=True)
