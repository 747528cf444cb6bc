"""`fusible.torch.load`: ops as plain functions."""

import subprocess
import sys
import threading

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch_helpers import assert_same, needs_gpu, on_each_device, rms_norm, targets

import fusible
from fusible._core import kernel_count

RULES = """
op add_norm(x: T[.., n], residual: T[.., n], w: T[n], eps = 1e-6) {
  sum = x + residual
  return cast(rms_unit(cast(sum, f32), eps), T) * w, sum
}
op scaled(x, scale, to) = cast(x * scale, to)
op column_sums(x: [rows, n]) = sum(reshape(x, [rows // 2, 2, n]), axis=0, keep=false) where rows % 2 == 0
op same(x) = x
op rows_of(table, ids) = gather(table, ids, axis=0) * 2
op put(cache, slots, rows) = scatter(cache, slots, rows, axis=0, drop=true)
op unit(x) = x * rsqrt(mean(square(x), axis=-1))
op product_of(x, scale) = x * scale, cast(x, f32) * scale, scale + 1
op by_parity(x) = x * 2 where shape(x, 0) % 2 == 0 | x * 3
op at_seven(x) = x * 2 where shape(x, 0) == 7 | x * 3
op both(x) = by_parity(x) + at_seven(x)
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    file = tmp_path_factory.mktemp("ops") / "mine.fuse"
    file.write_text(RULES)
    return fusible.torch.load(file)


def add_norm(x, residual, w, eps=1e-6):
    return rms_norm(x + residual, w, eps), x + residual


def inputs(tokens, device="cpu", dtype=torch.float32):
    return [torch.randn(shape, device=device).to(dtype) for shape in [(tokens, 64), (tokens, 64), (64,)]]


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_op_is_a_function(ops, device, dtype):
    x, residual, w = inputs(5, device, dtype)
    assert_same(ops.rms_norm(x, w, 1e-6), rms_norm(x, w))
    assert_same(ops.add_norm(x, residual, w), add_norm(x, residual, w))
    assert_same(ops.add_norm(x, w=w, eps=0.5, residual=residual), add_norm(x, residual, w, 0.5))


def test_types_axes_and_sizes_may_be_arguments(ops):
    x = torch.randn(6, 8)
    assert_same(ops.scaled(x, 3, torch.float16), (x * 3).half())
    assert_same(ops.softmax(x, 0), x.softmax(0))
    assert_same(ops.column_sums(x), x.view(3, 2, 8).sum(0))
    assert_same(ops.same(x), x)
    assert ops.same(x).data_ptr() != x.data_ptr()


@on_each_device
def test_a_new_token_count_compiles_nothing(ops, device):
    ops.add_norm(*inputs(3, device))
    compiled = kernel_count()
    for tokens in (0, 2, 7, 300):
        given = inputs(tokens, device)
        assert_same(ops.add_norm(*given), add_norm(*given))
    assert kernel_count() == compiled


@pytest.mark.parametrize("compiled", [False, True])
def test_the_real_sizes_choose_the_alternative(ops, compiled):
    def function(x):
        return ops.both(x)

    if compiled:
        function = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, factor in [(5, 6), (6, 5), (7, 5), (9, 6)]:
        assert_same(function(torch.ones(rows, 16)), torch.ones(rows, 16) * factor)


def test_a_scalar_tensor_is_promoted_as_in_torch(ops):
    x, _, w = inputs(4, dtype=torch.bfloat16)
    assert_same(ops.rms_norm(x, w, torch.tensor(1e-6)), rms_norm(x, w))
    whole = (x * 9).int()
    for tensor, scale in [(x, 0.3), (whole, 3), (whole, 0.3), (x.double(), 0.3)]:
        scale = torch.tensor(scale)
        assert_same(ops.product_of(tensor, scale), (tensor * scale, tensor.float() * scale, scale + 1))


@on_each_device
def test_a_scalar_tensor_may_change_and_may_be_on_the_cpu(ops, device):
    x, _, w = inputs(4, device)
    eps = torch.tensor(0.5)
    ops.rms_norm(x, w, eps)
    compiled = kernel_count()
    for value in (0.25, 2.0):
        assert_same(ops.rms_norm(x, w, eps.fill_(value)), rms_norm(x, w, value))
    assert kernel_count() == compiled


@on_each_device
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:4, 1:65],
        lambda x: x[:64, :4].t(),
        lambda x: x[:1, :64].expand(4, 64),
        lambda x: x.view(-1)[3:259].view(4, 64),
        lambda x: torch._neg_view(x[:4, :64]),
    ],
    ids=["sliced", "transposed", "broadcast", "misaligned", "negated"],
)
def test_any_layout_is_read(ops, device, view):
    x, w = view(torch.randn(70, 70, device=device)), torch.randn(64, device=device)
    assert_same(ops.rms_norm(x, w, 1e-6), rms_norm(x, w))


def test_a_tensor_that_starts_in_the_middle_of_an_element_is_copied(ops):
    x, _, w = inputs(4)
    shifted = torch.frombuffer(bytearray(b"?" + w.numpy().tobytes()), dtype=torch.float32, offset=1)
    assert_same(ops.rms_norm(x, shifted, 1e-6), rms_norm(x, w))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"w": torch.ones(32)}, fusible.Error, r"'w' of 'add_norm' must be T\[n\], but is f32\[32\]"),
        ({"residual": torch.ones(4, 64).half()}, fusible.Error, r"'residual' of 'add_norm' must be"),
        ({"residual": torch.ones(3, 64)}, fusible.Error, r"x: f32\[4, 64\], residual: f32\[3, 64\]"),
        ({"w": torch.ones(64, device="meta")}, fusible.Error, "'w' of 'add_norm' is on meta, but 'x' .* is on cpu"),
        ({"w": torch.ones(64, dtype=torch.cfloat)}, TypeError, "'w' of 'add_norm' is a torch.complex64 tensor"),
        ({"w": torch.ones(64).to_sparse()}, TypeError, "'w' of 'add_norm' is a torch.sparse_coo tensor"),
        ({"eps": {}}, TypeError, "'eps' of 'add_norm' must be a tensor, a number, a string or a type, not dict"),
        ({"residual": None}, fusible.Error, "'residual'"),
        ({"weight": torch.ones(64)}, TypeError, "'add_norm' has no parameter 'weight'"),
    ],
)
def test_a_wrong_argument_is_named(ops, change, error, message):
    with pytest.raises(error, match=message):
        ops.add_norm(**dict(zip(["x", "residual", "w"], inputs(4), strict=True)) | change)


def test_an_unknown_op_is_named(ops):
    with pytest.raises(AttributeError, match="no op 'rms_nrom'"):
        ops.rms_nrom  # noqa: B018


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_op_is_one_node_inside_a_compiler(ops, dynamic):
    graphs = []

    def keep(module, _):
        graphs.append(module)
        return torch._functorch.aot_autograd.make_boxed_func(module)

    def function(x, residual, w, eps):
        return ops.add_norm(x.sin(), residual, w, eps=eps)[0] + 1

    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep)
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)
    for tokens in (4, 9):
        x, residual, w = inputs(tokens)
        assert_same(compiled(x, residual, w, 0.1), add_norm(x.sin(), residual, w, 0.1)[0] + 1)
    assert len(graphs) == (1 if dynamic else 2)
    assert targets(graphs[0]).count("fusible.region.default") == 1


def test_a_tracer_on_real_tensors_sees_the_op(ops):
    x, y, w = inputs(4)
    assert_same(make_fx(lambda x: ops.rms_norm(x, w, 1e-6))(x)(y), rms_norm(y, w))


def test_gradients_flow(ops):
    given = [each.requires_grad_() for each in inputs(4)]
    with torch.enable_grad():
        got, want = (torch.autograd.grad(f(*given)[0].sin().sum(), given) for f in (ops.add_norm, add_norm))
    assert_same(got, want)


def test_tangents_flow(ops):
    x, tangent, w = inputs(4)
    want = torch.func.jvp(lambda x: rms_norm(x, w), (x,), (tangent,))
    assert_same(torch.func.jvp(lambda x: ops.rms_norm(x, w, 1e-6), (x,), (tangent,)), want)
    with forward_ad.dual_level():
        assert_same(tuple(forward_ad.unpack_dual(ops.rms_norm(forward_ad.make_dual(x, tangent), w, 1e-6))), want)


def test_threads_share_an_op(ops):
    cases = [inputs(tokens) for tokens in range(2, 10)]
    results = {}
    threads = [threading.Thread(target=lambda i=i: results.update({i: ops.add_norm(*cases[i])})) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same([results[i] for i in range(8)], [add_norm(*case) for case in cases])


@needs_gpu
def test_a_kernel_runs_on_the_current_stream(ops):
    x, _, w = inputs(4, "cuda")
    want = rms_norm(x + 1, w)
    ops.rms_norm(x, w, 1e-6)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        got = ops.rms_norm(x.add_(1), w, 1e-6)
    torch.cuda.synchronize()
    assert_same(got, want)


@needs_gpu
def test_a_cuda_graph_captures_a_kernel_and_never_a_compilation(ops):
    ops.add_norm(*inputs(3, "cuda"))
    given, graph = inputs(5, "cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = ops.add_norm(*given)
        with pytest.raises(fusible.Error, match="call it once before capturing"):
            ops.add_norm(*given, 0.123)
    given[0].normal_()
    graph.replay()
    assert_same(got, add_norm(*given))


@needs_gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_kernel_runs_on_its_inputs_device(ops):
    given = inputs(4, "cuda:1")
    assert_same(ops.add_norm(*given), add_norm(*given))
    assert torch.cuda.current_device() == 0


@on_each_device
def test_a_width_is_right_on_both_sides_of_each_range(ops, device):
    for width in (3, 4, 17, 63, 64, 65, 1000, 1024, 1025, 4096, 40_000, 64):
        x = torch.randn(3, width, device=device)
        torch.testing.assert_close(ops.unit(x), x * x.square().mean(-1, keepdim=True).rsqrt())


def test_an_index_out_of_range_raises(ops):
    with pytest.raises(fusible.Error, match="out of range"):
        ops.rows_of(torch.randn(5, 8), torch.tensor([1, 5]))


@needs_gpu
def test_an_index_out_of_range_is_an_assertion_on_the_gpu(write):
    program = (
        "import sys, torch, fusible.torch; torch.set_default_device('cuda');"
        "fusible.torch.load(sys.argv[1]).rows_of(torch.randn(5, 8), torch.tensor([1, 5])); torch.cuda.synchronize()"
    )
    ended = subprocess.run([sys.executable, "-c", program, write("mine.fuse", RULES)], capture_output=True, check=False)
    assert b"device-side assert" in ended.stderr


@on_each_device
def test_a_scatter_that_drops_skips_slots_out_of_range(ops, device):
    cache, rows = torch.zeros(4, 8, device=device), torch.randn(3, 8, device=device)
    wanted = cache.clone()
    wanted[2] = rows[1]
    assert torch.equal(ops.put(cache, torch.tensor([-1, 2, 4], device=device), rows), wanted)
