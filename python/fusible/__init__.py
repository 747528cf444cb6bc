"""Fusible: write a fusion as a few lines of text, find it in a model, and run it as one kernel.

A function's `model` is any of:

- an ONNX model, its bytes or its path;
- a PyTorch module or function with `example_inputs`, an exported program, or an FX graph of aten operators;
- a `Graph`, or a `.fuse` graph as a path or a `Source`;
- a folder that `compile` wrote.

`example_inputs` are a tuple, or a mapping by name. `target` is "cpu" or a GPU such as "sm_90": by default that of a
PyTorch model's tensors, else this machine's. The other keywords are `Options`. Bad input raises `Error` or `TypeError`.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from fusible import _core
from fusible._bisecting import Bisection, Culprit, Run, bisect
from fusible._core import DType, Error, Size, TensorType
from fusible._core import version as __version__
from fusible._debugger import Suggestion, Suggestions, Trace, Why, extract, rule_from, suggest, trace, why
from fusible._graphs import AddedOp, Edit, Graph, GraphBuilder, HostValue, Node, Value, tensor_type
from fusible._kernels import Benchmark, Compiled, Kernel, Timing, bench, compile, run
from fusible._models import Rewritten
from fusible._pipeline import Options, Report
from fusible._rewriting import Match, find_matches, load_graph, rewrite
from fusible._rule_files import Checked, Conflict, Outcome, Outcomes, check, fmt, test
from fusible._sources import Source
from fusible._verifying import Finding, Verification, verify

if TYPE_CHECKING:
    from fusible import onnxruntime as onnxruntime
    from fusible import torch as torch

__all__ = [
    "AddedOp",
    "Benchmark",
    "Bisection",
    "Checked",
    "Compiled",
    "Conflict",
    "Culprit",
    "DType",
    "Edit",
    "Error",
    "Finding",
    "Graph",
    "GraphBuilder",
    "HostValue",
    "Kernel",
    "Match",
    "Node",
    "Options",
    "Outcome",
    "Outcomes",
    "Report",
    "Rewritten",
    "Run",
    "Size",
    "Source",
    "Suggestion",
    "Suggestions",
    "TensorType",
    "Timing",
    "Trace",
    "Value",
    "Verification",
    "Why",
    "__version__",
    "bench",
    "bisect",
    "check",
    "compile",
    "extract",
    "find_matches",
    "fmt",
    "load_graph",
    "rewrite",
    "rule_from",
    "run",
    "suggest",
    "tensor_type",
    "test",
    "trace",
    "verify",
    "why",
]

for _folder in filter(None, sys.path):
    _core.add_package_folder(_folder)


def __getattr__(name: str) -> ModuleType:
    """A host's module is imported on first use, so that no other host need be installed."""
    if name in ("onnxruntime", "torch"):
        return importlib.import_module(f"fusible.{name}")
    raise AttributeError(f"module 'fusible' has no attribute '{name}'")
