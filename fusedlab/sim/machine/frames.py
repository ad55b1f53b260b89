"""Calls. All the threads that reach a function by the same chain of calls share one frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.decode import Op
from fusedlab.sim.machine.routine import Routine
from fusedlab.sim.masks import Array
from fusedlab.sim.memory.regions import Region, Storage
from fusedlab.sim.memory.space import AddressSpace
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.sources import Place


@dataclass(eq=False)
class Site:
    """An instruction in a frame, with the counts that depend on its data."""

    op: Op
    place: Place
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))


class Frame:
    def __init__(self, routine: Routine, parent: Frame | None = None, call: Op | None = None) -> None:
        self.routine = routine
        self.parent = parent
        self.call = call
        self.place: Place = call.place.within(parent.place) if parent and call else Place()
        # Sorts this frame's blocks between the call and the block after it.
        self.path: tuple[int, ...] = (*parent.path, call.block.order, len(parent._children)) if parent and call else ()
        self.stack_bytes: int = routine.frame_size + (parent.stack_bytes if parent else 0)
        self.inside = 0  # the threads that are in this call now
        self.registers: dict[int, Array] = {}
        self.taints: dict[int, Array] = {}
        self.visits: dict[Block, int] = {}  # warps, over the whole launch
        self.sites: dict[Op, Site] = {}
        self._children: dict[tuple[Op, Routine], Frame] = {}
        self._locals: dict[int | None, tuple[Region, Array]] = {}

    @property
    def caller(self) -> tuple[Frame, Block, Block]:
        """The frame that called this one, the block that ends in the call, and the block after it."""
        assert self.parent is not None and self.call is not None and self.call.block.next is not None
        return self.parent, self.call.block, self.call.block.next

    def child(self, call: Op, routine: Routine) -> Frame:
        if (call, routine) not in self._children:
            self._children[call, routine] = Frame(routine, self, call)
        return self._children[call, routine]

    def walk(self) -> Iterator[Frame]:
        todo = [self]
        while todo:
            frame = todo.pop()
            todo += frame._children.values()
            yield frame

    def site(self, op: Op) -> Site:
        site = self.sites.get(op)
        if site is None:
            site = self.sites[op] = Site(op, op.place.within(self.place))
        return site

    def enter(self, bits: int, memory: AddressSpace, shape: tuple[int, int]) -> None:
        if not self.inside:
            self.registers = self.routine.blank_registers.copy()
            self.taints = dict.fromkeys(self.routine.unset, undefined.UNSET)
            if self.routine.frame_size:
                self._allocate_locals(memory, shape)
        self.inside |= bits

    def leave(self, bits: int) -> None:
        self.inside &= ~bits
        if not self.inside:
            self.registers, self.taints = {}, {}
            for region, _ in self._locals.values():
                region.storage = None

    def _allocate_locals(self, memory: AddressSpace, shape: tuple[int, int]) -> None:
        size, starts = self.routine.frame_size, self.routine.local_starts
        if not self._locals:
            extents: dict[int | None, tuple[int, int]] = {a: (a, b) for a, b in pairwise([*starts, size])}
            extents[None] = (0, size)
            for key, (start, end) in extents.items():
                region = Region("", "local", start, end)
                self._locals[key] = region, memory.add(region)
        storage = Storage.for_threads(size, shape)
        for region, _ in self._locals.values():
            region.storage = storage

    def local_address(self, start: int | None) -> Array:
        """The address of the variable at an offset in the frame, or of the whole frame."""
        return self._locals[start][1]
