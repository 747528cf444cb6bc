"""A decoding step inside vLLM, with and without Fusible: `python bench/vllm_decode.py CONFIGURATION`.

The model has the shape of Llama 3.2 1B, and random weights. Several configurations may start side by side on one GPU:
given `--wait FOLDER COUNT`, they take turns at timing once all are ready.
"""

import argparse
import contextlib
import fcntl
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}
BATCHES = [1, 16]
STEPS = 64
PATIENCE_SECONDS = 300

UNCOMPILED = {"mode": 0, "custom_ops": ["all"]}
# The plug-in's setting, whether there is the pass, and vLLM's `compilation_config`. All replay CUDA graphs.
CONFIGURATIONS: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "compiled": ("", False, {}),
    "compiled+pass": ("", True, {}),
    "uncompiled": ("", False, UNCOMPILED),
    "uncompiled+plugin": ("1", False, UNCOMPILED),
    "uncompiled+plugin+new_rope": ("1", False, UNCOMPILED | {"custom_ops": ["all", "-rotary_embedding"]}),
}


def randomise(model: Any) -> None:
    """vLLM's dummy weights are so small that every token would be the same."""
    import torch

    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data.normal_(*((0, 0.03) if parameter.dim() > 1 else (1, 0.1)))


def start(configuration: str, options: dict[str, Any]) -> Any:
    setting, has_pass, config = CONFIGURATIONS[configuration]
    os.environ |= {"FUSIBLE_VLLM": setting, "VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_NO_USAGE_STATS": "1"}
    import vllm

    config = {"cudagraph_mode": "FULL_DECODE_ONLY", "cudagraph_capture_sizes": BATCHES} | config
    if has_pass:
        import fusible.torch

        config["inductor_compile_config"] = {"post_grad_custom_post_pass": fusible.torch.InductorPass()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(MODEL | options.pop("model", {})))
        sizes = {"max_model_len": 256, "max_num_seqs": max(BATCHES), "max_num_batched_tokens": 256}
        memory = {"kv_cache_memory_bytes": 1 << 28, "gpu_memory_utilization": 0.1}
        bare = {"load_format": "dummy", "skip_tokenizer_init": True, "enable_prefix_caching": False}
        llm = vllm.LLM(folder, dtype="bfloat16", compilation_config=config, **sizes | memory | bare | options)
    llm.apply_model(randomise)
    return llm


def generate(llm: Any, batch: int, steps: int) -> tuple[float, list[list[int]]]:
    import vllm

    prompts = [{"prompt_token_ids": list(range(row, row + 8))} for row in range(batch)]
    greedy = vllm.SamplingParams(temperature=0, max_tokens=steps, ignore_eos=True, detokenize=False)
    began = time.perf_counter()
    results = llm.generate(prompts, greedy, use_tqdm=False)
    return time.perf_counter() - began, [list(result.outputs[0].token_ids) for result in results]


def step_microseconds(llm: Any, batch: int) -> float:
    """The difference between two lengths leaves out the prompt."""
    differences = [generate(llm, batch, 4 + STEPS)[0] - generate(llm, batch, 4)[0] for _ in range(5)]
    return round(statistics.median(differences) / STEPS * 1e6, 1)


@contextlib.contextmanager
def turn(folder: Path, count: int, name: str) -> Iterator[None]:
    (folder / f"{name}.ready").touch()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(list(folder.glob("*.ready"))) < count and time.monotonic() < deadline:
        time.sleep(0.1)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configuration", choices=CONFIGURATIONS)
    parser.add_argument("--options", type=json.loads, default={}, help="for vllm.LLM, as JSON")
    parser.add_argument("--wait", nargs=2, metavar=("FOLDER", "COUNT"))
    arguments = parser.parse_args()
    name = arguments.configuration
    llm = start(name, arguments.options)
    tokens = [generate(llm, batch, 4)[1] for batch in BATCHES][-1]
    with turn(Path(arguments.wait[0]), int(arguments.wait[1]), name) if arguments.wait else contextlib.nullcontext():
        times = {batch: step_microseconds(llm, batch) for batch in BATCHES}
    print(json.dumps({"configuration": name, "step_microseconds": times, "tokens": tokens}))


if __name__ == "__main__":
    main()
