"""Reads `FUSIBLE_VLLM`, such as `all,-rotary_embedding,silu_and_mul=mine.fuse:my_gate`."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fusible._core import Error

VARIABLE = "FUSIBLE_VLLM"


class UsersOp(NamedTuple):
    file: Path
    name: str


def is_off(setting: str) -> bool:
    return setting.strip().lower() in ("", "0", "none", "false", "off")


def parse(setting: str, known: Collection[str]) -> dict[str, UsersOp | None]:
    """The ops to take, each with the user's own in its place if one is named. A later item overrides an earlier."""
    chosen: dict[str, UsersOp | None] = {}
    for item in filter(None, map(str.strip, setting.split(","))):
        if item.lower() in ("1", "all", "true", "on"):
            chosen = dict.fromkeys(known) | chosen
            continue
        name, is_named, own = item.removeprefix("-").partition("=")
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean '{close[0]}'?" if close else f"it takes 'all', {', '.join(known)}"
            raise Error(f"{VARIABLE}: there is no op '{name}'; {hint}")
        file, _, op = own.rpartition(":")
        if is_named and (item.startswith("-") or not file or not op):
            raise Error(f"{VARIABLE}: '{item}' should have the form {name}=FILE:OP")
        if item.startswith("-"):
            chosen.pop(name, None)
        else:
            chosen[name] = UsersOp(Path(file).absolute(), op) if is_named else None
    return chosen
