"""A plug-in with which vLLM's norms, activations, rotary embeddings and quantisers run as Fusible's kernels.

vLLM loads it in each of its processes. It does nothing unless the environment variable `FUSIBLE_VLLM` asks.
"""

import os

from fusible.vllm._setting import VARIABLE, is_off

__all__ = ["register", "taken"]


def register() -> None:
    """The entry point."""
    if not is_off(setting := os.environ.get(VARIABLE, "")):
        from fusible.vllm._plugin import install

        install(setting)


def taken() -> list[str]:
    """The ops that this process has made a kernel for, by running or by tracing a call."""
    from fusible.vllm._kernels import KERNELS

    return [name for name, kernel in KERNELS.items() if kernel.was_used]
