"""__syncthreads(), and the named barriers that only some warps of a block take part in."""

from collections import defaultdict
from functools import reduce

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.batch import Batch
from fusedlab.sim.decode import Gate, Op, Reader, Step, instruction
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.ptx.syntax import UnsupportedError
from fusedlab.sim.threads import Threads

CAUSE = (
    "Every thread of a block must reach the same barrier: move it out of the branch or loop that depends on the thread."
)
VOTES = {"popc": np.count_nonzero, "and": np.all, "or": np.any}


@instruction("bar", "barrier", waits=True, counter="barriers")
def barrier(op: Op) -> Step:
    op.has("sync", "cta", "aligned")
    if op.has("red"):
        return _voting_barrier(op)
    if op.has("arrive") or len(op.operands) > 1:
        return _named_barrier(op)
    return _block_barrier(op)


@instruction("barrier.cluster.wait", waits=True, counter="barriers")
def cluster_wait(op: Op) -> Step:
    """A cluster is one block here, and its warps may wait in different places."""
    op.has("acquire", "aligned")
    return _counted_barrier(op, lambda t: np.full((1, 1), -1), None, waits=True)


@instruction("barrier.cluster.arrive")
def cluster_arrive(op: Op) -> Step:
    op.has("release", "relaxed", "aligned")
    return lambda t: None


def _block_barrier(op: Op) -> Step:
    op.gate = Gate(_whole_blocks, _stuck, _skipped)

    def step(t: Threads) -> None:
        batch = t.batch
        if batch.alive != batch.launched and not batch.launch.program.sources.may_return_early:
            _skipped(t, batch.launched & ~batch.alive)
        batch.clocks.sync_blocks(t.mask.blocks)
        if batch.launch.recorder:
            batch.launch.recorder.barrier(t)

    return step


def _whole_blocks(t: Threads) -> int:
    """Threads that have returned are not waited for."""
    missing = t.batch.alive & ~t.mask.bits
    return t.mask.bits & t.batch.masks.bits(~t.batch.masks[missing].blocks[:, None]) if missing else t.mask.bits


def _attendance(t: Threads, block: int) -> str:
    here, launched = (
        int(np.bitwise_count(mask.words[block]).sum()) for mask in (t.mask, t.batch.masks[t.batch.launched])
    )
    return f"only {here} of the block's {launched} threads reach the barrier at {t.place}"


def _skipped(t: Threads, others: int) -> None:
    if who := t.batch.masks[others].first(t.mask.blocks[:, None]):
        raise t.error("barrier", f"{_attendance(t, who[0])}. The others go past it.", CAUSE, who, note=" never arrives")


def _stuck(t: Threads) -> KernelError:
    who = t.mask.first() or (0, 0)
    if other := t.batch.scheduler.other_waiter(t, who[0]):
        headline = f"{_attendance(t, who[0])}, while others wait at {other[0]}."
        return t.error("barrier", headline, CAUSE, who, *other, note=" waits here")
    return t.error("barrier", f"{_attendance(t, who[0])}.", CAUSE, who)


def _voting_barrier(op: Op) -> Step:
    name = op.option(*VOTES)
    if name is None or len(op.operands) != 3:
        raise UnsupportedError("a thread count")
    sync, read, write = _block_barrier(op), op.read(2, "pred"), op.write(0)
    op.need(2, "in a vote")

    def step(t: Threads) -> None:
        sync(t)
        votes = np.where(t.mask.active, read(t), name == "and")
        result: Array = VOTES[name](votes, axis=1, keepdims=True)  # type: ignore[operator]
        write(t, result.astype(np.uint32) if name == "popc" else result)

    return step


class NamedBarriers:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.arrivals: dict[tuple[int, int], list[tuple[int, Array, bool]]] = defaultdict(list)
        self.blocked: set[tuple[int, int]] = set()  # (block, warp)
        self.freed: set[tuple[int, int]] = set()

    def arrive(self, block: int, warp: int, number: int, warps: int, waits: bool) -> None:
        clocks, arrivals = self.batch.clocks, self.arrivals[block, number]
        arrivals.append((warp, clocks.release(block, warp), waits))
        if waits:
            self.blocked.add((block, warp))
        if len(arrivals) >= warps:
            clock = reduce(np.maximum, (clock for _, clock, _ in arrivals))
            for waiter in (warp for warp, _, waited in arrivals if waited):
                clocks.acquire(block, waiter, clock)
                self.freed.add((block, waiter))
            arrivals.clear()


def _named_barrier(op: Op) -> Step:
    op.need(0, "to name a barrier")
    return _counted_barrier(op, op.read(0, "u32"), op.read(1, "u32"), waits=not op.has("arrive"))


def _counted_barrier(op: Op, number: Reader, threads: Reader | None, waits: bool) -> Step:
    def passing(t: Threads) -> int:
        state, lanes = t.batch.unit(NamedBarriers), t.mask.lanes
        alive = t.batch.masks[t.batch.alive].words
        numbers = lanes.by_warp(number(t))[:, 0].tolist()
        counts = (lanes.by_warp(threads(t))[:, 0] // WARP).tolist() if threads else None
        complete = [(i, key) for i, key in enumerate(lanes.warp_list) if t.mask.words[key] == alive[key]]
        for index, key in complete:
            if key not in state.blocked:
                warps = counts[index] if counts else int(np.count_nonzero(alive[key[0]]))
                state.arrive(*key, numbers[index], warps, waits)
        words = np.zeros_like(alive)
        for _, key in complete:
            if not waits or key in state.freed:
                words[key] = alive[key]
                state.freed.discard(key)
                state.blocked.discard(key)
        return t.batch.masks.bits_of_words(words)

    def stuck(t: Threads) -> KernelError:
        cause = "Usually its thread count is more than the number of threads that arrive, or they name another barrier."
        return t.error("barrier", f"{t.place} waits for ever at a named barrier.", cause)

    op.gate = Gate(passing, stuck)
    return lambda t: None
