"""Makes a repeated call cheap: the first notes what it allocates and launches, and the next does only that again.

Checking a layer and choosing its kernels costs Python several times more than launching them. All of it depends on the
tensors' shapes, strides and types and on a few settings, and none of it on the tensors' values or addresses.
"""

import contextlib
import itertools
import math
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from fusedlab.ops.target import switches
from fusedlab.runtime.launcher import Launcher, Repeat, Repeats

_Result = TypeVar("_Result")
_Place = tuple[int, int]  # a storage, and an address in it

_MOST_KEYS = 1024
_MOST_SCRIPTS = 8  # of one key: they differ in the tensors after the first, or in strides
_ALIGNMENT = 16  # bytes. The kernels take another path for a tensor that starts anywhere else.


class _Recording(NamedTuple):
    made: list[Tensor]
    launches: list[tuple[Launcher, tuple[Any, ...]]]


class _Thread(threading.local):
    recording: _Recording | None = None


_thread = _Thread()


def empty(like: Tensor, shape: Sequence[int], layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """A tensor for a kernel to fill. A call that gets one in any other way is never replayed."""
    if layout is torch.contiguous_format:
        made = like.new_empty(shape)
    else:
        made = torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)
    if recording := _thread.recording:
        recording.made.append(made)
    return made


def noted(launcher: Launcher) -> Callable[..., None]:
    def launch(*values: Any) -> None:
        launcher(*values)
        if recording := _thread.recording:
            recording.launches.append((launcher, values))

    return launch


class _Script:
    """One call. Its slots are None, then the tensors that it was given, its results, and its scratch tensors."""

    def __init__(self, given: Sequence[Tensor], recording: _Recording, result: Any) -> None:
        """Raises LookupError if the call used a tensor from elsewhere, such as a copy that PyTorch made."""
        returned = [result] if isinstance(result, Tensor) else result
        results = [part for part in returned if isinstance(part, Tensor)]  # these may be views of what was made
        scratch = {_place(tensor): tensor for tensor in recording.made}
        for tensor in results:
            del scratch[_place(tensor)]
        tensors = (None, *given, *results, *scratch.values())
        slots = {_place(tensor): slot for slot, tensor in enumerate(tensors)}
        if len(slots) < len(tensors):
            raise LookupError("two tensors start at one place")

        launches = [Repeat(*launch, lambda tensor: slots[_place(tensor)]) for launch in recording.launches]
        self._repeat = Repeats(launches, results, [*scratch.values()])
        self._constants = [part for part in returned if not isinstance(part, Tensor)]
        of_results, of_constants = itertools.count(), itertools.count(len(results))
        self._pick = operator.itemgetter(
            *(next(of_results if isinstance(p, Tensor) else of_constants) for p in returned)
        )
        self.fits: Callable[..., bool] = TensorGuards(*given, dynamic_dims_sizes=None, dynamic_dims_strides=None).check

    def run(self, given: list[Tensor], addresses: list[int]) -> Any:
        return self._pick(self._repeat(given, addresses) + self._constants)


class Scripts:
    """The noted calls of one function.

    `tensors` and `settings` are all that the function depends on, apart from the switches that choose a tier. The first
    tensor is not None. The function returns a tensor that it made, or a tuple of several such tensors and constants.
    """

    def __init__(self) -> None:
        self._scripts: dict[Hashable, list[_Script]] = {}

    def replay(self, tensors: Sequence[Any], settings: Hashable) -> Any:
        """The result, or None if no noted call is like this one."""
        if _thread.recording is None:
            given = [tensor for tensor in tensors if tensor is not None]
            for script in self._scripts.get(_key(tensors, settings), ()):
                if script.fits(*given) and (addresses := _aligned_addresses(given)):
                    return script.run(given, addresses)
        return None

    def record(self, tensors: Sequence[Any], settings: Hashable, call: Callable[[], _Result]) -> _Result:
        if _thread.recording is not None:  # it is part of a longer script
            return call()
        recording = _thread.recording = _Recording([], [])
        try:
            result = call()
        finally:
            _thread.recording = None
        given = [tensor for tensor in tensors if tensor is not None]
        if _aligned_addresses(given):
            with contextlib.suppress(LookupError):
                self._keep(_key(tensors, settings), _Script(given, recording, result))
        return result

    def _keep(self, key: Hashable, script: _Script) -> None:
        if len(self._scripts) >= _MOST_KEYS:
            self._scripts = {}
        self._scripts[key] = [script, *self._scripts.get(key, ())][:_MOST_SCRIPTS]


def _key(tensors: Sequence[Any], settings: Hashable) -> Hashable:
    return settings, switches(), tensors[0].shape, *map(type, tensors)


def _aligned_addresses(tensors: Sequence[Tensor]) -> list[int] | None:
    addresses = [*map(Tensor.data_ptr, tensors)]
    return None if math.gcd(*addresses) % _ALIGNMENT else addresses


def _place(tensor: Tensor | None) -> _Place | None:
    return None if tensor is None else (tensor.untyped_storage()._cdata, tensor.data_ptr())
