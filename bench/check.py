"""Runs the GPU tests and benchmarks, and says what failed or fell behind the figures of docs/performance.md.

    python bench/check.py [PART ...] [--jobs N]

It needs a build with its tests, from `make build-all` or `bench/pack --tests`, and a Python whose PyTorch can use the
GPU. With no part named, all run. The exit status is 1 if anything failed or fell behind.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FUSIBLE_BUILD", ROOT / "build")).resolve()
MANUAL = ROOT / "docs/performance.md"
NUMBER = r"(\d+(?:\.\d+)?)"


@dataclass
class Figure:
    name: str
    printed: str  # a regular expression for the benchmark's output, with `#` for the number
    slack: float = 0.05  # for the noise between runs and machines
    less_is_better: bool = False

    def is_behind(self, measured: float, stated: float) -> bool:
        return measured > stated * (1 + self.slack) if self.less_is_better else measured < stated * (1 - self.slack)


@dataclass
class Benchmark:
    command: str
    figures: Sequence[Figure] = ()  # with none, it need only run to its end


@dataclass
class Outcome:
    name: str
    verdict: str  # ok, FAILED or BEHIND
    detail: str = ""


def mean_and_least(label: str = "") -> list[Figure]:
    return [Figure("mean", f"{label}geometric mean #"), Figure("least", f"{label}geometric mean .*, least #", 0.15)]


# The manual marks each figure with a comment that names its part and itself: `**1.19x**<!-- models mean -->`.
BENCHMARKS = {
    "models": Benchmark("bench/sweep.py --half", mean_and_least()),
    "decode": Benchmark("bench/decode.py", mean_and_least()),
    "generate": Benchmark("examples/tokens_per_second.py", [Figure("speed-up", "speed-up +#", 0.1)]),
    "ops": Benchmark("bench/ops.py", mean_and_least("memory-bound: ")),
    "cliffs": Benchmark(
        "bench/cliffs.py --seed 5000",
        [Figure("mean", "regions: #", less_is_better=True), Figure("worst", "the worst #", 0.15, less_is_better=True)],
    ),
    "standard": Benchmark("bench/peers.py --only memory", mean_and_least("memory: peer / fusible: ")),
    "blocks": Benchmark("bench/blocks.py", mean_and_least()),
    "products": Benchmark(
        "bench/peers.py --only gemm attention",
        [
            Figure("matmul", "gemm: compile / fusible: geometric mean #"),
            Figure("attention", "attention: compile / fusible: geometric mean #"),
        ],
    ),
    "compile": Benchmark("bench/compile_time.py", [Figure("median", "median #", 0.5, less_is_better=True)]),
    "widths": Benchmark("bench/widths.py"),
    "cores": Benchmark("bench/cores.py"),
    "prompt": Benchmark("bench/model.py"),
    "one-shot": Benchmark("bench/one_shot.py"),
    "launch": Benchmark("bench/launch.py"),
}


def stated_figures() -> dict[str, float]:
    """Those of the manual, which must be just those that BENCHMARKS names."""
    marked = re.findall(rf"{NUMBER}[x*]*<!-- (.+?) -->", MANUAL.read_text())
    found = [name for _, name in marked]
    needed = [f"{part} {figure.name}" for part, benchmark in BENCHMARKS.items() for figure in benchmark.figures]
    problems = [f"<!-- {name} --> follows {found.count(name)} numbers" for name in needed if found.count(name) != 1]
    problems += [f"no benchmark gives <!-- {name} -->" for name in found if name not in needed]
    if problems:
        sys.exit(f"{MANUAL}: {'; '.join(problems)}")
    return {name: float(number) for number, name in marked}


def gpu_name() -> str:
    program = BUILD / "bin/fusible"
    if not program.exists():
        sys.exit(f"{BUILD}: it has no bin/fusible; run `make build-all` first")
    survey = json.loads(subprocess.run([program, "devices", "--json"], check=True, stdout=subprocess.PIPE).stdout)
    if survey["default_target"] == "cpu":
        sys.exit(f"There is no GPU that Fusible can use, so nothing ran. `{program} devices` says why.")
    if subprocess.run([sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]).returncode != 0:
        sys.exit(f"{sys.executable} has no PyTorch that can use the GPU, so nothing ran.")
    return str(survey["devices"][0]["name"])


def run_python(*arguments: str, **variables: str) -> tuple[int, str]:
    """The exit status and the output, which is also shown as it comes."""
    print("\n$ python", *arguments, flush=True)
    first = {"PATH": BUILD / "bin", "PYTHONPATH": BUILD / "python"}
    paths = {name: f"{folder}:{os.environ.get(name, '')}".rstrip(":") for name, folder in first.items()}
    environment = os.environ | paths | {"PYTHONUNBUFFERED": "1"} | variables
    command, lines = [sys.executable, *arguments], []
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


def gpu_tests_of(program: Path) -> Iterator[str]:
    command = [str(program), "--gtest_list_tests", "--gtest_filter=*/gpu:*/hardware"]
    listing = subprocess.run(command, cwd=ROOT / "tests", check=True, stdout=subprocess.PIPE, text=True).stdout
    for suite, tests in re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.MULTILINE):
        yield from (suite + line.split()[0] for line in tests.splitlines())


def run_cpp_test(program: Path, test: str) -> str:
    """Whether it passed, skipped or failed. In a process of its own, a crash fails no other."""
    began, command = time.monotonic(), [str(program), f"--gtest_filter={test}"]
    done = subprocess.run(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True)
    result = "failed" if done.returncode else "passed" if "[  PASSED  ] 1 " in done.stdout else "skipped"
    log = "" if result == "passed" else done.stdout
    print(f"{result:7} {time.monotonic() - began:4.0f} s  {test}\n{log}", end="", flush=True)
    return result


def check_cpp_tests(jobs: int) -> Outcome:
    tests = [(program, test) for program in sorted(BUILD.glob("tests/test_*")) for test in gpu_tests_of(program)]
    with ThreadPoolExecutor(jobs) as pool:
        counts = Counter(pool.map(lambda each: run_cpp_test(*each), tests))
    detail = ", ".join(f"{counts[result]} {result}" for result in ("passed", "skipped", "failed"))
    return Outcome("cpp", "ok" if counts["passed"] and not counts["failed"] else "FAILED", detail)


def check_python_tests(jobs: int) -> Outcome:
    one_thread = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    status, output = run_python("-m", "pytest", "-q", "-m", "gpu", f"--numprocesses={jobs}", **one_thread)
    totals = output.strip().rpartition("\n")[2]
    return Outcome("python", "ok" if status == 0 and " passed" in totals else "FAILED", totals)


TESTS = {"cpp": check_cpp_tests, "python": check_python_tests}


def check_benchmark(part: str, stated: dict[str, float]) -> Iterator[Outcome]:
    benchmark = BENCHMARKS[part]
    status, output = run_python(*benchmark.command.split())
    if status != 0:
        yield Outcome(part, "FAILED", f"{benchmark.command} ended with status {status}")
    elif not benchmark.figures:
        yield Outcome(part, "ok", "it ran; the manual has no figure to compare")
    for figure in benchmark.figures:
        name = f"{part} {figure.name}"
        if found := re.search(figure.printed.replace("#", NUMBER), output):
            verdict = "BEHIND" if figure.is_behind(float(found[1]), stated[name]) else "ok"
            yield Outcome(name, verdict, f"{found[1]}, against the manual's {stated[name]:.2f}")
        elif status == 0:
            yield Outcome(name, "FAILED", f"{benchmark.command} printed nothing like `{figure.printed}`")


def main(words: Sequence[str]) -> int:
    groups = {"tests": list(TESTS), "benchmarks": list(BENCHMARKS)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choices = "; ".join(f"{group}, or any of {' '.join(parts)}" for group, parts in groups.items())
    parser.add_argument("parts", nargs="*", default=list(groups), metavar="PART", help=choices)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes for the tests")
    arguments = parser.parse_args(words)
    parts = dict.fromkeys(part for word in arguments.parts for part in groups.get(word, [word]))
    if unknown := [part for part in parts if part not in TESTS and part not in BENCHMARKS]:
        parser.error(f"there is no part `{unknown[0]}`. Name {choices}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")

    stated, gpu = stated_figures(), gpu_name()
    outcomes: list[Outcome] = []
    for part in parts:  # one at a time, so that nothing disturbs a benchmark
        began = time.monotonic()
        outcomes += [TESTS[part](arguments.jobs)] if part in TESTS else check_benchmark(part, stated)
        print(f"{part} took {time.monotonic() - began:.0f} s", flush=True)
    print(f"\nOn {gpu}. {MANUAL.name} says which GPU its figures are from.")
    for outcome in outcomes:
        print(f"{outcome.verdict:7} {outcome.name:20} {outcome.detail}")
    bad = [outcome.name for outcome in outcomes if outcome.verdict != "ok"]
    print(f"Failed or fell behind: {', '.join(bad)}" if bad else "Nothing failed or fell behind.")
    return 1 if bad else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
