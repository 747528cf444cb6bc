"""What the back end does for a whole graph: layouts, neighbours, gradients and timed decisions."""

import pytest
import torch
from torch import nn
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch_helpers import assert_same, counts, needs_gpu, on_each_device, rms_norm, trace

import fusible.torch
from fusible.torch import _graphs, _host_choices, _operator, _timing

aten = torch.ops.aten
F = nn.functional


@pytest.fixture
def graphs(monkeypatch):
    """Those that the back end hands to Inductor. They run as they are, which is quick."""
    seen = []

    def run_as_it_is(module, inputs, **settings):
        view_to_reshape(module)
        module.recompile()
        seen.append(module)
        return make_boxed_func(module.forward)

    monkeypatch.setattr(compile_fx, "compile_fx_inner", run_as_it_is)
    return seen


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The choices are an H100's, and the kernels the CPU's."""
    monkeypatch.setattr(_graphs.TorchPipeline, "target_for", lambda *_: "sm_90")
    monkeypatch.setattr(_host_choices, "_is_gpu", lambda _: True)


def calls(module):
    return [node.target for node in module.graph.nodes if node.op == "call_function"]


def compiled(function, **how):
    return torch.compile(function, backend="fusible", fullgraph=True, **how)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 72, 3), nn.Conv2d(72, 72, 3)
        self.norm = nn.BatchNorm2d(72)
        self.norm.running_mean.normal_()

    def forward(self, x):
        y = F.silu(self.norm(self.first(x)))
        return self.last(y).relu().flatten(1), y.mean((2, 3))


@on_each_device
def test_a_region_between_convolutions_is_channels_last_with_no_copy(device):
    model, x = Block().eval().to(device), torch.randn(2, 3, 9, 9, device=device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        got, (code,) = torch._inductor.utils.run_and_get_code(compiled(model), x)
        assert_same(got, model(x))
    assert [it.stride() for it in got] == [it.stride() for it in model(x)]
    (match,) = (it for it in fusible.torch.last_report()["matches"] if "activation" in it["rule"])
    assert all(names & set(match["nodes"]) for names in ({"sqrt", "rsqrt"}, {"sigmoid", "exp"}, {"mean"}))
    assert 0 < match["microseconds"]["with"] <= match["microseconds"]["without"] * 1.02
    calls = [line for line in code.splitlines() if "extern_kernels.convolution(" in line and "=" in line]
    assert "(2, 72, 7, 7), (3528, 1, 504, 72)" in calls[1]  # a view of the region's result


def test_on_a_gpu_nothing_but_the_convolutions_is_left(graphs, as_on_a_gpu):
    model, x = Block().eval(), torch.randn(2, 3, 9, 9)
    assert_same(compiled(model)(x), model(x))
    views = {aten.permute.default, aten.reshape.default, aten.unsqueeze.default, aten.as_strided.default}
    left = {it for it in calls(graphs[0]) if isinstance(it, torch._ops.OpOverload)} - views
    assert left == {aten.convolution.default, _operator.operator}


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y.as_strided((2, 4), (1, 3)) + 1,
        lambda y: y[:, 1:].as_strided((2, 4), (1, 3)) + 1,
        lambda y: y.view(2, -1).softmax(1),
        lambda y: y.view(torch.int32) >> 23,
        lambda y: y.permute(0, 1, 3, 2),
        lambda y: y.split(36, 1),
    ],
)
def test_what_depends_on_strides_sees_those_of_eager(graphs, as_on_a_gpu, after):
    weight, x = torch.randint(-3, 4, (72, 3, 3, 3)).float(), torch.randint(-3, 4, (2, 3, 5, 5)).float()

    def function(x):
        return after(F.conv2d(x, weight) * 2)

    got, want = compiled(function)(x), function(x)
    assert_same(got, want)
    assert not torch.is_tensor(want) or got.stride() == want.stride()


class TurnsItsGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(context, g):
        (x,) = context.saved_tensors
        return g * x.as_strided(x.shape, (1800, 25, 1, 5))


def assert_trains_as_eager(function, *operands):
    with torch.enable_grad():
        got, want = compiled(function)(*operands), function(*operands)
        g = [torch.randn(it.shape) for it in want]
        gradients = [torch.autograd.grad(it, operands, g) for it in (got, want)]
    torch.testing.assert_close((got, gradients[0]), (want, gradients[1]), rtol=1e-3, atol=1e-3)
    assert [it.stride() for it in got] == [it.stride() for it in want]


@pytest.mark.parametrize(
    "beside",
    [
        lambda y, z: (y[0], y[1]),
        lambda y, z: (y.view(2, -1), y.view(-1)),
        lambda y, z: (y.as_strided((4, 4), (3, 1)).sin(),),
        lambda y, z: (TurnsItsGradient.apply(y),),
        lambda y, z: (TurnsItsGradient.apply(z),),
    ],
)
def test_what_a_convolution_saves_is_read_with_the_strides_of_eager(beside):
    """Only Inductor itself tells the backward graph the saved strides."""

    def function(x, weight):
        y = x * 3
        z = F.conv2d(y, weight, padding=1)
        return z + 1, *beside(y, z)

    x, weight = torch.randn(2, 72, 5, 5), torch.randn(72, 72, 3, 3) / 50
    assert_trains_as_eager(function, x.requires_grad_(), weight.requires_grad_())


def test_a_result_stays_a_view_of_another(graphs, as_on_a_gpu):
    def function(x):
        whole = F.pad(x.exp(), (1, 0))
        part = whole[:, :4]
        return whole, part, part.softmax(0)

    x = torch.randn(8, 4)
    got, want = compiled(function)(x), function(x)
    for results in (got, want):
        results[0].add_(1)
    assert_same(got, want)


@pytest.mark.parametrize(
    "results",
    [
        lambda y: (part := y[:, 2:6].t(), part.softmax(0)),
        lambda y: (spread := y.sum(1, keepdim=True).expand(8, 16), (spread * y).sum(0)),
        lambda y: (windows := y.unfold(1, 4, 2), windows.softmax(-1)),
        lambda y: (top := y[:5], bottom := y[3:], (top * bottom).softmax(-1)),
        lambda y: ((part := y[:, :4]).as_strided((4, 4), (16, 2)) + 1, part.softmax(0)),
    ],
    ids=["gaps", "repeats", "windows", "overlap", "as_strided"],
)
def test_a_view_that_a_region_also_reads_lies_as_in_eager(graphs, as_on_a_gpu, results):
    def function(x):
        return results(F.silu(x) * 2)

    def layouts(tensors):
        return [(it.stride(), it.storage_offset(), it.untyped_storage().nbytes()) for it in tensors]

    x = torch.randn(8, 16)
    got, want = compiled(function)(x), function(x)
    assert _operator.operator in calls(graphs[0])
    assert_same(got, want)
    assert layouts(got) == layouts(want)


def test_dropout_after_a_convolution_draws_as_eager_does(graphs, as_on_a_gpu):
    def function(x, weight):
        torch.manual_seed(0)
        return F.dropout(F.conv2d(x, weight))

    x, weight = torch.randn(2, 72, 5, 5), torch.randn(72, 72, 3, 3) / 50
    fast = torch.compile(function, backend="fusible", options={"fallback_random": True})
    torch.testing.assert_close(fast(x, weight), function(x, weight), rtol=1e-3, atol=1e-3)


def test_a_convolution_of_no_channels_keeps_its_bias(graphs, as_on_a_gpu):
    operands = torch.randn(2, 0, 5, 5), torch.randn(8, 0, 1, 1), torch.randn(8)
    assert_same(compiled(lambda *it: F.conv2d(*it))(*operands), F.conv2d(*operands))


def test_a_bias_that_stays_with_no_product_joins_the_norm_after_it(graphs, as_on_a_gpu):
    linear, norm, x = nn.Linear(64, 64), nn.LayerNorm(64), torch.randn(40, 64)

    def function(x):
        return norm(linear(x) + x)

    assert_same(compiled(function)(x), function(x))
    assert [it for it in calls(graphs[0]) if it in (aten.mm.default, aten.addmm.default, aten.add.Tensor)] == [
        aten.mm.default
    ]


@pytest.mark.parametrize("after", [lambda y: y, lambda y: y.view(2, 8, -1).transpose(1, 2).exp()])
def test_patches_are_multiplied(graphs, as_on_a_gpu, after):
    embed, x = nn.Conv2d(3, 8, (4, 2), stride=(4, 2)), torch.randn(2, 3, 12, 8)

    def function(x):
        return after(embed(x))

    got, want = compiled(function)(x), function(x)
    assert_same(got, want)
    assert got.stride() == want.stride()
    assert aten.convolution.default not in calls(graphs[0])


def test_attention_gets_a_mask_with_dense_rows(graphs, as_on_a_gpu):
    def function(q, bias):
        return F.scaled_dot_product_attention(q, q, q, attn_mask=bias.permute(2, 0, 1).expand(2, 4, 8, 8))

    q, bias = torch.randn(2, 4, 8, 16), torch.randn(8, 8, 4)
    assert_same(compiled(function, options={"standard_rules": False})(q, bias), function(q, bias))
    (attention,) = (node for node in graphs[0].graph.nodes if "attention" in str(node.target))
    mask = attention.kwargs["attn_mask"].meta["val"]
    assert (mask.shape[0], mask.stride(-1)) == (1, 1)


def attend(q, mask):
    return F.scaled_dot_product_attention(q, q, q, attn_mask=mask.mT)


def test_each_head_of_an_expanded_mask_has_its_gradient(graphs, as_on_a_gpu):
    q, mask = torch.randn(2, 4, 8, 16), torch.randn(8, 8).expand(2, 4, 8, 8)
    assert_trains_as_eager(lambda *it: (attend(*it),), q.requires_grad_(), mask.requires_grad_())


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("transform", [torch.vmap, lambda f: torch.func.grad(lambda *it: f(*it).sum())])
def test_a_mask_may_be_under_a_transform(graphs, as_on_a_gpu, transform):
    q, mask = torch.randn(2, 4, 8, 16) / 4, torch.randn(2, 4, 8, 8)
    assert_same(compiled(lambda *it: transform(attend)(*it))(q, mask), transform(attend)(q, mask))


@pytest.mark.parametrize(("classes", "fuses"), [(4096, False), (16, True)])
def test_a_gradient_does_not_raise_the_peak_of_memory(graphs, classes, fuses):
    """The host writes the gradient of many logits over them."""
    x, w = torch.randn(256, 64, requires_grad=True), torch.randn(64, classes, requires_grad=True)
    with torch.enable_grad():
        compiled(lambda x, w: F.cross_entropy(x @ w, torch.arange(256) % 16))(x, w).backward()
    report = fusible.torch.last_report()
    assert counts(report)["cross_entropy_backward"] == fuses
    assert any("peak of memory" in it["reason"] for it in report["declined"]) != fuses


@pytest.mark.parametrize("has_free_rows", [False, True])
def test_a_weight_gradient_that_frees_a_saved_tensor_goes_first(graphs, has_free_rows):
    x, up, down, bias = (torch.randn(it, requires_grad=True) for it in [(2, 128, 16), (16, 64), (16, 64), (16,)])
    if has_free_rows:
        torch._dynamo.mark_dynamic(x, 1)
    assert_trains_as_eager(lambda x, up, *last: (F.linear(F.gelu(x @ up / 4), *last),), x, up, down, bias)
    first = graphs[-1].graph.find_nodes(op="call_function", target=aten.mm.default)[0]
    assert first.meta["val"].shape == down.shape


def test_a_region_is_told_which_input_was_just_written(graphs, as_on_a_gpu):
    def block(x, w, bias):
        residual = x @ w
        return F.gelu(residual @ w + bias) + residual

    operands = torch.randn(512, 64), torch.randn(64, 64) / 8, torch.randn(64)
    assert_same(compiled(block)(*operands), block(*operands))
    (call,) = graphs[0].graph.find_nodes(op="call_function", target=_operator.operator)
    region = _operator.read_region(*call.args[:2]).graph
    names = map(region.value_name, region.inputs)
    fresh = [operand for name, operand in zip(names, call.args[2], strict=True) if name.startswith("fresh")]
    assert fresh == graphs[0].graph.find_nodes(op="call_function", target=aten.mm.default)[1:]


def rope(x):
    angles = torch.arange(x.shape[-1]).float()
    low, high = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return x * angles.cos() + torch.cat([-high, low], -1) * angles.sin()


@pytest.mark.parametrize(
    ("rule", "function"),
    [
        ("rms_norm_backward", lambda x, w: rms_norm(x, w[0])),
        ("layer_norm_backward", lambda x, w: F.layer_norm(x, [64], w[0], w[1])),
        ("gate_backward", lambda x, w: F.silu(x) * w),
        ("activation_backward", lambda x, w: F.gelu(x, approximate="tanh") * w),
        ("activation_backward", lambda x, w: F.gelu(x) + w),
        ("rope_backward", lambda x, w: rope(x + w)),
        ("softmax_backward", lambda x, w: (x + w).softmax(-1)),
        ("cross_entropy_backward", lambda x, w: F.cross_entropy(x + w, torch.arange(24), reduction="none")),
    ],
)
def test_gradients_fuse(graphs, rule, function):
    x, w = (torch.randn(24, 64, requires_grad=True) for _ in range(2))
    with torch.enable_grad():
        got, want = compiled(function)(x, w), function(x, w)
        g = torch.randn_like(want)
        assert_same(torch.autograd.grad(got, (x, w), g), torch.autograd.grad(want, (x, w), g))
    assert counts(fusible.torch.last_report())[rule] == 1


@on_each_device
def test_a_convolutional_net_trains(device):
    model, x = Block().to(device), torch.randn(4, 3, 9, 9, device=device)

    def gradients(function):
        with torch.enable_grad():
            return torch.autograd.grad(
                sum(it.square().sum() for it in function(x)), [model.first.weight, model.norm.bias]
            )

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(gradients(compiled(model)), gradients(model), rtol=1e-3, atol=1e-3)


def test_the_hosts_side_of_a_timed_decision_computes_what_the_region_does(monkeypatch):
    def function(x, w):
        y = (x @ w).t().contiguous()
        return F.silu(y + 1) @ x

    monkeypatch.setattr(torch._inductor, "compile", lambda module, _: module)
    graph = trace(function, torch.randn(8, 16), torch.randn(16, 24)).graph
    pipeline = _graphs.TorchPipeline({"disable": ["matmul_epilogue"]})
    imported = pipeline.read(graph)
    result = pipeline.rewrite(imported.graph, "cpu")
    region = result.region(result.edits[-1].added[-1])
    excerpt = _timing.Excerpt(_timing.Names(graph, imported), region)
    assert excerpt.is_whole
    ours, theirs = excerpt.contenders(exact=False)
    assert_same(ours(), theirs())


@needs_gpu
def test_max_autotune_times_close_decisions_once(monkeypatch):
    x, w = torch.randn(509, 1024, device="cuda"), torch.randn(1024, device="cuda")
    for _ in range(2):
        torch._dynamo.reset()
        assert_same(compiled(rms_norm, mode="max-autotune-no-cudagraphs")(x, w), rms_norm(x, w))
        monkeypatch.setattr(_timing, "time_region", lambda *_: pytest.fail("the cache has the answer"))
        report = fusible.torch.last_report()
        assert (report["matches"] or report["declined"])[0]["microseconds"]["measured"]
