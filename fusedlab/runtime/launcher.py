"""Launches for the ops, which launch too often to check arguments that they made themselves."""

import itertools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusedlab.runtime import context, gpu
from fusedlab.runtime.arguments import extent
from fusedlab.runtime.kernel import Kernel
from fusedlab.runtime.torch_internals import current_device, current_stream, empty_on_current_gpu

_ALIGNMENT = 512  # bytes, to which PyTorch aligns its tensors


class Launcher:
    """`kernel[shape]`, without the checks of its arguments on a GPU. The simulator keeps them.

    The first argument is a tensor, and the pointers come before the rest. It is a programmatic dependent
    launch, so the kernel must begin with `wait_for_prior_grid`: see common/dependent_launch.cuh.
    """

    def __init__(self, kernel: Kernel, *shape: Any) -> None:
        self.kernel, self.checked = kernel, kernel[shape]
        self.shape = (*extent("grid", shape[0]), *extent("block", shape[1]), *shape[2:], 0)[:7]

    def __call__(self, *values: Any) -> None:
        if (index := values[0].get_device()) < 0:
            self.checked(*values)
            return
        function, arguments = self.kernel._loaded(index)
        function.launch(self.shape, arguments.pack_unchecked(values), dependent=True)
        context.note_launch(self.kernel.name, None)


class CapturedLaunch:
    """A launch that was made once, for making again with other tensors of the same shapes."""

    def __init__(self, launcher: Launcher, values: Sequence[Any], slot_of: Callable[[Tensor | None], int]) -> None:
        pointers = [value for value in values if value is None or isinstance(value, Tensor)]
        self._launcher, self.index = launcher, values[0].get_device()
        first, *others = map(slot_of, pointers)
        # With one index, `itemgetter` would give the item itself.
        self._pick = operator.itemgetter(first, *others) if others else operator.itemgetter(slice(first, first + 1))
        if self.index < 0:
            self._shapes = [None if tensor is None else (tensor.shape, tensor.stride()) for tensor in pointers]
            self._rest = values[len(pointers) :]
        else:
            self._function, arguments = launcher.kernel._loaded(self.index)
            self._name = launcher.kernel.name
            self._latest: tuple[int | None, Any] = None, None  # a stream, and the launch's configuration for it
            self._pack = struct.Struct(f"<{len(pointers)}Q").pack
            self._packed_rest = arguments.pack_unchecked(values)[8 * len(pointers) :]

    def simulate(self, slots: Sequence[Tensor | None]) -> None:
        picked = zip(self._pick(slots), self._shapes, strict=True)
        self._launcher(*(shape and tensor.as_strided(*shape) for tensor, shape in picked), *self._rest)

    def start(self, stream: int, addresses: Sequence[int]) -> None:
        known, configuration = self._latest
        if known != stream:
            self._latest = stream, (configuration := self._function.configured(self._launcher.shape, stream, True))
        self._function.start(configuration, self._pack(*self._pick(addresses)) + self._packed_rest)
        context.note_launch(self._name, None)


class CapturedLaunches:
    """Several launches on one device, with the tensors that they fill: their results, and their scratch."""

    def __init__(
        self, launches: Sequence[CapturedLaunch], results: Sequence[Tensor], scratch: Sequence[Tensor]
    ) -> None:
        self._launches, self._index = launches, launches[0].index
        self._results = [(tuple(tensor.shape), tensor.stride()) for tensor in results]
        self._scratch = [tensor.numel() for tensor in scratch]
        # On a GPU an allocation costs as much as a launch, so the scratch tensors share one.
        sizes = [-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in scratch]
        *self._starts, end = itertools.accumulate(sizes, initial=0)
        self._pool = (end // 4,)

    def __call__(self, given: Sequence[Tensor], addresses: Sequence[int]) -> list[Tensor]:
        """Returns the results. `addresses` are those of the `given` tensors."""
        if self._index < 0:
            results = [given[0].new_empty_strided(*layout) for layout in self._results]
            slots = [None, *given, *results, *map(given[0].new_empty, self._scratch)]
            for launch in self._launches:
                launch.simulate(slots)
            return results
        # Memory comes from torch's current device, and kernels start in the driver's current context. Either may lag.
        if current_device() != self._index:
            with torch.cuda.device(self._index):
                return self(given, addresses)
        if not gpu.is_current(self._index):
            with gpu.made_current(self._index):
                return self(given, addresses)
        results = [empty_on_current_gpu(shape, strides, torch.float32) for shape, strides in self._results]
        pool = empty_on_current_gpu(self._pool, (1,), torch.float32) if self._starts else given[0]
        first, stream = pool.data_ptr(), current_stream(self._index)
        addresses = [0, *addresses, *map(Tensor.data_ptr, results), *[first + start for start in self._starts]]
        for launch in self._launches:
            launch.start(stream, addresses)
        return results
