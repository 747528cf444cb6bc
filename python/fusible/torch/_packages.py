"""AOTInductor packages. Each call of a region takes its compiled kernels along, so running it compiles nothing."""

import functools
from typing import Any

import torch
from torch import fx

from fusible import _core
from fusible.torch import _calls, _one_shot, _operator, _stored_kernels
from fusible.torch import _lowering as _lowering  # its lowerings are wrapped here
from fusible.torch._internals import OpOverload, V, convert_shape_to_inductor, ir, lowering, schema_of
from fusible.torch._types import dense_strides, example_size, has_strides, is_host_scalar, target_of, to_torch


def _places(arguments: dict[str, Any]) -> list[tuple[str, int]]:
    """For each input of the region, the list among the operator's arguments that holds it, and its index there."""
    places = [("inputs", index) for index in range(len(arguments["inputs"]))]
    for position, index in sorted((position, index) for index, position in enumerate(arguments.get("updated", []))):
        if position >= 0:
            places.insert(position, ("outputs", index))
    if (shared := arguments.get("shared")) is not None:
        places[shared : shared + 1] *= arguments["ranks"]
    return places


def _laid_out(value: Any, example: torch.Tensor, type: _core.TensorType, symbols: dict[str, Any]) -> Any:
    """Inductor may lay a tensor out as it likes, but other strides than the region's would need another kernel."""
    strides = to_torch(type.strides, symbols) or dense_strides(example.shape)
    strides = example.stride() if has_strides(example, strides) else strides
    return ir.ExternKernel.require_exact_strides(value, convert_shape_to_inductor(strides)) if strides else value


@functools.lru_cache(maxsize=256)  # the layers of a model are alike
def _stored(description: str, exact: bool, target: str, by_value: tuple[int, ...], sizes: Any) -> str:
    return _stored_kernels.store(_operator.read_region(description, exact), target, list(by_value), dict(sizes))


def _with_kernels(arguments: dict[str, Any]) -> dict[str, Any]:
    examples: Any = fx.map_arg(_calls.named_arguments(V.graph.current_node), _calls.example)
    description, exact, places = arguments["description"], arguments["exact"], _places(arguments)
    region = _operator.read_region(description, exact)
    tensors = [examples[name][index] for name, index in places]
    symbols, device = _operator.symbols_of(region, tensors, examples["sizes"]), _operator.device_of(tensors)

    inputs = list(arguments["inputs"])
    for (name, index), tensor, value in zip(places, tensors, region.graph.inputs, strict=True):
        if name == "inputs":
            inputs[index] = _laid_out(inputs[index], tensor, region.graph.type(value), symbols)
    by_value = tuple(place for place, it in enumerate(tensors) if is_host_scalar(it) and device.type != "cpu")
    sizes = tuple((name, example_size(size)) for name, size in symbols.items())
    kernels = _stored(description, exact, target_of(device), by_value, sizes)
    return arguments | {"description": description + kernels, "inputs": inputs}


def _store_kernels_of(op: OpOverload) -> None:
    lower, names = lowering.lowerings[op], [argument.name for argument in schema_of(op).arguments]

    @functools.wraps(lower)
    def lower_with_kernels(*args: Any, **kwargs: Any) -> Any:
        if not V.graph.aot_mode:
            return lower(*args, **kwargs)
        arguments = _with_kernels(dict(zip(names, args, strict=False)) | kwargs)
        return lower(*(arguments[name] for name in names))

    lowering.lowerings[op] = lower_with_kernels


lowering.make_fallback(_operator.updating_operator, warn=False)
_store_kernels_of(_operator.operator)
_store_kernels_of(_operator.updating_operator)
_store_kernels_of(_one_shot.operator)
