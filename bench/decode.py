"""Times one decoding step of Hugging Face models with a full static cache: Fusible against Inductor.

    python decode.py [--only CASE ...] [--tuned]

The models have real widths, a few layers, a vocabulary of 32,000 and random bf16 weights.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
import transformers
from model import Fp8Linear, quantize
from race import Row, Timer, race, race_parser
from timing import Function, mean_and_least, time_together
from torch import Tensor, nn

DEVICE = "cuda"


class Int4Linear(nn.Module):
    """Two codes to a byte, and a scale for each 128."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        groups = linear.weight.data.unflatten(-1, (-1, 128))
        self.scale = nn.Buffer(groups.abs().amax(-1, keepdim=True) / 7)
        even, odd = ((groups / self.scale).round() + 8).byte().unflatten(-1, (-1, 2)).unbind(-1)
        self.packed = nn.Buffer(even | odd << 4)

    def forward(self, x: Tensor) -> Tensor:
        codes = torch.stack([self.packed & 15, self.packed >> 4], -1).flatten(-2)
        return nn.functional.linear(x, ((codes.to(x.dtype) - 8) * self.scale).flatten(-2))


@dataclass
class Case:
    family: str
    sizes: dict[str, int]
    batch: int
    keys: int
    linear: Callable[[nn.Linear], nn.Module] | None = None


def widths(layers: int, hidden: int, inner: int, heads: int, head: int, shared: int = 8) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": shared,
        "head_dim": head,
    }


LLAMA_1B, QWEN_8B = widths(8, 2048, 8192, 32, 64), widths(6, 4096, 12288, 32, 128)
EXPERTS = {"moe_intermediate_size": 768, "num_experts": 64, "num_experts_per_tok": 8}
CASES = {
    "qwen0.6b:1": Case("qwen3", widths(8, 1024, 3072, 16, 128), 1, 1024),
    "llama1b:1": Case("llama", LLAMA_1B, 1, 1024),
    "llama1b:16": Case("llama", LLAMA_1B, 16, 1024),
    "qwen8b:1": Case("qwen3", QWEN_8B, 1, 4096),
    "qwen8b:16": Case("qwen3", QWEN_8B, 16, 1024),
    "fp8:16": Case("qwen3", QWEN_8B, 16, 256, Fp8Linear),
    "int4:1": Case("qwen3", QWEN_8B, 1, 1024, Int4Linear),
    "moe:4": Case("qwen3_moe", widths(4, 2048, 6144, 32, 128, shared=4) | EXPERTS, 4, 1024),
    "gemma3:1": Case("gemma3_text", widths(4, 2304, 9216, 8, 256, shared=4) | {"sliding_window_pattern": 1}, 1, 2048),
    "phi3:4": Case("phi3", widths(4, 3072, 8192, 32, 96, shared=32) | {"pad_token_id": 0}, 4, 1024),
    "qwen2:32": Case("qwen2", widths(4, 3584, 18944, 28, 128, shared=4), 32, 512),
    "olmo2:8": Case("olmo2", widths(4, 2048, 8192, 16, 128, shared=16), 8, 512),
    "starcoder2:2": Case("starcoder2", widths(4, 3072, 12288, 24, 128, shared=2), 2, 2048),
}


def prepare(name: str, tuned: bool) -> Timer:
    case = CASES[name]
    config = transformers.AutoConfig.for_model(case.family, vocab_size=32000, **case.sizes)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config).to(torch.bfloat16).eval()
        prompt, tokens = torch.randint(32000, (case.batch, case.keys - 1)), torch.randint(32000, (case.batch, 1))
        positions = torch.full_like(tokens, case.keys - 1)
    if case.linear:
        quantize(model.model, case.linear)
    cache = transformers.StaticCache(config, max_cache_len=case.keys)
    model(prompt, past_key_values=cache, logits_to_keep=1)
    lengths = [layer.cumulative_length for layer in cache.layers]

    def forward(tokens: Tensor) -> Tensor:
        return model(tokens, past_key_values=cache, position_ids=positions).logits

    def at_last_place(function: Function) -> Function:
        def step(tokens: Tensor) -> object:
            torch._foreach_zero_(lengths)
            torch._foreach_add_(lengths, case.keys - 1)
            return function(tokens)

        return step

    compiled = {
        "fusible": torch.compile(forward, dynamic=False, backend="fusible"),
        "inductor": torch.compile(forward, dynamic=False, options={"coordinate_descent_tuning": tuned}),
    }
    steps = {backend: at_last_place(function) for backend, function in compiled.items()}
    for step in steps.values():
        step(tokens)

    def timer() -> Row:
        times = time_together({backend: (step, [(tokens,)] * 2) for backend, step in steps.items()})
        return {"ratio": times["inductor"] / times["fusible"]} | times

    return timer


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--tuned", action="store_true", help="turn on Inductor's coordinate-descent tuning")
    arguments = parser.parse_args()
    one = functools.partial(prepare, tuned=arguments.tuned)
    race(one, arguments.only, arguments, lambda rows: print(mean_and_least(row["ratio"] for row in rows)))


if __name__ == "__main__":
    main()
