"""The vLLM plug-in, as far as it needs no vLLM. tests/vllm has the rest."""

import functools
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import vllm_operators as reference
from torch_helpers import assert_same, on_each_device

import fusible
from fusible.vllm import _calls, _ir, _kernels, _setting

FN = torch.float8_e4m3fn


def choose(setting):
    return _kernels.choose(_setting.parse(setting, _kernels.TOKEN_AXES))


def layer(name, **attributes):
    (found,) = (it for it in _calls.LAYERS if it.path.endswith(f".{name}"))
    return functools.partial(found.forward, SimpleNamespace(**attributes))


def test_it_is_off_unless_asked_for(child_environment):
    script = """
import importlib.metadata, sys
importlib.metadata.entry_points(group="vllm.general_plugins")["fusible"].load()()
assert not {"torch", "vllm"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], env=child_environment | {"FUSIBLE_VLLM": "0"}, check=True)


def test_the_setting_names_ops_and_later_items_win(tmp_path):
    known = ["rms_norm", "gelu", "relu2"]
    assert _setting.parse("1", known) == dict.fromkeys(known)
    assert _setting.parse(f"gelu={tmp_path}/a:b.fuse:mine, all,-relu2", known) == {
        "rms_norm": None,
        "gelu": (tmp_path / "a:b.fuse", "mine"),
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rms_nrom", "there is no op 'rms_nrom'; did you mean 'rms_norm'"),
        ("gelu=mine", "should have the form gelu=FILE:OP"),
        ("gelu={folder}/absent.fuse:mine", "absent.fuse"),
        ("gelu={folder}/mine.fuse:other", "mine.fuse defines no op 'other'"),
        ("rms_norm={folder}/mine.fuse:mine", r"must take the arguments of rms_norm\(x, weight, eps\)"),
        ("silu_and_mul={folder}/mine.fuse:mine", r"gives f32\[n0, 8\], but silu_and_mul gives f32\[n0, 4\]"),
    ],
)
def test_a_bad_setting_is_an_error_that_says_why(write, setting, message):
    folder = write("mine.fuse", "op mine(x) = exp(x)").parent
    with pytest.raises(fusible.Error, match=message):
        choose(setting.format(folder=folder))
        layer("SiluAndMul")(torch.randn(2, 8))


def test_a_users_op_stands_in_and_its_text_is_in_the_digest(write):
    x = torch.randn(3, 8).bfloat16()
    digests = {choose("silu_and_mul")}
    for factor in (2, 3):
        file = write(f"mine{factor}.fuse", f"op mine(x) {{ a, b = split(cast(x, f32)) return {factor} * a * b }}")
        digests.add(choose(f"silu_and_mul={file}:mine"))
        assert_same(layer("SiluAndMul")(x), factor * x[:, :4] * x[:, 4:])
    assert len(digests) == 3 and fusible.vllm.taken() == ["silu_and_mul"] and layer("GELU")(x) is None


@pytest.fixture
def fake_vllm(monkeypatch):
    """All that the plug-in touches, in a release that has one IR operator and two layers."""

    class CustomOp(torch.nn.Module):
        @staticmethod
        def register_oot(replacement, name):
            replacement.name, fake.op_registry_oot[name] = name, replacement

    class SiluAndMul(CustomOp):
        def __init__(self, compile_native=True):
            super().__init__()

    class GELU(CustomOp):
        def __init__(self, of_a_later_release=1.0): ...

    fake = mock.MagicMock(CustomOp=CustomOp, SiluAndMul=SiluAndMul, GELU=GELU, op_registry_oot={})
    fake.IrOp.registry, fake.envs.environment_variables = {"rms_norm": mock.Mock()}, {}
    fake.current_platform.device_type = "cpu"
    fake.current_platform.get_default_ir_op_priority = lambda _: SimpleNamespace(rms_norm=["native"])
    modules = "envs ir.op logger model_executor.custom_op model_executor.layers.activation platforms".split()
    for name in ["vllm", *(f"vllm.{it}" for it in modules)]:
        monkeypatch.setitem(sys.modules, name, fake)
    monkeypatch.setenv("FUSIBLE_VLLM_LOGGED", "")
    yield fake
    del sys.modules["fusible.vllm._plugin"]


def test_it_logs_once_when_vllm_is_configured_and_leaves_a_layer_that_has_changed(fake_vllm, monkeypatch):
    monkeypatch.setenv("FUSIBLE_VLLM", "rms_norm,silu_and_mul,gelu")
    fusible.vllm.register()
    logger = fake_vllm.init_logger()
    assert not logger.mock_calls  # vLLM would drop it
    for _ in range(2):
        assert fake_vllm.current_platform.get_default_ir_op_priority(None).rms_norm == ["fusible", "native"]
    logger.info.assert_called_once_with(mock.ANY, "rms_norm, silu_and_mul")
    logger.warning.assert_called_once_with(mock.ANY, "its GELU, which has the unknown parameter 'of_a_later_release'")
    assert [*fake_vllm.op_registry_oot, *fake_vllm.envs.environment_variables] == ["SiluAndMul", "FUSIBLE_VLLM"]
    assert_same(fake_vllm.op_registry_oot["SiluAndMul"]()(x := torch.randn(2, 8)), reference.swiglu(x))


def test_the_rope_of_the_ir_takes_more_positions_than_tokens():
    choose("all")
    query, table = torch.randn(3, 32), torch.randn(9, 16)
    arguments = torch.arange(9), query, 16, table, True
    assert _ir.IMPLEMENTATIONS[_ir.rotary_embedding_query_only](*arguments)
    assert_same(_ir.rotary_embedding_query_only(*arguments), reference.ir_rope(*arguments))


def rope_layer(table, is_custom_op):
    return layer("RotaryEmbedding", cos_sin_cache=table, head_size=16, is_neox_style=True, is_custom_op=is_custom_op)


@on_each_device
@pytest.mark.parametrize("is_custom_op", [False, True])
def test_rope_works_in_place_where_vllms_kernel_would_and_no_token_count_compiles(device, is_custom_op):
    choose("all")
    table = torch.randn(64, 8, device=device)
    for tokens in (2, 3, 8, 16, 32, 64):
        qkv, positions = torch.randn(tokens, 64, device=device), torch.randperm(64, device=device)[:tokens].clone()
        q, k, _ = qkv.split([32, 16, 16], -1)
        before, wanted = (q.clone(), k.clone()), [reference.rope(x, positions, 16, table, True) for x in (q, k)]
        assert_same(rope_layer(table, is_custom_op)(positions, q, k), wanted)
        assert_same((q, k), wanted if is_custom_op else before)
        if tokens == 2:
            first = fusible._core.kernel_count()
    assert fusible._core.kernel_count() == first


def test_dynamo_sees_one_region_for_any_token_count():
    choose("all")
    graphs = []
    gemma = layer("GemmaRMSNorm", weight=(weight := torch.randn(8)), variance_epsilon=0.5)
    compiled = torch.compile(gemma, backend=lambda module, _: graphs.append(module) or module, fullgraph=True)
    for tokens in (3, 8):
        x, residual = torch.randn(tokens, 8), torch.randn(tokens, 8)
        for each in (x, residual):
            torch._dynamo.mark_dynamic(each, 0)
        assert_same(compiled(x, residual), (F.rms_norm(x + residual, [8], weight + 1, 0.5), x + residual))
    (module,) = graphs
    assert sum(node.target is torch.ops.fusible.region.default for node in module.graph.nodes) == 1


@on_each_device
@pytest.mark.parametrize(("by_column", "for_tma", "strides"), [(0, 0, (2, 1)), (1, 0, (1, 5)), (1, 1, (1, 8))])
def test_scales_of_groups_lie_as_the_product_wants_them(device, by_column, for_tma, strides):
    choose("all")
    fixed = {"static": False, "num_token_padding": None, "packs_scales": False, "use_ue8m0": False, "fp8_dtype": FN}
    layout = {"is_group_quant": True, "group_size": 16, "column_major_scales": by_column, "tma_aligned_scales": for_tma}
    codes, scales = layer("QuantFP8", **fixed, **layout)(x := torch.randn(5, 32, device=device))
    assert_same((codes, scales), reference.grouped(x, 16, FN))
    assert scales.stride() == strides
