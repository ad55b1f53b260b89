"""Sets of threads.

A batch is some blocks that run together. Every value in it is an array that broadcasts to (blocks, threads), with
the threads padded to whole warps, so what is the same in every block or for every thread is computed once.
A set of threads is a Python integer with a bit for each; a `Mask` adds the arrays that go with one.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
WARP = 32
LANES = np.arange(WARP)
MASKS_KEPT = 64
MOST_SHARED_THREADS = 4096  # in a mask that outlasts its launch


def least(values: Array) -> int:
    """`min` spends a few microseconds setting out, which is most of its time on a block's values. `argmin` does not."""
    return int(values.item(values.argmin()))


def greatest(values: Array) -> int:
    return int(values.item(values.argmax()))


class Masks:
    """Makes the masks of one batch, and remembers them, since a loop meets the same few again and again.

    So do the launches of a check, so small masks are shared among them: but only by first batches, since `Lanes` keeps
    the signatures of its blocks.
    """

    def __init__(self, blocks: int, threads: int, is_first: bool) -> None:
        self._make = _shared_mask if is_first and blocks * threads <= MOST_SHARED_THREADS else Mask
        self.shape = (blocks, threads)
        self.everyone = (1 << blocks * threads) - 1
        self._known: dict[int, Mask] = {}

    def __getitem__(self, bits: int) -> "Mask":
        mask = self._known.get(bits)
        if mask is None:
            if len(self._known) >= MASKS_KEPT:
                del self._known[next(iter(self._known))]
            mask = self._known[bits] = self._make(bits, self.shape)
        return mask

    def bits(self, condition: Array) -> int:
        if condition.size == 1:
            return self.everyone if condition.item() else 0
        blocks, threads = self.shape
        if condition.shape[1] == 1:
            condition = condition.repeat(threads, axis=1)
        packed = np.packbits(condition, bitorder="little").tobytes()
        return int.from_bytes(packed * (blocks // len(condition)), "little")

    def bits_of_words(self, words: Array) -> int:
        """From a 32-bit word for each warp of each block."""
        return int.from_bytes(words.astype("<u4").tobytes(), "little")


class Mask:
    def __init__(self, bits: int, shape: tuple[int, int]) -> None:
        self.bits = bits
        self.shape = shape
        self.words = np.frombuffer(bits.to_bytes(shape[0] * shape[1] // 8, "little"), "<u4").reshape(shape[0], -1)
        self.warps = int(np.count_nonzero(self.words))
        self.count = bits.bit_count()
        self.is_full = self.count == shape[0] * shape[1]

    @cached_property
    def active(self) -> Array:
        """Booleans, with a single row if all the blocks agree."""
        agree = self.words.tobytes() == self.words[0].tobytes() * len(self.words)
        rows = self.words[:1] if agree else self.words
        return np.unpackbits(rows.view(np.uint8), axis=1, bitorder="little").view(np.bool_)

    @cached_property
    def has_whole_warps(self) -> bool:
        return self.count == self.warps * WARP

    @cached_property
    def blocks(self) -> Array:
        """For each block, whether any of its threads is here."""
        return np.asarray(self.words.any(axis=1))

    @cached_property
    def lanes(self) -> "Lanes":
        return Lanes(self)

    def first(self, condition: Array | None = None) -> tuple[int, int] | None:
        """The first (block, thread) here for which the condition holds."""
        chosen = np.broadcast_to(self.active if condition is None else self.active & condition, self.shape)
        block, thread = divmod(int(chosen.argmax()), self.shape[1])
        return (block, thread) if chosen[block, thread] else None

    def members(self) -> list[tuple[int, int]]:
        return [(block, thread) for block, thread in np.argwhere(np.broadcast_to(self.active, self.shape)).tolist()]


_shared_mask = lru_cache(maxsize=2 * MASKS_KEPT)(Mask)


class Lanes:
    """The active warps of a mask, packed side by side for a memory access.

    An idle lane stands in for the first active lane of its warp. It repeats that lane's access, which adds no sector,
    conflict or race, so nothing downstream needs the mask. If the blocks all agree there is a row for each, and
    otherwise everything lies in one row.
    """

    def __init__(self, mask: Mask) -> None:
        blocks, threads = self._full_shape = mask.shape
        self.warps = mask.warps
        self._by_block = len(mask.active) == 1
        by_warp = mask.active.reshape(-1, WARP)
        busy = mask.words.ravel()[: len(by_warp)] != 0
        (rows,) = busy.nonzero()
        active = by_warp.take(rows, axis=0)
        self.active = active.reshape(1, -1)
        lane = LANES if mask.has_whole_warps else np.where(active, LANES, active.argmax(axis=1)[:, None])
        self._source: Array = (rows[:, None] * WARP + lane).reshape(1, -1)
        self._is_full = mask.is_full
        (self._busy,) = mask.words.ravel().nonzero()
        self._return = None
        if len(rows) < len(busy):
            self._return = (np.maximum(busy.cumsum() - 1, 0)[:, None] * WARP + LANES).ravel()
        self.block: Array = np.arange(blocks)[:, None] if self._by_block else self._source // threads
        self.thread: Array = self._source if self._by_block else self._source - self.block * threads
        self.shape = (len(self.block), self._source.size)
        self.signatures: Array | None = None  # who each lane is to the race detector, which fills this in

    def pack(self, value: Array) -> Array:
        if self._is_full or value.size == 1:
            return value
        if self._by_block:
            return value if value.shape[1] == 1 else value.take(self._source[0], axis=1)
        if value.shape == self._full_shape:
            return value.take(self._source)
        return value.take(self.thread if len(value) == 1 else self.block)

    def unpack(self, value: Array) -> Array:
        if value.shape[1] == 1:
            return value
        if self._return is not None:
            value = value.take(self._return, axis=1)
        return value if self._by_block else value.reshape(self._full_shape)

    def by_warp(self, value: Array) -> Array:
        """A register as (active warps, 32)."""
        return self.as_warps(self.pack(value))

    def as_warps(self, packed: Array) -> Array:
        """The same for a value that is packed already."""
        if packed.shape != self.shape:
            spread = np.empty(self.shape, packed.dtype)
            spread[:] = packed  # several times quicker than `np.broadcast_to`
            return spread.reshape(-1, WARP)
        return packed.reshape(-1, WARP)

    @cached_property
    def warp_rows(self) -> tuple[Array, Array]:
        """The active lanes and the block of each row of `by_warp`."""
        return self.as_warps(self.active), self.as_warps(self.block)[:, 0].copy()

    def stack(self, registers: list[Array]) -> Array:
        """Several registers as (active warps, registers * 32)."""
        stacked = np.empty((len(registers), *self._full_shape), registers[0].dtype)
        for index, register in enumerate(registers):
            stacked[index] = register
        by_warp = stacked.reshape(len(registers), -1, WARP).transpose(1, 0, 2)
        return (by_warp if self._return is None else by_warp[self._busy]).reshape(self.warps, -1)

    def unstack(self, stacked: Array) -> list[Array]:
        blocks, threads = self._full_shape
        registers = np.zeros((stacked.shape[1] // WARP, blocks * threads // WARP, WARP), stacked.dtype)
        busy = slice(None) if self._return is None else self._busy
        registers[:, busy] = stacked.reshape(self.warps, -1, WARP).transpose(1, 0, 2)
        return list(registers.reshape(-1, blocks, threads))

    @cached_property
    def warp_list(self) -> list[tuple[int, int]]:
        """The (block, warp) of each row of `by_warp`."""
        blocks = np.broadcast_to(self.block, self.shape)[:, ::WARP].ravel()
        warps = np.broadcast_to(self.thread, self.shape)[:, ::WARP].ravel() // WARP
        return list(zip(blocks.tolist(), warps.tolist(), strict=True))
