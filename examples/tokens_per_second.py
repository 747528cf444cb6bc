"""Tokens a second from `model.generate` with a static cache that is mostly empty: Fusible beside Inductor.

    PYTHONPATH=build/python python examples/tokens_per_second.py [--model NAME_OR_FOLDER] [--cache 8192]

It needs a GPU. With no model it builds one of Llama 3.2 1B's shape, with random weights. The time includes the prompt,
and all of `generate`'s own Python.
"""

import argparse
import statistics
import time
from typing import Any

import torch
import transformers

LLAMA_1B = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)
PROMPT_TOKENS, NEW_TOKENS = 128, 256


def load(name: str | None) -> Any:
    with torch.device("cuda"):
        if name:
            return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        return transformers.AutoModelForCausalLM.from_config(LLAMA_1B, dtype=torch.bfloat16).eval()


def tokens_per_second(model: Any, backend: str, cache_length: int) -> float:
    prompt = torch.randint(model.config.vocab_size, (1, PROMPT_TOKENS), device="cuda")
    how = {
        "do_sample": False,
        "min_new_tokens": NEW_TOKENS,
        "max_new_tokens": NEW_TOKENS,
        "cache_implementation": "static",
        "max_cache_len": cache_length,
        "compile_config": transformers.CompileConfig(backend=backend),
    }
    seconds = []
    for _ in range(5):  # the first two compile, and capture a CUDA graph
        began = time.perf_counter()
        model.generate(prompt, **how).cpu()
        seconds.append(time.perf_counter() - began)
    return NEW_TOKENS / statistics.median(seconds[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="its name on Hugging Face, or its folder")
    parser.add_argument("--cache", type=int, default=8192, help="the tokens that the cache has room for")
    arguments = parser.parse_args()
    rates = {}
    for backend in ("inductor", "fusible"):
        torch._dynamo.reset()
        rates[backend] = tokens_per_second(load(arguments.model), backend, arguments.cache)
        print(f"{backend:9} {rates[backend]:5.0f} tokens a second")
    print(f"speed-up  {rates['fusible'] / rates['inductor']:.2f}x")


if __name__ == "__main__":
    main()
