"""Happens-before: which earlier accesses a thread is sure to see.

Time ticks once for every access. A *stamp* packs an access into 64 bits: its time, its *signature* (block and agent),
and its flags. An agent is a thread, an mbarrier standing for the copies that complete on it, or a warpgroup's
tensor cores. Each kind of synchronisation records the time up to which it orders things.

Between warps the records are kept by warp, and between blocks by block. Where that is too coarse to tell, an access
counts as ordered, so the detector may miss a race but never invents one.
"""

import numpy as np

from fusedlab.sim.masks import WARP, Array, Mask

STRONG = 1  # an atomic or a flag, made to be used by several threads at once
BLOCK_SCOPED = 2  # strong only towards the threads of its own block
PENDING = 1 << 62  # an asynchronous copy, which barriers do not wait for
AGENT_SHIFT, BLOCK_SHIFT, TIME_SHIFT = 2, 13, 33
SIGNATURE = (1 << TIME_SHIFT) - (1 << AGENT_SHIFT)
FIRST_COPY_AGENT, COPY_AGENTS = 1024, 64
MAX_WARPS, WARPS_PER_GROUP = FIRST_COPY_AGENT // WARP, 4
MAX_WARPGROUPS = MAX_WARPS // WARPS_PER_GROUP
FIRST_WGMMA_AGENT = FIRST_COPY_AGENT + COPY_AGENTS
# A vector clock has a time for each warp, each copy agent and each wgmma agent, and then for each warp's loads.
FIRST_WGMMA_COLUMN = MAX_WARPS + COPY_AGENTS
FIRST_LOADS_COLUMN = FIRST_WGMMA_COLUMN + MAX_WARPGROUPS
CLOCK_SIZE = FIRST_LOADS_COLUMN + MAX_WARPS


def time_of(stamp: Array) -> Array:
    return (stamp & ~PENDING) >> TIME_SHIFT


def block_of(stamp: Array) -> Array:
    return (stamp & SIGNATURE) >> BLOCK_SHIFT


def agent_of(stamp: Array) -> Array:
    return (stamp & (1 << BLOCK_SHIFT) - 1) >> AGENT_SHIFT


class HappensBefore:
    """For one batch of blocks. `published` outlasts it: each warp of the grid has the time of its last release."""

    def __init__(self, first_block: int, blocks: int, published: Array, now: int) -> None:
        self.now = now  # `Batch.tick` advances it
        self._first_block = first_block
        self._grid_published = published
        warps = published.shape[1]
        self._warps = np.arange(warps)
        self.settled = self._stamps_until(self.now)  # every thread sees its block's stamps up to this one
        self._block_synced = np.zeros(blocks, np.int64)
        self._warp_synced = np.zeros((1, 1), np.int64)
        self._warp_converged = np.zeros((1, 1), np.int64)
        self._known: Array | None = None
        # Fences. Index 0 is the block's scope, and 1 the GPU's.
        self._fenced = np.zeros((2, blocks, warps), np.int64)
        self._published = [np.zeros((blocks, warps), np.int32), published[first_block:][:blocks]]
        self._observed = np.zeros((blocks, warps), np.int64)  # the time of each warp's last strong read
        self._acquired_from = [0] * blocks  # a bit for each block whose release has reached this one, through any flags
        self._has_run_wgmma = False
        self.proxy_fenced = np.zeros(blocks, np.int64)  # see `async_proxy.check_stores_fenced`

    @property
    def known(self) -> Array:
        """`[block, warp]` is that warp's vector clock."""
        if self._known is None:
            self._known = np.zeros((len(self._block_synced), len(self._warps), CLOCK_SIZE), np.int64)
        return self._known

    def sign(self, block: Array, agent: Array) -> Array:
        return np.asarray(block + self._first_block << BLOCK_SHIFT | agent << AGENT_SHIFT)

    @staticmethod
    def _stamps_until(time: int) -> int:
        return (time + 1 << TIME_SHIFT) - 1

    def sync_blocks(self, blocks: Array, running: Array) -> None:
        self._block_synced[blocks] = self.now
        self.settled = max(self.settled, self._stamps_until(int(self._block_synced[running].min())))
        if self._observed.any():
            self._observed[blocks] = self._observed[blocks].max(axis=1, keepdims=True)
        if self._known is not None:
            self._known[blocks] = self._known[blocks].max(axis=1, keepdims=True)

    def sync_lanes(self, mask: Mask, alive: int) -> None:
        self._warp_synced = self._set_now(self._warp_synced, mask, alive)
        self.converge_lanes(mask, alive)

    def converge_lanes(self, mask: Mask, alive: int) -> None:
        """A shuffle or a matrix instruction: earlier loads are complete, but stores need not be visible."""
        self._warp_converged = self._set_now(self._warp_converged, mask, alive)

    def _set_now(self, times: Array, mask: Mask, alive: int) -> Array:
        return np.array([[self.now]]) if mask.bits == alive else np.where(mask.active, self.now, times)

    def release(self, block: int, warp: int) -> Array:
        """The vector clock that a warp hands to those that wait for it."""
        clock: Array = self.known[block, warp].copy()
        clock[warp] = self.now
        return clock

    def acquire(self, block: int, warp: int, clock: Array) -> None:
        np.maximum(self.known[block, warp], clock, out=self.known[block, warp])

    def finish_wgmma(self, mask: Mask, issued: int) -> None:
        """A warpgroup has waited for a wgmma, which started only when all four warps had issued it.

        So each of them knows that the wgmma's reads are over, and so are the loads of the others before it.
        """
        blocks, warps = np.nonzero(mask.words)
        groups, self._has_run_wgmma = warps // WARPS_PER_GROUP, True
        self.known[blocks, warps, FIRST_WGMMA_COLUMN + groups] = self.now
        for member in range(WARPS_PER_GROUP):
            loads = blocks, warps, FIRST_LOADS_COLUMN + groups * WARPS_PER_GROUP + member
            self.known[loads] = np.maximum(self.known[loads], issued)

    def _seen_by(self, mask: Mask) -> Array:
        """For each block, the time up to which some active warp is sure to see each warp's accesses."""
        active = mask.words != 0
        seen = np.where(active, self.now, np.where(mask.blocks, self._block_synced, 0)[:, None])
        if self._known is not None:
            seen = np.maximum(seen, (self._known[:, :, self._warps] * active[:, :, None]).max(axis=1))
        return seen

    def fence(self, mask: Mask, whole_gpu: bool) -> None:
        scopes = self._fenced[: 1 + whole_gpu]
        np.maximum(scopes, self._seen_by(mask), out=scopes)

    def fence_proxy(self, mask: Mask) -> None:
        self.proxy_fenced[mask.blocks] = self.now
        self.finish_loads(*np.nonzero(mask.words))

    def finish_loads(self, blocks: Array | int, warps: Array | int) -> None:
        """Each of these warps waits for its own loads, and for the others' that are ordered before it."""
        clocks = self.known[blocks, warps]
        finished = np.maximum(clocks[..., FIRST_LOADS_COLUMN:], clocks[..., :MAX_WARPS])
        self.known[blocks, warps, FIRST_LOADS_COLUMN:] = finished
        self.known[blocks, warps, FIRST_LOADS_COLUMN + warps] = self.now

    def are_finished_loads(self, reads: Array, signature: Array) -> Array:
        """Whether each read of shared memory is sure to have its value, when the matching thread starts a bulk copy.

        An mbarrier orders a load before other threads' stores, but the copy engine can overtake it. It cannot after a
        fence, a `bar.sync`, or the wait for a later wgmma.
        """
        block, warp = block_of(signature) - self._first_block, agent_of(signature) // WARP
        their_warp = agent_of(reads) // WARP % len(self._warps)
        finished = np.maximum(self._block_synced[block], self._fenced[0][block, their_warp])
        finished = np.maximum(finished, self.known[block, warp, FIRST_LOADS_COLUMN + their_warp])
        return np.asarray(finished >= time_of(reads))

    def has_fenced(self, mask: Mask) -> bool:
        return bool(self._fenced[0][mask.blocks].any())

    def publish(self, mask: Mask) -> None:
        """A strong write, which releases whatever was fenced before it."""
        if self._fenced[0].any():
            seen = self._seen_by(mask)
            for published, fenced in zip(self._published, self._fenced, strict=True):
                np.maximum(published, np.minimum(fenced, seen), out=published, casting="unsafe")

    def observe(self, mask: Mask) -> None:
        """A strong read, which may acquire what others have released."""
        self._observed[mask.words != 0] = self.now

    @property
    def has_releases(self) -> bool:
        """Whether any block has made or acquired a GPU-wide release."""
        return bool(self._fenced[1].any()) or any(self._acquired_from)

    def propagate_releases(self, flags: dict[int, int], blocks: Array, words: Array, reads: bool, writes: bool) -> None:
        """Carries releases from block to block through strong accesses to global memory, given in their order.

        `flags` has, for each word, a bit for each block whose release a reader of that word acquires.
        """
        fenced, acquired_from = self._fenced[1].any(axis=1), self._acquired_from
        # Of a block's accesses to one address, only the first (to release) and the last (to acquire) matter.
        pairs = words << TIME_SHIFT | blocks
        firsts, lasts = (np.unique(order, return_index=True)[1] for order in (pairs, pairs[::-1]))
        turns = np.union1d(firsts, len(pairs) - 1 - lasts)
        for block, word in zip(blocks[turns].tolist(), words[turns].tolist(), strict=True):
            known = flags.get(word, 0)
            if reads:
                acquired_from[block] |= known
            if writes and (releases := acquired_from[block] | int(fenced[block]) << self._first_block + block):
                flags[word] = known | releases

    def has_observed(self, earlier: Array, signature: Array) -> Array:
        """Whether a strong read since each stamp happens before what the matching thread does now."""
        block, warp = block_of(signature) - self._first_block, agent_of(signature) // WARP
        # An mbarrier or a named barrier may have passed on what another warp observed.
        observed = self._observed[block, warp] if self._known is None else self._observed.max(axis=1)[block]
        return np.asarray((observed >= time_of(earlier)) & (earlier < PENDING))

    def _has_acquired(self, block: Array, their_block: Array) -> Array:
        size = -(-len(self._grid_published) // 8)
        distinct, row = np.unique(block, return_inverse=True)
        table = np.frombuffer(b"".join(self._acquired_from[b].to_bytes(size, "little") for b in distinct), np.uint8)
        return np.asarray(table[row.reshape(block.shape) * size + their_block // 8] >> their_block % 8 & 1 != 0)

    def ordered(self, earlier: Array, signature: Array, were_reads: bool) -> Array:
        """Whether each stamp happens before what the thread with the matching signature does now."""
        time, their_block, their_agent = time_of(earlier), block_of(earlier), agent_of(earlier)
        block, thread = block_of(signature) - self._first_block, agent_of(signature)
        their_warp, warp = their_agent // WARP, thread // WARP
        is_copy = their_agent >= FIRST_COPY_AGENT

        synced = self._warp_converged if were_reads else self._warp_synced
        lanes = synced.item() if synced.size == 1 else synced[block % len(synced), thread % synced.shape[1]]
        in_block = (their_agent == thread) | (self._block_synced[block] >= time)
        in_block |= (their_warp == warp) & (lanes >= time)
        in_block &= earlier < PENDING
        if self._known is not None:
            column = np.where(is_copy, their_agent - FIRST_COPY_AGENT + MAX_WARPS, their_warp)
            in_block |= (self._known[block, warp, column] >= time) & (is_copy | (earlier < PENDING))
            if were_reads and self._has_run_wgmma:
                loads = FIRST_LOADS_COLUMN + their_warp % MAX_WARPS
                in_block |= (self._known[block, warp, loads] >= time) & ~is_copy
        same_block = their_block == block + self._first_block
        if not self._observed.any():
            return np.asarray(same_block & in_block)

        their_warp = np.where(is_copy, 0, their_warp)
        observed = self.has_observed(earlier, signature)
        in_block |= observed & (self._published[0][block, their_warp * same_block] >= time)
        across = observed & ~same_block & (self._grid_published[their_block, their_warp] >= time)
        if across.any():
            across &= self._has_acquired(block, their_block)
        return np.asarray(same_block & in_block | across)
