"""Times the workloads under eager PyTorch, torch.compile and Fusible.

    python peers.py [--tokens 16 512 16384] [--only NAME_OR_FAMILY ...] [--json FILE] [--device cpu] [--dtype float32]

"bare" stands in for the hardware's limit: a copy of as many bytes, or the vendor's product or attention with no
epilogue. "tuned" is Inductor with its autotuning on, "overlap" with dependent launch on, and "peer" the best of
Inductor's three modes. Liger and Helion join where they are installed and cover a workload. On the CPU the calls are
timed by the clock, and Inductor has one mode.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from libraries import library_kernels
from race import Row, Timer, race, race_parser
from timing import (
    INPUT_BYTES,
    Contender,
    Inputs,
    assert_close,
    byte_count,
    cold_compile,
    mean_and_least,
    time_together,
    time_together_on_cpu,
)
from workloads import SETTING, WORKLOADS, Workload, causal_attention

import fusible.torch


def bare(workload: Workload, input_sets: Sequence[Inputs], moved: int) -> Contender:
    if workload.family == "gemm":
        return lambda a, w, *_: a @ w.T, input_sets
    if workload.family == "attention":
        return lambda q, k, v, _: causal_attention(q, k, v), input_sets
    return torch.neg, [(torch.randn(moved // 8, device=SETTING.device),) for _ in input_sets]


def what_the_core_did() -> str:
    report = fusible.torch.last_report() or {}
    if any(match["rule"].startswith(("matmul", "decode", "attention")) for match in report["matches"]):
        return "ran"
    return f"declined: {report['declined'][0]['reason']}"


def prepare(case: str, device: str, dtype: str) -> Timer:
    SETTING.device, SETTING.dtype = device, getattr(torch, dtype)
    name, _, count = case.partition(":")
    workload, tokens = next(it for it in WORKLOADS if it.name == name), int(count)
    first = workload.make_inputs(tokens)
    want = workload.function(*first)
    on_gpu = device == "cuda"
    tuning = "max_autotune" if workload.family == "gemm" else "coordinate_descent_tuning"
    modes: dict[str, dict[str, Any]] = {"compile": {}}
    if on_gpu:
        modes |= {"tuned": {"options": {tuning: True}}, "overlap": {"options": {"triton.enable_pdl": True}}}
    row: Row = {"workload": name, "family": workload.family, "tokens": tokens}
    functions = library_kernels(name) if on_gpu else {}
    for mode, how in (modes | {"fusible": {"backend": "fusible"}}).items():
        functions[mode], row[f"{mode}_cold_s"] = cold_compile(workload.function, first, **how)
    if workload.family != "memory":
        row["note"] = what_the_core_did()
    for function in functions.values():
        assert_close(want, function(*first))
    sets, moved = max(4, INPUT_BYTES // byte_count(first)), byte_count((first, want))

    def timer() -> Row:
        input_sets = [workload.make_inputs(tokens) for _ in range(sets)]
        contenders = {"bare": bare(workload, input_sets, moved), "eager": (workload.function, input_sets)}
        contenders |= {name: (function, input_sets) for name, function in functions.items()}
        times = (time_together if on_gpu else time_together_on_cpu)(contenders)
        times["peer"] = min(times[mode] for mode in modes)
        return row | {f"{name}_us": us for name, us in times.items()}

    return timer


def summarize(rows: Sequence[Row]) -> None:
    for family in dict.fromkeys(row["family"] for row in rows):
        for peer, name in (("peer", "bare"), ("compile", "fusible"), ("peer", "fusible")):
            ratios = (row[f"{peer}_us"] / row[f"{name}_us"] for row in rows if row["family"] == family)
            print(f"{family}: {peer} / {name}: {mean_and_least(ratios)}")


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 512, 16384])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    arguments = parser.parse_args()
    machine = torch.cuda.get_device_name() if arguments.device == "cuda" else f"{torch.get_num_threads()} threads"
    print(machine, "torch", torch.__version__)
    chosen = [it for it in WORKLOADS if not arguments.only or {it.name, it.family} & set(arguments.only)]
    cases = [f"{workload.name}:{tokens}" for workload in chosen for tokens in arguments.tokens]
    race(functools.partial(prepare, device=arguments.device, dtype=arguments.dtype), cases, arguments, summarize)


if __name__ == "__main__":
    main()
