"""Tiny models of five families, with random weights."""

import pytest
import torch
import transformers
from torch_helpers import needs_gpu, uses, without_inductor

import fusible

DECODER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}

# The configuration for one layer, and how often the report must name each op.
MODELS = {
    "llama": (DECODER, {"rms_norm": 3, "gated_activation": 1, "rope": 2}),
    "qwen3": (DECODER, {"rms_norm": 5, "gated_activation": 1, "rope": 2}),
    "gemma2": (DECODER, {"rms_norm": 5, "gated_activation": 1, "rope": 2}),
    "gpt2": ({"n_embd": 32, "n_head": 4, "bos_token_id": 0, "eos_token_id": 0}, {"layer_norm": 3, "gelu_tanh": 1}),
    "bert": ({"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}, {"layer_norm": 3, "gelu": 1}),
}


def build(name, device="cpu"):
    config = transformers.AutoConfig.for_model(name, vocab_size=64, num_hidden_layers=1, **MODELS[name][0])
    model = transformers.AutoModel.from_config(config).eval().to(device)
    for parameter in model.parameters():  # norms start as ones and zeros, which would hide a mix-up
        parameter.add_(torch.randn_like(parameter) * 0.1)
    return model


def check_model(name, model, compile, dynamic, assert_right):
    def forward(ids):
        return model(ids, use_cache=False).last_hidden_state

    compiled = compile(forward, dynamic=dynamic)
    for tokens in (7, 12) if dynamic else (7,):
        ids = torch.randint(64, (2, tokens), device=model.device)
        assert_right(compiled(ids), forward(ids), ids)
    (report,) = fusible.torch.reports()
    wanted = MODELS[name][1]
    if any(match["rule"] == "matmul_epilogue" for match in report["matches"]):  # which takes a GELU without naming it
        wanted = {op: count for op, count in wanted.items() if not op.startswith("gelu")}
    assert {op: uses(report)[op] for op in wanted} == wanted


def with_backend(function, dynamic):
    return torch.compile(function, backend="fusible", dynamic=dynamic, fullgraph=True)


def assert_close(got, want, _):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", MODELS)
def test_every_norm_and_gate_is_fused(name, dynamic):
    """Inductor's C++ takes long to compile, so on the CPU it is left to one of these."""
    compile = with_backend if (name, dynamic) == ("llama", True) else without_inductor()
    # Else later releases make an input of the `math.pi` in GPT-2's GELU.
    with torch._dynamo.config.patch(specialize_float=name == "gpt2"):
        check_model(name, build(name), compile, dynamic, assert_close)


@needs_gpu
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", MODELS)
def test_bf16_on_a_gpu_is_as_accurate_as_eager(name, dynamic):
    model, exact = build(name, "cuda").bfloat16(), build(name, "cuda")
    exact.load_state_dict(model.state_dict())

    def assert_right(got, eager, ids):
        want = exact(ids, use_cache=False).last_hidden_state
        assert (got.float() - want).norm() <= 2 * (eager.float() - want).norm()

    check_model(name, model, with_backend, dynamic, assert_right)


def test_decoding_with_a_static_cache():
    model = build("llama")
    model.set_attn_implementation("eager")
    caches = [transformers.StaticCache(model.config, max_cache_len=8) for _ in range(2)]

    def step(ids, cache):
        return model(ids, past_key_values=cache).last_hidden_state

    prompt, compiled = torch.randint(64, (1, 3)), without_inductor()(step)
    for cache in caches:
        step(prompt, cache)
    for ids in torch.randint(64, (2, 1, 1)):
        assert_close(compiled(ids, caches[0]), step(ids, caches[1]), ids)
    assert_close(caches[0].layers[0].keys, caches[1].layers[0].keys, None)
    assert {op: uses(fusible.torch.last_report())[op] for op in ("rope", "softmax")} == {"rope": 2, "softmax": 1}
