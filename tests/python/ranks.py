"""One rank of test_tensor_parallel.py: `python ranks.py STORE DEVICE`. Every rank has data of its own."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric
from torch._inductor.utils import run_and_get_code
from torch.distributed._functional_collectives import all_gather_tensor, all_reduce, reduce_scatter_tensor
from torch_helpers import assert_same, counts, rms_norm, targets, trace

import fusible
from fusible.torch._one_shot import has_symmetric_memory

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WIDTH = 512


def of_each_rank(*shape, device="cpu", dtype=torch.float32):
    return torch.randn(RANKS, *shape).to(device, dtype)


def calls(module):
    """Kernels and collectives, in order."""
    names = [name.split(".")[:2] for name in targets(module)]
    return [
        name[1] for name in names if name[0] in ("fusible", "_c10d_functional", "symm_mem") and "wait" not in name[1]
    ]


def sharded():
    def layers(summed, x, y, w):
        first = summed(x)
        return rms_norm(summed(y * rms_norm(first, w)) + first, w)

    def function(*inputs):
        return layers(lambda x: all_reduce(x, "sum", dist.group.WORLD), *inputs)

    x, y, w = of_each_rank(512, 16), of_each_rank(512, 16), torch.randn(16)
    mine = x[RANK].clone(), y[RANK].clone(), w
    module, _ = fusible.rewrite(trace(function, *mine), set={"world_size": RANKS})
    assert calls(module) == ["reduce_scatter_tensor", "region", "all_gather_into_tensor"] * 2
    assert_same(module(*mine), layers(lambda x: x.sum(0), x, y, w))


def one_shot(device, dynamic):
    def after_the_sum(total, residual, w, scale):
        total = total + residual
        return (rms_norm(total, w).float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn), total

    def function(x, *rest):
        return after_the_sum(all_reduce(x, "sum", dist.group.WORLD), *rest)

    def draw(tokens):
        buffers, residuals = (of_each_rank(tokens, WIDTH, device=device, dtype=torch.bfloat16) for _ in range(2))
        return buffers, (residuals[0].clone(), buffers[0, 0] + 1, torch.tensor([0.125], device=device))

    buffers, rest = draw(5)
    options = {"set": {"world_size": RANKS, "all_reduce_fusion": "one_shot"}}
    traced = trace(function, buffers[RANK].clone(), *rest, dynamic=dynamic)
    sizes = [str(size) for size in next(iter(traced.graph.nodes)).meta["val"].shape]
    facts = [f"{sizes[0]} <= 64", f"{sizes[1]} == {WIDTH}"] if dynamic else []
    module, report = fusible.rewrite(traced, assume=facts, **options)
    assert counts(report) == {"gather_for_one_shot": 1, "one_shot_norm": 1}
    assert calls(module) == ["region_of_ranks"]
    for tokens in (5, 33, 2) if dynamic else (5, 5, 5):
        buffers, rest = draw(tokens)
        codes, total = module(buffers[RANK].clone(), *rest)
        assert_same(total, buffers.float().sum(0).bfloat16() + rest[0])
        assert_same(codes, after_the_sum(total, 0, *rest[1:])[0])
        everyones = [None] * RANKS
        dist.all_gather_object(everyones, [result.view(torch.uint8).tolist() for result in (codes, total)])
        assert everyones == [everyones[0]] * RANKS


def sharded_codes():
    def quantized(total, w, scale):
        return (rms_norm(total, w) / scale).to(torch.float8_e4m3fn)

    def function(x, *rest):
        return quantized(all_reduce(x, "sum", dist.group.WORLD), *rest)

    x, rest = of_each_rank(512, 16), (torch.randn(16), torch.tensor(0.5))
    module, report = fusible.rewrite(trace(function, x[RANK].clone(), *rest), set={"world_size": RANKS})
    assert counts(report)["shard_quantizer"] == 1
    assert_same(module(x[RANK].clone(), *rest), quantized(x.sum(0), *rest))


def order_under_inductor():
    """Left to itself, its scheduler would run the smaller one first."""

    def function(x, small, w):
        normed = rms_norm(all_reduce(x, "sum", dist.group.WORLD), w)
        return all_reduce(small, "sum", dist.group.WORLD), normed

    options = {"set": {"world_size": RANKS, "all_reduce_fusion": "one_shot"}}
    compiled = torch.compile(function, backend="fusible", options=options)
    _, (code,) = run_and_get_code(compiled, torch.randn(8, 32), torch.randn(3, 32), torch.randn(32))
    assert code.rindex("fusible.region_of_ranks.default(") < code.rindex("_c10d_functional.all_reduce_.default(")


def overlapped():
    """PyTorch overlaps only on GPUs. Here its operators run by their own plain definitions."""
    library = torch.library.Library("symm_mem", "IMPL")
    library.impl("fused_matmul_reduce_scatter", symmetric._fused_matmul_reduce_scatter_fallback, "CPU")
    library.impl("fused_all_gather_matmul", symmetric._fused_all_gather_matmul_fallback, "CPU")

    def function(x, up, down):
        wide = all_gather_tensor(x, 0, dist.group.WORLD) @ up
        return reduce_scatter_tensor(wide @ down, "sum", 0, dist.group.WORLD)

    x, up, down = of_each_rank(3, 16), of_each_rank(16, 32), of_each_rank(32, 16)
    mine = [each[RANK].clone() for each in (x, up, down)]
    module, report = fusible.rewrite(trace(function, *mine), set={"world_size": RANKS, "overlap_collectives": True})
    assert counts(report) == {"overlap_all_gather": 1, "overlap_reduce_scatter": 1}
    assert calls(module) == ["fused_all_gather_matmul", "fused_matmul_reduce_scatter"]
    assert_same(module(*mine), (x.flatten(0, 1) @ up @ down).sum(0).chunk(RANKS)[RANK])


if __name__ == "__main__":
    store, device = sys.argv[1], torch.device(sys.argv[2])
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=RANK, world_size=RANKS)
    torch.manual_seed(0)
    with torch.no_grad():
        one_shot(device, dynamic=False)
        one_shot(device, dynamic=True)
        if device.type == "cpu":
            sharded()
            sharded_codes()
            order_under_inductor()
            overlapped()
    print("symmetric memory" if has_symmetric_memory(dist.group.WORLD.group_name, device) else "gather")
    dist.barrier()
    dist.destroy_process_group()
