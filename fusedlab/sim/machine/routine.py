"""A function made ready to run: its registers numbered, and each of its basic blocks decoded on first use."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.decode import Op, Reader, Step, look_up
from fusedlab.sim.machine.special_registers import SPECIAL_REGISTERS
from fusedlab.sim.masks import Array
from fusedlab.sim.ptx.bounds import MAX_WORD
from fusedlab.sim.ptx.flow import Block, find_live_registers, split
from fusedlab.sim.ptx.idioms import cas_expected_loads
from fusedlab.sim.ptx.lowering import lower, pieces
from fusedlab.sim.ptx.syntax import DTYPES, Function, Immediate, Register, Symbol, UnsupportedError, widths

if TYPE_CHECKING:
    from fusedlab.sim.machine.program import Program
    from fusedlab.sim.machine.threads import Threads


@contextmanager
def collector_paused() -> Iterator[None]:
    """Decoding makes many long-lived objects. Searching them for garbage as they come would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _waits(opcode: str) -> bool:
    found = look_up(opcode)
    return found is not None and found[0].waits


class Routine:
    def __init__(self, function: Function, program: Program) -> None:
        self.function = function
        self.program = program
        self.blocks = split(lower(function, program.piece_size, _waits), function.jump_tables, _waits)
        passed = [] if function.is_kernel else function.parameters
        parameters = [piece for parameter in passed for piece in pieces(parameter, program.piece_size)]
        self.parameter_widths = widths(parameters)
        self.result_widths = widths(
            piece for result in function.results for piece in pieces(result, program.piece_size)
        )

        # A register that is live across basic blocks has a slot to itself. The others share the slots after those.
        self.slots = find_live_registers(self.blocks, parameters)
        self.cross_block_slots = len(self.slots)
        zeros = {name: np.zeros((1, 1), dtype) for name, dtype in DTYPES.items()}
        self.blank_registers: dict[int, Array] = {s: zeros.get(r.type, zeros["b64"]) for r, s in self.slots.items()}
        self.unset = [s for s in range(len(parameters), self.cross_block_slots) if self.blocks[0].live >> s & 1]

        instructions = [instruction for block in self.blocks for instruction in block.instructions]
        self._read = {register for instruction in instructions for register in instruction.reads}
        self.cas_expected_loads = cas_expected_loads(instructions, program.cas_functions)
        self.frame_size = sum(v.size for v in function.variables.values() if v.space == "local")
        offsets = [i.operands[-1] for i in instructions if i.opcode == "local.u64"]
        starts = {int(offset.value) for offset in offsets if isinstance(offset, Immediate)}
        starts.update(at for name in function.variables for at in program.variable_offsets.get(name, ()))
        self.local_starts = sorted(start for start in starts if start <= self.frame_size)
        self.costs: dict[Block, tuple[float, float]] = {}  # which the watchdog fills in
        self._ops: dict[Block, list[Op]] = {}

    def is_read(self, registers: tuple[Register, ...]) -> bool:
        return not self._read.isdisjoint(registers)

    def ops(self, block: Block) -> list[Op]:
        ops = self._ops.get(block)
        if ops is None:
            with collector_paused():
                slots = self._assign_slots(block)
                ops = [Op(instruction, self, block, slots) for instruction in block.instructions]
            for op in ops:
                if op.source.guard and not op.jumps:
                    op.step, op.touches = _guarded(op, op.step), ()
            self._ops[block] = ops
        return ops

    def _assign_slots(self, block: Block) -> dict[Register, int]:
        """Reuses a temporary's slot after its last use, so that its array is freed."""
        uses = [instruction.reads + instruction.writes for instruction in block.instructions]
        last_use = {register: index for index, registers in enumerate(uses) for register in registers}
        slots = {register: self.slots[register] for register in last_use if register in self.slots}
        free: list[int] = []
        count = self.cross_block_slots
        for index, registers in enumerate(uses):
            for register in registers:
                if register not in slots:
                    slots[register], count = (free.pop(), count) if free else (count, count + 1)
            for register in registers:
                if last_use[register] == index and slots[register] >= self.cross_block_slots:
                    free.append(slots[register])
                    last_use[register] = -1  # it may be named twice
        return slots

    def symbol_reader(self, symbol: Symbol, dtype: np.dtype[Any]) -> Reader:
        name = symbol.name
        if name in SPECIAL_REGISTERS:
            return lambda t: t.batch.special(name, dtype)
        if name == "%globaltimer":  # libcu++'s waits back off by it. It counts accesses, since nothing here takes time
            return lambda t: np.array([[t.happens_before.now]]).astype(dtype)
        variable = self.function.variables.get(name)
        if variable and variable.space == "local":
            if symbol.offset:
                raise UnsupportedError("an offset to a .local variable")
            return lambda t: t.frame.local_address(None)
        if name not in self.program.layout.addresses:
            raise UnsupportedError(f"the {'register' if name[0] == '%' else 'address of'} {name[:MAX_WORD]}")
        address = np.array([[self.program.layout.addresses[name] + symbol.offset]]).astype(dtype)
        return lambda t: address


def _guarded(op: Op, step: Step) -> Step:
    assert op.source.guard is not None
    guard = op.read(op.source.guard, "pred")
    guard_slot, touches = op.reads[0], op.touches

    def run(t: Threads) -> None:
        undefined.require(t, guard_slot, "to decide what to do")
        outer, keep = t.mask, t.keep
        bits = outer.bits & t.masks.bits(guard(t))
        if not bits:
            return
        if bits != outer.bits:
            t.mask, t.keep = t.masks[bits], -1
        if not t.taints.keys().isdisjoint(touches):
            undefined.follow(t, op)
        step(t)
        t.mask, t.keep = outer, keep

    return run
