"""Remembers which bytes of a new CPU tensor nothing has written, so that the simulator can diagnose a read of them.

The simulator knows what its launches write. What torch writes shows in the tensor's version and in its contents.
"""

import ctypes
import sys
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from fusedlab.runtime import torch_internals

_Bytes = ctypes.c_uint8 * sys.maxsize  # one type for every size, since ctypes is slow to make each


@dataclass
class _Allocation:
    unwritten: NDArray[np.bool_]  # by byte
    content: NDArray[np.unsignedinteger]  # at the start, by element
    # None if the content is a NaN that marks it well enough. Other values may be ones that torch wrote on purpose.
    version: int | None


_allocations: WeakKeyDictionary[torch.UntypedStorage, _Allocation] = WeakKeyDictionary()


def bytes_of(storage: torch.UntypedStorage) -> NDArray[np.uint8]:
    """A view by address, since `.numpy()` forbids resizing the storage ever after, which FSDP does."""
    return np.frombuffer(memoryview(_Bytes.from_address(storage.data_ptr()))[: storage.nbytes()], np.uint8)


def track(tensor: torch.Tensor) -> None:
    """Takes a tensor that was just allocated as unwritten."""
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or not tensor.numel():
        return
    is_marked = tensor.is_floating_point() and bool(tensor.detach()[(0,) * tensor.ndim].isnan())
    version = None if is_marked else torch_internals.version(tensor)
    if is_marked or version is not None:
        data = bytes_of(tensor.untyped_storage())
        content = data.view(f"u{min(tensor.element_size(), 8)}").copy()
        _allocations[tensor.untyped_storage()] = _Allocation(np.ones(data.size, np.bool_), content, version)


def mask(tensor: torch.Tensor) -> NDArray[np.bool_] | None:
    """The unwritten bytes of a tensor's whole storage, if it has any. A launch clears those that it writes."""
    storage = tensor.untyped_storage()
    if (known := _allocations.get(storage)) is None:
        return None
    if known.unwritten.size == storage.nbytes() and known.version in (None, torch_internals.version(tensor)):
        changed = bytes_of(storage).view(known.content.dtype) != known.content
        known.unwritten.view(known.content.dtype)[changed] = 0
        if known.unwritten.any():
            return known.unwritten
    del _allocations[storage]
    return None
