"""dialects/vllm.fuse, and the pass as vLLM calls it."""

import re
import sys
import types

import pytest
import torch
import vllm_operators as reference
from torch._higher_order_ops.auto_functionalize import auto_functionalized
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch_helpers import assert_same, check, clones, counts, rms_norm, targets, trace

import fusible
from fusible.torch._graphs import TorchPipeline
from fusible.torch._primitives import run_unfused
from fusible.torch._schemas import mutated_names

reference.register()
C, vllm, ir = torch.ops._C, torch.ops.vllm, torch.ops.vllm_ir
FN, FNUZ = torch.float8_e4m3fn, torch.float8_e4m3fnuz
TOKENS, WIDTH, EPS = 5, 128, 3e-4


def inputs(dtype=torch.float32):
    x, residual, weight = (torch.randn(shape).to(dtype) for shape in [(TOKENS, WIDTH), (TOKENS, WIDTH), (WIDTH,)])
    return x, residual, weight, torch.tensor([0.02]), torch.randint(TOKENS, (TOKENS,))


def empty(width, dtype=torch.float32, rows=TOKENS):
    return torch.empty(rows, width, dtype=dtype)


def run(op, *arguments):
    """The arguments that the operator writes, after the call."""
    op(*arguments)
    return [
        given
        for given, it in zip(arguments, op.default._schema.arguments, strict=False)
        if it.alias_info and given is not None
    ]


CASES = {
    "rms_norm": lambda x, r, w, s, p: run(C.rms_norm, empty(128), x, w, EPS),
    "add_rms_norm": lambda x, r, w, s, p: run(C.fused_add_rms_norm, x, r, w, EPS),
    "ir_norms": lambda x, r, w, s, p: (ir.rms_norm(x, w, EPS), ir.fused_add_rms_norm(x, r, w, EPS)),
    "gates": lambda x, r, w, s, p: [
        run(op, empty(64), x) for op in (C.silu_and_mul, C.mul_and_silu, C.gelu_and_mul, C.gelu_tanh_and_mul)
    ],
    "other_gates": lambda x, r, w, s, p: [
        run(C.fatrelu_and_mul, empty(64), x, 0.3),
        run(C.silu_and_mul_with_clamp, empty(64), x, 0.8),
        run(C.silu_and_mul_with_clamp, empty(64), x, 0.8, 1.5, 0.5),
        run(C.swigluoai_and_mul, empty(64), x, 1.702, 0.9),
        run(C.situ_and_mul, empty(64), x, 2.0),
        run(C.situ_and_mul, empty(64), x, 2.0, 0.5),
        ir.gelu_and_mul_sparse(x, 0.7),
        ir.gelu_and_mul_sparse(x, 0.7, "tanh"),
    ],
    "activations": lambda x, r, w, s, p: [
        run(op, empty(128), x) for op in (C.gelu_new, C.gelu_fast, C.gelu_quick, C.relu_squared)
    ],
    "ir_rope": lambda x, r, w, s, p: (
        ir.rotary_embedding(p, x, r[:, :64], 32, r[:, :32], True),
        ir.rotary_embedding(p[None], x[None], r[None], 32, r[:, :16], False),
        ir.rotary_embedding_query_only(p, x[:3].view(3, 2, 64), 64, r[:, :64], True),
    ),
    "rope_out": lambda x, r, w, s, p: (
        run(C.rotary_embedding_out, p, x, r, empty(128), empty(128), 32, r[:, :32], True),
        run(C.rotary_embedding_out, p, x, None, empty(128), None, 32, r[:, :16], False),
    ),
    "rope": lambda x, r, w, s, p: run(C.rotary_embedding, p, x, r.cos(), 32, r[:, :32], True),
    "partial_interleaved_rope": lambda x, r, w, s, p: run(C.rotary_embedding, p, x, None, 32, r[:, :16], False),
    "flashinfer_rope": lambda x, r, w, s, p: run(vllm.flashinfer_rotary_embedding, p, x, r.cos(), 64, r[:, :64], False),
    "qk_norm_rope": lambda x, r, w, s, p: run(
        C.fused_qk_norm_rope, x, 2, 1, 1, 32, EPS, w[:32], w[-32:], r[:, :32], True, p
    ),
    "static": lambda x, r, w, s, p: [run(C.static_scaled_fp8_quant, empty(128, f8), x, s / 4) for f8 in (FN, FNUZ)],
    "static_per_row": lambda x, r, w, s, p: run(C.static_scaled_fp8_quant, empty(128, FN), x, w[:TOKENS], [1, -1]),
    "per_tensor": lambda x, r, w, s, p: run(C.dynamic_scaled_fp8_quant, empty(128, FN), x, torch.empty(1)),
    "per_token": lambda x, r, w, s, p: run(
        C.dynamic_per_token_scaled_fp8_quant, empty(128, FNUZ), x * 1e-3, empty(1), None
    ),
    "per_token_bounded": lambda x, r, w, s, p: run(
        C.dynamic_per_token_scaled_fp8_quant, empty(128, FN), x, empty(1), s
    ),
    "per_group": lambda x, r, w, s, p: [
        run(C.per_token_group_fp8_quant, x, empty(128, FN), empty(2), 64, 1e-10, -448, 448, two)
        for two in (False, True)
    ],
    "nvfp4": lambda x, r, w, s, p: run(
        C.scaled_fp4_quant, empty(64, torch.uint8), x, empty(2, torch.int32, 128), 1 / s, True
    ),
    "norm_static": lambda x, r, w, s, p: run(C.rms_norm_static_fp8_quant, empty(128, FN), x, w, s, EPS),
    "add_norm_static": lambda x, r, w, s, p: run(
        C.fused_add_rms_norm_static_fp8_quant, empty(128, FNUZ), x, r, w, s, EPS
    ),
    "norm_per_token": lambda x, r, w, s, p: run(
        C.rms_norm_dynamic_per_token_quant, empty(128, FN), x, w, empty(1), EPS, s, None
    ),
    "add_norm_per_block": lambda x, r, w, s, p: run(
        C.rms_norm_per_block_quant, empty(128, FN), x, w, empty(2), EPS, None, r, 64, False
    ),
    "gate_static": lambda x, r, w, s, p: run(C.silu_and_mul_quant, empty(64, FN), x, s),
    "gate_nvfp4": lambda x, r, w, s, p: run(
        C.silu_and_mul_nvfp4_quant, empty(32, torch.uint8), empty(1, torch.int32, 128), x, 1 / s
    ),
    "gate_per_block": lambda x, r, w, s, p: run(C.silu_and_mul_per_block_quant, empty(64, FN), x, empty(2), 32, s / 10),
    "aiter_norms": lambda x, r, w, s, p: (
        vllm.rocm_aiter_rms_norm(x, w, EPS),
        vllm.rocm_aiter_rmsnorm2d_fwd_with_add(x, r, w, EPS),
    ),
    "aiter_pad": lambda x, r, w, s, p: [vllm.rocm_aiter_triton_add_rmsnorm_pad(x, w, EPS, r, m) for m in (48, 64)],
    "aiter_dual_norm": lambda x, r, w, s, p: vllm.fused_mla_dual_rms_norm(x, w, r[:, :32], w[:32], EPS, 0.1),
    "aiter_per_token": lambda x, r, w, s, p: vllm.rocm_aiter_per_token_quant(x, FNUZ),
    "aiter_groups": lambda x, r, w, s, p: [
        op(x, 32)
        for op in (
            vllm.rocm_aiter_group_fp8_quant,
            vllm.triton_per_token_group_quant_fp8,
            vllm.rocm_aiter_act_mul_and_fp8_group_quant,
        )
    ],
    "aiter_norm_per_token": lambda x, r, w, s, p: (
        vllm.rocm_aiter_rmsnorm_fused_dynamic_quant(x, w, EPS, FN),
        vllm.rocm_aiter_rmsnorm_fused_add_dynamic_quant(x, r, w, EPS, FN),
    ),
    "aiter_norm_groups": lambda x, r, w, s, p: (
        vllm.rocm_aiter_rmsnorm_fp8_group_quant(x, w, EPS, 64),
        vllm.rocm_aiter_rmsnorm_with_add_fp8_group_quant(x, r, w, EPS, 64),
    ),
    "router": lambda x, r, w, s, p: vllm.rocm_unquantized_gemm(x, r, w[:TOKENS]),
}


@pytest.fixture(scope="module")
def pipeline():
    return TorchPipeline({})


@pytest.fixture(autouse=True)
def first_wrapper():
    """As vLLM configures it."""
    with torch._inductor.config.patch(enable_auto_functionalized_v2=False):
        yield


@pytest.mark.parametrize("case", CASES)
def test_each_meaning_is_what_the_operator_computes(pipeline, case):
    def function(*given):
        return CASES[case](*clones(given))

    given = inputs()
    graph = pipeline.read(trace(function, *given).graph).graph
    assert not any("::" in node.op for node in graph.nodes()), str(graph)
    assert_same(run_unfused(graph, given, {}, torch.device("cpu")), function(*given))


def custom_norm(x, residual, weight, eps):
    return run(C.fused_add_rms_norm, x.sin(), residual.sin(), weight, eps)


def native_norm(x, residual, weight, eps):
    total = x.sin().float() + residual.sin().float()
    return reference.norm(total, weight, eps), total.to(x.dtype)


def aiter_norm(x, residual, weight, eps):
    return vllm.rocm_aiter_rmsnorm2d_fwd_with_add(x.sin(), residual.sin(), weight, eps)


def custom_quantiser(x):
    return run(C.dynamic_per_token_scaled_fp8_quant, empty(WIDTH, FN), x, empty(1), None)


def native_quantiser(x):
    scale = (x.abs().max(-1)[0].unsqueeze(-1).float() / 448).clamp(min=1 / (512 * 448))
    return reference.encode(x.float() * scale.reciprocal(), FN), scale


@pytest.mark.parametrize("quantise", [custom_quantiser, native_quantiser])
@pytest.mark.parametrize("norm", [custom_norm, native_norm, aiter_norm])
def test_one_rule_fits_the_custom_and_the_native_forms_at_any_epsilon(norm, quantise):
    def function(x, residual, weight):
        normed, total = norm(x, residual, weight, EPS)
        return quantise(normed), total

    module, report = check(function, *inputs(torch.bfloat16)[:3])
    assert counts(report) == {"add_norm_quant": 1}
    assert {name for name in targets(module) if "getitem" not in name} <= {"aten.sin.default", "fusible.region.default"}


def test_a_group_quantiser_that_drops_nans_as_on_cuda_joins_its_norm():
    def function(x, weight):
        groups = rms_norm(x, weight).view(TOKENS, -1, 64)
        peaks = groups.abs().nan_to_num(nan=0.0, posinf=torch.inf).amax(-1, keepdim=True).float()
        scales = (peaks / 448).clamp(min=1 / (512 * 448))
        return reference.encode(groups / scales, FN).view(x.shape), scales.squeeze(-1)

    x, _, weight, _, _ = inputs(torch.bfloat16)
    assert counts(check(function, x, weight)[1]) == {"norm_quant": 1}


def test_a_rule_builds_the_rope_and_cache_write_that_returns_its_results():
    """As release 0.36 has it. Before, it wrote them in place."""

    def function(q, k, positions, table):
        q, k = (x.view(TOKENS, -1, 32) for x in ir.rotary_embedding(positions, q, k, 32, table, True))
        return q, k, vllm.unified_kv_cache_update(k, k.new_ones(k.shape), "layer")

    q, k, _, _, positions = inputs()
    _, report = check(function, q, k, positions, torch.randn(9, 32), set={"aiter_cache_write": True})
    assert counts(report) == {"vllm_rope_cache_write": 1}


@pytest.mark.parametrize("version_2", [False, True])
def test_norms_and_rope_on_slices_of_one_tensor_are_one_kernel(version_2):
    def function(qkv, table, weight, positions):
        q, k, v = qkv.split([64, 32, 32], -1)
        q, k = (
            run(C.rms_norm, torch.empty(x.shape), x, weight, EPS)[0].flatten(1)
            for x in (q.view(-1, 2, 32), k.view(-1, 1, 32))
        )
        return run(C.rotary_embedding, positions, q, k, 32, table, True), v + 1

    x, table, weight, _, positions = inputs()
    with torch._inductor.config.patch(enable_auto_functionalized_v2=version_2):
        module, report = check(function, x, table[:, :32].clone(), weight[:32].clone(), positions)
    assert counts(report) == {"qk_norm_rope": 1}
    assert not any("_C" in name for name in targets(module))


def in_place_as_vllm_does(module):
    """Its last pass calls each operator on the operands themselves, whoever else reads them."""
    module.graph.eliminate_dead_code()
    for call in module.graph.find_nodes(op="call_function", target=auto_functionalized):
        with module.graph.inserting_before(call):
            module.graph.call_function(call.args[0], kwargs=call.kwargs)
        for item in list(call.users):
            item.replace_all_uses_with(call.kwargs[mutated_names(call.args[0])[item.args[1] - 1]])
            module.graph.erase_node(item)
        module.graph.erase_node(call)
    module.recompile()
    return module


# Each is given two slices of one tensor, which has a third part.
ON_SLICES = {
    "rope": lambda a, b, w, p, t: C.rotary_embedding(p, a, b, 32, t, True),
    "flashinfer_rope": lambda a, b, w, p, t: vllm.flashinfer_rotary_embedding(p, a, b, 32, t, False),
    "add_rms_norm": lambda a, b, w, p, t: C.fused_add_rms_norm(a, b, w, EPS),
    "rms_norm": lambda a, b, w, p, t: C.rms_norm(a, b, w, EPS),
    "gate": lambda a, b, w, p, t: C.silu_and_mul(a[:, :32], b),
    "qk_norm_rope": lambda a, b, w, p, t: C.fused_qk_norm_rope(
        a, 2, 1, 1, 16, EPS, w[:16], w[-16:], t[:, :16], True, p
    ),
    "add_norm_static": lambda a, b, w, p, t: run(
        C.fused_add_rms_norm_static_fp8_quant, empty(64, FN), a, b, w, t[0, :1], EPS
    ),
    "add_norm_per_token": lambda a, b, w, p, t: run(
        C.rms_norm_dynamic_per_token_quant, empty(64, FN), a, w, empty(1), EPS, None, b
    ),
    "add_norm_per_block": lambda a, b, w, p, t: run(
        C.rms_norm_per_block_quant, empty(64, FN), a, w, empty(2), EPS, None, b, 32, False
    ),
}


@pytest.mark.parametrize("reads_both", [True, False])
@pytest.mark.parametrize("case", ON_SLICES)
def test_a_mutating_operator_that_a_region_takes_leaves_the_graph(case, reads_both):
    def function(x, weight, positions, table):
        a, b, rest = x.sin().split([64, 64, 32], -1)
        written = ON_SLICES[case](a, b, weight, positions, table) or []
        return [part.unflatten(1, (-1, 16)) for part in ([a, b, rest] if reads_both else [a, rest])], written

    given = torch.randn(TOKENS, 160), torch.randn(64), torch.arange(TOKENS), torch.randn(TOKENS, 32)
    module = trace(function, *given)
    fusible.torch.InductorPass()(module.graph)
    assert not any(node.target is auto_functionalized for node in module.graph.nodes)
    module.recompile()
    assert_same(module(*given), function(*given))


def test_a_region_that_moves_past_a_mutation_reads_the_earlier_value():
    def function(x, residual, weight):
        x, residual = x.sin(), residual.sin()
        gate = torch.nn.functional.silu(residual)
        C.fused_add_rms_norm(x, residual, weight, EPS)
        return gate * x, residual

    given = inputs()[:3]
    module = trace(function, *given)
    fusible.torch.InductorPass(disable=["add_rms_norm", "rms_norm", "rms_unit", "gated_norm"])(module.graph)
    assert counts(fusible.torch.last_report()) == {"gated_activation": 1}
    assert_same(in_place_as_vllm_does(module)(*given), function(*given))


def test_an_operator_that_a_rule_builds_does_not_change_the_callers_tensors(write):
    rules = write(
        "mine.fuse",
        """rule mine priority 10 {
          match { total = x + r  y = rms_norm(total, w, const eps) }
          rewrite { normed, sum = _C::fused_add_rms_norm(x, r, w, eps)  y -> normed  total -> sum }
        }""",
    )

    def function(x, residual, weight):
        total = x + residual
        return rms_norm(total, weight), total

    given = inputs()[:3]
    module, ours = trace(function, *given), clones(given)
    fusible.torch.InductorPass(patterns=rules, standard_rules=False)(module.graph)
    assert counts(fusible.torch.last_report()) == {"mine": 1}
    assert_same((in_place_as_vllm_does(module)(*ours), ours), (function(*given), given))


def test_the_rope_of_the_ir_is_one_kernel():
    def function(qkv, positions, table):
        q, k, v = qkv.split([64, 32, 32], -1)
        return *(x.view(len(x), -1, 32) for x in ir.rotary_embedding(positions, q, k, 32, table, True)), v + 1

    x, _, _, _, positions = inputs()
    _, report = check(function, x, positions, torch.randn(9, 32))
    assert counts(report) == {"qk_rope": 1}


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x, p, t: run(C.rotary_embedding, p, x, None, 32, t, True, 0, True), "no meaning for inverse=true"),
        (lambda x, p, t: run(C.rotary_embedding, p, x, None, 64, t, True, 32), "no meaning for rope_dim_offset=32"),
        (lambda x, p, t: vllm.rocm_aiter_group_fp8_quant(x, 32, True), "no meaning for transpose_scale=true"),
        (
            lambda x, p, t: run(C.fused_qk_norm_rope, x, 2, 1, 1, 32, EPS, t[0], t[1], None, True, None),
            "no meaning has a guard that holds",
        ),
        (lambda x, p, t: ir.rms_norm(x, None, EPS, None, 2.0), "no parameter for 'of_a_later_release'"),
    ],
)
def test_an_argument_with_no_meaning_keeps_the_operator_opaque_and_why_says_so(pipeline, call, reason):
    x, table, _, _, positions = inputs()
    module = trace(lambda x, p, t: call(x.sin(), p, t), x, positions, table[:, :32])
    assert any("::" in node.op for node in pipeline.read(module.graph).graph.nodes())
    assert re.search(f"stays opaque: .*{reason}", str(fusible.why(module)))


def test_a_rule_may_call_vllms_fused_kernel(write):
    rules = write(
        "mine.fuse",
        """rule mine priority 10 {
          match codes = quantize_static(rms_norm(x, w, const eps), scale)
          through cast
          rewrite codes -> _C::rms_norm_static_fp8_quant(x, w, scale, eps)
        }""",
    )

    def function(x, weight, scale):
        return run(
            C.static_scaled_fp8_quant,
            empty(WIDTH, FN),
            run(C.rms_norm, empty(WIDTH, x.dtype), x, weight, EPS)[0],
            scale,
        )

    x, _, weight, scale, _ = inputs(torch.bfloat16)
    module, _ = check(function, x, weight, scale, patterns=rules)
    assert [name for name in targets(module) if "_C" in name or "clone" in name] == [
        "_C.rms_norm_static_fp8_quant.default"
    ]


def test_a_layer_name_may_be_an_input_that_is_no_tensor(write):
    rules = write(
        "mine.fuse",
        """rule mine priority 10 {
          match y = vllm::unified_attention_with_output(q, k, v, name) * 2
          rewrite y -> vllm::unified_attention_with_output(q, k, v * 2, name)
        }""",
    )

    def function(q):
        return run(vllm.unified_attention_with_output, q, q, q, torch.empty_like(q), "layer")[0] * 2

    q = torch.randn(4, 2, 8)
    module = trace(function, q)
    (attention,) = (node for node in module.graph.nodes if "layer_name" in node.kwargs)
    with module.graph.inserting_after(next(iter(module.graph.nodes))):
        name = module.graph.placeholder("name")
    name.meta["val"] = "layer"
    attention.update_kwarg("layer_name", name)
    fusible.torch.InductorPass(patterns=rules)(module.graph)
    assert counts(fusible.torch.last_report()) == {"mine": 1}
    assert [user.kwargs["layer_name"] for user in name.users] == [name] and attention not in name.users


def test_collectives_that_a_rule_builds_are_vllms_own(write):
    rules = write(
        "mine.fuse",
        """option world_size = 1
        rule mine priority 10 {
          match y = rms_norm(all_reduce(x, group=g), w, eps)
          rewrite y -> all_gather(rms_norm(reduce_scatter(x, axis=0, group=g), w, eps), axis=0, group=g)
        }""",
    )
    x, weight = torch.randn(2, 32).repeat(2, 1), torch.randn(32)
    module, _ = check(
        lambda x, w: rms_norm(vllm.all_reduce(x, "tp:0"), w), x, weight, patterns=rules, set={"world_size": 2}
    )
    assert [name for name in targets(module) if "vllm" in name] == [
        "vllm.reduce_scatter.default",
        "vllm.all_gather.default",
    ]


@pytest.mark.parametrize("leading", [(), (1,)])
@pytest.mark.parametrize(("start", "end", "fires"), [(1, 256, True), (1, 257, False), (257, 8192, False)])
def test_guards_see_the_compile_range(write, leading, start, end, fires):
    rules = write("mine.fuse", "rule short priority 9 { match y = rms_norm(x: [t, _], w, eps) where t <= 256 fuse }")
    weight = torch.randn(32)
    module = trace(lambda x: rms_norm(x, weight), torch.randn(*leading, 300 if start > 1 else 4, 32), dynamic=True)
    ours = fusible.torch.InductorPass(patterns=[rules])
    assert ours.is_applicable_for_range(types.SimpleNamespace(start=start, end=end))
    ours(module.graph)
    assert ("short" in counts(fusible.torch.last_report())) == fires
    module.recompile()
    x = torch.randn(*leading, start, 32)
    assert_same(module(x), rms_norm(x, weight))


def test_the_pass_is_an_instance_of_vllms_class(monkeypatch):
    theirs = types.SimpleNamespace(InductorPass=type("InductorPass", (CustomGraphPass,), {}))
    monkeypatch.setitem(sys.modules, "vllm", types.ModuleType("vllm"))
    monkeypatch.setitem(sys.modules, "vllm.compilation.passes.inductor_pass", theirs)
    assert isinstance(fusible.torch.InductorPass(), theirs.InductorPass)
