"""Liger's and Helion's kernels, for the workloads that they cover. Each joins only if it is installed."""

import functools
import importlib.util
from collections.abc import Callable

Kernels = dict[str, Callable[..., object]]


@functools.cache
def liger_kernels() -> Kernels:
    from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    from liger_kernel.ops.swiglu import swiglu_fused_gate_up_forward

    return {
        "rms_norm": lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
        "add_rms_norm": lambda x, r, w: LigerFusedAddRMSNormFunction.apply(x, r, w, 1e-6),
        "silu_mul": lambda x: swiglu_fused_gate_up_forward(x)[1],
    }


@functools.cache
def helion_kernels() -> Kernels:
    """Helion tunes each for minutes, unless HELION_AUTOTUNE_EFFORT is "quick" or "none"."""
    import helion_workloads

    return {name: getattr(helion_workloads, name) for name in ("rms_norm", "add_rms_norm", "silu_mul")}


def library_kernels(workload: str) -> Kernels:
    libraries = [("liger", "liger_kernel", liger_kernels), ("helion", "helion", helion_kernels)]
    installed = {name: load() for name, package, load in libraries if importlib.util.find_spec(package)}
    return {name: kernels[workload] for name, kernels in installed.items() if workload in kernels}
