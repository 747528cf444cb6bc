"""Each layer and IR operator that the plug-in takes, against vLLM's own plain PyTorch form of it."""

import logging
import os

import pytest
import torch
import vllm.ir
from torch_helpers import assert_same, clones
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.ir.op import IrOp
from vllm.model_executor.custom_op import CustomOp
from vllm.model_executor.layers import activation, layernorm
from vllm.model_executor.layers.quantization.input_quant_fp8 import QuantFP8
from vllm.model_executor.layers.quantization.utils.quant_utils import GroupShape
from vllm.model_executor.layers.rotary_embedding import get_rope
from vllm.model_executor.layers.rotary_embedding.common import ApplyRotaryEmb

import fusible.vllm
from fusible.vllm._kernels import TOKEN_AXES

TOKENS, WIDTH = 5, 64
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 16}


@pytest.fixture(scope="module", autouse=True)
def plugin():
    """Gives what it logged."""
    records = []
    handler = logging.Handler()
    handler.emit = records.append
    logging.getLogger("vllm.fusible").addHandler(handler)
    logging.getLogger("vllm.fusible").setLevel(logging.INFO)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSIBLE_VLLM", "1")
        fusible.vllm.register()
        fusible.vllm.register()
    for _ in range(2):
        config = VllmConfig(compilation_config={"mode": 0, "custom_ops": ["all"]})
    del os.environ["FUSIBLE_VLLM_LOGGED"]
    with set_current_vllm_config(config), config.kernel_config.ir_op_priority.set_priority(), torch.no_grad():
        yield records


def rows(dtype, *shape):
    """Strided, as a part of a projection is."""
    *leading, width = shape or (TOKENS, WIDTH)
    return (2 * torch.randn(*leading, 2 * width)).to(dtype)[..., :width]


def one(dtype):
    return [rows(dtype)]


def two(dtype):
    return [rows(dtype), rows(dtype)]


def rope(dtype, **parameters):
    is_neox = parameters.pop("is_neox", True)
    return get_rope(16, 32, is_neox_style=is_neox, rope_parameters={"rope_theta": 100} | parameters, dtype=dtype)


def positions_query_key(dtype):
    return [torch.randint(32, (TOKENS,)), rows(dtype), rows(dtype, TOKENS, 2, 16)]


def class_of(module, name):
    if not issubclass(found := getattr(module, name, object), CustomOp):
        pytest.skip(f"this release has no such CustomOp as {name}")
    return found


def act(name, *arguments):
    return lambda _: class_of(activation, name)(*arguments), one


def norm(name, inputs, **options):
    return lambda _: class_of(layernorm, name)(WIDTH, 0.1, **options), inputs


def quant(static, group, *others, **options):
    return lambda _: QuantFP8(static, GroupShape(*group), **options), lambda dtype: [rows(dtype), *others]


CASES = {
    "gemma": norm("GemmaRMSNorm", one),
    "gemma_add": norm("GemmaRMSNorm", two),
    "layer_norm": norm("LayerNorm", one),
    "bare_layer_norm": norm("LayerNorm", one, elementwise_affine=False),
    "gate_then_norm": norm("RMSNormGated", two, group_size=16),
    "norm_then_gate": norm("RMSNormGated", two, norm_before_gate=True, activation="sigmoid"),
    "ungated": norm("RMSNormGated", one),
    **{
        name: act(name)
        for name in "SiluAndMul MulAndSilu GeluAndMul GELU GELUTanh NewGELU FastGELU QuickGELU SituAndMul".split()
    },
    "relu2": act("ReLUSquaredActivation"),
    "gelu_tanh_and_mul": act("GeluAndMul", "tanh"),
    "sparse": act("GeluAndMulSparse", 0.6, "tanh"),
    "fatrelu": act("FatreluAndMul", 0.5),
    "clamp": act("SiluAndMulWithClamp", 1.5, 1.25, 0.5),
    "oai": act("SwigluOAIAndMul", 1.702, 2.0),
    "step": act("SwigluStepAndMul", 1.5),
    "situ_capped": act("SituAndMul", 2.0, 1.5),
    "rope": (rope, positions_query_key),
    "rope_of_query": (rope, lambda dtype: positions_query_key(dtype)[:2]),
    "partial_rope": (lambda dtype: rope(dtype, partial_rotary_factor=0.5, is_neox=False), positions_query_key),
    "llama3_rope": (lambda dtype: rope(dtype, rope_type="llama3", **LLAMA3), positions_query_key),
    "applied_rope": (
        lambda _: ApplyRotaryEmb(is_neox_style=False),
        lambda dtype: [rows(dtype, 2, TOKENS, 3, 16), rows(dtype, TOKENS, 8), rows(dtype, TOKENS, 8)],
    ),
    "static": quant(True, (-1, -1), torch.tensor([0.01])),
    "per_tensor": quant(False, (-1, -1)),
    "per_token": quant(False, (1, -1)),
    "bounded": quant(False, (1, -1), None, torch.tensor([1.5])),
    "per_group": quant(False, (1, 16), use_ue8m0=False),
    "by_column": quant(False, (1, 16), column_major_scales=True, use_ue8m0=True),
}


def in_f32(layer, inputs):
    """vLLM's plain forms round after each step, and kernels only once."""
    wide = [it.float() if torch.is_tensor(it) and it.is_floating_point() else it for it in clones(inputs)]
    natives = {op: op._priority_impls for op in IrOp.registry.values()}
    for op in natives:
        op.set_default(["native"])
    try:
        return layer.forward_native(*wide)
    finally:
        for op, priority in natives.items():
            op._priority_impls = priority


def assert_equal_but_for_rounding(got, wanted, inputs):
    got, wanted = ([it for it in (x if isinstance(x, tuple) else [x]) if it is not None] for x in (got, wanted))
    dtype = next(it.dtype for it in inputs if it.is_floating_point())
    is_quantised = wanted[0].element_size() == 1
    assert_same(got, wanted if is_quantised else [it.to(dtype) for it in wanted])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("case", CASES)
def test_a_layer_computes_what_vllms_does(case, dtype, monkeypatch):
    torch.manual_seed(0)
    make, make_inputs = CASES[case]
    layer, inputs = make(dtype), make_inputs(dtype)
    for parameter in layer.parameters():
        parameter.normal_()
    wanted = in_f32(layer, inputs)
    if hasattr(layer, "cos_sin_cache"):
        layer.cos_sin_cache = layer.cos_sin_cache.to(dtype)
    monkeypatch.setattr(layer, "_forward_method", None)  # which a call that is left to vLLM would reach
    assert_equal_but_for_rounding(layer(*inputs), wanted, inputs)


IR_CASES = {
    "rms_norm": lambda dtype: [rows(dtype, TOKENS, 2, WIDTH), rows(dtype, WIDTH), 0.1],
    "fused_add_rms_norm": lambda dtype: [*two(dtype), None, 0.1],
    "gelu_and_mul_sparse": lambda dtype: [rows(dtype), 0.4],
    "rotary_embedding": lambda dtype: [torch.arange(9), *two(dtype), 16, rows(dtype, 9, 8), True],
    "rotary_embedding_query_only": lambda dtype: [torch.arange(TOKENS), rows(dtype), 16, rows(dtype, 9, 16), False],
}


@pytest.mark.parametrize("name", IrOp.registry)
def test_an_operator_of_the_ir_computes_what_vllms_does(name):
    op, arguments = getattr(vllm.ir.ops, name), IR_CASES[name](torch.float32)
    assert op.dispatch(*arguments).provider == "fusible"
    assert_same(op(*arguments), op.impls["native"].impl_fn(*arguments))


def test_a_call_whose_meaning_we_lack_is_left_to_vllm():
    x, scale = rows(torch.float32), torch.rand(TOKENS, 1) + 0.1
    assert vllm.ir.ops.rms_norm.dispatch(x, None, 0.1, 16).provider == "native"
    layer = QuantFP8(True, GroupShape.PER_TOKEN)
    assert_same(layer(x, scale), layer.forward_native(x, scale))


def test_a_layer_keeps_the_name_by_which_custom_ops_switches_it():
    assert type(layer := activation.SiluAndMul()) is not activation.SiluAndMul and layer.name == "silu_and_mul"


def test_it_logs_once_what_it_took(plugin):
    (record,) = plugin
    named = set(record.getMessage().partition(": ")[2].split(", "))
    assert set(TOKEN_AXES) - named <= {"layer_norm", "situ_and_mul"}  # which 0.25 has no layers for
    assert named <= set(TOKEN_AXES)
