"""One instruction's access to one array: checked for bounds, alignment, races and unwritten cells."""

from typing import Any, Literal

import numpy as np

from fusedlab.sim.checks import faults, races
from fusedlab.sim.checks.footprint import Footprint
from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import Array, least
from fusedlab.sim.memory.happens_before import BLOCK_SCOPED, STRONG
from fusedlab.sim.memory.pointer import Pointer

# A "poll" is a strong load, which may see a flag. A "wgmma" read is recorded only once it has been waited for.
LoadKind = Literal["plain", "read-only", "poll", "wgmma"]


class Access(Footprint):
    __slots__ = ()

    def __init__(self, t: Threads, pointer: Pointer, offset: int, itemsize: int, count: int, verb: str) -> None:
        super().__init__(t, pointer, offset, itemsize, count)
        region = self.region
        if self.start < region.start or self.end > region.end or region.storage is None:
            raise faults.out_of_bounds(self, verb)
        alignment = self.width
        if (low_bits := self.start | pointer.low_bits) & alignment - 1:
            # A debug build packs variables into the frame that an optimised one keeps in registers, or aligns itself.
            is_excused = region.space == "local" and t.is_debug_build
            if not is_excused or pointer.low_bits % itemsize:
                raise faults.misaligned(self, verb, alignment)
            alignment = low_bits & -low_bits
        if verb != "reads" and region.space in ("const", "param"):
            raise faults.read_only(self)
        if alignment < 1 << self.storage.cell_shift:
            self.storage.narrow_cells(alignment.bit_length() - 1)
        if pages := self.storage.pages:
            places = pages.place(self.offsets)
            self.start = least(places)
            self.pointer = Pointer(
                region, self.start, places - self.start, pointer.block, pointer.thread, pointer.signatures
            )
            self.end, self.is_placed = self.start + self.pointer.reach + self.width, True

    def load(self, dtype: np.dtype[Any], flags: int = 0, kind: LoadKind = "plain") -> tuple[Array, Array | None]:
        """The values, and their taints if they have any."""
        storage, space, racing = self.storage, self.region.space, None
        writes = None if storage.stamps is None else self.gather(storage.stamps)
        if space in ("global", "shared"):
            stamp = self.t.batch.tick(self.t.site) | flags
            if kind == "read-only" and space == "global":
                races.check_read_only(self)
            else:
                if writes is not None or self.t.launch.reruns.is_following:
                    racing = races.check_read(self, writes, stamp)
                if kind != "wgmma":
                    races.record_read(self, stamp)
            if kind == "poll":
                races.record_poll(self)
                self.propagate_releases(reads=True, writes=False)
        data, index = self.elements(dtype)
        is_plain = writes is None and racing is None and storage.unwritten is None and storage.taints is None
        return data.take(index), None if is_plain else self.taints(writes, racing)

    def taints(self, writes: Array | None, racing: Array | None = None) -> Array | None:
        """For each element. `writes` are the cells' stamps, and `racing` the taints that a race gives them."""
        storage, unset = self.storage, None
        if storage.unwritten is not None:
            unset = self.gather(storage.unwritten)
            unset = unset if writes is None else unset & (writes == 0)
        elif writes is not None and self.region.space != "global" and not writes.all():
            unset = writes == 0
        taint = None if storage.taints is None else self.gather(storage.taints)
        if unset is not None and unset.any():
            origin = undefined.Origin("memory", self.t.place, self.region, self.itemsize)
            offsets = self.offsets + (np.arange(len(unset)) << storage.cell_shift)[:, None, None]
            arising = undefined.new_taint(self.t, origin, self.pointer.thread, offsets)
            taint = np.where(unset, arising, 0 if taint is None else taint)
        if racing is not None:
            taint = undefined.union((taint, racing))
        if taint is None or not taint.any():
            return None
        if len(taint) <= self.count:
            return taint.repeat(self.count // len(taint), axis=0)
        return undefined.of_parts(taint.reshape(self.count, -1, *taint.shape[1:]), axis=1)

    def store(self, values: Array, taint: Array | None = None, flags: int = 0, signatures: Array | None = None) -> int:
        """Returns the time part of its stamp. `signatures` are those of a copy agent that does the writing."""
        storage = self.storage
        data, index = self.elements(values.dtype)
        if self.region.space == "local":
            assert storage.stamps is not None
            data[index] = values
            storage.stamps[self.first_cell :][self.cells] = True
            self.store_taints(taint)
            return 0

        index = _for_each(index, self.pointer.signatures)
        time, stamps, after = self.stamp(flags, signatures, lambda: self._by_cell(data.take(index) == values, np.min))
        data[index] = values
        if not flags & STRONG and np.count_nonzero(after != stamps):
            races.check_simultaneous(self, after, stamps, self._by_cell(data.take(index) != values, np.max))
        self.store_taints(taint)
        self.t.batch.changes += 1
        return time

    def stamp(self, flags: int, signatures: Array | None, unchanged: races.Unchanged) -> tuple[int, Array, Array]:
        """Checks and records a write. Returns its time, its stamps, and the stamps that the cells end up with."""
        t, storage = self.t, self.storage
        if storage.stamps is None:
            storage.stamps = storage.new_cells(np.int64)
        time = t.batch.tick(t.site)
        before = self.gather(storage.stamps)
        races.check_write(self, before, time | flags, unchanged)
        if self.region.space == "global" and not t.batch.progressed and np.count_nonzero(before) < before.size:
            t.batch.progressed = True
        stamps = (self.pointer.signatures if signatures is None else signatures) | (time | flags)
        storage.stamps[self.first_cell :][_for_each(self.cells, stamps)] = stamps
        after = self.gather(storage.stamps)
        if flags & BLOCK_SCOPED:
            races.check_scope(self, after, stamps)
        return time, stamps, after

    def _by_cell(self, by_element: Array, combine: Any) -> Array:
        cells = self.width >> self.storage.cell_shift
        if cells >= self.count:
            return by_element if cells == self.count else by_element.repeat(cells // self.count, axis=0)
        return np.asarray(combine(by_element.reshape(cells, -1, *by_element.shape[1:]), axis=1))

    def store_taints(self, taint: Array | None) -> None:
        storage = self.storage
        if taint is None and storage.taints is None:
            return
        if storage.taints is None:
            storage.taints = storage.new_cells(np.int64)
        cells, taint = np.broadcast_arrays(self.cells, 0 if taint is None else self._by_cell(taint, undefined.of_parts))
        storage.taints[self.first_cell :][cells] = taint

    def propagate_releases(self, reads: bool, writes: bool, turns: Array | slice = slice(None)) -> None:
        """For a strong access to global memory, which releases fenced accesses to other blocks, or acquires theirs."""
        happens_before, flags = self.t.happens_before, self.storage.flags
        if self.region.space == "global" and (flags or happens_before.has_releases):
            blocks, offsets = (self.by_thread(packed)[turns] for packed in (self.pointer.block, self.offsets))
            for part in range(0, self.width, 4):
                happens_before.propagate_releases(flags, blocks, (offsets + part) // 4, reads, writes)


def _for_each(index: Array, agents: Array) -> Array:
    """An index for each of the agents, even where they share an address."""
    if index.shape[1:] == agents.shape or agents.size == 1:
        return index
    spread = np.empty((len(index), *agents.shape), index.dtype)
    spread[:] = index  # several times quicker than `np.broadcast_to`
    return spread
