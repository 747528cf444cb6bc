"""Stand-ins for vLLM's operators: their schemas, computed by plain PyTorch."""

import functools

import torch
import torch.nn.functional as F

STAND_INS = {}  # by schema


def operator(schema):
    return lambda function: STAND_INS.setdefault(schema, function)


def register():
    """Those that are new since the last call."""
    for schema, function in STAND_INS.items():
        namespace, _, signature = schema.partition("::")
        name, library = signature.partition("(")[0], _library(namespace)
        if hasattr(getattr(torch.ops, namespace), name):
            continue
        library.define(signature)
        library.impl(name, function, "CompositeExplicitAutograd")
        if signature.endswith("()"):
            torch.library.register_fake(f"{namespace}::{name}", lambda *_, **__: None, lib=library)


@functools.cache
def _library(namespace):
    return torch.library.Library(namespace, "FRAGMENT")


def unit(x, eps):
    return x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)


def norm(x, weight, eps):
    return unit(x, eps).to(x.dtype) if weight is None else unit(x, eps).to(weight.dtype) * weight


def swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


def top(dtype):
    return 224.0 if dtype == torch.float8_e4m3fnuz else 448.0


def encode(x, dtype):
    return x.clamp(-top(dtype), top(dtype)).to(dtype)


def quantize(x, size, dtype, to_scale):
    """Codes and scales for groups of `size`, where `to_scale` takes each group's peak."""
    groups = x.float().unflatten(-1, (-1, size))
    scale = to_scale(groups.abs().amax(-1, keepdim=True))
    return encode(groups / scale, dtype).flatten(-2), scale.squeeze(-1)


def dynamic(x, size, dtype, bound=None):
    limit = torch.inf if bound is None else bound
    return quantize(x, size, dtype, lambda peak: (peak.clamp(max=limit) / top(dtype)).clamp(min=1 / (512 * top(dtype))))


def grouped(x, size, dtype=torch.float8_e4m3fnuz):
    return quantize(x, size, dtype, lambda peak: peak.clamp(min=1e-10) / top(dtype))


def rope(x, positions, size, table, is_neox):
    cos, sin = table[positions, None].float().chunk(2, -1)
    heads, width = x.float().reshape(len(positions), -1, size), table.shape[-1]
    places = torch.arange(width, device=x.device)
    first, second = places.chunk(2) if is_neox else (places[::2], places[1::2])
    a, b, turned = heads[..., first], heads[..., second], heads.clone()
    turned[..., first], turned[..., second] = a * cos - b * sin, b * cos + a * sin
    return turned.view(x.shape)


def nvfp4(x, factor):
    """Packed codes, and scales by the byte offsets that vLLM documents."""
    blocks = x.float().unflatten(-1, (-1, 16))
    scales = encode(blocks.abs().amax(-1, keepdim=True) / 6 * factor, torch.float8_e4m3fn)
    scaled = (blocks * (factor / scales.float())).flatten(-2)
    grid = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    tie_breaker = torch.tensor([0, 1e-9] * 4, dtype=torch.float64)
    nibbles = ((scaled.abs()[..., None] - grid).abs() + tie_breaker).argmin(-1) + 8 * scaled.signbit()
    m, k = torch.meshgrid(torch.arange(len(x)), torch.arange(blocks.shape[1]), indexing="ij")
    across = -(-x.shape[1] // 64)
    swizzled = torch.zeros(-(-len(x) // 128) * 128, 4 * across, dtype=torch.uint8)
    offsets = 512 * (m // 128 * across + k // 4) + 16 * (m % 32) + 4 * (m // 32 % 4) + k % 4
    swizzled.view(-1)[offsets] = scales.squeeze(-1).view(torch.uint8)
    return (nibbles[:, ::2] + 16 * nibbles[:, 1::2]).to(torch.uint8), swizzled.view(torch.int32)


def store(buffers, values):
    for buffer, value in zip(buffers, values, strict=True):
        if buffer is not None:
            buffer.copy_(value)


@operator("_C::rms_norm(Tensor! result, Tensor input, Tensor weight, float epsilon) -> ()")
def _(result, x, weight, eps):
    result.copy_(norm(x, weight, eps))


@operator("_C::fused_add_rms_norm(Tensor! input, Tensor! residual, Tensor weight, float epsilon) -> ()")
def _(x, residual, weight, eps):
    x.copy_(norm(residual.add_(x), weight, eps))


@operator("_C::silu_and_mul(Tensor! result, Tensor input) -> ()")
def _(result, x):
    result.copy_(swiglu(x))


@operator("_C::mul_and_silu(Tensor! out, Tensor input) -> ()")
def _(result, x):
    result.copy_(swiglu(x.roll(result.shape[-1], -1)))


@operator("_C::gelu_and_mul(Tensor! out, Tensor input) -> ()")
def _(result, x):
    result.copy_(F.gelu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1])


@operator("_C::gelu_tanh_and_mul(Tensor! out, Tensor input) -> ()")
def _(result, x):
    result.copy_(F.gelu(x.chunk(2, -1)[0], approximate="tanh") * x.chunk(2, -1)[1])


@operator("_C::fatrelu_and_mul(Tensor! out, Tensor input, float threshold) -> ()")
def _(result, x, threshold):
    result.copy_(F.threshold(x.chunk(2, -1)[0], threshold, 0) * x.chunk(2, -1)[1])


def clamped_gate(gate, up, limit, alpha, beta):
    gate = gate.clamp(max=limit)
    return gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + beta)


@operator("_C::silu_and_mul_with_clamp(Tensor! result, Tensor input, float limit, float alpha=1., float beta=0.) -> ()")
def _(result, x, limit, alpha=1.0, beta=0.0):
    result.copy_(clamped_gate(*x.chunk(2, -1), limit, alpha, beta))


@operator("_C::swigluoai_and_mul(Tensor! out, Tensor input, float alpha=1.702, float limit=7.0) -> ()")
def _(result, x, alpha=1.702, limit=7.0):
    result.copy_(clamped_gate(x[..., ::2], x[..., 1::2], limit, alpha, 1))


@operator("_C::situ_and_mul(Tensor! out, Tensor input, float beta=1.0, float linear_beta=-1.0) -> ()")
def _(result, x, beta=1.0, linear_beta=-1.0):
    gate, up = x.float().chunk(2, -1)
    up = up if linear_beta < 0 else linear_beta * (up / linear_beta).tanh()
    result.copy_(beta * (gate / beta).tanh() * gate.sigmoid() * up)


for name, activation in {
    "gelu_new": functools.partial(F.gelu, approximate="tanh"),
    "gelu_fast": functools.partial(F.gelu, approximate="tanh"),
    "gelu_quick": lambda x: x * (1.702 * x).sigmoid(),
    "relu_squared": lambda x: x.relu().square(),
}.items():
    operator(f"_C::{name}(Tensor! out, Tensor input) -> ()")(lambda out, x, f=activation: store([out], [f(x)]))


def sparse_geglu(x, multiplier, approximate="none"):
    gate, up = x.chunk(2, -1)
    cutoff = gate.mean(-1, keepdim=True) + gate.std(-1, correction=0, keepdim=True) * multiplier
    return F.gelu((gate - cutoff).relu(), approximate=approximate) * up


def ir_rope(positions, x, size, table, is_neox):
    return rope(x, positions[: len(x)] if positions.dim() == 1 else positions.flatten(), size, table, is_neox).to(
        x.dtype
    )


@operator(
    "_C::rotary_embedding_out(Tensor positions, Tensor query, Tensor? key, Tensor! query_out, Tensor!? key_out,"
    " int head_size, Tensor cos_sin_cache, bool is_neox) -> ()"
)
def _(positions, query, key, query_out, key_out, size, table, is_neox):
    store([query_out, key_out], [None if x is None else rope(x, positions, size, table, is_neox) for x in (query, key)])


@operator(
    "_C::rotary_embedding(Tensor positions, Tensor! query, Tensor!? key, int head_size, Tensor cos_sin_cache,"
    " bool is_neox, int rope_dim_offset=0, bool inverse=False) -> ()"
)
def _(positions, query, key, size, table, is_neox, offset=0, inverse=False):
    for x in [query] if key is None else [query, key]:
        x.copy_(rope(x, positions, size, table, is_neox))


@operator(
    "vllm::flashinfer_rotary_embedding(Tensor positions, Tensor! query, Tensor! key, SymInt head_size,"
    " Tensor cos_sin_cache, bool is_neox) -> ()"
)
def _(positions, query, key, size, table, is_neox):
    store([query, key], [rope(x, positions, size, table, is_neox) for x in (query, key)])


@operator(
    "_C::fused_qk_norm_rope(Tensor! qkv, int num_heads_q, int num_heads_k, int num_heads_v, int head_dim, float eps,"
    " Tensor q_weight, Tensor k_weight, Tensor? cos_sin_cache, bool is_neox, Tensor? position_ids) -> ()"
)
def _(qkv, q_heads, k_heads, v_heads, size, eps, q_weight, k_weight, table, is_neox, positions):
    q, k, _ = qkv.unflatten(-1, (-1, size)).split([q_heads, k_heads, v_heads], 1)
    store([q, k], [rope(unit(x, eps) * w, positions, size, table, is_neox) for x, w in [(q, q_weight), (k, k_weight)]])


@operator("_C::static_scaled_fp8_quant(Tensor! result, Tensor input, Tensor scale, int[]? group_shape=None) -> ()")
def _(result, x, scale, group_shape=None):
    result.copy_(encode(x.float() * (1 / (scale[:, None] if group_shape == [1, -1] else scale)), result.dtype))


@operator("_C::dynamic_scaled_fp8_quant(Tensor! result, Tensor input, Tensor! scale) -> ()")
def _(result, x, scale):
    result.copy_(encode(x.float() * (1 / scale.copy_(x.float().abs().max() / top(result.dtype))), result.dtype))


@operator("_C::dynamic_per_token_scaled_fp8_quant(Tensor! result, Tensor input, Tensor! scale, Tensor? scale_ub) -> ()")
def _(result, x, scale, bound):
    store([result, scale], dynamic(x, x.shape[-1], result.dtype, bound))


@operator(
    "_C::per_token_group_fp8_quant(Tensor input, Tensor! output_q, Tensor! output_s, int group_size, float eps,"
    " float fp8_min, float fp8_max, bool scale_ue8m0) -> ()"
)
def _(x, codes, scales, size, eps, least, most, ue8m0):
    def to_scale(peak):
        exact = peak.clamp(min=eps) / most
        return exact.clamp(min=1e-10).log2().ceil().exp2() if ue8m0 else exact

    store([codes, scales], quantize(x, size, codes.dtype, to_scale))


@operator(
    "_C::scaled_fp4_quant(Tensor! output, Tensor input, Tensor! output_scale, Tensor input_scale,"
    " bool is_sf_swizzled_layout) -> ()"
)
def _(codes, x, scales, factor, swizzled):
    store([codes, scales], nvfp4(x, factor))


@operator(
    "_C::rms_norm_static_fp8_quant(Tensor! result, Tensor input, Tensor weight, Tensor scale, float epsilon) -> ()"
)
def _(result, x, weight, scale, eps):
    result.copy_(encode(norm(x, weight, eps).float() / scale, result.dtype))


@operator(
    "_C::fused_add_rms_norm_static_fp8_quant(Tensor! result, Tensor input, Tensor! residual, Tensor weight,"
    " Tensor scale, float epsilon) -> ()"
)
def _(result, x, residual, weight, scale, eps):
    result.copy_(encode(norm(residual.add_(x), weight, eps).float() / scale, result.dtype))


@operator(
    "_C::rms_norm_per_block_quant(Tensor! result, Tensor input, Tensor weight, Tensor! scale, float epsilon,"
    " Tensor? scale_ub, Tensor!? residual, int group_size, bool is_scale_transposed) -> ()"
)
def block_quant(result, x, weight, scale, eps, bound, residual, size, transposed):
    total = x.float() + (0 if residual is None else residual.float())
    store([result, scale, residual], [*dynamic(norm(total, weight, eps), size, result.dtype, bound), total])


@operator(
    "_C::rms_norm_dynamic_per_token_quant(Tensor! result, Tensor input, Tensor weight, Tensor! scale, float epsilon,"
    " Tensor? scale_ub, Tensor!? residual) -> ()"
)
def _(result, x, weight, scale, eps, bound, residual):
    block_quant(result, x, weight, scale, eps, bound, residual, x.shape[-1], False)


@operator("_C::silu_and_mul_quant(Tensor! result, Tensor input, Tensor scale) -> ()")
def _(result, x, scale):
    result.copy_(encode(swiglu(x).float() / scale, result.dtype))


@operator(
    "_C::silu_and_mul_nvfp4_quant(Tensor! result, Tensor! result_block_scale, Tensor input,"
    " Tensor input_global_scale) -> ()"
)
def _(codes, scales, x, factor):
    store([codes, scales], nvfp4(swiglu(x.float()).to(x.dtype), factor))


@operator(
    "_C::silu_and_mul_per_block_quant(Tensor! out, Tensor input, Tensor! scales, int group_size, Tensor? scale_ub=None,"
    " bool is_scale_transposed=False) -> ()"
)
def _(codes, x, scales, size, bound=None, transposed=False):
    def to_scale(peak):
        return (peak / 448).clamp(max=torch.inf if bound is None else bound).clamp(min=1 / (512 * 448))

    store([codes, scales], quantize(swiglu(x.float()), size, codes.dtype, to_scale))


@operator(
    "vllm::unified_attention_with_output(Tensor query, Tensor key, Tensor value, Tensor! output, str layer_name,"
    " Tensor? output_scale=None, Tensor!? output_block_scale=None, Tensor? kv_cache_dummy_dep=None,"
    " Tensor? unquantized_query=None) -> ()"
)
def _(q, k, v, output, layer, scale=None, block_scale=None, dependency=None, wide_q=None):
    y = F.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v))).transpose(0, 1)
    output.copy_(y if scale is None else encode(y.float() / scale, output.dtype))


X, W, R, EPS = "Tensor x", "Tensor weight", "Tensor residual", "float variance_epsilon"
ROPE = "SymInt head_size, Tensor cos_sin_cache, bool is_neox"
TWO, THREE = "(Tensor, Tensor)", "(Tensor, Tensor, Tensor)"


def with_sum(codes_and_scale, x, residual):
    return codes_and_scale[0], x + residual, codes_and_scale[1]


PURE = {
    f"vllm_ir::rms_norm({X}, Tensor? weight, float epsilon, SymInt? variance_size=None,"
    " float of_a_later_release=1.0) -> Tensor":
        lambda x, w, eps, *_: norm(x, w, eps),
    f"vllm_ir::fused_add_rms_norm({X}, Tensor x_residual, Tensor? weight, float epsilon,"
    f" SymInt? variance_size=None) -> {TWO}":
        lambda x, r, w, eps, size=None: (norm(x.float() + r, w, eps), x + r),
    f'vllm_ir::gelu_and_mul_sparse({X}, float std_multiplier, str approximate="none") -> Tensor': sparse_geglu,
    f"vllm_ir::rotary_embedding(Tensor positions, Tensor query, Tensor key, {ROPE}) -> {TWO}":
        lambda p, q, k, *rest: (ir_rope(p, q, *rest), ir_rope(p, k, *rest)),
    f"vllm_ir::rotary_embedding_query_only(Tensor positions, Tensor query, {ROPE}) -> Tensor": ir_rope,
    f"vllm::rocm_aiter_rms_norm({X}, {W}, {EPS}) -> Tensor": norm,
    f"vllm::rocm_aiter_rmsnorm2d_fwd_with_add({X}, {R}, {W}, {EPS}) -> {TWO}":
        lambda x, r, w, eps: (norm(x.float() + r, w, eps), x + r),
    f"vllm::rocm_aiter_triton_add_rmsnorm_pad({X}, {W}, {EPS}, {R}, SymInt x_pad_to_multiple) -> {TWO}":
        lambda x, w, eps, r, m: (F.pad(norm(x.float() + r, w, eps), (0, -x.shape[-1] % m)), x + r),
    f"vllm::fused_mla_dual_rms_norm(Tensor x1, Tensor x1_weight, Tensor x2, Tensor x2_weight,"
    f" float x1_epsilon, float x2_epsilon) -> {TWO}":
        lambda a, wa, b, wb, ea, eb: (norm(a, wa, ea), norm(b, wb, eb)),
    f"vllm::rocm_aiter_per_token_quant({X}, ScalarType quant_dtype, Tensor? scale=None) -> {TWO}":
        lambda x, dtype, scale=None: dynamic(x, x.shape[-1], dtype),
    f"vllm::rocm_aiter_group_fp8_quant({X}, SymInt group_size, bool transpose_scale=False) -> {TWO}":
        lambda x, size, transposed=False: grouped(x, size),
    f"vllm::triton_per_token_group_quant_fp8({X}, SymInt group_size) -> {TWO}": grouped,
    f"vllm::rocm_aiter_act_mul_and_fp8_group_quant({X}, SymInt group_size) -> {TWO}":
        lambda x, size: grouped(swiglu(x.float()), size),
    f"vllm::rocm_aiter_rmsnorm_fused_dynamic_quant({X}, {W}, float epsilon, ScalarType quant_dtype) -> {TWO}":
        lambda x, w, eps, dtype: dynamic(unit(x, eps) * w, x.shape[-1], dtype),
    f"vllm::rocm_aiter_rmsnorm_fused_add_dynamic_quant({X}, {R}, {W}, float epsilon,"
    f" ScalarType quant_dtype) -> {THREE}":
        lambda x, r, w, eps, dtype: with_sum(dynamic(unit(x.float() + r, eps) * w, x.shape[-1], dtype), x, r),
    f"vllm::rocm_aiter_rmsnorm_fp8_group_quant({X}, {W}, {EPS}, SymInt group_size) -> {TWO}":
        lambda x, w, eps, size: grouped(unit(x, eps) * w, size),
    f"vllm::rocm_aiter_rmsnorm_with_add_fp8_group_quant({X}, {R}, {W}, {EPS}, SymInt group_size) -> {THREE}":
        lambda x, r, w, eps, size: with_sum(grouped(unit(x.float() + r, eps) * w, size), x, r),
    f"vllm::rocm_unquantized_gemm({X}, {W}, Tensor? bias=None) -> Tensor": F.linear,
    "vllm::unified_kv_cache_update(Tensor key, Tensor value, str layer_name) -> Tensor": lambda k, *_: k.new_empty(0),
    "vllm::fused_rope_and_unified_kv_cache_update(Tensor query, Tensor key, Tensor value, Tensor positions,"
    f" Tensor cos_sin_cache, bool is_neox, str layer_name) -> {THREE}":
        lambda q, k, v, p, t, neox, _: (q.new_empty(0), *(ir_rope(p, x, x.shape[-1], t, neox) for x in (q, k))),
    "vllm::all_reduce(Tensor tensor, str group_name) -> Tensor": lambda x, group: 2 * x,  # two ranks with equal data
    "vllm::reduce_scatter(Tensor tensor, SymInt dim, SymInt world_size, str group_name) -> Tensor":
        lambda x, dim, ranks, group: ranks * x.chunk(ranks, dim)[0],
    "vllm::all_gather(Tensor tensor, SymInt dim, SymInt world_size, str group_name) -> Tensor":
        lambda x, dim, ranks, group: torch.cat([x] * ranks, dim),
}  # fmt: skip

STAND_INS |= PURE
