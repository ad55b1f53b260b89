"""The async proxy: accesses by Hopper's TMA and wgmma, which move whole tiles on behalf of one thread or warp."""

import numpy as np

from fusedlab.sim.checks import faults, races
from fusedlab.sim.checks.access import Access
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.memory.happens_before import FIRST_WGMMA_AGENT, PENDING, WARPS_PER_GROUP, time_of
from fusedlab.sim.memory.pointer import Pointer
from fusedlab.sim.memory.regions import Region

WORD = np.dtype(np.uint32)


def swizzled(offsets: Array, span: int) -> Array:
    """Shuffles the 16-byte pieces of each `span` bytes by the number of their 128-byte line, to spread the banks."""
    return offsets ^ (offsets >> 7 & span // 16 - 1) << 4 if span else offsets


def words(t: Threads, region: Region, offsets: Array, block: Array | int, thread: Array | int, verb: str) -> Access:
    """An access to the words at some offsets of a storage, with a row of them for each (block, thread)."""
    blocks, threads = np.reshape(block, (-1, 1)), np.reshape(thread, (-1, 1))
    lowest = int(offsets.min())
    signatures = t.happens_before.sign(blocks, threads)
    pointer = Pointer(region, lowest, np.atleast_2d(offsets - lowest), blocks, threads, signatures)
    return Access(t, pointer, 0, WORD.itemsize, 1, verb)


def check_stores_fenced(access: Access, action: str, danger: str) -> None:
    """Raises if an ordinary store to these words has had no proxy fence since. `danger` has a field for its place."""
    t, stamps = access.t, access.storage.stamps
    if stamps is None or (writes := access.gather(stamps)).min() >= PENDING:
        return
    unfenced = (writes < PENDING) & (time_of(writes) > t.happens_before.proxy_fenced[access.pointer.block])
    for time in np.unique(time_of(writes[unfenced])).tolist():
        site = t.launch.site_at[time]
        if site and not site.op.name.startswith("cp.async"):
            who, offset, _ = access.at(unfenced & (time_of(writes) == time))
            headline = f"{t.place} has {action} {faults.element(access, offset)}, and {danger.format(site.place)}."
            cause = "Only a fence.proxy.async puts ordinary stores first. It goes before the barrier."
            raise t.error("race", headline, cause, who, site.place, "the store")


class AsyncRead:
    """A read of shared memory that may go on until its thread waits for it."""

    def __init__(self, access: Access, is_wgmma: bool) -> None:
        t = access.t
        self._access, self._is_wgmma, self._site = access, is_wgmma, t.site
        self._reader = "wgmma" if is_wgmma else "the copy engine"
        self.values, self.taints = access.load(WORD, kind="wgmma" if is_wgmma else "plain")
        self._started = t.happens_before.now
        check_stores_fenced(access, f"{self._reader} read", "it may not see what {} stored there")

    def finish(self, t: Threads) -> None:
        """Records the read as ending now, and raises if its bytes were written while it was in flight."""
        access = self._access
        assert access.storage.stamps is not None
        writes = access.gather(access.storage.stamps)
        mine = np.broadcast_to(t.mask.active, t.mask.shape)[access.pointer.block, access.pointer.thread]
        if not mine.any():
            return
        overwritten = (time_of(writes) > self._started) & mine
        if overwritten.any():
            who, offset, index = access.at(overwritten)
            site = t.launch.site_at[int(time_of(writes[index]))]
            assert site is not None
            headline = f"{site.place} writes {faults.element(access, offset)} while {self._reader} may still be "
            headline += f"reading it for {self._site.place}."
            cause = "Wait for the operation's group before its shared memory is released or filled again."
            raise t.error("race", headline, cause, who, site.place, "the write", at=self._site.place)
        happens_before, pointer = t.happens_before, access.pointer
        agents = FIRST_WGMMA_AGENT + pointer.thread // (WARPS_PER_GROUP * WARP) if self._is_wgmma else pointer.thread
        if not mine.all():  # the others have yet to wait
            rows = mine[:, 0]
            agents = agents[rows]
            access = words(t, access.region, access.offsets[0], pointer.block[rows], pointer.thread[rows], "reads")
        races.record_read(access, t.batch.tick(self._site), happens_before.sign(access.pointer.block, agents))
