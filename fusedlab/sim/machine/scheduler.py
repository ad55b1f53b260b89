"""Decides which threads run next.

Threads at the same basic block of the same frame form a group, and the group that stands earliest in the program runs.
That makes divergent threads reconverge. A group that is blocked at a `Gate` (a barrier, a shuffle or a wait), or spins
on a flag, yields until nothing else can run, so warps can advance independently. A schedule may also give some
threads priority over the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.machine import going_past, undefined
from fusedlab.sim.machine.decode import Gate, Op
from fusedlab.sim.machine.frames import Frame
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.machine.watchdog import Watchdog
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.sources import Place

if TYPE_CHECKING:
    from fusedlab.sim.machine.batch import Batch

Position = tuple[int, ...]
POLLS_PER_YIELD = 32


@dataclass(slots=True)
class Group:
    frame: Frame
    block: Block
    bits: int


class Scheduler:
    def __init__(self, batch: Batch, priorities: list[int]) -> None:
        self.batch = batch
        self._priorities = priorities
        self.ready: dict[Position, Group] = {}
        self.waiting: dict[Position, Group] = {}
        self.spinning: dict[Position, Group] = {}
        self.watchdog = Watchdog()
        self.latest: Threads | None = None  # the last to run an instruction
        # The threads that may be a loop iteration behind the others, and so past a barrier without having skipped it.
        self._delayed = batch.masks.everyone if priorities else 0
        self._polls = 0
        self._changes_seen = 0
        self._downstream: dict[Block, set[Block]] = {}

    def run(self) -> None:
        idle_rounds = 0
        while self.ready or self.waiting or self.spinning:
            if not self.ready:
                # Trying one gate can open another that was tried before it, so it takes two rounds to be sure.
                if idle_rounds == 2:
                    raise self._deadlock()
                idle_rounds += 1
                for group in self.waiting.values():
                    self._delayed |= 0 if _gate(group).skipped else group.bits
                self.ready, self.waiting = self.waiting, {}
                while self.spinning:
                    _, group = self.spinning.popitem()
                    self._delayed |= group.bits
                    _join(self.ready, group.frame, group.block, group.bits)
            if self._run_block(self._take_next()):
                idle_rounds = 0

    def _take_next(self) -> Group:
        for favoured in self._priorities:
            if position := min((at for at, group in self.ready.items() if group.bits & favoured), default=None):
                group = self.ready[position]
                if not group.bits & ~favoured:
                    return self.ready.pop(position)
                taken = Group(group.frame, group.block, group.bits & favoured)
                group.bits &= ~favoured
                return taken
        return self.ready.pop(min(self.ready))

    def send(self, t: Threads, source: Block, target: Block, bits: int) -> None:
        queue = self.ready
        if target.order <= source.order:
            self.watchdog.iterate(t, target, bits)
            if self.batch.polled:
                self._polls += 1
                if self.batch.changes == self._changes_seen or self._polls % POLLS_PER_YIELD == 0:
                    queue = self.spinning
                self.batch.polled, self._changes_seen = False, self.batch.changes
        elif target.loop:
            self.watchdog.enter(t.frame, target)
        _join(queue, t.frame, target, bits)

    def start(self, frame: Frame, block: Block, bits: int) -> None:
        if block.loop:
            self.watchdog.enter(frame, block)
        _join(self.ready, frame, block, bits)

    def wake(self, bits: int) -> None:
        """Has the waiting groups that hold any of some threads try their gates again."""
        for position in [position for position, group in self.waiting.items() if group.bits & bits]:
            group = self.waiting.pop(position)
            _join(self.ready, group.frame, group.block, group.bits)

    def threads(self, frame: Frame, bits: int) -> Threads:
        """Prepares some threads, which are in no queue, to run in a frame."""
        keep = 0
        for queue in (self.ready, self.waiting, self.spinning):
            for group in queue.values() if queue else ():
                inner, block = group.frame, group.block
                while inner is not frame and len(inner.path) > len(frame.path):
                    inner, _, block = inner.caller
                if inner is frame:
                    keep |= block.live
        return Threads(self.batch, frame, self.batch.masks[bits], keep)

    def _run_block(self, group: Group) -> bool:
        frame, block = group.frame, group.block
        ops = frame.routine.ops(block)
        if self.waiting and ops and group.bits & ~self._delayed:
            self._check_for_skipping(group, ops)
        t = self._pass_gate(group, ops[0]) if ops and ops[0].gate else self.threads(frame, group.bits)
        if t is None:
            return False
        frame.visits[block] = frame.visits.get(block, 0) + t.mask.warps
        if ops:
            t.op, self.latest = ops[0], t
        hooks, recorder, tainted = self.batch.hooks, t.recorder, t.taints
        mask, keep = t.mask, t.keep
        for op in ops:
            t.op = op
            if recorder:
                recorder.visit(t)
            if hooks:
                for watch in hooks:
                    watch(t)
            if tainted and not tainted.keys().isdisjoint(op.touches):
                undefined.follow(t, op)
            try:
                op.step(t)
            except KernelError as error:
                going_past.skip_strays(t, error, mask, keep)
            except (ValueError, TypeError, LookupError) as error:
                cause = "Unless that is malformed inline assembly, this is a bug in fusedlab: please report it."
                raise t.error("unsupported", f"the simulator failed on {op.opcode} at {t.place}.", cause) from error
        if block.next and not (ops and ops[-1].jumps):
            self.send(t, block, block.next, t.mask.bits)
        self.watchdog.tick(t, block)
        return True

    def _pass_gate(self, group: Group, op: Op) -> Threads | None:
        assert op.gate is not None
        position = (*group.frame.path, group.block.order)
        bits = group.bits | (self.waiting.pop(position).bits if position in self.waiting else 0)
        t = self._at(Group(group.frame, group.block, bits))
        passing = op.gate.passing(t)
        if passing == bits:
            return t
        self.waiting[position] = Group(group.frame, group.block, bits & ~passing)
        return self.threads(group.frame, passing) if passing else None

    def _at(self, group: Group) -> Threads:
        t = self.threads(group.frame, group.bits)
        t.op = group.frame.routine.ops(group.block)[0]
        return t

    def _check_for_skipping(self, group: Group, ops: list[Op]) -> None:
        """Threads that go on working past a barrier, while others wait at it, have skipped it."""
        if all(op.name in ("ret", "exit", "bra", "mov") and not op.source.guard for op in ops):
            return
        for waiter in self.waiting.values():
            if (skipped := _gate(waiter).skipped) and self._is_past(group, waiter):
                skipped(self._at(waiter), group.bits & ~self._delayed)

    def _is_past(self, group: Group, waiter: Group) -> bool:
        frame, block = waiter.frame, waiter.block
        while frame is not group.frame:
            if frame.parent is None:
                return False
            frame, block, _ = frame.caller
        if block not in self._downstream:
            self._downstream[block] = block.downstream()
        return group.block in self._downstream[block]

    def waiters(self) -> list[Threads]:
        return [self._at(self.waiting[position]) for position in sorted(self.waiting)]

    def other_waiter(self, t: Threads, block: int) -> tuple[Place, str] | None:
        """Another place where threads of a block are waiting, and a note that names one of them."""
        for waiter in self.waiters():
            who = waiter.mask.first(np.arange(self.batch.shape[0])[:, None] == block)
            if who and waiter.site is not t.site:
                return waiter.place, t.launch.describe(block + self.batch.first_block, who[1]) + " waits here"
        return None

    def _deadlock(self) -> Exception:
        # A stuck mbarrier or shuffle is the cause of a stuck __syncthreads(), not the other way round.
        t = min(self.waiters(), key=lambda waiter: waiter.op.name in ("bar", "barrier"))
        assert t.op.gate is not None
        return t.op.gate.deadlock(t)


def _gate(waiter: Group) -> Gate:
    gate = waiter.frame.routine.ops(waiter.block)[0].gate
    assert gate is not None
    return gate


def _join(queue: dict[Position, Group], frame: Frame, block: Block, bits: int) -> None:
    position = (*frame.path, block.order)
    if position in queue:
        queue[position].bits |= bits
    else:
        queue[position] = Group(frame, block, bits)
