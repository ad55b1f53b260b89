"""CUDA kernel fusion, on a GPU or on a PTX simulator."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusedlab import nn, workbook
    from fusedlab.errors import KernelError
    from fusedlab.nn.fusion import fuse, unfuse
    from fusedlab.nn.fusion.backend import backend
    from fusedlab.ops.target import tier
    from fusedlab.runtime.context import go_past, record, simulate
    from fusedlab.runtime.kernel import Kernel
    from fusedlab.runtime.tensor_map import TensorMap

__all__ = [
    "Kernel",
    "KernelError",
    "TensorMap",
    "backend",
    "fuse",
    "go_past",
    "nn",
    "record",
    "simulate",
    "tier",
    "unfuse",
    "workbook",
]

# Loaded on first use, so that `fusedlab --help` is instant and `fusedlab doctor` outlives a broken torch.
_HOMES = {
    "Kernel": "runtime.kernel",
    "KernelError": "errors",
    "TensorMap": "runtime.tensor_map",
    "backend": "nn.fusion.backend",
    "fuse": "nn.fusion",
    "go_past": "runtime.context",
    "record": "runtime.context",
    "simulate": "runtime.context",
    "tier": "ops.target",
    "unfuse": "nn.fusion",
}
_SUBPACKAGES = ("nn", "workbook")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBPACKAGES:
            return importlib.import_module(f"fusedlab.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fusedlab' has no attribute {name!r}")
        return globals().setdefault(name, getattr(importlib.import_module(f"fusedlab.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
