"""Puts our kernels behind vLLM's IR operators and its `CustomOp` layers."""

import functools
import importlib
import inspect
import os
from collections.abc import Iterator
from typing import Any

import vllm.envs
from vllm.ir.op import IrOp
from vllm.logger import init_logger
from vllm.model_executor.custom_op import CustomOp, op_registry_oot
from vllm.platforms import current_platform

from fusible.vllm import _ir, _kernels, _setting
from fusible.vllm._calls import LAYERS, Layer
from fusible.vllm._kernels import KERNELS

_PROVIDER = "fusible"
_LOGGED = "FUSIBLE_VLLM_LOGGED"  # the first process sets it, and its workers inherit it
_PLUMBING = {"self", "compile_native", "enforce_enable", "dtype", "device"}  # parameters that change no meaning

_logger = init_logger("vllm.fusible")  # vLLM configures only the loggers under its own name


@functools.cache
def install(setting: str) -> None:
    if current_platform.device_type not in ("cuda", "cpu"):
        _logger.warning("Fusible takes nothing: it has no kernels for vLLM's %s", type(current_platform).__name__)
        return
    digest = _kernels.choose(_setting.parse(setting, _kernels.TOKEN_AXES))
    # vLLM hashes its variables into the key of its compile cache, and hands them to Ray's workers.
    vllm.envs.environment_variables[_setting.VARIABLE] = lambda: digest

    left: list[str] = []
    operators, layers = _take_ir_operators(left), _take_layers(left)
    platform_priority = current_platform.get_default_ir_op_priority

    def priority(config: Any) -> Any:
        """vLLM asks as it makes its configuration. The user's own `ir_op_priority` still comes before this."""
        defaults = platform_priority(config)
        for name in operators:
            setattr(defaults, name, [_PROVIDER, *getattr(defaults, name)])
        _log_once(digest, operators | layers, left)  # not sooner: vLLM sets up its logging after it loads plug-ins
        return defaults

    current_platform.get_default_ir_op_priority = priority


def _log_once(digest: str, taken: set[str], left: list[str]) -> None:
    if os.environ.get(_LOGGED) != digest:
        os.environ[_LOGGED] = digest
        _logger.info("Fusible runs these as its kernels: %s", ", ".join(_named(taken)) or "nothing")
        for reason in left:
            _logger.warning("Fusible leaves to vLLM %s", reason)


def _named(taken: set[str]) -> Iterator[str]:
    for name, kernel in KERNELS.items():
        if name in taken:
            yield name if kernel.own is None else f"{name} (as '{kernel.own.name}' of {kernel.own.file})"


def _take_ir_operators(left: list[str]) -> set[str]:
    taken = set()
    for function, takes in _ir.IMPLEMENTATIONS.items():
        if (name := function.__name__) in KERNELS and name in IrOp.registry:
            try:
                IrOp.registry[name].register_impl(_PROVIDER, supports_args=takes)(function)
                taken.add(name)
            except ValueError as error:
                left.append(f"its IR's {name}: {error}")
    return taken


def _take_layers(left: list[str]) -> set[str]:
    taken = set()
    for layer in LAYERS:
        module, _, name = f"vllm.model_executor.layers.{layer.path}".rpartition(".")
        ops = KERNELS.keys() & layer.ops.split()
        base = getattr(importlib.import_module(module), name, None) if ops else None
        if base is None or not issubclass(base, CustomOp):
            continue  # this release has no such layer
        if unknown := inspect.signature(base.__init__).parameters.keys() - _PLUMBING - {*layer.parameters.split()}:
            left.append(f"its {name}, which has the unknown parameter '{min(unknown)}'")
            continue
        for theirs in [base, *_plain_subclasses(base)]:
            if theirs.__name__ in op_registry_oot:
                left.append(f"its {theirs.__name__}, which another plug-in has replaced")
            else:
                _replace(theirs, layer)
                taken |= ops
    return taken


def _plain_subclasses(base: type) -> Iterator[type]:
    """Those that compute as it does, such as the rotary embeddings that only fill their table in another way."""
    for subclass in base.__subclasses__():
        if not any(name.startswith("forward") for name in vars(subclass)):
            yield subclass
            yield from _plain_subclasses(subclass)


def _replace(theirs: Any, layer: Layer) -> None:
    ours = layer.forward

    @functools.wraps(theirs.__init__)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        theirs.__init__(self, *args, **kwargs)
        vars(self).update(layer.settings(self, current_platform))

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        results = ours(self, *args, **kwargs)
        return theirs.forward(self, *args, **kwargs) if results is None else results

    replacement: Any = type(f"Fusible{theirs.__name__}", (theirs,), {"__init__": initialise, "forward": forward})
    CustomOp.register_oot(replacement, name=theirs.__name__)
    del replacement.name  # that is now the class's, but `custom_ops` switches a layer by the name that it inherits
