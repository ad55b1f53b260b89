"""Finds two accesses to one cell, at least one of them a write, that nothing orders.

Each cell keeps the stamp of its last write. Reads are only noted in a list, and most are dropped from it unseen,
because a barrier comes before the next write or because nothing ever writes the array. A write that does overlap
them first folds them into the cells, each of which then keeps two different readers.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fusedlab.sim.masks import Array
from fusedlab.sim.memory import faults
from fusedlab.sim.memory.clocks import PENDING, SIGNATURE, STRONG, TIME_SHIFT
from fusedlab.sim.memory.regions import Storage

if TYPE_CHECKING:
    from fusedlab.sim.memory.access import Access

MAX_NOTED_READS = 512
MAX_NOTED_CELLS = 2**20
AGREEMENTS_KEPT = 16


@dataclass(slots=True)
class Read:
    start: int
    end: int
    first_cell: int
    cells: Array
    signatures: Array
    stamp: int
    size: int


class History:
    def __init__(self, storage: Storage) -> None:
        self._cell_count = storage.data.size >> storage.cell_shift
        self.reads: list[Read] = []
        self.noted_cells = 0
        self.readers: Array | None = None  # (2, cells)
        self.newest_reader = 0
        # Where several threads stored one value, each may read it back. These are their (cell, signature) pairs.
        self.agreements: deque[Array] = deque(maxlen=AGREEMENTS_KEPT)

    @property
    def is_full(self) -> bool:
        return len(self.reads) >= MAX_NOTED_READS or self.noted_cells >= MAX_NOTED_CELLS

    def fold(self, settled: int, start: int = 0, end: int = 2**62) -> None:
        """Moves the noted reads that overlap some bytes into the cells, and drops those that a barrier has settled."""
        leaving = [read for read in self.reads if read.stamp <= settled or (read.start < end and start < read.end)]
        if not leaving:
            return
        self.reads = [read for read in self.reads if read.stamp > settled and (read.start >= end or start >= read.end)]
        for read in leaving:
            self.noted_cells -= read.size
            if read.stamp > settled:
                self._fold(read)

    def _fold(self, read: Read) -> None:
        if self.readers is None:
            self.readers = np.zeros((2, self._cell_count), np.int64)
        self.newest_reader = max(self.newest_reader, read.stamp)
        latest, other = self.readers[:, read.first_cell :]
        cells, stamps = (array.ravel() for array in np.broadcast_arrays(read.cells, read.signatures | read.stamp))
        before = latest.take(cells)
        displaced = ((before ^ stamps) & SIGNATURE != 0) & (before != 0)
        other[cells[displaced]] = before[displaced]
        latest[cells] = stamps
        crowded_out = np.flatnonzero(latest.take(cells) != stamps)[::-1]  # the lowest thread is furthest from the last
        other[cells[crowded_out]] = stamps[crowded_out]

    def narrow_cells(self, repeats: int) -> None:
        self.fold(settled=0)
        self._cell_count *= repeats
        self.readers = None if self.readers is None else self.readers.repeat(repeats, axis=1)
        self.agreements.clear()


def check_read(access: Access, writes: Array | None, stamp: int) -> None:
    """`writes` are the cells' stamps."""
    if writes is not None and writes.max() > _settled(access):
        racing, agreements = _unordered(access, writes, stamp, were_reads=False), _history(access.storage).agreements
        if racing is not None and agreements:
            racing &= ~np.isin(_pairs(access, access.pointer.signatures), np.concatenate(agreements))
        if racing is not None and racing.any():
            raise faults.race(access, racing, writes, "reads", "wrote")
    note_read(access, stamp)


def note_read(access: Access, stamp: int) -> None:
    history = _history(access.storage)
    if history.is_full:
        if access.storage.stamps is None:  # nothing has written this array, and it is very likely an input
            return
        history.fold(_settled(access))
    cells, signatures = access.cells, access.pointer.signatures
    size = max(cells.size, signatures.size)
    history.reads.append(Read(access.start, access.end, access.first_cell, cells, signatures, stamp, size))
    history.noted_cells += size


def check_write(access: Access, writes: Array, stamp: int, unchanged: Array | None) -> None:
    """`unchanged` marks the cells that already hold the new value. Storing it again harms nobody."""
    history, settled = _history(access.storage), _settled(access)
    if writes.max() > settled and (racing := _unordered(access, writes, stamp, were_reads=False)) is not None:
        if (harmful := racing if unchanged is None else racing & ~unchanged).any():
            raise faults.race(access, harmful, writes, "writes", "wrote")
        for writers in (writes, access.pointer.signatures):
            history.agreements.append(np.broadcast_to(_pairs(access, writers), racing.shape)[racing])

    history.fold(settled, access.start, access.end)
    if history.readers is not None and history.newest_reader > settled:
        for cells in history.readers:
            reads = access.gather(cells)
            if (racing := _unordered(access, reads, stamp, were_reads=True)) is not None:
                if unchanged is not None:
                    racing &= ~unchanged | (writes == 0)
                if racing.any():
                    raise faults.race(access, racing, reads, "writes", "read")


def check_simultaneous(access: Access, winners: Array, stamps: Array, lost_value: Array) -> None:
    """Several threads of one instruction stored to the same cell, and `winners` came last."""
    if (racing := (winners != stamps) & lost_value).any():
        raise faults.race(access, racing, winners, "writes", "wrote")
    _history(access.storage).agreements.append(_pairs(access, stamps).ravel())


def _history(storage: Storage) -> History:
    if storage.history is None:
        storage.history = History(storage)
    return storage.history


def _settled(access: Access) -> int:
    """A barrier settles nothing in global memory, where another block may be next."""
    return access.t.batch.clocks.settled if access.region.space == "shared" else 0


def _pairs(access: Access, stamps: Array) -> Array:
    return np.asarray(access.cells + access.first_cell << TIME_SHIFT | stamps & SIGNATURE)


def _unordered(access: Access, earlier: Array, stamp: int, were_reads: bool) -> Array | None:
    clocks, signatures = access.t.batch.clocks, access.pointer.signatures
    # A tile that one copy wrote, or that one warp read, needs only one question for each row.
    is_tile = signatures.shape[1] == 1 and earlier.size > 64 and (earlier == earlier[:1, :, :1]).all()
    if is_tile and _unordered(access, earlier[:1, :, :1], stamp, were_reads) is None:
        return None
    suspect: Array = (earlier > _settled(access)) & ((earlier ^ signatures) & (SIGNATURE | PENDING) != 0)
    if stamp & STRONG:
        suspect &= earlier & STRONG == 0
    if not suspect.any():
        return None
    if not suspect.all():
        earlier = np.where(suspect, earlier, signatures)  # a thread's own access, which any clock can place
    suspect &= ~clocks.ordered(earlier, signatures, were_reads)
    return suspect if suspect.any() else None
