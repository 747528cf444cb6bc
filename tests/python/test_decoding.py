"""Products of few rows and attention of few queries, as a server runs them."""

import pytest
import torch
import torch.nn.functional as F
from torch_helpers import check, counts, needs_gpu, on_each_device

import fusible.torch

OPS = """
op project(x, w) = matmul(x, transpose(w))
op attend(q, k, v) = attention(q, k, v, 0.125)
op project_fp8(x, w) = cast(matmul(cast(x, f32), transpose(cast(w, f32))), bf16)
op halve(w) = w * 0.5
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    file = tmp_path_factory.mktemp("ops") / "decoding.fuse"
    file.write_text(OPS)
    return fusible.torch.load(file)


def rand(*shape, device="cuda"):
    return torch.randn(shape, device=device).to(torch.float32 if device == "cpu" else torch.bfloat16)


# Both are split into parts, which pass through scratch memory.
SPLIT = {
    "project": lambda: (rand(32, 32768), rand(128, 32768)),
    "attend": lambda: (rand(2, 4, 64), rand(2, 8192, 64), rand(2, 8192, 64)),
}


@needs_gpu
@pytest.mark.parametrize("name", SPLIT)
def test_parts_give_the_same_bits_under_graph_replay_and_on_two_streams_at_once(ops, name):
    op = getattr(ops, name)
    inputs = [SPLIT[name]() for _ in range(2)]
    wanted = [op(*own) for own in inputs]
    torch.cuda.synchronize()
    streams, graphs, replayed = [torch.cuda.Stream() for _ in inputs], [], []
    for own in inputs:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            replayed.append(op(*own))
    called = []
    for _ in range(50):
        for stream, graph, own in zip(streams, graphs, inputs, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
                called.append(op(*own))
    torch.cuda.synchronize()
    assert all(torch.equal(got, wanted[i % 2]) for i, got in enumerate(called + replayed))


@needs_gpu
@pytest.mark.parametrize("rows", [1, 4, 16])
def test_a_product_sees_the_weight_that_the_kernel_before_has_just_written(ops, rows):
    x, w = rand(rows, 4096), rand(2048, 4096)
    halved = ops.halve(w)
    torch.cuda.synchronize()
    wanted = ops.project(x, halved)
    for _ in range(20):
        halved.fill_(torch.nan)
        del halved  # so the next is written where this one was
        halved = ops.halve(w)
        assert torch.equal(ops.project(x, halved), wanted)


@on_each_device
def test_attention_reads_a_paged_cache_in_place(device):
    def attend(q, keys, values, table, lengths):
        k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (keys, values))
        seen = torch.arange(k.shape[2], device=q.device) < lengths[:, None, None, None]
        return F.scaled_dot_product_attention(q, k, v, attn_mask=seen, enable_gqa=True)

    caches = [rand(50, 16, 2, 32, device=device) for _ in range(2)]
    table, lengths = torch.randperm(50, device=device)[:40].view(2, 20), torch.tensor([300, 17], device=device)
    _, report = check(attend, rand(2, 8, 1, 32, device=device), *caches, table, lengths, cores="always")
    assert counts(report)["paged_attention"] == 1


@on_each_device
def test_attention_takes_its_sinks(device):
    def attend(q, k, v, mask, sinks):
        logits = torch.cat([q @ k.mT * 0.25 + mask, sinks[:, None, None].expand(2, 4, 3, 1)], -1)
        return (logits - logits.amax(-1, keepdim=True)).softmax(-1)[..., :-1] @ v

    shapes = (2, 4, 3, 16), (2, 4, 40, 16), (2, 4, 40, 16), (3, 40), (4,)
    _, report = check(attend, *(rand(*shape, device=device) for shape in shapes), cores="always")
    assert counts(report) == {"sink_attention": 1}


@needs_gpu
@pytest.mark.parametrize("depth", [4096, 131072])
@pytest.mark.parametrize("rows", [1, 16, 128])
def test_fp8_sums_are_as_accurate_as_the_vendors(ops, rows, depth):
    # Terms of one sign lose the most to a short accumulator.
    x, w = (rand(count, depth).abs().to(torch.float8_e4m3fn) for count in (rows, 4096))
    exact, one = x.double() @ w.double().T, torch.ones((), device="cuda")
    theirs = torch._scaled_mm(x, w.T, one, one, out_dtype=torch.bfloat16)
    assert (ops.project_fp8(x, w) - exact).norm() <= 1.05 * (theirs - exact).norm()
