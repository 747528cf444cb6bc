"""Times Fusible against a copy of as many bytes at other widths and types, by the method of peers.py.

Each figure is the copy's time as a share of the kernel's. One workload is fused by a rule that is not shipped.
"""

from pathlib import Path

import torch
from peers import assert_close, bare, byte_count, cold_compile, time_together
from torch import Tensor
from workloads import SETTING, WORKLOADS, Workload, norm_inputs

ELEMENTS = 1 << 27  # of one input, which sets the number of rows
ROW_WIDTHS = [(torch.bfloat16, 2880), (torch.bfloat16, 5120), (torch.bfloat16, 7168)]
TYPES = [(torch.float16, 4096), (torch.float32, 4096)]
WIDE_ROWS = [(torch.bfloat16, 131072), (torch.float32, 131072)]
NAMES = ["rms_norm", "add_rms_norm", "add_rms_norm_fp8_token", "silu_mul", "silu_mul_fp8_token", "masked_softmax"]


def squashed_unit(x: Tensor) -> Tensor:
    wide = x.float()
    return torch.tanh(wide / (wide * wide).sum(-1, keepdim=True).sqrt()).to(x.dtype)


def share_of_copy(workload: Workload, rows: int) -> float:
    input_sets = [workload.make_inputs(rows) for _ in range(4)]
    first = input_sets[0]
    want = workload.function(*first)
    torch._dynamo.reset()
    options = {"patterns": [str(Path(__file__).with_name("unshipped.fuse"))]}
    compiled, _ = cold_compile(workload.function, first, backend="fusible", options=options)
    assert_close(want, compiled(*first))
    copy = bare(workload, input_sets, byte_count((first, want)))
    times = time_together({"copy": copy, "fusible": (compiled, input_sets)})
    return times["copy"] / times["fusible"]


def main() -> None:
    workloads = [workload for workload in WORKLOADS if workload.name in NAMES]
    workloads.append(Workload("unshipped", squashed_unit, lambda m: norm_inputs(m)[:1]))
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for dtype, width in ROW_WIDTHS + TYPES + WIDE_ROWS:
        SETTING.dtype, SETTING.width = dtype, width
        shares = (f"{each.name}={share_of_copy(each, ELEMENTS // width):.0%}" for each in workloads)
        print(dtype, width, *shares, flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
