"""Shadow memory: who has read or atomically updated each cell. Its last writer is in the storage's own stamps.

An access is first only logged, and most records are dropped unread, because a barrier comes before anything could
conflict with them. A record is folded into the per-cell tables only when a later access overlaps it.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.memory.happens_before import AGENT_SHIFT, BLOCK_SHIFT, SIGNATURE

MAX_RECORDS = 512
MAX_RECORDED_CELLS = 2**20
MAX_FOLDED_CELLS = 2**22
SAME_VALUE_STORES_KEPT = 16
# The bits in which two stamps differ if they come from different threads, warps and blocks.
LEVELS = (SIGNATURE, SIGNATURE & -(WARP << AGENT_SHIFT), SIGNATURE & -(1 << BLOCK_SHIFT))


@dataclass(slots=True)
class Record:
    """One instruction's access. `start` and `end` are in bytes, and `cells` count from `first_cell`."""

    start: int
    end: int
    first_cell: int
    cells: Array
    cell_shift: int
    signatures: Array
    stamp: int

    @property
    def size(self) -> int:
        return max(self.cells.size, self.signatures.size)

    def flat(self) -> tuple[Array, Array]:
        """Its cells and their stamps."""
        cells, stamps = np.broadcast_arrays(self.cells, self.signatures | self.stamp)
        return cells.ravel(), stamps.ravel()


class Accessors:
    """Each cell keeps its latest accessor, and the latest from another thread, another warp and another block.

    Barriers order whole warps and blocks, so an access that is ordered after those four is after all the others.
    """

    def __init__(self, cell_count: int) -> None:
        self._cell_count = cell_count
        self._records: list[Record] = []
        self._recorded_cells = 0
        self.rows: dict[int, Array] = {}  # by level, with the latest accessors at 0
        self.newest = 0  # in the rows
        self._folded: deque[Record] = deque()  # the latest, kept to find every accessor once one is found to race
        self._folded_cells = 0

    @property
    def is_empty(self) -> bool:
        return not self._records and not self.rows

    @property
    def is_full(self) -> bool:
        return len(self._records) >= MAX_RECORDS or self._recorded_cells >= MAX_RECORDED_CELLS

    def add(self, record: Record, settled: int) -> None:
        if self.is_full:
            self.fold(settled)
        self._records.append(record)
        self._recorded_cells += record.size

    def fold(self, settled: int, start: int = 0, end: int = 2**62) -> None:
        """Moves the records that overlap some bytes into the cells, and drops those that a barrier has ordered."""
        leaving = [r for r in self._records if r.stamp <= settled or (r.start < end and start < r.end)]
        if not leaving:
            return
        self._records = [r for r in self._records if r.stamp > settled and (r.start >= end or start >= r.end)]
        for record in leaving:
            self._recorded_cells -= record.size
            if record.stamp > settled:
                self._fold(record)
                self._folded.append(record)
                self._folded_cells += max(record.size, WARP)
        while self._folded and (self._folded_cells > MAX_FOLDED_CELLS or self._folded[0].stamp <= settled):
            self._folded_cells -= max(self._folded.popleft().size, WARP)

    def folded(self, start: int, end: int) -> Iterator[Record]:
        return (record for record in self._folded if record.start < end and start < record.end)

    def _row(self, level: int, first_cell: int) -> Array:
        if level not in self.rows:
            self.rows[level] = np.zeros(self._cell_count, np.int64)
        return self.rows[level][first_cell:]

    def _fold(self, record: Record) -> None:
        self.newest = max(self.newest, record.stamp)
        latest, (cells, stamps) = self._row(0, record.first_cell), record.flat()
        before = latest.take(cells)
        latest[cells] = stamps
        after = latest.take(cells)
        self._displace(record.first_cell, cells, np.where(before, before, after), after)
        self._displace(record.first_cell, cells[::-1], stamps[::-1], after[::-1])  # reversed, to keep the lowest thread

    def _displace(self, first_cell: int, cells: Array, losers: Array, winners: Array) -> None:
        differences = losers ^ winners
        for level in LEVELS:
            differs = differences & level != 0
            if not (count := np.count_nonzero(differs)):
                return
            if count < differs.size:
                cells, losers, differences = cells[differs], losers[differs], differences[differs]
            self._row(level, first_cell)[cells] = losers

    def narrow_cells(self, repeats: int) -> None:
        self.fold(settled=0)
        self._cell_count *= repeats
        self.rows = {level: row.repeat(repeats) for level, row in self.rows.items()}


class Shadow:
    def __init__(self, cell_count: int) -> None:
        self.readers = Accessors(cell_count)
        self.updaters = Accessors(cell_count)  # atomics, which overwrite each other in the storage's stamps
        self.updater_flags = 0  # the union of the flags in their stamps
        self.unrecorded: set[str] = set()  # the arrays assumed to be read-only, whose reads are not all here
        self.read_only: Array | None = None  # the stamp of each cell's last load through the read-only cache
        self.polled: Array | None = None  # the stamp of each cell's last strong load
        # Where several threads stored one value, each may read it back. These are their (cell, signature) pairs.
        self.same_value_stores: deque[Array] = deque(maxlen=SAME_VALUE_STORES_KEPT)
        self.errors: dict[Hashable, KernelError] = {}  # by the two sites of a race, and its offset

    def narrow_cells(self, repeats: int) -> None:
        self.readers.narrow_cells(repeats)
        self.updaters.narrow_cells(repeats)
        self.read_only, self.polled = (None if c is None else c.repeat(repeats) for c in (self.read_only, self.polled))
        self.same_value_stores.clear()
