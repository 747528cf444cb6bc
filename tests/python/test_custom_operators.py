"""Rules that match and build a user's own `torch.library` operators."""

import pytest
import torch
from torch import Tensor
from torch_helpers import assert_same, check, counts, rms_norm, targets, trace

import fusible

CALLS = []


@torch.library.custom_op("mine::norm", mutates_args=())
def norm(x: Tensor, weight: Tensor, eps: float, label: str = "plain") -> Tensor:
    assert x.is_contiguous()
    CALLS.append(label)
    return rms_norm(x, weight, eps)


@torch.library.custom_op("mine::norm_into", mutates_args=["out"])
def norm_into(out: Tensor, x: Tensor, weight: Tensor, eps: float) -> None:
    out.copy_(rms_norm(x, weight, eps))


@torch.library.custom_op("mine::add_norm_", mutates_args=["x", "residual"])
def add_norm_(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    x.copy_(rms_norm(residual.add_(x), weight, eps))


@torch.library.custom_op("mine::double_", mutates_args=["a", "b"])
def double_(a: Tensor, b: Tensor) -> None:
    a.mul_(2), b.mul_(2)


@torch.library.custom_op("mine::twice_", mutates_args=["a", "b"])
def twice_(a: Tensor, b: Tensor) -> None:
    a.add_(a), b.add_(b)


@torch.library.custom_op("mine::accumulate", mutates_args=["out"])
def accumulate(out: Tensor, x: Tensor) -> None:
    out.add_(x)


norm.register_fake(lambda x, *_: torch.empty(x.shape, dtype=x.dtype, device=x.device))


@pytest.fixture(params=[False, True], ids=["v1", "v2"])
def either_wrapper(request):
    with torch._inductor.config.patch(enable_auto_functionalized_v2=request.param):
        yield


def rule(write, match, rewrite, declarations=""):
    return write(
        "mine.fuse", f"{declarations}\nrule mine priority 10 {{ match {match} through cast rewrite {rewrite} }}"
    )


def copies(module):
    return [name for name in targets(module) if "clone" in name or "auto_functionalized" in name or "scatter" in name]


NORM = "y = rms_norm(x, w, const eps)"
INPUTS = torch.randn(4, 32), torch.randn(32)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "declarations",
    ["", 'extern op mine::norm(input: T[.., n], gain: T[n], epsilon: float, label: string = "plain") -> T[.., n]'],
)
def test_a_rule_builds_an_operator_with_or_without_a_declaration(write, declarations, dynamic):
    rules = rule(write, NORM, 'y -> mine::norm(x, w, eps, "built")', declarations)
    CALLS.clear()
    module, _ = check(rms_norm, *(x.bfloat16() for x in INPUTS), tracing={"dynamic": dynamic}, patterns=rules)
    assert targets(module) == ["mine.norm.default"]
    assert CALLS == ["built"]


def test_an_operand_that_was_made_contiguous_is_passed_so(write):
    rules = rule(write, NORM, "y -> mine::norm(x, w, eps)")
    _, report = check(lambda x, w: rms_norm(x.t().contiguous(), w), torch.randn(32, 4), INPUTS[1], patterns=rules)
    assert counts(report) == {"mine": 1}


def test_a_rule_matches_an_operator_and_its_attributes_without_a_declaration(write):
    rules = rule(write, 'y = mine::norm(x, w, eps, label="slow")', "y -> rms_norm(x, w, eps)")
    module, report = check(lambda x, w: (norm(x, w, 0.1, "slow"), norm(x, w, 0.1)), *INPUTS, patterns=rules)
    assert counts(report) == {"mine": 1}
    assert targets(module).count("mine.norm.default") == 1


def test_an_operator_with_a_meaning_is_fused(write, either_wrapper):
    def function(x, w):
        out = torch.empty_like(x)
        norm_into(out, x + 2 * x, w, 1e-3)
        return out

    meaning = write("mine.fuse", "extern op mine::norm_into(out out, x, weight, eps: float) = rms_norm(x, weight, eps)")
    module, report = check(function, *INPUTS, patterns=meaning)
    assert counts(report) == {"add_rms_norm": 1}
    assert not any("mine" in name or "empty" in name for name in targets(module))


def test_a_buffer_is_allocated_for_a_result(write):
    module, _ = check(rms_norm, *INPUTS, patterns=rule(write, NORM, "y -> mine::norm_into(x, w, eps)"))
    assert "mine.norm_into.default" in targets(module)
    assert copies(module) == []


def add_norm(x, residual, weight):
    total = x + residual
    return rms_norm(total, weight), total


ADD_NORM = "{ sum = x + r  y = rms_norm(sum, w, const eps) }", "y, sum -> mine::add_norm_(x, r, w, eps)"


def test_an_operator_works_in_place_on_what_nothing_else_reads(write):
    module, _ = check(lambda x, w: add_norm(x.sin(), x.cos(), w), *INPUTS, patterns=rule(write, *ADD_NORM))
    assert "mine.add_norm_.default" in targets(module)
    assert copies(module) == []


def test_an_operator_gets_a_copy_of_what_must_not_change(write):
    module, _ = check(lambda x, w: add_norm(x, x.cos(), w), *INPUTS, patterns=rule(write, *ADD_NORM))
    assert copies(module) == ["aten.clone.default"]


def doubled_parts(x):
    qkv = x.sin()
    q, k, _ = qkv.split([16, 8, 8], -1)
    double_(q, k)
    return qkv


def doubled_heads(x):
    qkv = x.sin()
    q, k, v = qkv.split([16, 8, 8], -1)
    double_(q.view(4, 2, 8), k.view(4, 1, 8))
    return q + 1, k + 1, v + 1


def test_an_operator_works_in_place_on_slices(write, either_wrapper):
    rules = rule(write, "p, q = mine::double_(a, b)", "p, q -> mine::twice_(a, b)")
    module, report = check(doubled_parts, INPUTS[0], patterns=rules)
    assert counts(report) == {"mine": 1}
    assert copies(module) == []


@pytest.mark.parametrize("function", [doubled_parts, doubled_heads])
def test_an_operator_on_views_is_opened(write, function, either_wrapper):
    text = (
        "extern op mine::double_(inout a, inout b) = 2 * a, 2 * b\nrule mine { match p, q = mine::double_(a, b) fuse }"
    )
    module, report = check(function, INPUTS[0], patterns=write("mine.fuse", text))
    assert counts(report) == {"mine": 1}
    assert "mine.double_.default" not in targets(module)


@pytest.mark.parametrize("function", [doubled_parts, doubled_heads])
def test_an_operator_on_views_that_no_rule_takes_is_left_as_it_came(write, function, either_wrapper):
    meaning = write("mine.fuse", "extern op mine::double_(inout a, inout b) = 2 * a, 2 * b")
    module = trace(function, INPUTS[0])
    module.graph.eliminate_dead_code()
    before = sorted(targets(module))
    fusible.torch.InductorPass(patterns=meaning)(module.graph)
    module.recompile()
    assert sorted(targets(module)) == before
    assert_same(module(INPUTS[0]), function(INPUTS[0]))


def test_an_argument_named_out_that_holds_data_is_not_taken_for_a_result(write, either_wrapper):
    def function(x):
        total = x.sin()
        accumulate(total, x)
        return total

    _, report = check(function, INPUTS[0], patterns=rule(write, "y = mine::accumulate(x)", "y -> x * 1.5"))
    assert report["matches"] == []


def test_an_operator_that_pytorch_lacks_is_an_error_at_its_place(write):
    with pytest.raises(fusible.Error, match=r"mine.fuse:2:\d+: error: unknown operator 'mine::absent'"):
        fusible.torch.InductorPass(patterns=rule(write, NORM, "y -> mine::absent(mine::norm(x, w, eps))"))
    declared = rule(write, NORM, "y -> mine::absent(x)", "extern op mine::absent(x: T[..]) -> T[..]")
    with pytest.raises(fusible.Error, match="rule 'mine' builds 'mine::absent', which is not registered"):
        check(rms_norm, *INPUTS, patterns=declared)


def test_a_rule_computes_on_with_the_result_of_an_undeclared_operator(write):
    rules = rule(write, NORM, "y -> mine::norm(mine::norm(x, w * 0 + 1, 0.0), w * 2, eps) / 2")
    module, _ = check(rms_norm, *INPUTS, tracing={"dynamic": True}, patterns=rules)
    assert targets(module).count("mine.norm.default") == 2


def test_a_result_of_the_wrong_shape_is_refused(write):
    _, report = check(rms_norm, *INPUTS, patterns=rule(write, NORM, "y -> mine::norm(w, w, eps)"))
    assert counts(report) == {"rms_norm": 1}


def test_a_declaration_that_the_operator_belies_is_an_error(write):
    declaration = "extern op mine::norm(x, weight, eps: float) -> f32[4, 32]"
    with pytest.raises(fusible.Error, match=r"rule 'mine' replaces .*\[4, 32\], but its operator gives .*\[32\]"):
        check(rms_norm, *INPUTS, patterns=rule(write, NORM, "y -> mine::norm(w, w, eps)", declaration))
