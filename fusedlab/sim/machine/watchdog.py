"""Ends a launch that would never end.

A launch makes progress when a thread finishes, or when an element of global memory is written for the first time.
There is only so much of either, so an endless loop runs out of progress, and an honest long run does not.
Many endless loops are caught sooner, by going round without changing anything that their branches depend on.
A long loop that is seen to approach its bound is given more time.

Time here is estimated from the instructions that ran, and never read from a clock, so that a kernel gets the same
verdict on every machine and under any load.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.machine.decode import CACHE_SIZE, FLOATS, INTEGERS
from fusedlab.sim.machine.frames import Frame, Site
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import Array
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.idioms import control_slice

STALL_SECONDS = 5.0  # seconds without progress
MAX_STALL_SECONDS = 60.0  # for a loop that is on course to end by then
# Roughly the microseconds that simulating takes on one core: for an instruction, and for each warp that runs it.
COSTS = {
    ("wgmma.mma_async", "cp.async.bulk"): (300, 50),
    ("mbarrier", "wmma", "ldmatrix", "stmatrix"): (60, 10),
    ("mma",): (60, 2),
    ("atom", "red.", "cp.async.c"): (100, 1.5),
    ("ld.", "st."): (30, 0.3),
    ("shfl", "vote", "match", "redux", "call", "bar"): (15, 0.03),
}
OTHER_COST = (2.5, 0.01)
BLOCK_COST = 8
ITERATIONS_TO_JUDGE = 3
ITERATIONS_PER_CHECK = 256
# The results of these can change while their operands stay the same.
OUTSIDE_INFLUENCE = ("ld", "atom", "call", "mbarrier", "bar", "shfl", "vote", "match", "redux", "activemask", "elect")


class OverBudget(Exception):
    """A launch has taken all the time that its schedule gives it. That is no fault of the kernel's."""


@dataclass(slots=True)
class Trend:
    """The distance between the two sides of a loop's test, when first and last seen."""

    first_time: float
    first_gap: float
    time: float
    gap: float
    is_steady: bool = True

    def ends_by(self, deadline: float) -> bool:
        closed = self.first_gap - self.gap
        elapsed = self.time - self.first_time
        return self.is_steady and closed > 0 and self.gap / closed * elapsed < deadline - self.time


@dataclass(slots=True)
class Loop:
    entered: float
    last_iterated: float = 0
    iterations: int = 0
    bits: int = 0
    snapshot: dict[int, Array] | None = None
    measured_iterations: int = 0  # since the watchdog began to measure its comparisons
    trends: dict[Site, Trend] = field(default_factory=dict)

    @property
    def shows_trend(self) -> bool:
        return self.measured_iterations >= ITERATIONS_TO_JUDGE


class Watchdog:
    def __init__(self) -> None:
        self._now = 0.0
        self._progress_time = 0.0
        self._next_review = 0.0
        self._is_measuring = False
        self._loops: dict[tuple[Frame, Block], Loop] = {}

    def enter(self, frame: Frame, header: Block) -> None:
        self._loops[frame, header] = Loop(self._now)

    def iterate(self, t: Threads, header: Block, bits: int) -> None:
        loop = self._loops.get((t.frame, header)) or self._loops.setdefault((t.frame, header), Loop(self._now))
        if loop.snapshot is not None and bits == loop.bits and self._is_unchanged(t, loop.snapshot, bits):
            raise self._timeout(
                t, t.frame, header, bits, "never ends: nothing that its test depends on changes any more"
            )
        loop.iterations += 1
        loop.measured_iterations += self._is_measuring
        loop.last_iterated, loop.bits = self._now, bits
        loop.snapshot = None if loop.iterations % ITERATIONS_PER_CHECK else self._snapshot(t, header)

    def tick(self, t: Threads, block: Block) -> None:
        """Charges the time that some threads took to run a block."""
        costs = t.frame.routine.costs
        fixed, per_warp = costs.get(block) or costs.setdefault(block, _cost(block))
        batch, launch, seconds = t.batch, t.launch, fixed + per_warp * t.mask.warps
        self._now += seconds
        launch.seconds += seconds
        over_budget = launch.seconds > launch.schedule.seconds
        if batch.progressed:
            if over_budget:
                raise OverBudget
            batch.progressed, self._progress_time, self._next_review = False, self._now, STALL_SECONDS
            if self._is_measuring:
                self._is_measuring = False
                batch.hooks.discard(self._measure)
                for loop in self._loops.values():
                    loop.measured_iterations, loop.trends = 0, {}
        stalled = self._now - self._progress_time
        if stalled > STALL_SECONDS / 8 and not self._is_measuring:
            self._is_measuring = True
            batch.hooks.add(self._measure)
        # Being over budget stops only a loop that will end. An endless one is left to be diagnosed.
        if over_budget and stalled > STALL_SECONDS / 4 and self._is_converging():
            raise OverBudget
        if stalled > self._next_review:
            self._stop_unless_converging(t, stalled)
            self._next_review = stalled + STALL_SECONDS / 2

    def _measure(self, t: Threads) -> None:
        """A comparison counts for the innermost loop around it, which may be in a function that called this one."""
        op = t.op
        if op.name != "setp" or not (op.type in INTEGERS or op.type in FLOATS):
            return
        frame, block = t.frame, op.block
        while block.header is None and frame.parent:
            frame, block, _ = frame.caller
        if block.header and (loop := self._loops.get((frame, block.header))):
            gaps = np.abs(op.read(1)(t).astype(np.float64) - op.read(2)(t))
            now, gap = self._now, float(np.where(t.mask.active, gaps, 0).max())
            trend = loop.trends.setdefault(t.site, Trend(now, gap, now, np.inf))
            trend.is_steady &= gap < trend.gap
            trend.time, trend.gap = now, gap

    @staticmethod
    def _snapshot(t: Threads, header: Block) -> dict[int, Array] | None:
        instructions = control_slice(header)
        if not header.loop or any(instruction.opcode.startswith(OUTSIDE_INFLUENCE) for instruction in instructions):
            return None
        slots = (t.frame.routine.slots.get(register) for instruction in instructions for register in instruction.reads)
        return {slot: t.registers[slot] for slot in slots if slot is not None and header.live >> slot & 1}

    def _is_unchanged(self, t: Threads, snapshot: dict[int, Array], bits: int) -> bool:
        def as_bits(value: Array) -> Array:
            return value.view(f"u{value.itemsize}")

        differences = (as_bits(t.registers[slot]) != as_bits(before) for slot, before in snapshot.items())
        return not any(t.masks.bits(different) & bits for different in differences)

    def _running(self) -> dict[tuple[Frame, Block], Loop]:
        recently = (self._progress_time + 3 * self._now) / 4
        return {key: loop for key, loop in self._loops.items() if loop.last_iterated >= recently}

    def _is_converging(self) -> bool:
        judged = (loop for loop in self._running().values() if loop.shows_trend)
        outermost = min(judged, key=lambda loop: loop.entered, default=None)
        return outermost is not None and any(trend.ends_by(np.inf) for trend in outermost.trends.values())

    def _stop_unless_converging(self, t: Threads, seconds: float) -> None:
        """Judges the outermost loop that is still running, and has iterated often enough to show a trend."""
        running = self._running()
        waited = f"about {seconds:.1f} s of simulation in which no thread finished and no new result was stored"
        if not running:
            raise KernelError("timeout", f"the kernel was stopped after {waited}.")
        key = min(running, key=lambda key: (not running[key].shows_trend, running[key].entered))
        loop, deadline = running[key], self._progress_time + MAX_STALL_SECONDS
        may_end = not loop.shows_trend or any(trend.ends_by(deadline) for trend in loop.trends.values())
        if seconds > MAX_STALL_SECONDS or not may_end:
            what = f"was stopped after {loop.iterations:,} turns, and {waited} (if it is only long, try a smaller case)"
            raise self._timeout(t, *key, loop.bits, what)

    def _timeout(self, t: Threads, frame: Frame, header: Block, bits: int, what: str) -> KernelError:
        t, exits = t.scheduler.threads(frame, bits), _exits(header)
        t.op = frame.routine.ops(exits[0] if exits else header)[-1]
        cause = (
            "Usually the loop's variable never advances or steps over its bound, or it is unsigned and never below 0."
        )
        if any(i.opcode.startswith(("ld.volatile", "ld.acquire", "atom", "mbarrier")) for i in control_slice(header)):
            cause = "It waits for a flag that nothing sets. A block cannot wait for a later one, which may not start."
        return t.error("timeout", f"the loop at {t.place} {what}.", cause)


def _cost(block: Block) -> tuple[float, float]:
    """In seconds: for running it at all, and for each warp."""
    costs = [_cost_of(instruction.opcode) for instruction in block.instructions]
    return (BLOCK_COST + sum(fixed for fixed, _ in costs)) / 1e6, sum(per_warp for _, per_warp in costs) / 1e6


@lru_cache(maxsize=CACHE_SIZE)
def _cost_of(opcode: str) -> tuple[float, float]:
    return next((cost for names, cost in COSTS.items() if opcode.startswith(names)), OTHER_COST)


def _exits(header: Block) -> list[Block]:
    members = set(header.loop)
    return [block for block in header.loop if not members.issuperset(block.successors)]
