"""bench/race.py, with a made-up benchmark."""

import json
import os
import subprocess
import sys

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
    return lambda: {"compiled": compiled, "timed": time.monotonic()}


if __name__ == "__main__":
    cases = ["dies", "wrong", "first", "second", "third"]
    race(prepare, cases, race_parser("").parse_args(), lambda rows: print(len(rows), "rows"))
"""


def test_cases_are_timed_after_all_have_compiled_and_a_failure_costs_no_other(root, write, tmp_path):
    command = [sys.executable, write("made_up.py", BENCHMARK), "--jobs=1", "--json", tmp_path / "rows.json"]
    environment = os.environ | {"PYTHONPATH": str(root / "bench")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "its numbers are off" in done.stderr
    assert done.stderr.endswith("failed: dies wrong\n")
    assert done.stdout.endswith("3 rows\n")
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [row["case"] for row in rows] == ["first", "second", "third"]
    assert max(row["compiled"] for row in rows) < min(row["timed"] for row in rows)
