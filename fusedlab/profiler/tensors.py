"""Tensors of any size that take no memory, for a launch function to work with.

It sees meta tensors. What they hold is kept aside: all of a small one, and of a large one a stretch that repeats.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from fusedlab import sim

SMALL = 2**22  # bytes
STRETCH = 16 * 16381  # elements: a prime number of vectors, so that rows do not repeat each other

_FREE = ("__get__", "__len__", "__getitem__", "size", "numel", "dim", "view", "reshape", "contiguous", "detach")
_NEED_VALUES = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__"}
_COPIES = {
    "clone",
    "contiguous",
    "to",
    "half",
    "float",
    "double",
    "bfloat16",
    "int",
    "long",
    "reshape",
    "flip",
    "copy_",
}
_ADDRESS_SHIFT = 44  # each storage gets an address, far from the others


@dataclass(eq=False)
class _Content:
    storage: torch.UntypedStorage
    address: int
    values: Tensor  # flat, on the CPU
    is_guessed: bool = False

    @property
    def is_whole(self) -> bool:
        return self.values.nbytes >= self.storage.nbytes()


@dataclass(frozen=True)
class TorchCall:
    """Work that PyTorch did between the kernels."""

    name: str
    bytes: int  # of its inputs and outputs
    flops: int


class Tensors(TorchFunctionMode):
    """While this is entered, torch works on stand-ins, and tells `report` what it would have done."""

    def __init__(self, report: Callable[[TorchCall], None]) -> None:
        self._report = report
        self._contents: dict[int, _Content] = {}  # by the id of a meta storage
        self._originals: dict[int, tuple[Tensor, Tensor]] = {}  # by the id of a real tensor
        self.is_paused = False

    def repeating(self, shape: Sequence[int], values: Tensor) -> Tensor:
        stand_in = torch.empty(shape, dtype=values.dtype, device="meta")
        self._fill(stand_in, values.flatten())
        return stand_in

    def stand_in(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or value.is_meta:
            return value
        if id(value) not in self._originals:
            stand_in, real = torch.empty_like(value, device="meta"), torch.empty_like(value, device="cpu")
            self._fill(stand_in, real.copy_(value.detach()).as_strided((value.numel(),), (1,)))
            self._originals[id(value)] = value, stand_in
        return self._originals[id(value)][1]

    def buffer(self, name: str, tensor: Tensor) -> sim.Buffer:
        content = self._content(tensor := self.stand_in(tensor))
        start, shape = int(tensor.storage_offset()) * tensor.itemsize, tuple(tensor.shape)
        reach = sum((size - 1) * stride for size, stride in zip(shape, tensor.stride(), strict=True))
        size = (reach + 1) * tensor.itemsize if tensor.numel() else 0
        data, is_sparse = content.values.view(torch.uint8).numpy(), content.storage.nbytes() > SMALL
        data = data[start : start + size] if content.is_whole else data
        return sim.Buffer(name, data, content.address + start, tensor.itemsize, shape, sparse_bytes=size * is_sparse)

    def is_guessed(self, tensor: Tensor) -> bool:
        return self._content(self.stand_in(tensor)).is_guessed

    def mark_guessed(self, tensor: Tensor) -> None:
        self._content(self.stand_in(tensor)).is_guessed = True

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if self.is_paused:
            return func(*args, **kwargs)
        args, kwargs = _mapped(self.stand_in, (args, kwargs))
        inputs = list(tensors_in((args, kwargs)))
        contents = [self._content(tensor) for tensor in inputs]
        is_known = all(content.is_whole and not content.is_guessed for content in contents)
        if name == "data_ptr":
            return contents[0].address + inputs[0].storage_offset() * inputs[0].itemsize
        if name in _NEED_VALUES:
            if not is_known:
                raise ValueError(
                    f"the launch calls {name} on values that only a whole run would give, so it cannot be profiled"
                )
            return self._for_real(func, args, kwargs)

        counter = FlopCounterMode(display=False)
        # Counting imports Dynamo, which takes over a second, and most launches only allocate and take views.
        with torch.device("meta"), nullcontext() if "empty" in name or name in _FREE else counter:
            result = func(*args, **(kwargs | {"device": "meta"} if "device" in kwargs else kwargs))
        in_place = (name.endswith("_") and not name.endswith("__")) or name in ("__setitem__", "__iadd__", "__imul__")
        made = [
            each for each in tensors_in(result) if each.is_meta and id(each.untyped_storage()) not in self._contents
        ]
        changed = inputs[:1] if in_place else list(tensors_in(kwargs.get("out"))) or made
        if not changed or "empty" in name or name == "requires_grad_":
            return result

        if is_known and all(tensor.untyped_storage().nbytes() <= SMALL for tensor in (*changed, *inputs)):
            for tensor, real in zip(made, tensors_in(self._for_real(func, args, kwargs)), strict=False):
                self._real(tensor).copy_(real)
        else:
            for tensor in changed:
                self._guess(tensor, name, [*args, *kwargs.values()], contents)
        read = [] if name.startswith("new_") or name.endswith("_like") or name in ("zero_", "fill_") else inputs
        self._report(TorchCall(name, sum(tensor.nbytes for tensor in (*read, *changed)), counter.get_total_flops()))
        return result

    def _for_real(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = _mapped(lambda value: self._real(value) if isinstance(value, Tensor) else value, (args, kwargs))
        return func(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))

    def _real(self, tensor: Tensor) -> Tensor:
        values = self._content(tensor).values.view(tensor.dtype)
        return values.as_strided(tensor.shape, tensor.stride(), int(tensor.storage_offset()))

    def _guess(self, tensor: Tensor, name: str, arguments: list[Any], sources: list[_Content]) -> None:
        constant: float | None = 0 if "zero" in name else 1 if "ones" in name else None
        if "full" in name or name == "fill_":
            constant = next((value for value in reversed(arguments) if isinstance(value, int | float)), 0)
        if constant is not None:
            self._fill(tensor, torch.full((16,), constant).to(tensor.dtype))
        elif name in _COPIES:
            self._fill(tensor, sources[-1].values[:STRETCH].to(tensor.dtype)).is_guessed = True
        else:
            self._content(tensor).is_guessed = True

    def _content(self, tensor: Tensor) -> _Content:
        """What nothing has filled gets plausible numbers, since most of its writers will not be run."""
        if id(tensor.untyped_storage()) not in self._contents:
            count = min(STRETCH, tensor.untyped_storage().nbytes() // tensor.itemsize)
            values = torch.rand(count, generator=torch.Generator().manual_seed(0)) * tensor.is_floating_point()
            self._fill(tensor, values.to(tensor.dtype))
        return self._contents[id(tensor.untyped_storage())]

    def _fill(self, tensor: Tensor, values: Tensor) -> _Content:
        storage = tensor.untyped_storage()
        if values.nbytes < storage.nbytes() <= SMALL:
            values = values.repeat(math.ceil(storage.nbytes() / values.nbytes))[: storage.nbytes() // values.itemsize]
        known = self._contents.get(id(storage))
        address = known.address if known else len(self._contents) + 1 << _ADDRESS_SHIFT
        self._contents[id(storage)] = _Content(storage, address, values)
        return self._contents[id(storage)]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(change, item) for item in value)
    return {key: _mapped(change, item) for key, item in value.items()} if type(value) is dict else change(value)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
