"""Watches a sample run: how often each instruction runs, and what it asks of memory."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fusedlab.sim.machine.frames import Frame
from fusedlab.sim.machine.recorder import Observer
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import WARP, Array, Mask
from fusedlab.sim.memory.regions import Region
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.syntax import Instruction
from fusedlab.sim.sampling.loops import Analysis, Loop


@dataclass(frozen=True)
class Executions:
    """Of an instruction, in an average block."""

    warps: float = 0  # that run it, added up
    turns: float = 0  # in which any warp does
    loop_turns: float = 1  # of its innermost loop, each time that is entered

    def scaled(self, factor: float) -> "Executions":
        return Executions(self.warps * factor, self.turns * factor, self.loop_turns)


@dataclass(frozen=True)
class Request:
    """One instruction's accesses to one array. Each array has a row of 32 lanes for each warp that takes part."""

    instruction: Instruction
    kind: str  # "load", "store" or "atomic"
    region: Region
    width: int  # in bytes, for each lane
    offsets: Array  # in the array. An idle lane repeats an active one's
    places: Array  # the same in the simulator's storage, where they lie close together
    active: Array
    blocks: Array  # for each warp, as an index into the sample
    weight: float  # how many turns of its loops this one stands for


@dataclass
class Sample:
    once: Executions  # of the first instruction
    executions: dict[int, Executions] = field(default_factory=lambda: defaultdict(Executions))  # by position in the PTX
    work: Array = field(default_factory=lambda: np.zeros(0))  # the instructions on each sampled block's critical path
    skipped: bool = False  # some turns of a loop


class Sampler(Observer):
    """`shares` says how much of the grid each sampled block stands for."""

    def __init__(self, shares: Array, warps: int, report: Callable[[Request], None]) -> None:
        self.report = report
        self._shares = shares
        self._warps = warps
        self._visits: dict[Block, dict[int, float]] = defaultdict(lambda: defaultdict(float))  # by the active threads
        self._entries: dict[Block, float] = defaultdict(float)
        self._analyses: dict[Block, Analysis] = {}
        self._loops: list[tuple[Frame, Loop]] = []  # outermost first
        self._weight = 1.0
        self._instructions = 0
        self._skipped = False

    def visit(self, t: Threads) -> None:
        op, block = t.op, t.op.block
        if op.source is block.instructions[0]:
            self._follow_loops(t, block)
            self._instructions += len(block.instructions)
            self._visits[block][t.mask.bits] += self._weight
        if op.name == "setp":
            for _, loop in self._loops:
                if op.source in (loop.analysis.tests or ()):
                    loop.gaps[op] = op.read(1)(t).astype(np.int64) - op.read(2)(t).astype(np.int64)

    def _follow_loops(self, t: Threads, block: Block) -> None:
        loops = self._loops
        while loops and len(t.frame.path) <= len(loops[-1][0].path):
            if loops[-1][0] is t.frame and block in loops[-1][1].analysis.members:
                break
            loops.pop()
            self._weigh()
        if not block.loop:
            return
        if loops and loops[-1][0] is t.frame and loops[-1][1].header is block:
            loops[-1][1].turn(t, self._instructions)
            self._weigh()
        else:
            analysis = self._analyses.get(block) or self._analyses.setdefault(block, Analysis(block))
            loops.append((t.frame, Loop(analysis, block, self._instructions)))
            self._entries[block] += self._weight

    def _weigh(self) -> None:
        self._weight = 1.0
        for _, loop in self._loops:
            self._weight *= loop.weight
        self._skipped |= self._weight > 1

    def access(self, t: Threads, region: Region, kind: str, offsets: Array, itemsize: int, width: int) -> None:
        if region.space == "param":
            return
        lanes = t.mask.lanes
        self._report(t, region, kind, width, lanes.as_warps(offsets), *lanes.warp_rows)

    def bulk(self, t: Threads, who: tuple[int, int], region: Region, kind: str, offsets: Array, width: int) -> None:
        if region.space == "global":  # the copy engine and wgmma have a way of their own into shared memory
            sectors = np.unique(offsets >> 5) << 5
            places = np.resize(sectors, (-(-len(sectors) // WARP), WARP))
            self._report(t, region, kind, 4, places, np.ones(places.shape, np.bool_), np.full(len(places), who[0]))

    def _report(
        self, t: Threads, region: Region, kind: str, width: int, places: Array, active: Array, blocks: Array
    ) -> None:
        if kind == "store" and region.space != "global":
            for _, loop in self._loops:
                loop.stores[t.op] = int(places[0, 0])
        pages = region.storage.pages if region.storage else None
        offsets = pages.offset(places) if pages else places
        self.report(Request(t.op.source, kind, region, width, offsets, places, active, blocks, self._weight))

    def sample(self) -> Sample:
        shape = len(self._shares), self._warps * WARP
        found = Sample(Executions(self._warps, 1), work=np.zeros(shape[0]), skipped=self._skipped)
        for block, by_threads in self._visits.items():
            visits = [(times, np.count_nonzero(Mask(bits, shape).words, axis=1)) for bits, times in by_threads.items()]
            warps = sum(times * by_block for times, by_block in visits)
            turns = sum(times * (by_block > 0) for times, by_block in visits)
            found.work += turns * len(block.instructions)
            loop_turns = (
                sum(self._visits.get(block.header, {}).values()) / self._entries[block.header] if block.header else 1
            )
            executions = Executions(float(warps @ self._shares), float(turns @ self._shares), loop_turns)
            found.executions.update(dict.fromkeys((each.position for each in block.instructions), executions))
        return found
