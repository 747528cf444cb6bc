"""The README's commands give the output that it shows, where `...` stands for any lines."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "README.md").read_text()
RULE = re.search(r"```fuse\n(.*?)```", PAGE, re.S)[1]
SESSIONS = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.S))
COMMANDS = [entry.split("\n", 1) for entry in SESSIONS.split("$ ")[1:]]


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=[command.split()[1] for command, _ in COMMANDS])
def test_command(command, shown, fusible, pattern_debug, write, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    write("swiglu.fuse", RULE)
    write("typo.fuse", RULE.replace("silu(gate)", "gate * tanh(gate)"))
    program, *arguments = command.split()
    printed = (fusible if program == "fusible" else pattern_debug)(*arguments).stdout
    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), printed, re.S), printed


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#\s]+)", re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S))
    assert [link for link in links if not (page.parent / link).exists()] == []
