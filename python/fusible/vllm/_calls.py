"""What each of vLLM's layers and IR operators asks of our kernels. A function gives None to leave a call to vLLM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusible.vllm._kernels import KERNELS

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_TMA_ROW_MULTIPLE = 4  # 16 bytes of f32 scales


def fits(name: str, x: Tensor, *alike: Tensor | None) -> bool:
    """Whether the op is taken, `x` has rows of floats, and the others have its shape."""
    if name not in KERNELS or x.dtype not in _FLOATS or x.dim() == 0:
        return False
    return all(it is None or (it.dim() == x.dim() and _may_agree(it.shape, x.shape)) for it in alike)


def _may_agree(a: Any, b: Any) -> bool:
    """Comparing symbolic sizes would tie them together in vLLM's graph. The kernel checks them."""
    return not any(statically_known_true(x != y) for x, y in zip(a, b, strict=False))


def run(name: str, x: Tensor, *arguments: Any) -> Any:
    return KERNELS[name](x, *arguments) if fits(name, x) else None


def fits_norm(name: str, x: Tensor, residual: Tensor | None, weight: Tensor | None) -> bool:
    return fits(name, x, residual) and (weight is None or weight.shape == x.shape[-1:])


def _gemma_norm(layer: Any, x: Tensor, residual: Tensor | None = None) -> Any:
    name, operands = ("gemma_rms_norm", [x]) if residual is None else ("gemma_fused_add_rms_norm", [x, residual])
    if not fits_norm(name, x, residual, layer.weight):
        return None
    return KERNELS[name](*operands, layer.weight.data, layer.variance_epsilon)


def _layer_norm(layer: Any, x: Tensor) -> Any:
    weight, bias = (None if it is None else it.data for it in (layer.weight, layer.bias))
    return run("layer_norm", x, weight, bias, layer.eps)


def _gated_norm(layer: Any, x: Tensor, z: Tensor | None = None) -> Any:
    if not fits_norm("rms_norm_gated", x, z, layer.weight) or layer.activation not in ("silu", "swish", "sigmoid"):
        return None
    group_size, is_sigmoid = layer.group_size or x.shape[-1], layer.activation == "sigmoid"
    return KERNELS["rms_norm_gated"](x, z, layer.weight.data, layer.eps, group_size, layer.norm_before_gate, is_sigmoid)


def fits_rope(positions: Tensor, query: Tensor, key: Tensor | None, table: Tensor) -> bool:
    name = "rotary_embedding_query_only" if key is None else "rotary_embedding"
    if not fits(name, query) or table.dim() != 2 or table.device != query.device or positions.dim() == 0:
        return False
    return all(
        it is None or (it.dim() > positions.dim() and _may_agree(positions.shape, it.shape)) for it in (query, key)
    )


def _rope(layer: Any, positions: Tensor, query: Tensor, key: Tensor | None = None) -> Any:
    if not fits_rope(positions, query, key, layer.cos_sin_cache):
        return None
    rest = layer.head_size, layer.cos_sin_cache, layer.is_neox_style
    rotated: Any
    if key is None:
        rotated = KERNELS["rotary_embedding_query_only"](positions, query, *rest), None
    else:
        rotated = KERNELS["rotary_embedding"](positions, query, key, *rest)
    # vLLM's own kernel works in place, and some models read their operands again rather than the results.
    if layer.is_custom_op and (not torch.compiler.is_compiling() or getattr(layer, "rope_is_inplace", True)):
        query.copy_(rotated[0])
        if key is not None:
            key.copy_(rotated[1])
    return rotated


def _applied_rope(layer: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    if x.dim() < 3 or cos.dim() != 2 or sin.dim() != 2 or not _may_agree(cos.shape[:1], x.shape[-3:]):
        return None
    return run("apply_rotary_emb", x, cos, sin, layer.is_neox_style)


def _quantiser_settings(layer: Any, platform: Any) -> dict[str, Any]:
    """From Blackwell on, DeepGEMM takes four scales to an i32."""
    packs = layer.use_ue8m0 and layer.use_deep_gemm_supported and platform.has_device_capability(100)
    return {"fp8_dtype": platform.fp8_dtype(), "packs_scales": packs}


def _quantise(
    layer: Any, x: Tensor, scale: Tensor | None = None, scale_ub: Tensor | None = None, use_triton: bool = False
) -> Any:
    padding = layer.num_token_padding
    if x.dim() != 2 or (padding is not None and not statically_known_true(x.shape[0] >= padding)):
        return None
    if scale is not None:
        is_one_scale = layer.static and statically_known_true(scale.numel() == 1) and scale.dtype == torch.float32
        codes = run("quant_fp8_static", x, scale, layer.fp8_dtype) if is_one_scale else None
        return None if codes is None else (codes, scale)
    if layer.static:
        return None
    if layer.is_group_quant:
        return _quantise_groups(layer, x)
    if layer.use_per_token_if_dynamic:
        return run("quant_fp8_per_token", x, scale_ub, layer.fp8_dtype)
    return run("quant_fp8_per_tensor", x, layer.fp8_dtype)


def _quantise_groups(layer: Any, x: Tensor) -> Any:
    if layer.packs_scales or x.shape[-1] % layer.group_size != 0:
        return None
    arguments = layer.group_size, layer.use_ue8m0, layer.fp8_dtype
    if not layer.column_major_scales:
        return run("quant_fp8_per_group", x, *arguments)
    results = run("quant_fp8_per_group_by_column", x, *arguments, _TMA_ROW_MULTIPLE if layer.tma_aligned_scales else 1)
    return results and (results[0], results[1][:, : x.shape[0]].t())


@dataclass(frozen=True)
class Layer:
    """A `CustomOp`."""

    path: str  # of its class, within `vllm.model_executor.layers`
    ops: str  # that it may run
    parameters: str  # of its constructor, whose meanings `forward` knows
    forward: Callable[..., Any]
    # Further attributes for `forward`, from the new layer and vLLM's platform. Dynamo could not trace their making.
    settings: Callable[[Any, Any], dict[str, Any]] = lambda layer, platform: {}


def _activation(class_name: str, op: str, parameters: str = "") -> Layer:
    """Each parameter is also an attribute of the layer, and an argument of the op."""
    names = parameters.split()

    def forward(layer: Any, x: Tensor) -> Any:
        return run(op, x, *[getattr(layer, name) for name in names])

    return Layer(f"activation.{class_name}", op, parameters, forward)


LAYERS = [
    Layer("layernorm.GemmaRMSNorm", "gemma_rms_norm gemma_fused_add_rms_norm", "hidden_size eps", _gemma_norm),
    Layer("layernorm.LayerNorm", "layer_norm", "hidden_size eps elementwise_affine bias", _layer_norm),
    Layer(
        "layernorm.RMSNormGated",
        "rms_norm_gated",
        "hidden_size eps group_size norm_before_gate activation",
        _gated_norm,
    ),
    _activation("SiluAndMul", "silu_and_mul"),
    _activation("MulAndSilu", "mul_and_silu"),
    _activation("GeluAndMul", "gelu_and_mul", "approximate"),
    _activation("FatreluAndMul", "fatrelu_and_mul", "threshold"),
    _activation("SiluAndMulWithClamp", "silu_and_mul_with_clamp", "swiglu_limit alpha beta"),
    _activation("SwigluOAIAndMul", "swigluoai_and_mul", "alpha limit"),
    _activation("SituAndMul", "situ_and_mul", "beta linear_beta"),
    _activation("SwigluStepAndMul", "swiglustep_and_mul", "limit"),
    _activation("GELU", "gelu"),
    _activation("GELUTanh", "gelu_tanh"),
    _activation("NewGELU", "gelu_tanh"),
    _activation("FastGELU", "gelu_tanh"),
    _activation("QuickGELU", "quick_gelu"),
    _activation("ReLUSquaredActivation", "relu2"),
    Layer(
        "activation.GeluAndMulSparse",
        "gelu_and_mul_sparse",
        "activation_sparsity approximate",
        lambda layer, x: run("gelu_and_mul_sparse", x, layer.deviations, layer.approximate),
        lambda layer, _: {"deviations": float(layer.std_multiplier)},
    ),
    Layer(
        "rotary_embedding.RotaryEmbedding",
        "rotary_embedding rotary_embedding_query_only",
        "head_size rotary_dim max_position_embeddings base is_neox_style init_cache",
        _rope,
        lambda layer, _: {"is_custom_op": layer._enforce_enable or layer.enabled()},
    ),
    Layer(
        "rotary_embedding.common.ApplyRotaryEmb", "apply_rotary_emb", "is_neox_style enable_fp32_compute", _applied_rope
    ),
    Layer(
        "quantization.input_quant_fp8.QuantFP8",
        "quant_fp8_static quant_fp8_per_tensor quant_fp8_per_token quant_fp8_per_group quant_fp8_per_group_by_column",
        "static group_shape num_token_padding column_major_scales tma_aligned_scales use_ue8m0",
        _quantise,
        _quantiser_settings,
    ),
]
