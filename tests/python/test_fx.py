"""Reading FX graphs and writing rewrites back: layouts, sizes, aliases and mutation."""

import pytest
import torch
import torch.nn.functional as F
from torch_helpers import (
    assert_same,
    check,
    counts,
    on_each_device,
    rms_norm,
    silu_mul,
    targets,
    trace,
    without_inductor,
)

import fusible

REGION = "fusible.region.default"
IN_PLACE = {"functional": False, "decomposed": False}


def rand(*shape, dtype=torch.float32, device="cpu"):
    return torch.randn(shape, device=device).to(dtype)


def calls(module):
    return [name for name in targets(module) if "getitem" not in name]


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_region_takes_the_place_of_its_nodes(device, dtype):
    def function(x, residual, weight):
        total = x + residual
        return rms_norm(total, weight), total

    inputs = [rand(*shape, dtype=dtype, device=device) for shape in [(5, 64), (5, 64), (64,)]]
    module, report = check(function, *inputs)
    assert counts(report) == {"add_rms_norm": 1}
    assert calls(module) == [REGION]


def test_a_graph_with_no_match_is_left_as_it_is():
    module = trace(lambda x: (x.sort().values.cumprod(0), x.t() @ x), rand(4, 4))
    rewritten, report = fusible.rewrite(module)
    assert report["matches"] == []
    assert rewritten.code == module.code


def test_equal_regions_have_one_description():
    def layer(x, weight):
        return rms_norm(x.sort().values, weight)

    module, _ = check(lambda x, a, b: layer(layer(x, a), b), rand(4, 32), rand(32), rand(32))
    first, second = (node.args[0] for node in module.graph.nodes if str(node.target) == REGION)
    assert first == second


def test_one_graph_serves_every_token_count():
    def function(x, weight):
        normed = rms_norm(x, weight)
        return silu_mul(normed).reshape(normed.shape[0] * normed.shape[1], -1), normed.shape[1] + 1

    weight = rand(32)
    traced = trace(lambda x: function(x, weight), rand(3, 5, 32), dynamic=True)
    module, report = fusible.rewrite(traced)
    assert counts(report) == {"rms_norm": 1, "gated_activation": 1}
    for shape in [(3, 5), (2, 77), (1, 1)]:
        x = rand(*shape, 32)
        (got, length), (want, wanted_length) = module(x), function(x, weight)
        assert_same(got, want)
        assert length == wanted_length


def test_a_fused_value_is_not_computed_again_for_its_size():
    def function(x):
        gate = torch.sigmoid(x[1:])
        return x[1:] * gate, torch.ops.aten.sym_size.int(gate, 0)

    graph = trace(lambda x: function(x)[0], rand(5, 8), dynamic=True)
    sigmoid = next(node for node in graph.graph.nodes if "sigmoid" in node.name)
    output = graph.graph.output_node()
    with graph.graph.inserting_before(output):
        size = graph.graph.call_function(torch.ops.aten.sym_size.int, (sigmoid, 0))
    size.meta["val"] = sigmoid.meta["val"].shape[0]
    output.args = ((output.args[0], size),)
    module, _ = fusible.rewrite(graph)
    assert not any("sigmoid" in name for name in targets(module))
    assert module(rand(9, 8))[1] == 8


def test_a_size_that_no_input_shows_is_passed_to_the_kernel():
    def function(x, other):
        return (x * other.shape[0]).softmax(-1)

    module, report = fusible.rewrite(trace(function, rand(4, 8), rand(3), dynamic=True))
    assert counts(report) == {"masked_softmax": 1}
    inputs = rand(4, 8), rand(7)
    assert_same(module(*inputs), function(*inputs))


@on_each_device
@pytest.mark.parametrize("view", [lambda x: x[:, :32], lambda x: x[:, 1:33], lambda x: x[:32].t(), lambda x: x[:, ::2]])
def test_strided_inputs_are_read_in_place_and_results_keep_their_layout(device, view):
    x, weight = view(rand(40, 64, device=device)), rand(32, device=device)
    module, _ = fusible.rewrite(trace(rms_norm, x, weight))
    assert set(calls(module)) <= {REGION, "aten.permute.default"}
    got, want = module(x, weight), rms_norm(x, weight)
    assert_same(got, want)
    assert got.stride() == want.stride()


def test_column_major_scales_are_written_by_the_kernel():
    def function(x):
        groups = x.unflatten(-1, (-1, 64))
        scale = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
        codes = (groups / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
        return codes.flatten(-2), scale.squeeze(-1).t().contiguous().t()

    x = rand(6, 256)
    module, _ = check(function, x)
    assert module(x)[1].stride() == (1, 6)
    assert not any("clone" in name or "copy" in name for name in targets(module))


def test_a_result_is_not_copied_for_the_form_of_its_symbolic_strides():
    def function(x):
        groups = x.unflatten(-1, (-1, 64))
        scale = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
        return (groups / scale).clamp(-448, 448).to(torch.float8_e4m3fn).flatten(-2)

    module, _ = check(function, rand(6, 256), tracing={"dynamic": True})
    assert not any("copy" in name for name in targets(module))


def test_a_value_that_is_read_in_two_layouts_has_both():
    x = rand(8, 4).t()
    module, _ = check(lambda x: (y := F.silu(x), y.contiguous().view(-1), y.contiguous()), x)
    assert [result.stride() for result in module(x)] == [(1, 4), (1,), (8, 1)]


def test_equal_outputs_do_not_come_to_share_memory(write):
    rules = write("mine.fuse", "rule twice { match y = -(-x) rewrite y -> x }")
    x = rand(4, 8)
    module, report = check(lambda x: (F.silu(x), F.silu(x), x.neg().neg()), x, patterns=[rules])
    assert counts(report) == {"activation": 1, "twice": 1}
    assert len({result.data_ptr() for result in (x, *module(x))}) == 4


@pytest.mark.parametrize("tracing", [IN_PLACE, {}], ids=["in_place", "functional"])
@pytest.mark.parametrize("view", [lambda x: x, torch.t], ids=["whole", "view"])
def test_an_input_is_read_before_it_is_overwritten(write, tracing, view):
    def swap(a, b):
        old = view(a.neg().neg())
        a.copy_(b)
        b.copy_(old)
        return a.new_ones(1)

    def swap_at_the_end(a, b):
        old = view(a.neg().neg())
        a.copy_(b + 1)
        b.copy_(old)
        return old

    rules = write("mine.fuse", "rule twice { match y = -(-x) rewrite y -> x }")
    check(swap, rand(4, 4), rand(4, 4), patterns=[rules], tracing=tracing)
    _, report = check(swap_at_the_end, rand(4, 4), rand(4, 4), patterns=[rules], tracing=tracing)
    assert counts(report)["twice"] == 1


def test_a_reader_of_raw_strides_still_finds_its_elements():
    def function(x):
        return F.silu(x)[1:].as_strided((2, 3), (8, 1), 3) + 1

    check(function, rand(4, 8), tracing=IN_PLACE)


@pytest.mark.parametrize("tracing", [IN_PLACE, {}], ids=["in_place", "functional"])
def test_nothing_moves_across_a_mutation(tracing):
    def function(x):
        y = torch.sigmoid(x)
        x.add_(1)
        return x * y

    _, report = check(function, rand(4, 8), tracing=tracing)
    assert report["matches"] == []


def mutated_through_a_view(x):
    y = torch.sigmoid(x)
    x[0].zero_()
    return x * y


def copied_before_the_mutation(x):
    old = x.clone()
    x.mul_(2)
    return F.silu(old), F.silu(x)


def one_of_two_equal_results_mutated(x):
    a, b = F.silu(x), F.silu(x)
    a.add_(1)
    return a, F.gelu(b)


def viewed_before_the_mutation(x):
    y = F.silu(x)
    flat = y.view(-1)
    y.add_(1)
    return F.gelu(flat)


def part_mutated(x):
    y = F.silu(x)
    low, _ = y.chunk(2, -1)
    low.zero_()
    return silu_mul(y)


@pytest.mark.parametrize("tracing", [IN_PLACE, {}], ids=["in_place", "functional"])
@pytest.mark.parametrize(
    "function",
    [
        mutated_through_a_view,
        copied_before_the_mutation,
        one_of_two_equal_results_mutated,
        viewed_before_the_mutation,
        part_mutated,
    ],
)
def test_aliases_of_mutated_memory_stay_right(function, tracing):
    check(function, rand(4, 8), tracing=tracing)


def test_random_numbers_are_drawn_in_the_same_order():
    def function(x):
        return F.silu(x + torch.rand_like(x)) * torch.rand_like(x)

    x = rand(4, 8)
    module, report = fusible.rewrite(trace(function, x, decomposed=False))
    assert report["matches"]
    results = []
    for each in (module, function):
        torch.manual_seed(1)
        results.append(each(x))
    assert_same(*results)


@on_each_device
def test_a_cache_is_written_in_place(device):
    def function(keys, cos, sin, cache, slots):
        low, high = keys.chunk(2, -1)
        cache[slots] = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
        return cos + 1

    floats = [rand(*shape, device=device) for shape in [(3, 2, 16), (3, 1, 8), (3, 1, 8), (10, 2, 16)]]
    module, report = check(function, *floats, torch.tensor([7, 0, 4], device=device))
    assert len(report["matches"]) == 1
    assert "fusible.region.update" in targets(module)
    assert not any("clone" in name or "index_put" in name for name in targets(module))


def test_a_rewrite_may_build_any_primitive(write):
    rules = write(
        "mine.fuse",
        """
        rule spelled_out {
          match y = tanh(x: [t, n])
          rewrite {
            turned = transpose(slice(transpose(x), axis=0, step=-1))
            back = gather(turned, n - 1 - iota(n, i64), axis=1)
            rest = slice(pad(back, axis=1, before=0, after=3), axis=1, start=1, stop=n)
            wide = concat([slice(back, axis=1, stop=1), rest], axis=1)
            y -> cast(2 * sigmoid(2 * cast(wide, f64)) - 1, f32) + 0 * sum(x, axis=1) + full([t, n], 0.0, f32)
          }
        }""",
    )
    module, report = fusible.rewrite(trace(torch.tanh, rand(4, 8), dynamic=True), patterns=rules, standard_rules=False)
    assert counts(report) == {"spelled_out": 1}
    x = rand(6, 5)
    torch.testing.assert_close(module(x), x.tanh())


@pytest.mark.parametrize(
    "function", [lambda x, half: torch.nn.functional.silu(x) * half, torch.mul], ids=["in_a_region", "alone"]
)
def test_a_rule_may_rewrite_the_cast_by_which_an_operator_promotes(write, function):
    rules = write("mine.fuse", "rule via { match y = cast(x: f16, f32) rewrite y -> cast(cast(x, bf16), f32) }")
    x, half = torch.randn(4, 8), torch.randn(4, 8).half()
    module, _ = fusible.rewrite(trace(function, x, half), patterns=rules)
    assert_same(module(x, half), function(x, half.bfloat16()))


def test_an_exported_program_takes_an_empty_batch():
    norm = torch.nn.RMSNorm(8)
    program = torch.export.export(norm, (torch.randn(3, 8),), dynamic_shapes=({0: torch.export.Dim("batch")},))
    module, report = fusible.rewrite(program)
    assert counts(report) == {"rms_norm": 1}
    for x in torch.randn(0, 8), torch.randn(1, 8):
        assert_same(module(x), norm(x))


def test_an_exported_program_and_a_plain_module_are_taken():
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.RMSNorm(16), torch.nn.GELU(), torch.nn.LayerNorm(16))
    x = rand(4, 8)
    for arguments in [(torch.export.export(model, (x,)),), (model, (x,))]:
        module, report = fusible.rewrite(*arguments)
        assert counts(report) == {"rms_norm": 1, "activation": 1, "layer_norm": 1}
        assert_same(module(x), model(x))


def test_a_graph_without_example_values_asks_for_inputs():
    with pytest.raises(fusible.Error, match="pass example_inputs"):
        fusible.rewrite(torch.fx.symbolic_trace(torch.nn.SiLU()))


def test_a_standard_rule_leaves_products_to_pytorch_and_a_users_rule_does_not(write):
    inputs = rand(4, 8), rand(8, 8), rand(4, 8)
    _, report = check(lambda a, b, c: (a @ b + c).relu(), *inputs)
    assert report["matches"] == []
    assert {each["reason"] for each in report["declined"]} == {
        "the vendor's matrix product should be faster on the CPU"
    }
    rules = write("mine.fuse", "rule mine { match y = relu(matmul(a, b) + c) fuse }")
    assert counts(check(lambda a, b, c: (a @ b + c).relu(), *inputs, patterns=rules)[1]) == {"mine": 1}


def test_why_points_at_the_line_of_python():
    class Norm(torch.nn.Module):
        def forward(self, x, weight):
            spread = x.square().mean(0, keepdim=True)  # the wrong axis
            return x * torch.rsqrt(spread + 1e-6) * weight

    answer = fusible.why(torch.export.export(Norm(), (rand(8, 8), rand(8))), rule="rms_norm")
    assert answer.explanations[0]["cause"] == "axis"
    assert f"test_fx.py:{Norm.forward.__code__.co_firstlineno + 1}" in str(answer)


def test_inductors_online_softmax_is_opened():
    from torch._inductor.inductor_prims import prepare_softmax_online

    def function(x):
        peak, total = prepare_softmax_online(x * 0.5, -1)
        return (x * 0.5 - peak).exp() / total

    module, report = check(function, rand(4, 16))
    assert counts(report) == {"masked_softmax": 1}
    assert calls(module) == [REGION]


@pytest.mark.parametrize("shape", [(0, 32), (2, 0, 32), (1, 32), (32,)])
def test_empty_and_lone_rows(shape):
    check(lambda x, w: silu_mul(rms_norm(x, w)), rand(*shape), rand(32))


def test_sizes_that_depend_on_data():
    def function(x, weight):
        return silu_mul(rms_norm(x[x[:, 0] > 0], weight))

    weight = rand(32)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = without_inductor()(function)
        for x in (rand(9, 32), -rand(9, 32).abs()):
            assert_same(compiled(x, weight), function(x, weight))
    assert counts(fusible.torch.last_report()) == {"rms_norm": 1, "gated_activation": 1}


def test_the_branches_of_a_condition_are_fused():
    def function(x, flag):
        return torch.cond(flag, F.silu, F.gelu, (x,))

    compiled, x = torch.compile(function, backend="fusible", fullgraph=True), rand(4, 8)
    for flag in (True, False):
        assert_same(compiled(x, torch.tensor(flag)), F.silu(x) if flag else F.gelu(x))
    assert sum(counts(report)["activation"] for report in fusible.torch.reports()) == 2
