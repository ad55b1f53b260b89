"""Finds two accesses to one cell, at least one of them a write, that nothing orders.

A load that races harms nobody until its value is used, and optimisers hoist loads out of the branches that guard
them. So the value counts as undefined, and its use raises the race. If the write came second, the value has already
moved on untracked, and the launch runs again to follow it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.checks import faults
from fusedlab.sim.checks.footprint import Footprint
from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.frames import Site
from fusedlab.sim.masks import Array, greatest
from fusedlab.sim.memory.happens_before import (
    BLOCK_SCOPED,
    FIRST_COPY_AGENT,
    PENDING,
    SIGNATURE,
    STRONG,
    TIME_SHIFT,
    agent_of,
    block_of,
    time_of,
)
from fusedlab.sim.memory.shadow import Accessors, Record, Shadow

Unchanged = Callable[[], Array] | None  # marks the cells that already hold a store's value


def check_read(access: Footprint, writes: Array | None, stamp: int) -> Array | None:
    """`writes` are the cells' stamps. Returns the taints of the cells that race, if any do."""
    shadow, found = _shadow(access), []
    if writes is not None and greatest(writes) > _settled(access):
        racing = _unordered(access, writes, stamp, were_reads=False)
        if racing is not None and shadow.same_value_stores:
            racing &= ~np.isin(_pairs(access, access.pointer.signatures), np.concatenate(shadow.same_value_stores))
        if racing is not None and racing.any():
            found.append((racing, _error(access, racing, writes, "reads", "wrote")))
        if shadow.updater_flags:
            for racing, updates in _conflicts(access, shadow.updaters, stamp, were_reads=False):
                found.append((racing, _error(access, racing, updates, "reads", "wrote")))
        if found and not _is_load(access.t.site):
            access.t.launch.faults.add(found[0][1])

    reruns = access.t.launch.reruns
    if reruns.is_following:
        shift = access.storage.cell_shift
        for pairs, error in reruns.racing_reads.get(stamp >> TIME_SHIFT, ()):
            by_cell = pairs >> TIME_SHIFT + shift << TIME_SHIFT | pairs & SIGNATURE
            found.append((np.isin(_pairs(access, access.pointer.signatures), by_cell), error))
    return undefined.union(racing * undefined.of_race(access.t, error) for racing, error in found) if found else None


def record_read(access: Footprint, stamp: int, signatures: Array | None = None) -> None:
    shadow = _shadow(access)
    if _is_input(access) and (access.region.name in access.t.launch.program.inputs or shadow.readers.is_full):
        shadow.unrecorded.add(access.region.name)
    else:
        shadow.readers.add(_record(access, stamp, signatures), _settled(access))


def record_poll(access: Footprint) -> None:
    shadow = _shadow(access)
    shadow.polled = _mark(access, shadow.polled)


def check_read_only(access: Footprint) -> None:
    """The read-only cache is not kept up to date, so no barrier makes it safe to write what is loaded through it."""
    shadow, stamps = _shadow(access), access.storage.stamps
    if _is_input(access):
        shadow.unrecorded.add(access.region.name)
        return
    if stamps is not None and (writes := access.gather(stamps)).any():
        access.t.launch.faults.add(faults.stale_read(access, writes, is_load=True))
    shadow.read_only = _mark(access, shadow.read_only)


def check_write(access: Footprint, writes: Array, stamp: int, unchanged: Unchanged) -> None:
    """Storing the value that a cell already holds harms nobody."""
    shadow, settled, reruns = _shadow(access), _settled(access), access.t.launch.reruns
    if shadow.unrecorded:
        reruns.record_written(shadow.unrecorded)
    if shadow.read_only is not None and (loads := access.gather(shadow.read_only)).any():
        access.t.launch.faults.add(faults.stale_read(access, loads, is_load=False))

    if greatest(writes) > settled and (racing := _unordered(access, writes, stamp, were_reads=False)) is not None:
        if (harmful := racing if unchanged is None else racing & ~unchanged()).any():
            access.t.launch.faults.add(faults.race(access, harmful, writes, "writes", "wrote"))
        for writers in (writes, access.pointer.signatures):
            shadow.same_value_stores.append(np.broadcast_to(_pairs(access, writers), racing.shape)[racing])
    if shadow.updater_flags and (not stamp & STRONG or (stamp | shadow.updater_flags) & BLOCK_SCOPED):
        for racing, updates in _conflicts(access, shadow.updaters, stamp, were_reads=False):
            access.t.launch.faults.add(faults.race(access, racing, updates, "writes", "wrote"))

    conflicts = _conflicts(access, shadow.readers, stamp, were_reads=True)
    if conflicts and unchanged is not None:
        changed = ~unchanged() | (writes == 0)
        conflicts = [(racing & changed, reads) for racing, reads in conflicts if (racing & changed).any()]
    if conflicts:
        if not reruns.is_following:
            _collect_racing_reads(access, conflicts, stamp)
        reruns.record_racing_write()


def record_update(access: Footprint, stamp: int, observes: bool) -> None:
    """An atomic whose result is used is ordered after the earlier ones, and replaces them. Others are all kept."""
    shadow = _shadow(access)
    if observes and shadow.updater_flags:
        record_poll(access)
    if not observes or stamp & BLOCK_SCOPED:
        shadow.updater_flags |= stamp & (STRONG | BLOCK_SCOPED)
        shadow.updaters.add(_record(access, stamp), _settled(access))


def check_simultaneous(access: Footprint, winners: Array, stamps: Array, lost_value: Array) -> None:
    """Several threads of one instruction stored to the same cell, and `winners` came last."""
    if (racing := (winners != stamps) & lost_value).any():
        access.t.launch.faults.add(faults.race(access, racing, winners, "writes", "wrote"))
    _shadow(access).same_value_stores.append(_pairs(access, stamps).ravel())


def check_scope(access: Footprint, winners: Array, stamps: Array) -> None:
    """The same for an instruction that is atomic only within a block."""
    if (racing := block_of(winners) != block_of(stamps)).any():
        access.t.launch.faults.add(faults.race(access, racing, winners, "writes", "wrote"))


def _collect_racing_reads(access: Footprint, conflicts: list[tuple[Array, Array]], stamp: int) -> None:
    """Collects every load that a write races with, for the next attempt to follow. Any other read raises at once."""
    launch, signatures = access.t.launch, access.pointer.signatures
    shape = np.broadcast_shapes(access.cells.shape, signatures.shape, *(racing.shape for racing, _ in conflicts))
    offsets, writers = (np.broadcast_to(a, shape).ravel() for a in (_offsets(access), signatures))
    for lanes, stamps in _reads_under(access, conflicts, shape):
        racing = _unordered(access, stamps, stamp, were_reads=True, signatures=writers[lanes])
        if racing is None:
            continue
        lanes, stamps = lanes[racing], stamps[racing]
        times = time_of(stamps)
        for time in set(times[np.diff(times, prepend=0) != 0].tolist()):
            chosen, one = np.flatnonzero(times == time), np.zeros(shape, np.bool_)
            one.flat[lanes[chosen[0]]] = True
            error = _error(access, one, stamps[chosen[:1]], "writes", "read")
            if not _is_load(launch.site_at[time]):
                launch.faults.add(error)
                continue
            pairs = offsets[lanes[chosen]] << TIME_SHIFT | stamps[chosen] & SIGNATURE
            launch.reruns.racing_reads[time].append((pairs, error))


def _reads_under(
    access: Footprint, conflicts: list[tuple[Array, Array]], shape: tuple[int, ...]
) -> Iterator[tuple[Array, Array]]:
    """The reads of the cells in conflict, as flat indices into the write's `shape` and the readers' stamps."""
    cells, shift = np.broadcast_to(access.cells, shape).ravel(), access.storage.cell_shift
    writer = np.full(int(cells.max()) + 2, -1, np.int32)  # by cell, with a last one for all that lie outside
    for racing, reads in conflicts:
        lanes = np.flatnonzero(np.broadcast_to(racing, shape))
        writer[cells[lanes]] = lanes
        yield lanes, np.broadcast_to(reads, shape).ravel()[lanes]
    for record in _shadow(access).readers.folded(access.start, access.end):
        read, stamps = record.flat()
        parts = 1 << record.cell_shift - shift  # its cells may since have been narrowed
        for part in range(parts):
            lanes = writer[((read + record.first_cell) * parts + part - access.first_cell).clip(-1, len(writer) - 1)]
            if (hit := lanes >= 0).any():
                yield lanes[hit], stamps[hit]


def _offsets(access: Footprint) -> Array:
    return np.asarray(access.cells + access.first_cell << access.storage.cell_shift)


def _is_load(site: Site | None) -> bool:
    """Whether it reads into registers, where a value can be followed."""
    return site is not None and site.op.name in ("ld", "ldu")


def _is_input(access: Footprint) -> bool:
    """Nothing has written this array, and very likely nothing will."""
    return access.storage.stamps is None and access.region.name not in access.t.launch.reruns.written


def _error(access: Footprint, racing: Array, stamps: Array, verb: str, their_verb: str) -> KernelError:
    """Cached for each pair of sites and each element, since the error may never be raised."""
    errors, stamp = _shadow(access).errors, faults.first_stamp(access, racing, stamps)
    key = access.t.site, access.t.launch.site_at[int(time_of(stamp))], access.at(racing)[1]
    if key not in errors:
        errors[key] = faults.race(access, racing, stamps, verb, their_verb)
    return errors[key]


def _shadow(access: Footprint) -> Shadow:
    storage = access.storage
    if storage.shadow is None:
        storage.shadow = Shadow(storage.data.size >> storage.cell_shift)
    return storage.shadow


def _record(access: Footprint, stamp: int, signatures: Array | None = None) -> Record:
    signatures = access.pointer.signatures if signatures is None else signatures
    shift = access.storage.cell_shift
    return Record(access.start, access.end, access.first_cell, access.cells, shift, signatures, stamp)


def _mark(access: Footprint, by_cell: Array | None) -> Array:
    """Stamps the cells with the access that was just made."""
    by_cell = access.storage.new_cells(np.int64) if by_cell is None else by_cell
    cells, stamps = _record(access, access.t.happens_before.now << TIME_SHIFT).flat()
    by_cell[access.first_cell :][cells] = stamps
    return by_cell


def _settled(access: Footprint) -> int:
    """The stamp up to which barriers have ordered everything: none in global memory, which other blocks share."""
    return access.t.happens_before.settled if access.region.space == "shared" else 0


def _pairs(access: Footprint, stamps: Array) -> Array:
    return np.asarray(access.cells + access.first_cell << TIME_SHIFT | stamps & SIGNATURE)


def _conflicts(access: Footprint, accessors: Accessors, stamp: int, were_reads: bool) -> list[tuple[Array, Array]]:
    """Where the access is unordered with earlier ones, and their stamps."""
    if accessors.is_empty:
        return []
    settled = _settled(access)
    accessors.fold(settled, access.start, access.end)
    rows = map(access.gather, accessors.rows.values()) if accessors.newest > settled else ()
    return [(racing, row) for row in rows if (racing := _unordered(access, row, stamp, were_reads)) is not None]


def _unordered(
    access: Footprint, earlier: Array, stamp: int, were_reads: bool, signatures: Array | None = None
) -> Array | None:
    racing = _unsynchronised(access, earlier, stamp, were_reads, signatures)
    if were_reads and stamp & PENDING and faults.is_bulk_copy(access.t.site):
        overtaken = _unfinished_loads(access, earlier, access.pointer.signatures if signatures is None else signatures)
        if overtaken.any():
            return overtaken if racing is None else racing | overtaken
    return racing


def _unfinished_loads(access: Footprint, reads: Array, signatures: Array) -> Array:
    """The async proxy's own reads are over once they have been waited for, and need no fence."""
    unfinished: Array = (reads > _settled(access)) & (agent_of(reads) < FIRST_COPY_AGENT)
    unfinished &= ~access.t.happens_before.are_finished_loads(reads, signatures)
    for time in np.unique(time_of(reads[unfinished])).tolist():
        if faults.is_bulk_copy(access.t.launch.site_at[time]):
            unfinished &= time_of(reads) != time
    return unfinished


def _unsynchronised(
    access: Footprint, earlier: Array, stamp: int, were_reads: bool, signatures: Array | None
) -> Array | None:
    happens_before = access.t.happens_before
    if signatures is None:
        signatures = access.pointer.signatures
        # A tile that one copy wrote, or that one warp read, needs only one check for each row.
        is_tile = signatures.shape[1] == 1 and earlier.size > 64 and (earlier == earlier[:1, :, :1]).all()
        if is_tile and _unordered(access, earlier[:1, :, :1], stamp, were_reads, signatures) is None:
            return None
    suspect: Array = (earlier > _settled(access)) & ((earlier ^ signatures) & (SIGNATURE | PENDING) != 0)
    if stamp & STRONG:
        out_of_scope = ((earlier | stamp) & BLOCK_SCOPED != 0) & (block_of(earlier) != block_of(signatures))
        suspect &= (earlier & STRONG == 0) | out_of_scope
    if not (count := np.count_nonzero(suspect)):
        return None
    if count < suspect.size:
        earlier = np.where(suspect, earlier, signatures)  # a thread's own access, which is always ordered
    suspect &= ~happens_before.ordered(earlier, signatures, were_reads)
    if not were_reads and (polled := _shadow(access).polled) is not None and suspect.any():
        # The write of a flag is ordered before a thread that has polled it, even without a fence.
        is_seen = (earlier & (STRONG | BLOCK_SCOPED) == STRONG) & (time_of(access.gather(polled)) > time_of(earlier))
        suspect = suspect & ~(is_seen & happens_before.has_observed(earlier, signatures))
    return suspect if suspect.any() else None
