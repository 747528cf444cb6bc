"""Generates text with pretrained GPT-2 and T5 through Fusible, and checks that the tokens are those of eager PyTorch.

    PYTHONPATH=build/python python examples/generate.py [gpt2] [t5]

It downloads the models from Hugging Face (0.8 GB), and runs them in f32 on the GPU if there is one.
"""

import collections
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

import fusible

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NEW_TOKENS = 20


def greedy(logits_of: Callable[[Tensor], Tensor], ids: Tensor, end: int) -> Tensor:
    for _ in range(NEW_TOKENS):
        torch._dynamo.maybe_mark_dynamic(ids, 1)
        ids = torch.cat([ids, logits_of(ids)[:, -1:].argmax(-1)], dim=1)
        if ids[0, -1] == end:
            break
    return ids


def compare(name: str, tokenizer: Any, logits_of: Callable[[Tensor], Tensor], start: Tensor) -> bool:
    fusible.torch.clear_reports()
    want = greedy(logits_of, start, tokenizer.eos_token_id)
    got = greedy(torch.compile(logits_of, backend="fusible"), start, tokenizer.eos_token_id)
    reports = fusible.torch.reports()
    fused = collections.Counter(match["rule"] for match in reports[-1]["matches"])
    print(f"{name}: {tokenizer.decode(got[0], skip_special_tokens=True)!r}")
    print(f"  graphs: {len(reports)}; fused:", ", ".join(f"{count} {rule}" for rule, count in fused.most_common()))
    print("  the tokens", "are" if torch.equal(got, want) else "are NOT", "those of eager PyTorch")
    return torch.equal(got, want)


def gpt2() -> bool:
    name = "openai-community/gpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    prompt = tokenizer("A compiler is a program that", return_tensors="pt").input_ids.to(DEVICE)
    return compare(name, tokenizer, lambda ids: model(ids, use_cache=False).logits, prompt)


def t5() -> bool:
    name = "google-t5/t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    source = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt").input_ids.to(DEVICE)
    start = torch.tensor([[model.config.decoder_start_token_id]], device=DEVICE)
    return compare(name, tokenizer, lambda ids: model(source, decoder_input_ids=ids, use_cache=False).logits, start)


if __name__ == "__main__":
    examples = {"gpt2": gpt2, "t5": t5}
    with torch.no_grad():
        sys.exit(0 if all([examples[name]() for name in sys.argv[1:] or examples]) else 1)
