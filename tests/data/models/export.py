"""Export tiny, randomly weighted Hugging Face models to ONNX, with a manifest of ground truth.

Usage: export.py SET.json [NAME ...]

SET.json lists the models. They are written beside it.
"""

import argparse
import io
import json
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from google.protobuf.message import Message
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch import Tensor, nn

Json = dict[str, Any]

TRACED_SIZES = {"batch": 2, "sequence": 7, "past": 5, "total": 12}
CHECKED_SIZES = [
    {"batch": 3, "sequence": 19, "past": 4, "total": 23},
    {"batch": 1, "sequence": 1, "past": 9, "total": 10},
]
TOLERANCE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}  # Of the largest output.
GATE_NAMES = {"gate_proj", "gate_up_proj", "wi_0"}


class Flat(nn.Module):
    """Gives a model positional tensor inputs and a flat tuple of outputs."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.names, tensors, strict=True))
        past = [inputs.pop(name) for name in self.names if name.startswith("past_")]
        if not past:
            return (self.model(**inputs)[0],)
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys[:, :, :0], values[:, :, :0], index)
            cache.layers[index].keys, cache.layers[index].values = keys, values
        output = self.model(**inputs, past_key_values=cache, use_cache=True)[0]
        return output, *(t for layer in cache.layers for t in (layer.keys, layer.values))


class MatMul(OpRun):
    """For the reference evaluator, whose own MatMul fails on bfloat16."""

    def _run(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
        return ((a @ b).astype(a.dtype),)


def build(spec: Json) -> nn.Module:
    torch.manual_seed(0)
    cls = getattr(transformers, spec["class"])
    model = cls._from_config(
        cls.config_class(**spec["config"]),
        dtype=getattr(torch, spec["dtype"]),
        attn_implementation=spec["attention"],
    )
    if "submodule" in spec:
        model = model.get_submodule(spec["submodule"])
    for parameter in model.requires_grad_(False).parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
        else:  # Large enough that softmax and the activations are far from linear.
            parameter.normal_(std=parameter[0].numel() ** -0.5)
    return model.eval()


def sample(inputs: list[Json], sizes: dict[str, int]) -> tuple[Tensor, ...]:
    tensors = []
    for item in inputs:
        shape = [sizes.get(dim, dim) for dim in item["shape"]]
        dtype = getattr(torch, item["dtype"])
        if "range" not in item:
            tensors.append(torch.randn(shape, dtype=dtype))
            continue
        tensors.append(torch.randint(item["range"][0], item["range"][1] + 1, shape, dtype=dtype))
        if item["name"] == "attention_mask":
            tensors[-1][:, 0] = 1  # No query may have all of its keys masked.
    return tuple(tensors)


def export(flat: Flat, spec: Json) -> onnx.ModelProto:
    args = sample(spec["inputs"], TRACED_SIZES)
    axes = [{i: d for i, d in enumerate(x["shape"]) if isinstance(d, str)} for x in spec["inputs"]]
    present = [name.replace("past", "present") for name in flat.names if name.startswith("past_")]
    options = dict(input_names=flat.names, output_names=["output", *present])
    options |= dict(opset_version=spec["opset"], verbose=False)
    if spec["exporter"] == "dynamo":
        return torch.onnx.export(flat, args, dynamic_shapes=(tuple(axes),), **options).model_proto
    file = io.BytesIO()
    dynamic_axes = dict(zip(flat.names, axes, strict=True)) | {"output": axes[0]}
    torch.onnx.export(flat, args, file, dynamo=False, dynamic_axes=dynamic_axes, **options)
    return onnx.load_from_string(file.getvalue())


def strip(message: Message) -> None:
    """Removes, at every depth, the fields that may hold stack traces and local paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                strip(child)


def ground_truth(model: nn.Module) -> dict[str, int]:
    """Counts from the module tree. RoPE counts once for the queries and once for the keys."""

    def named(root: nn.Module, suffix: str) -> list[nn.Module]:
        return [m for m in root.modules() if type(m).__name__.endswith(suffix)]

    def centres(norm: nn.Module) -> bool:  # Class names mislead, so ask the module itself.
        x = torch.randn_like(norm.weight)[None]
        return torch.allclose(norm(x), norm(x + 2), atol=0.1)

    centring = [centres(norm) for norm in named(model, "Norm")]
    attention = sum(len(named(m, "Attention")) == 1 for m in named(model, "Attention"))
    leaves = [name.rpartition(".")[2] for name, _ in model.named_modules()]
    return {
        "rms_norms": centring.count(False),
        "layer_norms": centring.count(True),
        "gated_mlps": sum(leaf in GATE_NAMES for leaf in leaves),
        "attention_blocks": attention,
        "rope_applications": 2 * attention if named(model, "RotaryEmbedding") else 0,
        "qk_norms": sum(leaf in ("q_norm", "k_norm") for leaf in leaves),
    }


def to_numpy(tensor: Tensor) -> np.ndarray:
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    return tensor.float().numpy().astype(ml_dtypes.bfloat16)


def check(proto: onnx.ModelProto, flat: Flat, spec: Json) -> Json:
    """Compares with PyTorch at sizes other than the traced ones."""
    onnx.checker.check_model(proto, full_check=True)
    try:
        runner = onnxruntime.InferenceSession(proto.SerializeToString())
        result: Json = {"runtime": "onnxruntime"}
    except Exception as error:  # onnxruntime's errors share no narrower base class.
        runner = ReferenceEvaluator(proto, new_ops=[MatMul])
        result = {"runtime": "onnx.reference", "onnxruntime_error": str(error)}
    errors = []
    for sizes in CHECKED_SIZES:
        args = sample(spec["inputs"], sizes)
        outputs = runner.run(None, dict(zip(flat.names, map(to_numpy, args), strict=True)))
        for got, tensor in zip(outputs, flat(*args), strict=True):
            want = tensor.float().numpy()
            errors.append(np.abs(got.astype(np.float32) - want).max() / np.abs(want).max())
    worst = float(f"{np.max(errors):.2g}")
    return result | {"relative_error": worst, "agrees": worst <= TOLERANCE[spec["dtype"]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("names", nargs="*", help="default: every model of the set")
    args = parser.parse_args()
    folder, table = args.set.parent, json.loads(args.set.read_text())
    manifest_path = folder / "manifest.json"
    manifest = json.loads(manifest_path.read_text()) if manifest_path.exists() else {}
    for name in args.names or table["models"]:
        spec = table["defaults"] | table["models"][name]
        spec["config"] = table["configs"][spec["config"]] | spec.get("overrides", {})
        spec["inputs"] = table["inputs"][spec["inputs"]]
        flat = Flat(build(spec), [item["name"] for item in spec["inputs"]]).eval()
        proto = export(flat, spec)
        strip(proto)
        manifest[f"{name}.onnx"] = entry = {
            "architecture": type(flat.model).__name__,
            **{key: spec[key] for key in ("exporter", "opset", "dtype", "attention", "inputs")},
            "node_count": len(proto.graph.node),
            "ground_truth": ground_truth(flat.model),
            "check": check(proto, flat, spec),
        }
        onnx.save(proto, folder / f"{name}.onnx")
        manifest_path.write_text(json.dumps(dict(sorted(manifest.items())), indent=1) + "\n")
        print(name, entry["node_count"], entry["check"], flush=True)


if __name__ == "__main__":
    main()
