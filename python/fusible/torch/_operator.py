"""`torch.ops.fusible.region`, the one operator through which every region runs.

Its first argument is the region as text, percent-encoded. Compiled code that a later process takes from Inductor's
cache therefore needs nothing from the pass that made it.
"""

import collections
import concurrent.futures
import contextlib
import functools
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor, fx

from fusible import _core
from fusible._core import DType, Size
from fusible.torch import _stored_kernels
from fusible.torch._internals import (
    are_functorch_transforms_active,
    below_autograd,
    dispatch_mode_count,
    empty_strided_cpu,
    may_have_tangents,
)
from fusible.torch._primitives import run_unfused
from fusible.torch._types import TORCH_DTYPES, dense_strides, is_host_scalar, target_of, to_torch

_library = torch.library.Library("fusible", "DEF")
_library.define(
    "region(str description, bool exact, Tensor[] inputs, SymInt[] sizes) -> Tensor[]",
    tags=(torch.Tag.flexible_layout, torch.Tag.pt2_compliant_tag),
)
# For a region that scatters into a tensor such as a cache. Output i starts as input `updated[i]`, unless that is -1.
_library.define(
    "region.update(str description, bool exact, Tensor[] inputs, SymInt[] sizes, Tensor(a!)[] outputs, int[] updated)"
    " -> ()",
    tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag),
)
operator = torch.ops.fusible.region.default
updating_operator = torch.ops.fusible.region.update


def quote(text: str) -> str:
    """Inductor pastes a string argument unescaped into comments and literals, in Python and in C++."""
    return urllib.parse.quote(text, safe=" ,:=()[]")


@functools.cache
def read_region(description: str, exact: bool) -> _core.Region:
    text, _, kernels = description.partition(_stored_kernels.SEPARATOR)
    region = _core.Region(urllib.parse.unquote(text), exact)
    if kernels:
        _stored_kernels.restore(region, kernels)
    return region


@contextlib.contextmanager
def compiling_meanwhile(module: fx.GraphModule) -> Iterator[None]:
    """Compiles the graph's regions on other threads. An error waits for the region's first call, which tries again."""
    wanted = {}
    for node in module.graph.find_nodes(op="call_function", target=operator):
        description, exact, inputs, _ = cast(Any, node.args)
        if len(devices := {it.meta["val"].device for it in inputs}) == 1:
            wanted[read_region(description, exact)] = target_of(devices.pop())
    with concurrent.futures.ThreadPoolExecutor(_core.compile_jobs()) as pool:
        for region, target in wanted.items():
            pool.submit(region.compile_ahead, target)
        yield


def is_eager() -> bool:
    """Whether no tracer or transform needs to see the operators that run."""
    return not (dispatch_mode_count() or are_functorch_transforms_active() or may_have_tangents())


def common_device(tensors: Sequence[Tensor], names: Sequence[str]) -> torch.device:
    """A float scalar on the CPU may join tensors elsewhere."""
    placed = [
        (name, tensor.device)
        for name, tensor in zip(names, tensors, strict=True)
        if not (is_host_scalar(tensor) and tensor.is_floating_point())
    ]
    for name, device in placed:
        if device != placed[0][1]:
            raise _core.Error(f"{name} is on {device}, but {placed[0][0]} is on {placed[0][1]}")
    return placed[0][1] if placed else torch.device("cpu")


def binding(
    region: _core.Region, sizes: Sequence[int], device: torch.device, numbers: Sequence[int] = ()
) -> _core.Binding:
    target = target_of(device)
    if device.type == "cuda" and not region.is_compiled(target) and torch.cuda.is_current_stream_capturing():
        raise _core.Error(f"'{region.graph.name}' is not compiled yet: call it once before capturing a CUDA graph")

    def allocator(dtype: DType, shape: list[int]) -> Callable[[], Tensor]:
        layout = tuple(shape), tuple(dense_strides(shape))
        if device.type == "cpu":  # what Inductor's code calls: it skips the dispatcher
            return functools.partial(empty_strided_cpu, *layout, TORCH_DTYPES[dtype])
        return functools.partial(torch.empty_strided, *layout, dtype=TORCH_DTYPES[dtype], device=device)

    return _core.Binding(region, target, list(sizes), allocator, numbers)


def scattered_inputs(region: _core.Graph) -> list[int]:
    """For each output, the place of the dense input that it is a `scatter` into and nothing else reads, or -1."""
    reads = collections.Counter([*region.outputs, *(value for node in region.nodes() for value in node.inputs)])
    producers = {node.outputs[0]: node for node in region.nodes()}

    def scattered(output: int) -> int:
        value, steps = output, []
        while value in producers and producers[value].op in ("reshape", "scatter"):
            steps.append(producers[value].op)
            value = producers[value].inputs[0]
            if reads[value] > 1:
                return -1
        if value in producers or steps.count("scatter") != 1 or region.outputs.count(output) > 1:
            return -1
        return -1 if region.type(value).strides else region.inputs.index(value)

    return [scattered(output) for output in region.outputs]


def device_of(inputs: Sequence[Tensor]) -> torch.device:
    return common_device(inputs, [f"input {index}" for index in range(len(inputs))])


@functools.cache
def _launcher(description: str, exact: bool) -> _core.Launcher:
    def bind(arguments: tuple[Any, ...]) -> _core.Binding:
        inputs = [argument for argument in arguments if isinstance(argument, Tensor)]
        region, sizes = read_region(description, exact), arguments[len(inputs) :]
        if _stored_kernels.SEPARATOR in description:
            _stored_kernels.check_strides(region, inputs, symbols_of(region, inputs, sizes))
        return binding(region, sizes, device_of(inputs))

    return _core.Launcher(torch, bind)


def symbols_of(region: _core.Region, inputs: Sequence[Tensor], sizes: Sequence[int]) -> dict[str, Any]:
    symbols = dict(zip(region.given_sizes, sizes, strict=True))
    for value, tensor in zip(region.graph.inputs, inputs, strict=True):
        axes = zip(region.graph.type(value).shape, tensor.shape, strict=True)
        symbols |= {size.name: length for size, length in axes if isinstance(size, Size) and size.name}
    return symbols


def run(description: str, exact: bool, inputs: list[Tensor], sizes: list[int]) -> list[Tensor]:
    results = _launcher(description, exact).launch((*inputs, *sizes), False)
    if results is None:
        raise _core.Error(f"kernels need strided tensors on the CPU or a GPU, but these are on {device_of(inputs)}")
    return results


def _run_updating(
    description: str, exact: bool, inputs: list[Tensor], sizes: list[int], outputs: list[Tensor], updated: list[int]
) -> None:
    inputs = list(inputs)
    for position, index in sorted((position, index) for index, position in enumerate(updated) if position >= 0):
        inputs.insert(position, outputs[index])
    _launcher(description, exact).launch_into((*inputs, *sizes), outputs)


def run_fake(description: str, exact: bool, inputs: list[Tensor], sizes: list[int]) -> list[Tensor]:
    region = read_region(description, exact)
    symbols, device = symbols_of(region, inputs, sizes), device_of(inputs)
    types = [region.graph.type(value) for value in region.graph.outputs]
    return [torch.empty(to_torch(type.shape, symbols), dtype=TORCH_DTYPES[type.dtype], device=device) for type in types]


def _run_differentiably(description: str, exact: bool, inputs: list[Tensor], sizes: list[int]) -> Any:
    """Kernels have no derivatives, so where those are needed PyTorch's own operators run."""
    if is_eager() and (results := _launcher(description, exact).launch((*inputs, *sizes), True)) is not None:
        return results
    if may_have_tangents() or (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)):
        region = read_region(description, exact)
        return run_unfused(region.unfused(), inputs, symbols_of(region, inputs, sizes), device_of(inputs))
    with below_autograd():
        return operator(description, exact, inputs, sizes)


def with_empty_lists(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """An AOTInductor package passes None for an empty list."""
    return lambda *arguments: kernel(*[[] if argument is None else argument for argument in arguments])


_library.impl("region", with_empty_lists(run), "CompositeExplicitAutograd")
_library.impl("region.update", with_empty_lists(_run_updating), "CompositeExplicitAutograd")
_library.impl("region", with_empty_lists(_run_differentiably), "Autograd")
torch.library.register_fake(operator, run_fake, lib=_library)
torch.library.register_fake(updating_operator, lambda *_: None, lib=_library)
