"""Times public architectures under `backend="fusible"` and under default Inductor, and prints the worst cases first.

    python sweep.py [--half] [--only WORD ...] [--jobs N] [--json FILE] [--kernels]

A case is `architecture:type:batch`, or `architecture:type:train`. The models are those of `timm`, `torchvision` and
`transformers`, with random weights. Deep ones are cut to a few blocks of each kind. With no GPU they are timed on the
CPU, by the clock.
"""

import collections
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from race import Row, Timer, race, race_parser
from timing import mean_and_least, time_together, time_together_on_cpu
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

import fusible.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
LARGE_BATCH = 32
LAYERS = 3
Builder = Callable[[int], tuple[nn.Module, dict[str, Tensor] | Tensor]]


def from_timm(name: str, side: int = 224, **sizes: Any) -> Builder:
    def build(batch: int) -> tuple[nn.Module, Tensor]:
        import timm

        return timm.create_model(name, **sizes), torch.randn(batch, 3, side, side)

    return build


def from_torchvision(name: str, **sizes: Any) -> Builder:
    def build(batch: int) -> tuple[nn.Module, Tensor]:
        import torchvision

        return torchvision.models.get_model(name, weights=None, **sizes), torch.randn(batch, 3, 224, 224)

    return build


def from_transformers(family: str, inputs: Callable[[int], dict[str, Tensor]], **sizes: Any) -> Builder:
    def build(batch: int) -> tuple[nn.Module, dict[str, Tensor]]:
        import transformers

        config = transformers.AutoConfig.for_model(family, use_cache=False, **sizes)
        return transformers.AutoModel.from_config(config), inputs(batch)

    return build


def text(batch: int) -> dict[str, Tensor]:
    tokens = torch.randint(5, 1000, (batch, 128))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def text_pair(batch: int) -> dict[str, Tensor]:
    return text(batch) | {"decoder_input_ids": torch.randint(5, 1000, (batch, 64))}


def speech(batch: int) -> dict[str, Tensor]:
    return {"input_values": torch.randn(batch, 16000)}


def images(batch: int) -> dict[str, Tensor]:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def language_model(family: str, **sizes: Any) -> Builder:
    return from_transformers(family, text, **{"num_hidden_layers": LAYERS, "vocab_size": 8000} | sizes)


SMALL_DECODER = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16, "pad_token_id": 0}
ARCHITECTURES: dict[str, Builder] = {
    "resnet18": from_torchvision("resnet18"),
    "resnet26": from_timm("resnet26"),
    "resnext": from_timm("resnext26ts", 256),
    "vgg11": from_torchvision("vgg11_bn"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "shufflenet": from_torchvision("shufflenet_v2_x1_0"),
    "mobilenet2": from_torchvision("mobilenet_v2"),
    "mobilenet3": from_torchvision("mobilenet_v3_small"),
    "regnet": from_timm("regnety_002"),
    "densenet": from_timm("densenet121", block_config=(2, 3, 4, 2)),
    "efficientnet": from_timm("tinynet_c"),
    "convnext": from_timm("convnext_tiny", depths=(1, 1, 2, 1)),
    "convnext2": from_timm("convnextv2_atto", depths=(1, 1, 2, 1)),
    "resnet_gn": from_timm("resnet50_gn", layers=(1, 1, 1, 1)),
    "poolformer": from_timm("poolformer_s12"),
    "vit": from_timm("vit_small_patch16_224", depth=LAYERS),
    "swin": from_timm("swin_tiny_patch4_window7_224", depths=(2, 2, 2, 1)),
    "mixer": from_timm("mixer_s32_224"),
    "beit": from_timm("beit_base_patch16_224", depth=LAYERS),
    "eva": from_timm("eva02_tiny_patch14_224", depth=LAYERS),
    "pvt": from_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "dinov2": from_transformers("dinov2", images, num_hidden_layers=LAYERS),
    "bert": language_model("bert"),
    "distilbert": from_transformers("distilbert", text, n_layers=LAYERS),
    "albert": language_model("albert", hidden_size=768, intermediate_size=3072, num_attention_heads=12),
    "deberta": language_model("deberta-v2", hidden_size=768, intermediate_size=3072, num_attention_heads=12),
    "mpnet": language_model("mpnet"),
    "mobilebert": language_model("mobilebert"),
    "gpt2": from_transformers("gpt2", text, n_layer=LAYERS),
    "opt": language_model("opt"),
    "bloom": from_transformers("bloom", text, n_layer=LAYERS, hidden_size=1024, n_head=16, vocab_size=8000),
    "neox": language_model("gpt_neox", **SMALL_DECODER),
    "llama": language_model("llama", **SMALL_DECODER, num_key_value_heads=4),
    "qwen3": language_model("qwen3", **SMALL_DECODER, num_key_value_heads=8),
    "gemma2": language_model("gemma2", **SMALL_DECODER),
    "t5": from_transformers("t5", text_pair, num_layers=2, num_decoder_layers=2),
    "bart": from_transformers("bart", text_pair, encoder_layers=2, decoder_layers=2, vocab_size=8000),
    "wav2vec2": from_transformers("wav2vec2", speech, num_hidden_layers=2),
}
TRAINING = [f"{name}:bf16:train" for name in ("resnet18", "convnext", "vit", "bert", "gpt2", "llama")]
CASES = TRAINING + [f"{name}:{type}:{batch}" for name in ARCHITECTURES for type in TYPES for batch in (1, LARGE_BATCH)]
# Each architecture still has both types and both batches, and its neighbour pairs them the other way.
HALF = TRAINING + [
    f"{name}:{type}:{batch}"
    for place, name in enumerate(ARCHITECTURES)
    for type, batch in zip(TYPES, (LARGE_BATCH, 1) if place % 2 else (1, LARGE_BATCH), strict=True)
]


def step_of(case: str) -> tuple[Callable[[], Tensor], Callable[[Callable[[], Tensor]], Callable[[], Tensor]]]:
    """The function to compile, and what makes a whole step of it."""
    name, type, size = case.split(":")
    with torch.device(DEVICE):
        model, inputs = ARCHITECTURES[name](LARGE_BATCH if size == "train" else int(size))
    model.to(TYPES[type]).train(size == "train")
    given = inputs if isinstance(inputs, dict) else {"": inputs}
    given = {key: it.to(TYPES[type]) if it.is_floating_point() else it for key, it in given.items()}
    parameters = list(model.parameters())
    for weight in parameters:  # a head that starts as zeros would hide every error
        if weight.dim() > 1 and not weight.any():
            nn.init.normal_(weight, std=0.02)

    def forward() -> Tensor:
        result: Tensor = tree_leaves(model(given[""]) if "" in given else model(**given))[0]
        return result

    def with_gradients(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        @torch.enable_grad()
        def step() -> Tensor:
            result = function()
            torch.autograd.grad(result, parameters, result.detach(), allow_unused=True)
            return result.detach()

        return step

    return forward, with_gradients if size == "train" else lambda function: function


def peak_bytes(function: Callable[[], object]) -> int:
    """Above what is held between steps."""
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    function()
    return torch.cuda.max_memory_allocated() - held


def kernel_times(function: Callable[[], object]) -> list[tuple[str, float]]:
    """In their order in a CUDA graph. Each has the microseconds from the end of the one before, since they overlap."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    graph.replay()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    events = [it for it in profile.events() if it.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda it: it.time_range.end)
    ends = [it.time_range.start for it in events[:1]] + [it.time_range.end for it in events]
    return [(it.name[:100], round(it.time_range.end - end, 2)) for it, end in zip(events, ends, strict=False)]


def prepare(case: str, lists_kernels_under: float) -> Timer:
    forward, whole_step = step_of(case)
    want = forward().float()
    fusible.torch.clear_reports()
    row: Row = {}
    steps = {}
    for name in ("inductor", "fusible"):
        steps[name], began = whole_step(torch.compile(forward, dynamic=False, backend=name)), time.perf_counter()
        got = steps[name]().float()
        row[f"{name}_cold_s"] = time.perf_counter() - began
        row[f"{name}_error"] = float((got - want).norm() / want.norm())
        if DEVICE == "cuda":
            row[f"{name}_peak_bytes"] = peak_bytes(steps[name])
    assert row["fusible_error"] < max(3 * row["inductor_error"], 0.01), row  # coarse: a broken model is not timed
    for key in ("matches", "declined"):
        row[key] = collections.Counter(it["rule"] for report in fusible.torch.reports() for it in report[key])

    def timer() -> Row:
        together = time_together if DEVICE == "cuda" else time_together_on_cpu
        times = together({name: (step, [()]) for name, step in steps.items()})
        ratio = times["inductor"] / times["fusible"]
        kernels = {f"{name}_kernels": kernel_times(step) for name, step in steps.items() if ratio < lists_kernels_under}
        return {"ratio": ratio, **times, **row, **kernels}

    return timer


def summarize(rows: Sequence[Row]) -> None:
    timed = sorted(rows, key=lambda row: row["ratio"])
    print(f"{'case':26} speed-up  microseconds: ours, Inductor's    cold seconds     errors against eager")
    for row in timed:
        print(
            f"{row['case']:26} {row['ratio']:7.2f}x {row['fusible']:18.0f} {row['inductor']:11.0f}",
            f"{row['fusible_cold_s']:8.1f} {row['inductor_cold_s']:6.1f}",
            f"{row['fusible_error']:12.1e} {row['inductor_error']:8.1e}",
        )
    print(f"{len(rows)} cases: {mean_and_least(row['ratio'] for row in rows)}")


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--half", action="store_true", help="two of each architecture's four cases")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the cases whose names hold one")
    parser.add_argument(
        "--kernels",
        nargs="?",
        type=float,
        const=math.inf,
        default=0,
        metavar="RATIO",
        help="add each kernel's time to the JSON file, for all cases or those under a ratio",
    )
    arguments = parser.parse_args()
    cases = [case for case in (HALF if arguments.half else CASES) if any(word in case for word in arguments.only)]
    race(functools.partial(prepare, lists_kernels_under=arguments.kernels), cases, arguments, summarize)


if __name__ == "__main__":
    main()
