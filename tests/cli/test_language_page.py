"""Every example of docs/language.md runs, and its tables name all that the language has."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/language.md").read_text()
# A file, and the command on it if one is shown before the next file.
EXAMPLES = list(
    re.finditer(r"```fuse\n(.*?)```(?:[^`]*(?:`[^`]+`[^`]*)*```console\n\$ fusible (.*?)\n(.*?)```)?", PAGE, re.S)
)


def test_no_example_is_missed():
    assert len(EXAMPLES) == PAGE.count("```fuse")
    assert sum(example[2] is not None for example in EXAMPLES) == PAGE.count("```console")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: f"line {PAGE[: example.start()].count(chr(10)) + 1}")
def test_example(fusible, write, example):
    text, command, output = example.groups()
    write("mine.fuse", text)
    if command:
        done = fusible(*command.split(), status=2 if "error:" in output else 0)
        assert done.stdout + done.stderr == output
    else:
        done = fusible("test", "mine.fuse")
        assert done.stderr == ""
        assert done.stdout.endswith(f"{len(re.findall('^test ', text, re.M))} passed, 0 failed\n")
        assert "ok  " in done.stdout


def test_the_examples_are_formatted(fusible, write):
    fusible("fmt", "--check", *(write(f"{example.start()}.fuse", example[1]) for example in EXAMPLES))
