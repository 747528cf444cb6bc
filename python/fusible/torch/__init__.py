"""Fusible in PyTorch: a `torch.compile` back end, an Inductor pass, and ops as plain functions."""

from fusible.torch import _lowering as _lowering
from fusible.torch import _packages as _packages
from fusible.torch._backend import InductorPass, backend
from fusible.torch._graphs import clear_reports, last_report, reports
from fusible.torch._ops import Ops, load

__all__ = ["InductorPass", "Ops", "backend", "clear_reports", "last_report", "load", "reports"]
