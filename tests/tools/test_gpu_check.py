"""bench/check.py, with made-up benchmarks and a made-up manual."""

import importlib
import re
import subprocess
import sys

import pytest


@pytest.fixture
def check(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    return importlib.import_module("check")


@pytest.fixture
def made_up(check, monkeypatch, write, tmp_path):
    """The check of a project with two benchmarks, on a machine that seems to have a GPU."""
    write("idle.py", "")
    figures = [*check.mean_and_least(), check.Figure("time", "# s", less_is_better=True)]
    manual = "**2.00x**<!-- race mean -->, 1.0<!-- race least --> at least, in 10<!-- race time --> s"
    monkeypatch.setattr(check, "ROOT", tmp_path)
    monkeypatch.setattr(check, "MANUAL", write("manual.md", manual))
    benchmarks = {"race": check.Benchmark("race.py", figures), "idle": check.Benchmark("idle.py")}
    monkeypatch.setattr(check, "BENCHMARKS", benchmarks)
    monkeypatch.setattr(check, "gpu_name", lambda: "a made-up GPU")
    return check


def test_the_manual_has_every_figure_and_each_benchmark_exists(check):
    assert min(check.stated_figures().values()) > 0
    scripts = [benchmark.command.split()[0] for benchmark in check.BENCHMARKS.values()]
    assert [script for script in scripts if not (check.ROOT / script).exists()] == []


@pytest.mark.parametrize(
    ("program", "complaints"),
    [
        ("print('geometric mean 1.96x, least 0.90x, 10.4 s')", []),
        ("print('geometric mean 3.00x, least 2.00x, 1 s')", []),
        ("print('geometric mean 1.80x, least 1.00x, 10 s')", ["BEHIND race mean 1.80, against the manual's 2.00"]),
        ("print('geometric mean 2.00x, least 0.80x, 10 s')", ["BEHIND race least 0.80, against the manual's 1.00"]),
        ("print('geometric mean 2.00x, least 1.00x, 11 s')", ["BEHIND race time 11, against the manual's 10.00"]),
        ("print('geometric mean 2.00x, least 1.00x')", ["FAILED race time race.py printed nothing like `# s`"]),
        ("raise SystemExit(3)", ["FAILED race race.py ended with status 3"]),
    ],
)
def test_it_says_what_fell_behind(made_up, write, capsys, program, complaints):
    write("race.py", program)
    assert made_up.main(["benchmarks"]) == bool(complaints)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert [line for line in lines if line.startswith(("BEHIND", "FAILED"))] == complaints
    assert any(line.startswith("ok idle") for line in lines)


def test_words_pick_the_parts(made_up, capsys):
    assert made_up.main(["idle"]) == 0
    assert "race" not in capsys.readouterr().out
    with pytest.raises(SystemExit):
        made_up.main(["idle", "rcae"])
    assert "there is no part `rcae`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("<!-- race mean -->", "", "<!-- race mean --> follows 0 numbers"),
        ("**2.00x**", "twice", "<!-- race mean --> follows 0 numbers"),
        (" s", " 9<!-- race time -->", "<!-- race time --> follows 2 numbers"),
        (" s", " 9<!-- race most -->", "no benchmark gives <!-- race most -->"),
    ],
)
def test_a_figure_must_be_marked_once(made_up, old, new, problem):
    made_up.MANUAL.write_text(made_up.MANUAL.read_text().replace(old, new))
    with pytest.raises(SystemExit, match=re.escape(problem)):
        made_up.main(["idle"])


@pytest.mark.parametrize(("body", "status"), [("pass", 0), ("assert False", 1), ("pytest.skip()", 1)])
def test_python_tests_must_run_and_pass(made_up, write, body, status):
    write("test_it.py", f"import pytest\ndef test_elsewhere(): assert False\n@pytest.mark.gpu\ndef test_it(): {body}")
    assert made_up.main(["python", "--jobs=1"]) == status


MADE_UP_GTEST = """#!/bin/sh
case $1 in
  --gtest_list_tests) printf 'Running main()\\nOne.\\n  A/gpu  # GetParam() = "gpu"\\n  B/gpu\\nTwo.\\n  A/gpu\\n' ;;
  --gtest_filter=One.B/gpu) {one} ;;
  --gtest_filter=One.A/gpu | --gtest_filter=Two.A/gpu) {others} ;;
  *) exit 2 ;;
esac
"""
PASS, SKIP = 'echo "[  PASSED  ] 1 test."', 'echo "[  PASSED  ] 0 tests."'


@pytest.mark.parametrize(
    ("one", "others", "verdict"),
    [
        (SKIP, PASS, "ok cpp 2 passed, 1 skipped, 0 failed"),
        (f"{PASS}; exit 1", PASS, "FAILED cpp 2 passed, 0 skipped, 1 failed"),
        (SKIP, SKIP, "FAILED cpp 0 passed, 3 skipped, 0 failed"),
    ],
)
def test_cpp_tests_must_run_and_pass(made_up, monkeypatch, tmp_path, write, capsys, one, others, verdict):
    (tmp_path / "tests").mkdir()
    write("tests/test_it", MADE_UP_GTEST.format(one=one, others=others)).chmod(0o755)
    monkeypatch.setattr(made_up, "BUILD", tmp_path)
    assert made_up.main(["cpp", "--jobs=2"]) == verdict.startswith("FAILED")
    assert verdict in " ".join(capsys.readouterr().out.split())


def test_with_no_gpu_it_says_so(root, monkeypatch):
    for vendor in ("CUDA", "HIP"):
        monkeypatch.setenv(f"{vendor}_VISIBLE_DEVICES", "")
    done = subprocess.run([sys.executable, root / "bench/check.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("There is no GPU that Fusible can use, so nothing ran.")
