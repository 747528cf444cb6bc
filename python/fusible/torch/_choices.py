"""Whether a graph that was built for symbolic sizes is the one that the real sizes give.

A guard that symbols leave undecided counts as false, so an op with alternatives may take another one without a word.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusible import _core
from fusible._pipeline import File
from fusible.torch._types import to_torch

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|#.*')
_IMPORT = re.compile(r'\bimport\s*"([^"]*)"')
_DEFINITION = re.compile(r"\b(?:op|pattern)\s+([\w:.]+)\s*\(")


def ops_with_alternatives(files: Sequence[File]) -> set[str]:
    """Those of the files' definitions that hold a `|`, or name one that does. It errs towards too many."""
    definitions: list[tuple[str, str]] = []
    paths = [Path(file).resolve() for file in files]
    for path in paths:
        text = _STRING_OR_COMMENT.sub(r"\1", path.read_text("utf-8", "replace"))
        imported = {(path.parent / name).resolve() for name in _IMPORT.findall(text)}
        paths += [each for each in imported if each.is_file() and each not in paths]
        parts = _DEFINITION.split(text)
        definitions += zip(parts[1::2], parts[2::2], strict=True)
    found = {name for name, body in definitions if "|" in body}
    while more := {name for name, body in definitions if any(each in body for each in found)} - found:
        found |= more
    return found


def computes_the_same(symbolic: _core.Graph, symbols: Mapping[str, Any], concrete: _core.Graph) -> bool:
    try:
        return _steps(symbolic, symbols) == _steps(concrete, {})
    except ZeroDivisionError:
        return False


def _steps(graph: _core.Graph, symbols: Mapping[str, Any]) -> list[Any]:
    """The graph at these sizes, with its values numbered in order."""
    places = {value: place for place, value in enumerate(graph.inputs)}
    steps: list[Any] = []
    for node in graph.nodes():
        attributes = {name: to_torch(datum, symbols) for name, datum in node.attributes.items()}
        steps.append((node.op, [places.get(value) for value in node.inputs], attributes))
        for value in node.outputs:
            places[value] = len(places)
    return [*steps, [places[value] for value in graph.outputs]]
