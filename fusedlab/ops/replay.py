"""Makes a repeated call cheap: the first is captured, and the next replays its allocations and launches.

Checking a layer and choosing its kernels costs Python several times more than launching them. All of it depends on the
tensors' shapes, strides and types and on a few settings, and none of it on the tensors' values or addresses. Unlike a
CUDA graph, a replay works on new tensors.

Only our own launches are replayed. A call in which PyTorch computes or copies anything runs in full every time.
"""

import contextlib
import inspect
import itertools
import math
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fusedlab.ops.target import switches
from fusedlab.runtime.launcher import CapturedLaunch, CapturedLaunches, Launcher
from fusedlab.runtime.torch_internals import tensor_guard

_Result = TypeVar("_Result")
_Place = tuple[torch.UntypedStorage, int]  # a storage, and an address in it

_MOST_KEYS = 1024
_MOST_CALLS = 8  # of one key: they differ in the tensors after the first, or in strides
_ALIGNMENT = 16  # bytes. The kernels take another path for a tensor that starts anywhere else.

# The only functions of PyTorch that a replay may leave out. These touch no values ("__get__" reads an attribute),
_METADATA = frozenset(
    {"__get__", "__len__", "data_ptr", "dim", "get_device", "is_contiguous", "numel", "size", "stride"}
    | {"untyped_storage", "empty", "new_empty"}
)
# and nor do these, unless they have to copy.
_VIEWS = frozenset({"__getitem__", "contiguous", "flatten", "permute", "reshape", "view"})


class _Capture(TorchFunctionMode):
    """What a call allocates and launches, and whether PyTorch does any of its work."""

    def __init__(self) -> None:
        super().__init__()
        self.allocated: list[Tensor] = []
        self.launches: list[tuple[Launcher, tuple[Any, ...]]] = []
        self.is_active = False  # a caller can turn all modes off
        self.torch_works = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", None)
        self.is_active = True
        if name not in _METADATA and not (name in _VIEWS and result.untyped_storage() is args[0].untyped_storage()):
            self.torch_works = True
        return result


class _Thread(threading.local):
    capture: _Capture | None = None


_thread = _Thread()


def empty(like: Tensor, shape: Sequence[int], layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """A tensor for a kernel to fill. A call that gets one in any other way is never replayed."""
    if layout is torch.contiguous_format:
        made = like.new_empty(shape)
    else:
        made = torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)
    if capture := _thread.capture:
        capture.allocated.append(made)
    return made


def capturable(launcher: Launcher) -> Callable[..., None]:
    """`launcher`, whose launches are also added to the call that is being captured."""

    def launch(*values: Any) -> None:
        if (capture := _thread.capture) is None:
            return launcher(*values)
        before = capture.torch_works
        launcher(*values)
        capture.torch_works = before  # what a launch asks of PyTorch, it asks again when it is replayed
        capture.launches.append((launcher, values))

    return launch


class CapturedCall:
    """Launches refer to tensors by slot: None is 0, then come the arguments, the results and the scratch tensors."""

    def __init__(self, given: Sequence[Tensor], capture: _Capture, result: Any) -> None:
        """Raises LookupError if the call used a tensor from elsewhere."""
        returned = [result] if isinstance(result, Tensor) else result
        results = [part for part in returned if isinstance(part, Tensor)]  # these may be views of what was allocated
        scratch = {_place(tensor): tensor for tensor in capture.allocated}
        for tensor in results:
            del scratch[_place(tensor)]
        tensors = (None, *given, *results, *scratch.values())
        slots = {_place(tensor): slot for slot, tensor in enumerate(tensors)}
        if len(slots) < len(_distinct(tensors)):
            raise LookupError("two tensors start at one place")

        launches = [CapturedLaunch(*launch, lambda tensor: slots[_place(tensor)]) for launch in capture.launches]
        self._launches = CapturedLaunches(launches, results, [*scratch.values()])
        self._constants = [part for part in returned if not isinstance(part, Tensor)]
        of_results, of_constants = itertools.count(), itertools.count(len(results))
        self._pick = operator.itemgetter(
            *(next(of_results if isinstance(p, Tensor) else of_constants) for p in returned)
        )
        self.fits = _guard(given)

    def replay(self, given: list[Tensor], addresses: list[int]) -> Any:
        return self._pick(self._launches(given, addresses) + self._constants)


class ReplayCache:
    """The captured calls of one function."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, list[CapturedCall]] = {}
        self._uncapturable: dict[Hashable, list[Callable[..., bool]]] = {}  # so that they are not tried again

    def capture(self, key: Hashable, tensors: list[Tensor], call: Callable[[], _Result]) -> _Result:
        if not _aligned_addresses(tensors) or any(fits(*tensors) for fits in self._uncapturable.get(key, ())):
            return call()
        capture = _thread.capture = _Capture()
        try:
            with capture:
                result = call()
        finally:
            _thread.capture = None
        if capture.torch_works:
            _keep(self._uncapturable, key, _guard(tensors))
        elif capture.is_active:
            with contextlib.suppress(LookupError):
                _keep(self.calls, key, CapturedCall(tensors, capture, result))
        return result


def replayed(
    function: Callable[..., Any], tensor_count: int = 0, check: Callable[..., Any] = lambda *_: None
) -> Callable[..., Any]:
    """`function`, replayed when it is called as it was before. Every argument is in the key, so none can go stale.

    The arguments are tensors or None, the first a tensor, and then plain values: never a module, whose attributes could
    change unseen. `tensor_count` is for a function whose annotations do not tell: if negative, it counts the plain
    values. The function returns a tensor from `empty`, or a tuple of those and constants.

    `check` gets the arguments of each call that is not replayed. If it gives a reason not to go on, that is returned.
    """
    kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    count, cache = tensor_count or sum(kind in (Tensor, Tensor | None) for kind in kinds), ReplayCache()

    def run(*arguments: Any) -> Any:
        if _thread.capture is not None:  # it is part of a longer call
            return check(*arguments) or function(*arguments)
        slots = arguments[:count]
        tensors = [tensor for tensor in slots if tensor is not None]
        key: Hashable = (arguments[count:], switches(), slots[0].shape, *map(type, slots))
        try:
            captured = cache.calls.get(key, ())
        except TypeError:
            captured = cache.calls.get(key := _frozen(key), ())
        for call in captured:
            if call.fits(*tensors) and (addresses := _aligned_addresses(tensors)):
                return call.replay(tensors, addresses)
        return check(*arguments) or cache.capture(key, tensors, lambda: function(*arguments))

    return run


def _frozen(value: Any) -> Hashable:
    """With tuples for lists. Anything else that has no hash equals nothing, so it is never replayed."""
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    return value if isinstance(value, Hashable) else object()


def _keep(table: dict[Hashable, list[Any]], key: Hashable, entry: object) -> None:
    if len(table) >= _MOST_KEYS:
        table.clear()
    table[key] = [entry, *table.get(key, ())][:_MOST_CALLS]


def _guard(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """A tensor that was given twice has one slot, so a replay needs it twice too. PyTorch's guard refuses that."""
    distinct = _distinct(tensors)
    fits, firsts = tensor_guard(distinct), _first_places(tensors)
    if len(distinct) == len(tensors):
        return fits
    return lambda *others: _first_places(others) == firsts and fits(*_distinct(others))


def _distinct(tensors: Sequence[Any]) -> list[Any]:
    return [*{id(tensor): tensor for tensor in tensors}.values()]


def _first_places(tensors: Sequence[Tensor]) -> list[int]:
    identities = [*map(id, tensors)]
    return [*map(identities.index, identities)]


def _aligned_addresses(tensors: Sequence[Tensor]) -> list[int] | None:
    addresses = [*map(Tensor.data_ptr, tensors)]
    return None if math.gcd(*addresses) % _ALIGNMENT else addresses


def _place(tensor: Tensor | None) -> _Place | None:
    return None if tensor is None else (tensor.untyped_storage(), tensor.data_ptr())
