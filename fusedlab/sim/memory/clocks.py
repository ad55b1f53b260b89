"""Happens-before: which earlier accesses a thread is sure to see.

Time ticks once for every access. A *stamp* packs an access into 64 bits: its time, its *signature* (block and agent),
and two flags. An agent is a thread, or an mbarrier standing for the copies that report to it. Each kind of
synchronisation records the time up to which it orders things.

Between warps the records are kept by warp, and between blocks by block. Where that is too coarse to tell, an access
counts as ordered, so the detector may miss a race but never invents one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fusedlab.sim.masks import WARP, Array, Mask

if TYPE_CHECKING:
    from fusedlab.sim.batch import Batch
    from fusedlab.sim.frames import Site

STRONG = 1  # an atomic or a flag, made to be used by several threads at once
PENDING = 1 << 62  # an asynchronous copy, which barriers do not wait for
AGENT_SHIFT, BLOCK_SHIFT, TIME_SHIFT = 1, 12, 32
SIGNATURE = (1 << TIME_SHIFT) - 2
FIRST_COPY_AGENT, COPY_AGENTS = 1024, 64
MAX_WARPS = FIRST_COPY_AGENT // WARP


def time_of(stamp: Array) -> Array:
    return (stamp & ~PENDING) >> TIME_SHIFT


def block_of(stamp: Array) -> Array:
    return (stamp & SIGNATURE) >> BLOCK_SHIFT


def agent_of(stamp: Array) -> Array:
    return (stamp & (1 << BLOCK_SHIFT) - 1) >> AGENT_SHIFT


class Clocks:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._history = batch.launch.history
        blocks, warps = batch.shape[0], batch.launch.warps
        self._warps = np.arange(warps)
        self.settled = self._stamps_until(self.now)  # every thread sees its block's stamps up to this one
        self._block_synced = np.zeros(blocks, np.int64)
        self._warp_synced = np.zeros((1, 1), np.int64)
        self._warp_met = np.zeros((1, 1), np.int64)
        self._known: Array | None = None
        # Fences. Index 0 is the block's scope, and 1 the GPU's.
        self._fenced = np.zeros((2, blocks, warps), np.int64)
        self._published = [np.zeros((blocks, warps), np.int32), batch.launch.published[batch.first_block :][:blocks]]
        self._acquired = np.zeros(blocks, np.int64)
        self.proxy_fenced = np.zeros(blocks, np.int64)  # see `engine.SlowRead`

    @property
    def now(self) -> int:
        return len(self._history) - 1

    @property
    def known(self) -> Array:
        """`[block, warp]` is that warp's vector clock: a time for each warp, and then for each copy agent."""
        if self._known is None:
            self._known = np.zeros((len(self._block_synced), len(self._warps), MAX_WARPS + COPY_AGENTS), np.int64)
        return self._known

    def tick(self, site: Site) -> int:
        """The time part of a new access's stamp."""
        self._history.append(site)
        return len(self._history) - 1 << TIME_SHIFT

    def sign(self, block: Array, agent: Array) -> Array:
        return np.asarray(block + self._batch.first_block << BLOCK_SHIFT | agent << AGENT_SHIFT)

    @staticmethod
    def _stamps_until(time: int) -> int:
        return (time + 1 << TIME_SHIFT) - 1

    def sync_blocks(self, blocks: Array) -> None:
        self._block_synced[blocks] = self.now
        running = self._batch.masks[self._batch.alive].blocks
        self.settled = max(self.settled, self._stamps_until(int(self._block_synced[running].min())))
        if self._known is not None:
            self._known[blocks] = self._known[blocks].max(axis=1, keepdims=True)

    def sync_lanes(self, mask: Mask) -> None:
        self._warp_synced = self._set_now(self._warp_synced, mask)
        self.meet_lanes(mask)

    def meet_lanes(self, mask: Mask) -> None:
        """A shuffle or a matrix instruction. Earlier loads are over by then, but stores need not be visible."""
        self._warp_met = self._set_now(self._warp_met, mask)

    def _set_now(self, times: Array, mask: Mask) -> Array:
        return np.array([[self.now]]) if mask.bits == self._batch.alive else np.where(mask.active, self.now, times)

    def release(self, block: int, warp: int) -> Array:
        """What a warp passes on to those that wait for it."""
        clock: Array = self.known[block, warp].copy()
        clock[warp] = self.now
        return clock

    def acquire(self, block: int, warp: int, clock: Array) -> None:
        np.maximum(self.known[block, warp], clock, out=self.known[block, warp])

    def _seen_by(self, mask: Mask) -> Array:
        """For each block, the time up to which some active warp is sure of each warp's accesses."""
        active = mask.words != 0
        seen = np.where(active, self.now, np.where(mask.blocks, self._block_synced, 0)[:, None])
        if self._known is not None:
            seen = np.maximum(seen, (self._known[:, :, self._warps] * active[:, :, None]).max(axis=1))
        return seen

    def fence(self, mask: Mask, whole_gpu: bool) -> None:
        scopes = self._fenced[: 1 + whole_gpu]
        np.maximum(scopes, self._seen_by(mask), out=scopes)

    def publish(self, mask: Mask) -> None:
        """A strong write, which can tell other threads about whatever was fenced before it."""
        if self._fenced[0].any():
            seen = self._seen_by(mask)
            for published, fenced in zip(self._published, self._fenced, strict=True):
                np.maximum(published, np.minimum(fenced, seen), out=published, casting="unsafe")

    def observe(self, mask: Mask) -> None:
        """A strong read, which may have learnt what others published."""
        self._acquired[mask.blocks] = self.now
        self._batch.scheduler.polled = True

    def ordered(self, earlier: Array, signature: Array, were_reads: bool) -> Array:
        """Whether each stamp happens before what the thread with the matching signature does now."""
        time, their_block, their_agent = time_of(earlier), block_of(earlier), agent_of(earlier)
        block, thread = block_of(signature) - self._batch.first_block, agent_of(signature)
        their_warp, warp = their_agent // WARP, thread // WARP
        is_copy = their_agent >= FIRST_COPY_AGENT

        lanes = self._warp_met if were_reads else self._warp_synced
        lanes = lanes if lanes.size == 1 else lanes[block % len(lanes), thread % lanes.shape[1]]
        in_block = (their_agent == thread) | (self._block_synced[block] >= time)
        in_block |= (their_warp == warp) & (lanes >= time)
        in_block &= earlier < PENDING
        if self._known is not None:
            column = np.where(is_copy, their_agent - FIRST_COPY_AGENT + MAX_WARPS, their_warp)
            in_block |= (self._known[block, warp, column] >= time) & (is_copy | (earlier < PENDING))
        same_block = their_block == block + self._batch.first_block
        if not self._acquired.any():
            return np.asarray(same_block & in_block)

        their_warp = np.where(is_copy, 0, their_warp)
        observed = (self._acquired[block] >= time) & (earlier < PENDING)
        in_block |= observed & (self._published[0][block, their_warp * same_block] >= time)
        across = (self._batch.launch.published[their_block, their_warp] >= time) | (earlier & STRONG != 0)
        return np.asarray(np.where(same_block, in_block, observed & across))
