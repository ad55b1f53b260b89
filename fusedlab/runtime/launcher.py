"""Launches for the ops, which launch too often to check arguments that they made themselves."""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from fusedlab.runtime import context, gpu
from fusedlab.runtime.arguments import extent
from fusedlab.runtime.kernel import Kernel


class Launcher:
    """`kernel[shape]`, of which only the GPU skips the checks.

    The first argument is a tensor, and the pointers come before the rest. The kernel may be started while the one
    before it still runs, so it must begin with `await_earlier_kernels`: see common/early_start.cuh.
    """

    def __init__(self, kernel: Kernel, *shape: Any) -> None:
        self.kernel, self.checked = kernel, kernel[shape]
        self.shape = (*extent("grid", shape[0]), *extent("block", shape[1]), *shape[2:], 0)[:7]

    def __call__(self, *values: Any) -> None:
        if (index := values[0].get_device()) < 0:
            self.checked(*values)
            return
        function, arguments = self.kernel._loaded(index)
        function.launch(self.shape, arguments.pack_unchecked(values), early=True)
        context.note_launch(self.kernel.name, None)


class Repeat:
    """A launch that was made once, for making again with other tensors of the same shapes."""

    def __init__(self, launcher: Launcher, values: Sequence[Any], slot_of: Callable[[Tensor | None], int]) -> None:
        pointers = [value for value in values if value is None or isinstance(value, Tensor)]
        self._launcher, self.index = launcher, values[0].get_device()
        self._pick = operator.itemgetter(*map(slot_of, pointers))
        if self.index < 0:
            self._shapes = [None if tensor is None else (tensor.shape, tensor.stride()) for tensor in pointers]
            self._rest = values[len(pointers) :]
        else:
            self._function, arguments = launcher.kernel._loaded(self.index)
            self._pack = struct.Struct(f"<{len(pointers)}Q").pack
            self._packed_rest = arguments.pack_unchecked(values)[8 * len(pointers) :]

    def simulate(self, slots: Sequence[Tensor | None]) -> None:
        picked = zip(self._pick(slots), self._shapes, strict=True)
        self._launcher(*(shape and tensor.as_strided(*shape) for tensor, shape in picked), *self._rest)

    def start(self, stream: int, addresses: Sequence[int]) -> None:
        packed = self._pack(*self._pick(addresses)) + self._packed_rest
        self._function.start(self._launcher.shape, stream, packed, True)
        context.note_launch(self._launcher.kernel.name, None)


def repeat_all(repeats: Sequence[Repeat], slots: Sequence[Tensor | None], addresses: Sequence[int]) -> None:
    """The launches are all on one device. `addresses` are those of the tensors in `slots`."""
    if (index := repeats[0].index) < 0:
        for repeat in repeats:
            repeat.simulate(slots)
    elif gpu.is_current(index):
        stream = gpu.current_stream(index)
        for repeat in repeats:
            repeat.start(stream, addresses)
    else:
        with gpu.made_current(index):
            repeat_all(repeats, slots, addresses)
