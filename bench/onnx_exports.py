"""Pretrained models as ONNX files, with inputs. Each is downloaded or exported once; an export needs onnxscript."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

Feed = dict[str, np.ndarray]


def tokens(batch: int, length: int, *zeros: str) -> Feed:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)} | {name: np.zeros_like(ids) for name in zeros}


def export(module, feed: Feed, axes: dict[int, str], file: Path) -> None:
    import torch

    inputs = {name: torch.from_numpy(array) for name, array in feed.items()}
    shapes = dict.fromkeys(feed, axes)
    torch.onnx.export(module.eval(), (), file, kwargs=inputs, dynamic_shapes=shapes, opset_version=18, verbose=False)


def smollm(folder: Path) -> tuple[Path, dict[str, Feed]]:
    file = folder / "smollm.onnx"
    if not file.exists():
        from transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
        model.config.use_cache = False
        export(model, tokens(2, 7), {0: "batch", 1: "sequence"}, file)
    return file, {f"1 x {length}": tokens(1, length) for length in (1, 16, 256)}


def minilm(_: Path) -> tuple[Path, dict[str, Feed]]:
    file = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    sizes = [(1, 16), (1, 128), (8, 128)]
    return file, {f"{batch} x {length}": tokens(batch, length, "token_type_ids") for batch, length in sizes}


def whisper(folder: Path) -> tuple[Path, dict[str, Feed]]:
    def features(batch: int) -> Feed:
        return {"input_features": np.random.default_rng(0).standard_normal((batch, 80, 3000), np.float32)}

    file = folder / "whisper_encoder.onnx"
    if not file.exists():
        from transformers import WhisperModel

        export(WhisperModel.from_pretrained("openai/whisper-tiny").encoder, features(2), {0: "batch"}, file)
    return file, {"30 s": features(1)}


MODELS = {"SmolLM2-135M": smollm, "all-MiniLM-L6-v2": minilm, "whisper-tiny encoder": whisper}
