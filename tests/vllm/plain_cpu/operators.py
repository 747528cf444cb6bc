"""The operators of vLLM's compiled library, under the installed wheel's own schemas, in plain PyTorch."""

import functools
import importlib.metadata
import mmap
import re

import torch
import vllm_operators

# Those that only vLLM's CPU build has.
CPU_BUILD = {
    "init_cpu_memory_env(int[] nodes) -> ()": lambda nodes: None,
    "cpu_topk_topp_exact(Tensor(a!) logits, Tensor? k, Tensor? p) -> ()": lambda *_: None,  # only to warm up
}


@functools.cache
def wheel_schemas():
    """The library cannot be loaded without CUDA's driver, but its schemas are among its strings."""
    schemas = {}
    for file in importlib.metadata.files("vllm"):
        if file.match("vllm/_C*.so"):
            with open(file.locate(), "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                at = 0
                while (at := data.find(b") -> ", at + 1)) > 0:
                    text = data[data.rfind(b"\0", 0, at) + 1 : data.find(b"\0", at)]
                    if found := re.match(rb"([\w.]+)\( *Tensor", text):
                        schemas[found[1].decode()] = text.decode()
    return schemas


def compute_slots(starts, positions, block_table, slots, block_size):
    for request, (start, end) in enumerate(zip(starts.tolist(), starts[1:].tolist(), strict=False)):
        own = positions[start:end]
        slots[start:end] = block_table[request, own // block_size].long() * block_size + own % block_size


@functools.cache
def register():
    library = torch.library.Library("_C", "FRAGMENT")
    slots = "compute_slot_mapping_kernel_impl(Tensor a, Tensor b, Tensor c, Tensor(a!) d, int e) -> ()"
    for schema, function in (CPU_BUILD | {slots: compute_slots}).items():
        library.impl(library.define(schema), function, "CompositeExplicitAutograd")
    for schema, function in vllm_operators.STAND_INS.items():
        name = schema.partition("(")[0].removeprefix("_C::")
        if wheel_schemas().get(name, "").endswith("()"):
            library.impl(library.define(wheel_schemas()[name]), function, "CPU")
    return library
