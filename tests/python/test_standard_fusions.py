"""The standard rules on plain PyTorch and on vLLM's operators."""

import re
import sys
import types

import pytest
import torch
import torch.distributed._symmetric_memory  # declares torch.ops.symm_mem
import torch.nn.functional as F
import vllm_operators as reference
from torch._inductor.utils import run_and_get_code
from torch.distributed._functional_collectives import all_reduce
from torch_helpers import assert_same, check, clones, counts, rms_norm, targets, trace, uses

import fusible

reference.register()
C, vllm = torch.ops._C, torch.ops.vllm
FP8, TOKENS, WIDTH = torch.float8_e4m3fn, 6, 128


def rand(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def written(op, *arguments):
    """The arguments that the operator writes, after the call."""
    op(*arguments)
    return [given for given, it in zip(arguments, op.default._schema.arguments, strict=False) if it.alias_info]


def computed(module):
    """The operators that are more than views."""
    views = ("getitem", "view", "reshape", "permute", "squeeze", "slice.", "split", "alias")
    return [name for name in targets(module) if not any(view in name for view in views)]


def codes_like(x):
    return torch.empty(x.shape, dtype=FP8)


def group_quant(x, is_power_of_two):
    scales = torch.empty(TOKENS, WIDTH // 64)
    return written(C.per_token_group_fp8_quant, x, codes_like(x), scales, 64, 1e-10, -448.0, 448.0, is_power_of_two)


def native_group_quant(x):
    groups = x.view(TOKENS, -1, 64)
    scale = groups.abs().max(-1, keepdim=True)[0].float() / 448
    scale = torch.exp2(torch.ceil(torch.log2(scale))).clamp(min=1 / (512 * 448))
    return (groups / scale).clamp(-448, 448).to(FP8).view(x.shape), scale.squeeze(-1)


def native_int8(x):
    scale = x.abs().amax(-1, keepdim=True).clamp(min=1e-5) / 127
    return (x / scale).round().clamp(-128, 127).to(torch.int8), scale


def nvfp4(x, scale):
    buffers = torch.empty(TOKENS, WIDTH // 2, dtype=torch.uint8), torch.empty(128, WIDTH // 64, dtype=torch.int32)
    return written(C.scaled_fp4_quant, buffers[0], x, buffers[1], scale, True)


QUANTISERS = {
    "static": lambda x, s: written(C.static_scaled_fp8_quant, codes_like(x), x, s),
    "bounded": lambda x, s: written(C.dynamic_per_token_scaled_fp8_quant, codes_like(x), x, torch.empty(TOKENS, 1), s),
    "group": lambda x, _: group_quant(x, False),
    "e8m0": lambda x, _: group_quant(x, True),
    "aiter": lambda x, _: vllm.rocm_aiter_group_fp8_quant(x, 64),
    "nvfp4": nvfp4,
    "native e8m0": lambda x, _: native_group_quant(x),
    "native int8": lambda x, _: native_int8(x),
}
PRODUCERS = {
    "norm_quant": lambda x, r, w: written(C.rms_norm, torch.empty_like(r), r, w, 3e-4)[0],
    "add_norm_quant": lambda x, r, w: rms_norm(x[:, :WIDTH] + r, 1 + w),
    "gated_activation_quant": lambda x, r, w: written(C.silu_and_mul, torch.empty_like(r), x)[0],
    "quantize": lambda x, r, w: r,
}


@pytest.mark.parametrize("quantiser", QUANTISERS)
@pytest.mark.parametrize("rule", PRODUCERS)
def test_each_quantiser_joins_what_is_before_it(rule, quantiser):
    inputs = rand(TOKENS, 2 * WIDTH), rand(TOKENS, WIDTH), rand(WIDTH), torch.tensor([2.0])
    module, report = check(lambda x, r, w, s: QUANTISERS[quantiser](PRODUCERS[rule](x, r, w), s), *inputs)
    assert counts(report) == {rule: 1}
    assert computed(module) == ["fusible.region.default"]


@pytest.mark.parametrize("rule", ["norm_quant", "gated_activation_quant"])
def test_fused_scales_are_still_powers_of_two_and_keep_their_floor(rule):
    x, r, w = rand(TOKENS, 2 * WIDTH), rand(TOKENS, WIDTH), rand(WIDTH)
    x[0] = r[0] = 0
    module, report = check(lambda *given: [group_quant(PRODUCERS[rule](*given), it) for it in (True, False)], x, r, w)
    (_, rounded), (_, exact) = module(x, r, w)
    assert set(rounded.frexp().mantissa.flatten().tolist()) == {0.5}
    assert exact[0].tolist() == pytest.approx([1e-10 / 448] * 2, rel=1e-6, abs=0)
    assert uses(report)["quantize"] == 2


def test_splits_along_different_axes_are_not_merged():
    def function(x):
        return F.silu(x.split([4, 4], 0)[0]) * x.split([4, 4], 1)[1].T

    assert counts(check(function, rand(8, 8))[1]) == {"gated_activation": 1}


def test_a_weight_of_another_type_is_read_as_it_is():
    def function(x, w, scale):
        return QUANTISERS["static"](rms_norm(x, w), scale)

    _, report = check(function, rand(TOKENS, WIDTH, dtype=torch.bfloat16), rand(WIDTH), torch.tensor([0.1]))
    assert counts(report) == {"norm_quant": 1}


@pytest.mark.parametrize(("width", "padded"), [(90, 128), (128, 128)])
def test_a_pad_adds_no_block_to_rows_that_fit(width, padded):
    def function(x, r, w):
        return vllm.rocm_aiter_triton_add_rmsnorm_pad(x, w, 1e-5, r, 64)

    inputs = rand(TOKENS, width), rand(TOKENS, width), rand(width)
    module, _ = check(function, *inputs)
    assert computed(module) == ["fusible.region.default"]
    assert module(*inputs)[0].shape == (TOKENS, padded)


def test_a_router_reads_the_padded_rows():
    def function(x, r, w, router, bias):
        y, total = vllm.rocm_aiter_rmsnorm2d_fwd_with_add(x, r, w, 1e-5)
        return F.pad(y, (0, 38)), total, F.linear(y, router, bias)

    module, report = check(function, rand(TOKENS, 90), rand(TOKENS, 90), rand(90), rand(8, 90), rand(8))
    assert counts(report) == {"router_reads_padded": 1, "norm_pad": 1}
    (region,) = (node for node in module.graph.nodes if "region" in str(node.target))
    assert [tuple(each.shape) for each in region.meta["val"]] == [(TOKENS, 90), (TOKENS, 128)]


def compiled_alike(function, *inputs):
    """Through Inductor, with a symbol for each token count. Gives the operators that the generated code calls."""
    ours, theirs = clones(inputs), clones(inputs)
    for tensor in ours:
        if len(tensor) == TOKENS:
            torch._dynamo.mark_dynamic(tensor, 0)
    results, (code,) = run_and_get_code(torch.compile(function, backend="fusible"), *ours)
    assert_same((results, ours), (function(*theirs), theirs))
    return re.findall(r"(?:= |^ +)torch\.ops\.(\w+\.\w+)", code.partition("def call(")[2], re.MULTILINE)


def test_scales_may_be_a_transposed_buffer():
    def function(x):
        codes, scales = codes_like(x), torch.empty(WIDTH // 64, x.shape[0]).permute(-1, -2)
        C.per_token_group_fp8_quant(x, codes, scales, 64, 1e-10, -448.0, 448.0, False)
        return codes, scales

    assert compiled_alike(function, rand(TOKENS, WIDTH)) == ["fusible.run_region"]


def test_norms_rope_and_cache_writes_are_one_kernel_at_any_token_count():
    def function(qkv, w, table, positions, slots, keys, values):
        def normed(x):
            y = x.new_empty(x.shape)
            C.rms_norm(y, x, w, 1e-6)
            return y.flatten(1)

        q, k, v = (part.unflatten(1, (-1, 16)) for part in qkv.split([32, 16, 16], -1))
        q, k = normed(q), normed(k)
        C.rotary_embedding(positions, q, k, 16, table, True)
        keys[slots], values[slots] = k.view(-1, 1, 16), v
        return q

    places = [torch.randperm(9)[:TOKENS].clone() for _ in range(2)]
    inputs = rand(TOKENS, 64), rand(16), rand(9, 16), *places, rand(9, 1, 16), rand(9, 1, 16)
    assert compiled_alike(function, *inputs) == ["fusible.region"]


def native_rope(heads, angles, is_neox):
    cos, sin = (half.unsqueeze(-2) for half in angles.chunk(2, -1))
    x, rest = heads[..., : angles.shape[-1]], heads[..., angles.shape[-1] :]
    a, b = x.chunk(2, -1) if is_neox else (x[..., ::2], x[..., 1::2])
    pairs = a * cos - b * sin, b * cos + a * sin
    turned = torch.cat(pairs, -1) if is_neox else torch.stack(pairs, -1).flatten(-2)
    return torch.cat([turned, rest], -1) if rest.numel() else turned


@pytest.mark.parametrize("is_neox", [True, False])
@pytest.mark.parametrize(("size", "turned"), [(80, 80), (64, 32)])
def test_heads_of_any_size_are_normed_and_turned_in_one_kernel(size, turned, is_neox):
    def function(qkv, w, table, positions):
        q, k, _ = qkv.view(TOKENS, -1, size).split([2, 1, 1], 1)
        return [native_rope(rms_norm(x, w), table.index_select(0, positions), is_neox) for x in (q, k)]

    module, report = check(function, rand(TOKENS, 4 * size), rand(size), rand(9, turned), torch.randint(9, (TOKENS,)))
    assert counts(report) == {"qk_norm_rope": 1}
    assert computed(module) == ["fusible.region.default"]


@pytest.mark.parametrize("is_supported", [True, False])
def test_attention_takes_the_scale_where_the_host_says_that_it_can(is_supported):
    def function(q, scale):
        (y,) = written(vllm.unified_attention_with_output, q, q, q, torch.empty_like(q), "layer")
        return QUANTISERS["static"](y.view(TOKENS, -1), scale)

    functions = {"attention_takes_output_scale": lambda layer: is_supported and layer == "layer"}
    _, report = check(
        function, rand(TOKENS, 2, 16), torch.tensor([0.125]), set={"attention_output_scale": True}, functions=functions
    )
    assert counts(report) == {"vllm_attention_quant" if is_supported else "quantize": 1}


@pytest.mark.parametrize(("top", "dtype"), [(3, torch.float32), (448, torch.bfloat16)], ids=["clamp", "type"])
def test_attention_takes_no_quantiser_that_differs_from_its_own(top, dtype):
    def function(q, scale):
        (y,) = written(vllm.unified_attention_with_output, q, q, q, torch.empty_like(q), "layer")
        return (y.view(TOKENS, -1).float() / scale).clamp(-top, top).to(torch.float8_e4m3fn)

    options = {"set": {"attention_output_scale": True}, "functions": {"attention_takes_output_scale": lambda _: True}}
    _, report = check(function, rand(TOKENS, 2, 16), torch.tensor([0.125], dtype=dtype), **options)
    assert counts(report) == {"quantize": 1}


def calls(module, name):
    """The arguments of each call of the operator, by name."""
    return [
        node.normalized_arguments(module, normalize_to_only_use_kwargs=True).kwargs
        for node in module.graph.nodes
        if name in str(node.target)
    ]


@pytest.fixture
def group():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    yield torch.distributed.group.WORLD.group_name
    torch.distributed.destroy_process_group()


def test_an_overlapped_reduce_scatter_is_a_sum(group):
    def function(x, up, down):
        return vllm.reduce_scatter(vllm.all_gather(x, 0, 2, group).mm(up).mm(down), 0, 2, group)

    module = trace(function, rand(4, 16), rand(16, 32), rand(32, 16))
    module, report = fusible.rewrite(module, set={"world_size": 2, "overlap_collectives": True})
    assert counts(report) == {"overlap_all_gather": 1, "overlap_reduce_scatter": 1}
    assert [call["reduce_op"] for call in calls(module, "fused_matmul_reduce_scatter")] == ["sum"]


def test_overlap_gets_pytorchs_name_for_vllms_group(group, monkeypatch):
    coordinator = types.SimpleNamespace(device_group=torch.distributed.group.WORLD)
    state = types.SimpleNamespace(_groups={"tp:0": lambda: coordinator})
    monkeypatch.setitem(sys.modules, "vllm.distributed.parallel_state", state)
    module = trace(lambda x, w: vllm.reduce_scatter(x.mm(w), 0, 2, "tp:0"), rand(4, 16), rand(16, 32))
    module, _ = fusible.rewrite(module, set={"world_size": 2, "overlap_collectives": True})
    assert [call["group_name"] for call in calls(module, "fused_matmul_reduce_scatter")] == [group]


def normed_sum(x, w):
    return F.layer_norm(all_reduce(x, "sum", torch.distributed.group.WORLD), w.shape, w)


def test_a_layer_norm_without_a_bias_is_sharded(group):
    _, report = fusible.rewrite(normed_sum, [rand(512, 8), rand(8)], set={"world_size": 2})
    assert counts(report) == {"shard_first_norm": 1, "layer_norm": 1}


def test_a_group_of_another_size_is_named(group):
    with pytest.raises(fusible.Error, match=f"the process group '{group}' has 2 ranks, but world_size is 4"):
        fusible.rewrite(normed_sum, [rand(512, 8), rand(8)], set={"world_size": 4})


def test_fp8_products_overlap_too(group):
    def function(x, y, up, down, s):
        wide = torch._scaled_mm(vllm.all_gather(x, 0, 2, group), up.T, s, s, out_dtype=torch.bfloat16)
        return wide, vllm.reduce_scatter(torch._scaled_mm(y, down.T, s, s, out_dtype=torch.bfloat16), 0, 2, group)

    codes = [rand(*shape, dtype=FP8) for shape in [(16, 16), (32, 32), (32, 16), (16, 32)]]
    module, report = fusible.rewrite(
        trace(function, *codes, torch.ones(())), set={"world_size": 2, "overlap_collectives": True}
    )
    assert counts(report) == {"overlap_scaled_all_gather": 1, "overlap_scaled_reduce_scatter": 1}
    assert [call["biases"] for call in calls(module, "fused_all_gather_scaled_matmul")] == [[None]]


@pytest.mark.parametrize("is_by_row", [False, True])
def test_an_overlapped_fp8_product_says_how_it_is_scaled(group, is_by_row):
    def function(y, down, s, t):
        return vllm.reduce_scatter(torch._scaled_mm(y, down.T, s, t, out_dtype=torch.bfloat16), 0, 2, group)

    scales = [torch.ones(shape if is_by_row else ()) for shape in [(32, 1), (1, 16)]]
    traced = trace(function, rand(32, 32, dtype=FP8), rand(16, 32, dtype=FP8), *scales)
    module, _ = fusible.rewrite(traced, set={"world_size": 2, "overlap_collectives": True})
    (call,) = calls(module, "fused_scaled_matmul_reduce_scatter")
    kinds = [value for name, value in call.items() if name.startswith("scaling_type")]
    assert call["A_scale"].meta["val"].shape == scales[0].shape and kinds in ([], [is_by_row] * 2)


@reference.operator(
    "vllm::flashinfer_trtllm_fused_allreduce_norm(Tensor! allreduce_in, Tensor! residual, Tensor rms_gamma,"
    " float rms_eps, SymInt world_rank, SymInt world_size, bool launch_with_pdl, bool trigger_completion_at_end,"
    " bool fp32_acc, SymInt max_token_num, SymInt pattern_code, Tensor!? norm_out=None, Tensor!? quant_out=None,"
    " Tensor!? scale_out=None, Tensor? scale_factor=None) -> ()"
)
def _(x, residual, w, eps, rank, ranks, pdl, trigger, wide, tokens, code, normed=None, codes=None, _=None, scale=None):
    total = ranks * x + residual
    y = reference.norm(total, w, eps)
    (residual if normed is None else x).copy_(total)
    if code == 2:
        codes.copy_(reference.encode(y.float() / scale, FP8))
    else:
        (x if normed is None else normed).copy_(y)


def test_each_result_of_flashinfers_operator_comes_from_its_own_buffer(write):
    reference.register()

    def function(x, y, z, w, scale):
        first = vllm.all_reduce(x, "tp")
        second = vllm.all_reduce(y, "tp") + first
        third = vllm.all_reduce(z, "tp") + second
        return rms_norm(first, w), rms_norm(second, w), QUANTISERS["static"](rms_norm(third, w), scale), third

    inputs = [rand(TOKENS, WIDTH, dtype=torch.float16) for _ in range(3)]
    settings = {"world_size": 2}
    anywhere = write("mine.fuse", "pipeline default { pass flashinfer when world_size > 1 { } }")
    _, report = check(function, *inputs, inputs[0][0].clone(), torch.tensor([0.125]), set=settings, patterns=anywhere)
    assert counts(report) == {"flashinfer_norm": 1, "flashinfer_add_norm": 1, "flashinfer_add_norm_quant": 1}
