"""Times Fusible against a copy of as many bytes at other widths and types, by the method of timing.py.

Each ratio is the copy's time over the kernel's. One workload is fused by a rule that is not shipped.
"""

from pathlib import Path

import torch
from peers import bare
from race import Row, Timer, race, race_parser
from timing import assert_close, byte_count, cold_compile, mean_and_least, time_together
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


CASES = {
    f"{workload.name}:{str(dtype).removeprefix('torch.')}:{width}": (workload, dtype, width)
    for dtype, width in ROW_WIDTHS + TYPES + WIDE_ROWS
    for workload in [
        *(it for it in WORKLOADS if it.name in NAMES),
        Workload("unshipped", squashed_unit, lambda m: norm_inputs(m)[:1]),
    ]
}


def make_inputs(case: str) -> tuple[Tensor, ...]:
    workload, SETTING.dtype, width = CASES[case]
    SETTING.width = width
    return workload.make_inputs(ELEMENTS // width)


def prepare(case: str) -> Timer:
    workload, first = CASES[case][0], make_inputs(case)
    want = workload.function(*first)
    options = {"patterns": [str(Path(__file__).with_name("unshipped.fuse"))]}
    compiled, _ = cold_compile(workload.function, first, backend="fusible", options=options)
    assert_close(want, compiled(*first))
    moved = byte_count((first, want))

    def timer() -> Row:
        input_sets = [make_inputs(case) for _ in range(4)]
        times = time_together({"copy": bare(workload, input_sets, moved), "fusible": (compiled, input_sets)})
        return {"ratio": times["copy"] / times["fusible"]} | times

    return timer


if __name__ == "__main__":
    arguments = race_parser(__doc__).parse_args()
    race(prepare, list(CASES), arguments, lambda rows: print(mean_and_least(row["ratio"] for row in rows)))
