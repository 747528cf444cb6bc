"""SmolLM2-135M in f32, with and without Fusible. Each run is a fresh vLLM, and takes a minute or two."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

OWN_LLAMA = {"architectures": ["OwnLlamaForCausalLM"]}
# Its 9 heads cannot be halved. Read as 18 of half the size, its weights make another model, which talks nonsense.
EVEN_HEADS = {"num_attention_heads": 18, "num_key_value_heads": 6, "head_dim": 32}
# vLLM compiles the first piece, the last, and one for all those between two attentions.
ALL_FUSED = {"rms_norm": 1, "add_rms_norm": 4, "qk_rope": 2, "gated_activation": 2}
TAKEN = ["rms_norm", "fused_add_rms_norm", "silu_and_mul", "rotary_embedding"]


@pytest.fixture(scope="module")
def generate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")

    def run(setting="", has_engine_process=False, **options):
        environment = os.environ | {
            "FUSIBLE_VLLM": setting,
            "VLLM_ENABLE_V1_MULTIPROCESSING": str(int(has_engine_process)),
            "VLLM_CACHE_ROOT": str(folder / "cache"),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
            "TORCHINDUCTOR_VEC_ISA_OK": "1",  # or it compiles a trial for each instruction set, in each run
        }
        command = [sys.executable, Path(__file__).with_name("generate.py"), json.dumps(options), folder / "found.json"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout[-20_000:]
        found = json.loads((folder / "found.json").read_text())
        assert set(found["listening"]) <= {"127.0.0.1", "::1"}
        return found | {"log": done.stdout}

    return run


@pytest.fixture(scope="module")
def check(generate):
    @functools.cache
    def without_fusible(**overrides):
        found = generate(enforce_eager=True, hf_overrides=overrides)
        assert [(it["kernels"], it["taken"]) for it in found["workers"]] == [(0, [])] and "Fusible" not in found["log"]
        assert overrides or found["text"][0].startswith(" Paris")
        return found

    def check(found, **overrides):
        wanted = without_fusible(**overrides)
        assert found["tokens"] == wanted["tokens"]
        assert found["logprobs"] == pytest.approx(wanted["logprobs"], abs=2e-4)
        assert all(worker["kernels"] > 0 for worker in found["workers"])
        return found["workers"]

    return check


def test_the_pass_on_native_operators_and_a_warm_start(generate, check):
    (cold,) = check(generate(fusible_pass={}))
    assert cold["rules"] == ALL_FUSED
    (warm,) = check(generate(fusible_pass={}))
    assert warm["rules"] == {}


def test_the_pass_on_custom_operators_with_a_guard_on_the_compile_range(generate, check, tmp_path):
    rules = tmp_path / "mine.fuse"
    rules.write_text("rule gated_activation { match y = silu(gate: [.., t, _]) * up where t <= 64 fuse }")
    found = generate(
        fusible_pass={"patterns": [str(rules)]}, hf_overrides=OWN_LLAMA, compilation_config={"custom_ops": ["all"]}
    )
    assert check(found)[0]["rules"] == ALL_FUSED


def test_the_pass_on_two_ranks(generate, check):
    found = generate(fusible_pass={}, tensor_parallel_size=2, hf_overrides=EVEN_HEADS)
    first, second = check(found, **EVEN_HEADS)
    # A rank has no report of a piece that the other has put in their cache, but it runs the same kernels.
    assert first["rules"].keys() | second["rules"].keys() == ALL_FUSED.keys()
    assert first["process"] != second["process"] and first["kernels"] == second["kernels"]


def test_the_plugin_reaches_an_eager_worker_with_a_users_op(generate, check, tmp_path):
    (ops := tmp_path / "mine.fuse").write_text("op mine(x) { gate, up = split(x) return gate * up / (1 + exp(-gate)) }")
    found = generate(
        f"all,silu_and_mul={ops}:mine", has_engine_process=True, enforce_eager=True, hf_overrides=OWN_LLAMA
    )
    (worker,) = check(found)
    assert worker["process"] != found["process"] and worker["taken"] == TAKEN
    assert found["log"].count("Fusible runs these") == found["log"].count(f"silu_and_mul (as 'mine' of {ops})") == 1


def test_the_plugin_under_the_compiler_and_a_warm_start(generate, check):
    (cold,) = check(generate("1", hf_overrides=OWN_LLAMA))
    assert cold["taken"] == TAKEN
    (warm,) = check(generate("1", hf_overrides=OWN_LLAMA))
    assert warm["taken"] == [] and warm["kernels"] == cold["kernels"]
