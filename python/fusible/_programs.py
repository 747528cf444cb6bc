"""Starts the two programs that a wheel carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def fusible() -> NoReturn:
    _become("fusible")


def pattern_debug() -> NoReturn:
    _become("pattern-debug")
