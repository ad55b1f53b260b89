"""Runs a kernel, a batch of blocks at a time, and adds up what it did."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

import fusedlab.sim.instructions  # noqa: F401  (fills the registry)
from fusedlab.errors import KernelError, Kind, Triple
from fusedlab.sim.arguments import Argument
from fusedlab.sim.checks.limits import check_launch
from fusedlab.sim.counters import Counters
from fusedlab.sim.machine.batch import Batch, Launch
from fusedlab.sim.machine.going_past import Faults
from fusedlab.sim.machine.program import Program
from fusedlab.sim.machine.recorder import Recorder
from fusedlab.sim.machine.reruns import Reruns, RestartLaunch
from fusedlab.sim.machine.schedules import LOCKSTEP, Schedule
from fusedlab.sim.masks import WARP
from fusedlab.sim.run import Run
from fusedlab.sim.trace import Trace

# Enough threads to hide the cost of calling numpy, and few enough that their registers stay in the cache.
BATCH_THREADS = 16384
BATCH_BYTES = 8 * 2**20  # of shared and local memory

Tally = dict[str, int]


def launch(
    program: Program,
    grid: Triple,
    block: Triple,
    shared_bytes: int,
    arguments: Sequence[Argument],
    *,
    trace: bool = False,
    schedule: Schedule = LOCKSTEP,
    debug_build: Callable[[], Program] | None = None,
) -> Run:
    """Runs the kernel, or raises a `KernelError` and leaves every buffer as it was. Its printf goes to stdout.

    The optimiser can make a fault look like right code, or like another fault. There `debug_build` decides.
    """
    check_launch(program, grid, block, shared_bytes, arguments)

    asked: set[Kind] = set()

    def ask_debug_build(index: int, kind: Kind) -> None:
        if debug_build is None or program.module.is_debug or kind in asked:
            return
        asked.add(kind)
        alone = Schedule("one block runs alone", blocks=slice(index, index + 1))
        try:
            unoptimised = debug_build()
            with unoptimised.lock:
                run_batches(lambda reruns: Launch(unoptimised, grid, block, shared_bytes, arguments, alone, reruns))
        except KernelError as error:
            if error.kind == kind and kind in faults.kinds:
                faults.add(error)
            elif error.kind == kind:
                raise error from None

    faults = Faults()

    def start(reruns: Reruns) -> Launch:
        nonlocal faults
        state = Launch(program, grid, block, shared_bytes, arguments, schedule, reruns)
        faults = state.faults
        state.ask_debug_build = ask_debug_build
        if trace:
            state.trace = Trace(grid, block, program.sources.main_text)
            state.recorder = Recorder(state.trace, state.memory.regions)
        return state

    with program.lock, np.errstate(all="ignore"):
        try:
            state = run_batches(start, prints=True)
        finally:
            if schedule.past:
                for error in faults.found:
                    schedule.past.add(error)
        for region in state.memory.regions if faults.found else ():
            if region.storage:
                region.storage.taints = None  # its user wants the result, sound or not
        state.memory.write_back()
        program.inputs = {each.name for each in state.memory.regions if each.storage and each.storage.stamps is None}

    by_line, opcodes = _tally(state)
    lines = {line: Counters(**by_line[line]) for line in sorted(filter(None, by_line))}
    total: Tally = defaultdict(int)
    for counts in by_line.values():
        _add(counts, total)
    commonest_first = dict(sorted(opcodes.items(), key=lambda item: -item[1]))
    return Run(Counters(**total), lines, commonest_first, "".join(state.printed), state.trace)


def run_batches(start: Callable[[Reruns], Launch], prints: bool = False, at_once: int = 0) -> Launch:
    reruns = Reruns()
    while True:
        state = start(reruns)
        threads = state.warps * WARP
        block_bytes = state.memory.shared_size + threads * state.program.layout.local_bytes
        blocks = at_once or max(1, min(BATCH_THREADS // threads, BATCH_BYTES // max(1, block_bytes)))
        try:
            with reruns.attempt():
                for first, end in state.schedule.batches(state.blocks, blocks):
                    Batch(state, first, end - first).run()
            return state
        except RestartLaunch:
            state.printed.clear()
        finally:
            if prints and state.printed:
                print(end="".join(state.printed), flush=True)


def _tally(state: Launch) -> tuple[dict[int | None, Tally], Tally]:
    """The counters by source line, and the warp instructions by opcode."""
    by_line: dict[int | None, Tally] = defaultdict(lambda: defaultdict(int))
    opcodes: Tally = defaultdict(int)
    for frame in state.root.walk():
        for block, warps in frame.visits.items():
            for op in frame.routine.ops(block):
                if op.source.counted:
                    counts = by_line[op.place.line or frame.place.line]
                    counts["instructions"] += warps
                    opcodes[op.opcode] += warps
                    if op.counter:
                        counts[op.counter] += warps
        for site in frame.sites.values():
            _add(site.counts, by_line[site.place.line])
    return by_line, opcodes


def _add(counts: Tally, total: Tally) -> None:
    for name, count in counts.items():
        total[name] += count
