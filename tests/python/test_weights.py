"""Parameters and buffers are weights to rules, and fold only when they are frozen."""

import pytest
import torch
from torch_helpers import assert_same, counts

import fusible

SCALED = fusible.Source("rule scaled { match y = exp(x) * const w  fuse }")
FACTOR = fusible.Source("rule fold { match y = x * const a + x * const b  rewrite y -> x * (a + b) }")


class Scaled(torch.nn.Module):
    def __init__(self, kind, shape=(8,), dtype=torch.float32):
        super().__init__()
        scale = torch.randn(shape, dtype=dtype)
        if kind == "parameter":
            self.w = torch.nn.Parameter(scale)
        else:
            self.register_buffer("w", scale)
        self.writes = kind == "written buffer"

    def forward(self, x, other):
        if self.writes:
            self.w.copy_(other)
            other = self.w.tanh()
        return x.exp() * self.w, (x + 1).exp() * other


class TwoScales(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Parameter(torch.randn(16)), torch.nn.Parameter(torch.randn(16))

    def forward(self, x):
        return x * self.a + x * self.b


@pytest.fixture
def compiled(monkeypatch):
    """The back end without Inductor's code generation, which is slow. Its graphs are kept in `compiled.graphs`."""
    from torch._functorch.aot_autograd import make_boxed_func

    def keep(graph, *_, **__):
        compile.graphs.append(graph)
        return make_boxed_func(graph)

    def compile(model, rules):
        return torch.compile(model, backend="fusible", options={"patterns": rules, "standard_rules": False})

    compile.graphs = []
    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx_inner", keep)
    return compile


@pytest.mark.parametrize("kind, expected", [("parameter", 1), ("buffer", 1), ("written buffer", 0)])
def test_const_fits_what_a_module_holds_and_does_not_write(compiled, kind, expected):
    model, inputs = Scaled(kind), (torch.randn(4, 8), torch.randn(8))
    module, report = fusible.rewrite(model, inputs, patterns=SCALED, standard_rules=False)
    fast = compiled(model, SCALED)
    for _ in range(2):
        assert_same(module(*inputs), model(*inputs))
        assert_same(fast(*inputs), model(*inputs))
        model.w.mul_(2)
    assert len(report["matches"]) == len(fusible.torch.last_report()["matches"]) == expected


def test_a_scalar_parameter_promotes_as_a_tensor_does():
    model, inputs = Scaled("parameter", (), torch.float64), (torch.randn(()), torch.randn(()))
    module, report = fusible.rewrite(model, inputs, patterns=SCALED, standard_rules=False)
    assert counts(report) == {"scaled": 1}
    assert_same(module(*inputs), model(*inputs))


def test_run_reads_the_modules_own_weights():
    model, x = TwoScales(), torch.randn(4, 16)
    (result,) = fusible.run(model, (x,), patterns=FACTOR, standard_rules=False, target="cpu")
    torch.testing.assert_close(torch.tensor(result), model(x), rtol=1e-4, atol=1e-4)


@pytest.fixture(params=[False, True])
def freezing(request):
    with torch._inductor.config.patch(freezing=request.param):
        yield request.param


def test_weights_fold_only_when_they_are_frozen(compiled, freezing):
    model, x = TwoScales().eval(), torch.randn(4, 16)
    fast = compiled(model, FACTOR)
    torch.testing.assert_close(fast(x), model(x), rtol=1e-4, atol=1e-4)
    assert counts(fusible.torch.last_report()) == {"fold": 1}
    (graph,) = compiled.graphs
    assert any(node.target is torch.ops.aten.add.Tensor for node in graph.graph.nodes) != freezing
    if not freezing:
        model.a.add_(1)
        torch.testing.assert_close(fast(x), model(x), rtol=1e-4, atol=1e-4)
