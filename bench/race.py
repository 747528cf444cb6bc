"""Compiles a benchmark's cases side by side, and then times them in turn, so that nothing disturbs a timing."""

import argparse
import contextlib
import gc
import json
import multiprocessing
import os
import queue
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

Row = dict[str, Any]
Timer = Callable[[], Row]
Prepare = Callable[[str], Timer]  # compiles a case, in the process that will time it

TIMERS: dict[str, Timer] = {}  # those of this worker


def race_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases that compile at once, and share the GPU"
    )
    parser.add_argument("--json", type=Path, help="a file for all figures")
    return parser


def start_worker() -> None:
    # Dynamo keeps what it compiled with a function's code, and would give up after a few cases.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    torch.set_grad_enabled(False)


@contextlib.contextmanager
def leaving_the_memory_to_others() -> Iterator[None]:
    try:
        yield
    finally:
        gc.collect()
        gc.freeze()  # to walk what the compilers keep would take seconds each time
        torch.cuda.empty_cache()


@leaving_the_memory_to_others()
def compile_case(prepare: Prepare, case: str) -> None:
    torch.manual_seed(0)
    TIMERS[case] = prepare(case)


@leaving_the_memory_to_others()
def time_case(case: str) -> Row:
    return {"case": case} | TIMERS.pop(case)()


@contextlib.contextmanager
def worker_maker() -> Iterator[Callable[[], ProcessPoolExecutor]]:
    """The workers share caches, which start empty."""
    workers: list[ProcessPoolExecutor] = []

    def new_worker() -> ProcessPoolExecutor:
        workers.append(worker := ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker))
        return worker

    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {f"{tool}_CACHE_DIR": f"{cache}/{tool}" for tool in ("TORCHINDUCTOR", "TRITON", "FUSIBLE")}
        os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "FUSIBLE_COMPILE_JOBS": "1"}
        try:
            yield new_worker
        finally:
            with ThreadPoolExecutor(len(workers) + 1) as pool:  # each takes seconds to end
                pool.map(ProcessPoolExecutor.shutdown, workers)


def timed_rows(prepare: Prepare, cases: Sequence[str], jobs: int) -> Iterator[Row]:
    """A case that fails has its traceback printed, and no row."""
    idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()
    lost: set[ProcessPoolExecutor] = set()  # after an error, CUDA may refuse all further work

    def compiled_by(case: str) -> ProcessPoolExecutor:
        worker, began = idle.get(), time.monotonic()
        outcome = worker.submit(compile_case, prepare, case)
        if outcome.exception():
            lost.add(worker)
        idle.put(new_worker() if worker in lost else worker)
        outcome.result()
        print(f"{case} compiled in {time.monotonic() - began:.0f} s", file=sys.stderr)
        return worker

    def timed_by(worker: ProcessPoolExecutor, case: str) -> Row:
        return (compiled_by(case) if worker in lost else worker).submit(time_case, case).result()

    with worker_maker() as new_worker:
        for _ in range(jobs):
            idle.put(new_worker())
        with ThreadPoolExecutor(jobs) as pool:
            owners = {case: pool.submit(compiled_by, case) for case in cases}
        for case, owner in owners.items():
            try:
                yield timed_by(owner.result(), case)
            except Exception as error:
                print(f"{case} failed:", error.__cause__ or error, file=sys.stderr)


def race(
    prepare: Prepare, cases: Sequence[str], arguments: argparse.Namespace, summarize: Callable[[list[Row]], None]
) -> None:
    """Prints and saves each row as it comes, so that a run that is cut short keeps them."""
    if not cases:
        sys.exit("no case has such a name")
    rows = []
    for row in timed_rows(prepare, cases, arguments.jobs):
        rows.append(row)
        figures = (f"{name}={value:.4g}" for name, value in row.items() if isinstance(value, float))
        print(f"{row['case']:26}", *figures, row.get("note", ""), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(rows))
    if rows:
        summarize(rows)
    if failed := sorted(set(cases) - {row["case"] for row in rows}):
        sys.exit(f"failed: {' '.join(failed)}")
