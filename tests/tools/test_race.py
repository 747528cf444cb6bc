"""bench/race.py, with a made-up benchmark."""

import json
import os
import subprocess
import sys

import pytest

BENCHMARK = """
import os
import time

from race import race, race_parser


def prepare(case):
    if case == "dies":
        os._exit(1)
    if case == "wrong":
        os.environ["POISONED"] = "as by an illegal address"
    assert "POISONED" not in os.environ, "its numbers are off"
    compiled = time.monotonic()

    def timer():
        assert "POISONED" not in os.environ
        return {"compiled": compiled, "timed": time.monotonic()}

    return timer


if __name__ == "__main__":
    cases = os.environ["CASES"].split()
    race(prepare, cases, race_parser("").parse_args(), lambda rows: print(len(rows), "rows"))
"""


@pytest.fixture
def race(root, write, tmp_path):
    def run(cases, jobs):
        command = [sys.executable, write("made_up.py", BENCHMARK), f"--jobs={jobs}", "--json", tmp_path / "rows.json"]
        environment = os.environ | {"PYTHONPATH": str(root / "bench"), "CASES": cases}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        return done, json.loads((tmp_path / "rows.json").read_text())

    return run


def test_cases_are_timed_after_all_have_compiled(race):
    done, rows = race("first second third", jobs=2)
    assert done.returncode == 0
    assert done.stdout.endswith("3 rows\n")
    assert max(row["compiled"] for row in rows) < min(row["timed"] for row in rows)


def test_a_case_that_fails_to_compile_costs_no_other(race):
    done, rows = race("first dies second wrong third", jobs=1)
    assert done.returncode == 1
    assert "its numbers are off" in done.stderr
    assert done.stderr.endswith("failed: dies wrong\n")
    assert done.stdout.endswith("3 rows\n")
    assert [row["case"] for row in rows] == ["first", "second", "third"]
