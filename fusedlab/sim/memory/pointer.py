"""The addresses that the threads of one instruction hold."""

import numpy as np

from fusedlab.sim.masks import Array, Mask, greatest
from fusedlab.sim.memory.regions import Region


class Pointer:
    """Addresses that all came from one array, as the lowest of them and each one's distance above it.

    An unrolled loop uses one pointer at many constant offsets, so whatever is worked out from it is kept.
    """

    def __init__(self, region: Region, lowest: int, distances: Array, block: Array, thread: Array, signatures: Array):
        self.region = region
        self.lowest = lowest  # an offset in the storage
        self.distances = distances
        self.block = block
        self.thread = thread
        self.signatures = signatures
        self.reach, self.low_bits = (0, 0)
        if distances.size > 1:
            self.reach, self.low_bits = greatest(distances), int(np.bitwise_or.reduce(distances, axis=None))
        self.made_from: tuple[Array, Mask] | None = None
        self.costs: dict[tuple[int, int], int] = {}
        self._indices: dict[tuple[int, int], Array] = {}

    def moved_to(self, lowest: int) -> "Pointer":
        """The same distances from another place in the array. The two share all that is worked out from those."""
        moved = object.__new__(Pointer)
        moved.__dict__ = {**vars(self), "lowest": lowest, "made_from": None}
        return moved

    def index(self, shift: int, count: int) -> Array:
        """`count` consecutive units of `1 << shift` bytes from each address, along a new first axis."""
        index = self._indices.get((shift, count))
        if index is None:
            storage = self.region.storage
            assert storage is not None
            index = self.distances >> shift
            if storage.block_stride:
                index = index + self.block * (storage.block_stride >> shift)
            if storage.thread_stride:
                index = index + self.thread * (storage.thread_stride >> shift)
            index = index[None] if count == 1 else index + np.arange(count)[:, None, None]
            self._indices[shift, count] = index
        return index
