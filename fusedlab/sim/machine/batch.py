"""The state of a launch, and of one batch of its blocks."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from fusedlab.errors import KernelError, Kind, Triple
from fusedlab.sim.arguments import Argument
from fusedlab.sim.machine.decode import Step
from fusedlab.sim.machine.frames import Frame, Site
from fusedlab.sim.machine.going_past import Faults
from fusedlab.sim.machine.program import Program
from fusedlab.sim.machine.recorder import Observer
from fusedlab.sim.machine.reruns import Reruns
from fusedlab.sim.machine.scheduler import Scheduler
from fusedlab.sim.machine.schedules import Schedule
from fusedlab.sim.machine.special_registers import SPECIAL_REGISTERS, Geometry
from fusedlab.sim.machine.undefined import Origin
from fusedlab.sim.masks import WARP, Array, Masks
from fusedlab.sim.memory.happens_before import TIME_SHIFT, HappensBefore
from fusedlab.sim.memory.pointer import Pointer
from fusedlab.sim.memory.space import AddressSpace
from fusedlab.sim.trace import Trace

WARPGROUP = 4 * WARP


class Launch:
    def __init__(
        self,
        program: Program,
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        arguments: Sequence[Argument],
        schedule: Schedule,
        reruns: Reruns,
        sampled: Array | None = None,
    ) -> None:
        """If only some blocks are `sampled`, they are numbered from 0, and know their places in the grid."""
        self.program = program
        self.schedule = schedule
        self.reruns = reruns
        self.grid = grid
        self.block = block
        self.shared_bytes = shared_bytes
        self.sampled = sampled
        self.blocks = math.prod(grid) if sampled is None else len(sampled)
        self.warps = -(-math.prod(block) // WARP)
        self.memory = AddressSpace(program.layout, arguments, shared_bytes)
        self.root = Frame(program.routine(program.kernel.name))
        self.recorder: Observer | None = None
        self.trace: Trace | None = None  # outlives the recorder, which stops when it is full
        # Runs one block of the -G build, and raises its error if that is of the given kind.
        self.ask_debug_build: Callable[[int, Kind], None] = lambda block, kind: None
        self.faults = Faults(schedule.past.kinds if schedule.past else ())  # those of this attempt
        self.printed: list[str] = []
        self.seconds = 0.0  # of simulating, as the watchdog estimates them
        self.origins: dict[Origin, int] = {}
        self.site_at: list[Site | None] = [None]  # the instruction that made the access of each time
        self.published = np.zeros((self.blocks, self.warps), np.int32)  # see `HappensBefore`
        # A read of unwritten memory is often a race whose write comes later, so its report waits for the batch's end.
        self.deferred_error: KernelError | None = None

    def coordinates(self, block: int, thread: int) -> tuple[Triple, Triple]:
        block = block if self.sampled is None else int(self.sampled[block])
        return _unravel(block, self.grid), _unravel(thread, self.block)

    def describe(self, block: int, thread: int) -> str:
        return "block {}, thread {}".format(*self.coordinates(block, thread))


class Batch:
    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        self.launch: Launch = launch
        self.first_block = first_block
        self.shape = (blocks, launch.warps * WARP)
        self.masks = Masks(*self.shape, is_first=first_block == 0)
        self.launched = self.masks.bits(np.arange(self.shape[1])[None, :] < math.prod(launch.block))
        self.alive = self.launched
        self.changes = 0  # goes up when shared or global memory may have changed
        self.strays = 0  # the threads whose address caused the error that is being raised
        self.polled = False  # since the last loop iteration, a thread has read something that others may change
        self.progressed = True  # since the watchdog last looked, a thread has finished or stored a new result
        self.happens_before = HappensBefore(first_block, blocks, launch.published, now=len(launch.site_at) - 1)
        # Only the first and last batches follow the schedule. The rest would show nothing new, and lockstep is quicker.
        is_at_an_end = first_block == 0 or first_block + blocks == launch.blocks
        together = WARPGROUP if "wgmma" in launch.program.opcode_names else WARP
        self.scheduler = Scheduler(self, launch.schedule.priorities(self.masks, together) if is_at_an_end else [])
        self.hooks: set[Step] = set()  # these run before every instruction
        self.pointers: dict[int, Pointer] = {}
        self.spreads: dict[Hashable, tuple[bytes, Pointer]] = {}  # see `transfer._pointer`
        shared = launch.shared_bytes, launch.program.layout.static_shared
        indices = first_block + np.arange(blocks) if launch.sampled is None else launch.sampled
        self._geometry = Geometry(launch.grid, launch.block, indices, self.shape, *shared)
        self._special: dict[tuple[str, np.dtype[Any]], Array] = {}
        self.units: dict[object, object] = {}

    def run(self) -> None:
        root = self.launch.root
        self.launch.memory.start_batch(self.shape[0])
        root.enter(self.alive, self.launch.memory, self.shape)
        self.scheduler.start(root, root.routine.blocks[0], self.alive)
        try:
            self.scheduler.run()
        except KernelError as error:
            if error.kind == "race" or self.launch.deferred_error is None:
                raise
        except KeyboardInterrupt as interrupt:
            if self.scheduler.latest:
                interrupt.add_note(self.scheduler.latest.whereabouts())
            raise
        finally:
            # Otherwise reference cycles would keep the arrays until the next garbage collection.
            self.pointers.clear()
            self.spreads.clear()
            self.units.clear()
            self.hooks.clear()
            self.scheduler.latest = None
            del self.masks, self.happens_before, self.scheduler
        if self.launch.deferred_error:
            raise self.launch.deferred_error

    def special(self, name: str, dtype: np.dtype[Any]) -> Array:
        if (name, dtype) not in self._special:
            self._special[name, dtype] = np.array(SPECIAL_REGISTERS[name](self._geometry), ndmin=2).astype(dtype)
        return self._special[name, dtype]

    def tick(self, site: Site) -> int:
        """Advances time for a new access, and returns the time part of its stamp."""
        self.launch.site_at.append(site)
        self.happens_before.now += 1
        return self.happens_before.now << TIME_SHIFT


def _unravel(index: int, dims: Triple) -> Triple:
    return index % dims[0], index // dims[0] % dims[1], index // (dims[0] * dims[1])
