"""Times the first call of whole models under `backend="fusible"` and default Inductor, and prints the worst first.

    python cold_compile.py [--only WORD ...] [--jobs N] [--threads N]

The cases are those of `sweep.py`. Each contender of each case has a fresh process and empty caches. The clock starts
after the imports and one eager call.
"""

import argparse
import concurrent.futures
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from sweep import CASES, step_of

BACKENDS = ("fusible", "inductor")


@torch.no_grad()
def first_call(case: str, backend: str) -> float:
    forward, whole_step = step_of(case)
    whole_step(forward)().cpu()
    began = time.perf_counter()
    whole_step(torch.compile(forward, dynamic=False, backend=backend))().cpu()
    return time.perf_counter() - began


def in_a_fresh_process(case: str, backend: str, threads: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        settings = {f"{tool}_CACHE_DIR": f"{cache}/{tool}" for tool in ("TORCHINDUCTOR", "TRITON", "FUSIBLE")}
        settings |= {"CUDA_CACHE_PATH": f"{cache}/CUDA", "OMP_NUM_THREADS": str(threads)}
        settings |= {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), "FUSIBLE_COMPILE_JOBS": str(threads)}
        command = [sys.executable, sys.argv[0], "--child", case, backend]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{case} failed under {backend}:", *result.stderr.splitlines()[-4:], sep="\n", flush=True)
        return float("nan")
    print(f"{case} under {backend}: {(seconds := float(result.stdout.split()[-1])):.1f} s", file=sys.stderr)
    return seconds


def summarize(seconds: dict[str, list[float]]) -> None:
    shares = {case: ours / theirs for case, (ours, theirs) in seconds.items() if ours / theirs > 0}
    print(f"{'case':26} share of Inductor's time   seconds: ours, Inductor's")
    for case in sorted(shares, key=shares.__getitem__, reverse=True):
        print(f"{case:26} {shares[case]:24.2f} {seconds[case][0]:15.1f} {seconds[case][1]:11.1f}")
    if shares:
        mean = statistics.geometric_mean(shares.values())
        print(f"{len(shares)} cases: geometric mean {mean:.2f}, most {max(shares.values()):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the cases whose names hold one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at once")
    parser.add_argument("--threads", type=int, default=1, help="that compile, in each process")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return print(first_call(*arguments.child))
    names = [case for case in CASES if any(word in case for word in arguments.only)]
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        runs = {it: [pool.submit(in_a_fresh_process, it, each, arguments.threads) for each in BACKENDS] for it in names}
    summarize({case: [run.result() for run in pair] for case, pair in runs.items()})


if __name__ == "__main__":
    main()
