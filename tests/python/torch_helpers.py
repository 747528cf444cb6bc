"""What the tests of the PyTorch package share. Most run a rewritten graph without Inductor, which is quick."""

import collections
import functools

import pytest
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

import fusible

needs_gpu = pytest.mark.gpu
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def rms_norm(x, weight, eps=1e-6):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def silu_mul(x):
    gate, up = x.chunk(2, dim=-1)
    return torch.nn.functional.silu(gate) * up


def functionalized(function):
    """The same function, but all that it mutates is its inputs, by copies at the end."""

    def run(*inputs):
        results, after = dispatch_functionalize(lambda *given: (function(*given), given))(*inputs)
        for old, new in zip(tree_leaves(inputs), tree_leaves(after), strict=True):
            if torch.is_tensor(old) and new is not old:
                old.copy_(new)
        return results

    return run


def trace(function, *inputs, dynamic=False, functional=True, decomposed=True):
    """The graph as Inductor's passes get it, or with composites and mutation left in."""
    with enable_python_dispatcher():
        return make_fx(
            functionalized(function) if functional else function,
            select_decomp_table() if decomposed else None,
            tracing_mode="symbolic" if dynamic else "fake",
            _allow_non_fake_inputs=True,
        )(*inputs)


def counts(report):
    return collections.Counter(match["rule"] for match in report["matches"])


def uses(report):
    return collections.Counter(name for match in report["matches"] for name in match["uses"])


def targets(module):
    return [str(node.target) for node in module.graph.nodes if node.op == "call_function"]


def assert_same(got, want, inputs=()):
    """Types and shapes are equal, and values are within a few roundings of their type, or of 16-bit inputs."""
    halves = [x for x in inputs if torch.is_tensor(x) and x.dtype in (torch.float16, torch.bfloat16)]
    least = max((3 * torch.finfo(x.dtype).eps for x in halves), default=0)
    for a, b in zip(tree_leaves(got), tree_leaves(want), strict=True):
        assert (a.dtype, a.shape, a.device) == (b.dtype, b.shape, b.device)
        if not b.is_floating_point():
            assert torch.equal(a, b)
            continue
        step = torch.finfo(b.dtype).eps * (1.01 if b.element_size() == 1 else 3 if b.element_size() == 2 else 30)
        step = max(step, least)
        finite = b.double().nan_to_num(0, 0, 0)
        scale = finite.square().mean().sqrt().item() if b.numel() else 0
        torch.testing.assert_close(a.double(), b.double(), rtol=step, atol=step * scale, equal_nan=True)


def clones(inputs):
    return [each.clone() if torch.is_tensor(each) else each for each in inputs]


def check(function, *inputs, tracing=None, **options):
    """Rewrites the function, and compares its results and what it does to its inputs. Gives the graph and report."""
    module, report = fusible.rewrite(trace(function, *inputs, **tracing or {}), **options)
    ours, theirs = clones(inputs), clones(inputs)
    assert_same((module(*ours), ours), (function(*theirs), theirs), inputs)
    return module, report


def without_inductor(**options):
    """`torch.compile` up to Inductor's decompositions. The rewritten graph then runs as it is."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    def compile_graph(module, _):
        fusible.torch.InductorPass(**options)(module.graph)
        module.recompile()
        return make_boxed_func(module)

    backend = aot_autograd(fw_compiler=compile_graph, decompositions=select_decomp_table())
    return functools.partial(torch.compile, backend=backend, fullgraph=True)
