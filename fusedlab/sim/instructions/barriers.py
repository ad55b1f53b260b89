"""__syncthreads(), and the named barriers that only some warps of a block take part in."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.checks.early_exits import EarlyExits
from fusedlab.sim.machine.decode import Gate, Op, Reader, Step, instruction
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.ptx.syntax import UnsupportedError

CAUSE = (
    "Every thread of a block must reach the same barrier: move it out of the branch or loop that depends on the thread."
)
VOTES = {"popc": np.count_nonzero, "and": np.all, "or": np.any}


@instruction("bar", "barrier", waits=True, counter="barriers")
def barrier(op: Op) -> Step:
    op.has("sync", "cta")
    is_aligned = op.has("aligned") or op.name == "bar"
    if op.has("red"):
        return _voting_barrier(op)
    if op.has("arrive") or len(op.operands) > 1:
        return _named_barrier(op, is_aligned)
    return _block_barrier(op) if is_aligned else UnalignedBarrier(op).step


@instruction("barrier.cluster.wait", waits=True, counter="barriers")
def cluster_wait(op: Op) -> Step:
    """A cluster is one block here, and its warps may wait in different places."""
    op.has("acquire", "aligned")
    return _counted_barrier(op, lambda t: np.full((1, 1), -1), None, waits=True, is_aligned=True)


@instruction("barrier.cluster.arrive")
def cluster_arrive(op: Op) -> Step:
    op.has("release", "relaxed", "aligned")
    return lambda t: None


def _block_barrier(op: Op) -> Step:
    op.gate = Gate(lambda t: _whole_blocks(t, t.mask.bits), _stuck, _skipped)
    return _synchronise


def _synchronise(t: Threads) -> None:
    batch = t.batch
    if batch.alive != batch.launched:
        exits = t.unit(EarlyExits)
        if error := _skipping(t, exits.skippers(t)):
            raise exits.first_skip or error
    t.happens_before.sync_blocks(t.mask.blocks, t.masks[batch.alive].blocks)
    if t.recorder:
        t.recorder.barrier(t)


def _whole_blocks(t: Threads, arrived: int) -> int:
    """Threads that have returned are not waited for."""
    missing = t.batch.alive & ~arrived
    return arrived & t.masks.bits(~t.masks[missing].blocks[:, None]) if missing else arrived


@dataclass
class Released:
    """The threads whose barrier has been opened from another line, and that have not yet moved on."""

    bits: int = 0


class UnalignedBarrier:
    """`barrier.sync`, which the threads of a block may reach on different lines. Cooperative groups use it."""

    def __init__(self, op: Op) -> None:
        self._read_number = op.read(0, "u32")
        op.gate = Gate(self._passing, _stuck, self._skipped, owner=self)

    def _number(self, t: Threads) -> int:
        return int(np.broadcast_to(self._read_number(t), t.mask.shape)[t.mask.first()])

    def _passing(self, t: Threads) -> int:
        released = t.unit(Released)
        here, elsewhere = t.mask.bits & ~released.bits, 0
        if here and _whole_blocks(t, here) != here:
            for waiter in t.scheduler.waiters():
                other = waiter.op.gate and waiter.op.gate.owner
                if isinstance(other, UnalignedBarrier) and other._number(waiter) == self._number(t):
                    elsewhere |= waiter.mask.bits & ~released.bits
        complete = _whole_blocks(t, here | elsewhere)
        passing = t.mask.bits & (complete | released.bits)
        if complete & elsewhere:
            released.bits |= complete & elsewhere
            t.unit(EarlyExits).passed_by &= ~complete
            t.scheduler.wake(complete & elsewhere)
        return passing

    def step(self, t: Threads) -> None:
        released = t.unit(Released)
        if last_to_arrive := t.mask.bits & ~released.bits:
            _synchronise(t.only(last_to_arrive))
        released.bits &= ~t.mask.bits

    def _skipped(self, t: Threads, others: int) -> None:
        if error := _skipping(t, others):
            exits = t.unit(EarlyExits)
            exits.passed_by |= others & t.masks.bits(t.mask.blocks[:, None])
            exits.first_skip = exits.first_skip or error


def _describe_arrivals(t: Threads, block: int) -> str:
    here, launched = (int(np.bitwise_count(mask.words[block]).sum()) for mask in (t.mask, t.masks[t.batch.launched]))
    return f"only {here} of the block's {launched} threads reach the barrier at {t.place}"


def _skipping(t: Threads, others: int) -> KernelError | None:
    who = t.masks[others].first(t.mask.blocks[:, None]) if others else None
    if who is None or not t.unit(EarlyExits).is_certain(t, who[0]):
        return None
    headline = f"{_describe_arrivals(t, who[0])}. The others go past it."
    return t.error("barrier", headline, CAUSE, who, note=" never arrives")


def _skipped(t: Threads, others: int) -> None:
    if error := _skipping(t, others):
        raise error


def _stuck(t: Threads) -> KernelError:
    who = t.mask.first() or (0, 0)
    if other := t.scheduler.other_waiter(t, who[0]):
        headline = f"{_describe_arrivals(t, who[0])}, while others wait at {other[0]}."
        return t.error("barrier", headline, CAUSE, who, *other, note=" waits here")
    return t.error("barrier", f"{_describe_arrivals(t, who[0])}.", CAUSE, who)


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
    def __init__(self) -> None:
        self.arrivals: dict[tuple[int, int], list[tuple[int, Array, bool]]] = defaultdict(list)
        self.present = 0  # the threads that wait at a barrier
        self.blocked: set[tuple[int, int]] = set()  # the (block, warp) of those that have been counted
        self.freed = 0  # the threads that may go on

    def _free(self, t: Threads, block: int, warp: int) -> None:
        lanes = self.present & 2**WARP - 1 << block * t.mask.shape[1] + warp * WARP
        self.present ^= lanes
        self.freed |= lanes
        self.blocked.remove((block, warp))

    def arrive(self, t: Threads, block: int, warp: int, number: int, warps: int, waits: bool) -> None:
        happens_before, arrivals = t.happens_before, self.arrivals[block, number]
        if waits:
            happens_before.finish_loads(block, warp)
        arrivals.append((warp, happens_before.release(block, warp), waits))
        self.blocked.add((block, warp))
        if not waits:
            self._free(t, block, warp)
        if len(arrivals) >= warps:
            clock = reduce(np.maximum, (clock for _, clock, _ in arrivals))
            for waiter in (warp for warp, _, waited in arrivals if waited):
                happens_before.acquire(block, waiter, clock)
                self._free(t, block, waiter)
            arrivals.clear()


def _named_barrier(op: Op, is_aligned: bool) -> Step:
    op.need(0, "to name a barrier")
    return _counted_barrier(op, op.read(0, "u32"), op.read(1, "u32"), not op.has("arrive"), is_aligned)


def _counted_barrier(op: Op, number: Reader, threads: Reader | None, waits: bool, is_aligned: bool) -> Step:
    """It counts warps. The lanes of one may come to it by different lines, unless it is aligned."""

    def passing(t: Threads) -> int:
        state, lanes = t.unit(NamedBarriers), t.mask.lanes
        alive = t.masks[t.batch.alive].words
        numbers = lanes.by_warp(number(t))[:, 0].tolist()
        counts = (lanes.by_warp(threads(t))[:, 0] // WARP).tolist() if threads else None
        state.present |= t.mask.bits & ~state.freed
        present = t.masks[state.present & t.mask.bits if is_aligned else state.present].words
        uncounted = [(index, key) for index, key in enumerate(lanes.warp_list) if key not in state.blocked]
        for index, key in uncounted:
            if present[key] == alive[key]:
                warps = counts[index] if counts else int(np.count_nonzero(alive[key[0]]))
                state.arrive(t, *key, numbers[index], warps, waits)
        passing = state.freed & t.mask.bits
        state.freed ^= passing
        return passing

    def stuck(t: Threads) -> KernelError:
        cause = "Usually its thread count is more than the number of threads that arrive, or they name another barrier."
        return t.error("barrier", f"{t.place} waits for ever at a named barrier.", cause)

    op.gate = Gate(passing, stuck)
    return lambda t: None
