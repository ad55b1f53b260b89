"""Ends a launch that would never end.

A launch makes progress when a thread finishes, or when an element of global memory is written for the first time.
There is only so much of either, so an endless loop runs out of progress, and an honest long run does not.
Many endless loops are caught sooner, by going round without changing anything that their branches depend on.
A long loop that is seen to be closing in on its bound gets longer.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.decode import INTEGERS, Op
from fusedlab.sim.masks import Array
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.idioms import control_slice

if TYPE_CHECKING:
    from fusedlab.sim.batch import Batch
    from fusedlab.sim.frames import Frame
    from fusedlab.sim.threads import Threads

PATIENCE = 5.0  # seconds of processor time without progress. Never by the clock, or load would decide verdicts
LONGEST = 60.0  # for a loop that is on course to end by then
TICKS_PER_CHECK = 16
TURNS_PER_CHECK = 256
# The results of these can change while their operands stay the same.
OUTSIDE_INFLUENCE = ("ld", "atom", "call", "mbarrier", "bar", "shfl", "vote", "match", "redux", "activemask", "elect")


@dataclass(slots=True)
class Loop:
    entered: int  # in ticks
    turned: int = 0
    turns: int = 0
    bits: int = 0
    snapshot: dict[int, Array] | None = None


@dataclass(slots=True)
class Approach:
    """The distance between the two sides of a loop's test, when first and last seen."""

    first_time: float
    first_gap: float
    time: float
    gap: float
    is_steady: bool = True

    def closes_by(self, deadline: float) -> bool:
        closed = self.first_gap - self.gap
        return (
            self.is_steady and closed > 0 and self.gap / closed * (self.time - self.first_time) < deadline - self.time
        )


class Watchdog:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.progressed = True
        self._ticks = 0
        self._progress_tick = 0
        self._next_review = 0.0
        self._progress_time = 0.0
        self._loops: dict[tuple[Frame, Block], Loop] = {}
        self._approaches: dict[tuple[Frame, Op], Approach] = {}

    def enter(self, frame: Frame, header: Block) -> None:
        loop = self._loops.setdefault((frame, header), Loop(0))
        loop.entered, loop.turns, loop.snapshot = self._ticks, 0, None

    def turn(self, t: Threads, header: Block, bits: int) -> None:
        loop = self._loops.get((t.frame, header)) or self._loops.setdefault((t.frame, header), Loop(self._ticks))
        if loop.snapshot is not None and bits == loop.bits and self._is_unchanged(t, loop.snapshot, bits):
            raise self._timeout(t.frame, header, bits, "never ends: nothing that its test depends on changes any more")
        loop.turns += 1
        loop.turned, loop.bits = self._ticks, bits
        loop.snapshot = None if loop.turns % TURNS_PER_CHECK else self._snapshot(t, header)

    def tick(self) -> None:
        self._ticks += 1
        if self._ticks % TICKS_PER_CHECK:
            return
        if self.progressed:
            self.progressed, self._progress_tick = False, self._ticks
            self._progress_time = time.thread_time()
            self._batch.watchers.discard(self._measure)
            self._approaches.clear()
            self._next_review = PATIENCE
            return
        worked = time.thread_time() - self._progress_time
        if worked > PATIENCE / 8:
            self._batch.watchers.add(self._measure)
        if worked > self._next_review:
            self._stop_unless_closing(worked)
            self._next_review = worked + PATIENCE / 2

    def _measure(self, t: Threads) -> None:
        op = t.op
        if op.name != "setp" or op.type not in INTEGERS:
            return
        gaps = np.abs(op.read(1)(t).astype(np.float64) - op.read(2)(t))
        now, gap = time.thread_time(), float(np.where(t.mask.active, gaps, 0).max())
        approach = self._approaches.setdefault((t.frame, op), Approach(now, gap, now, gap + 1))
        approach.is_steady &= gap < approach.gap
        approach.time, approach.gap = now, gap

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
        return not any(self._batch.masks.bits(different) & bits for different in differences)

    def _stop_unless_closing(self, seconds: float) -> None:
        """Blames, of the loops that are still turning, the one that was entered longest ago."""
        recently = (self._progress_tick + 3 * self._ticks) // 4
        turning = [(loop.entered, key) for key, loop in self._loops.items() if loop.turned >= recently]
        waited = f"{seconds:.1f} s of simulation in which no thread finished and no new result was stored"
        if not turning:
            raise KernelError("timeout", f"the kernel was stopped after {waited}.")
        _, (frame, header) = min(turning, key=lambda pair: pair[0])
        exits, deadline = _exits(header), self._progress_time + LONGEST
        tests = (a for (seen_in, op), a in self._approaches.items() if seen_in is frame and op.block in exits)
        if seconds > LONGEST or not any(approach.closes_by(deadline) for approach in tests):
            loop = self._loops[frame, header]
            what = f"was stopped after {loop.turns:,} turns, and {waited} (if it is only long, try a smaller case)"
            raise self._timeout(frame, header, loop.bits, what)

    def _timeout(self, frame: Frame, header: Block, bits: int, what: str) -> KernelError:
        t, exits = self._batch.scheduler.threads(frame, bits), _exits(header)
        t.op = frame.routine.ops(exits[0] if exits else header)[-1]
        cause = (
            "Usually the loop's variable never advances or steps over its bound, or it is unsigned and never below 0."
        )
        if any(i.opcode.startswith(("ld.volatile", "ld.acquire", "atom", "mbarrier")) for i in control_slice(header)):
            cause = "It waits for a flag that nothing sets. A block cannot wait for a later one, which may not start."
        return t.error("timeout", f"the loop at {t.place} {what}.", cause)


def _exits(header: Block) -> list[Block]:
    members = set(header.loop)
    return [block for block in header.loop if not members.issuperset(block.successors)]
