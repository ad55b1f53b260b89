"""The registry of instructions, and the `Op` that helps to turn each into a closure."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fusedlab.sim.masks import Array
from fusedlab.sim.ptx import forms
from fusedlab.sim.ptx.flow import Block
from fusedlab.sim.ptx.operands import immediate_array
from fusedlab.sim.ptx.syntax import (
    DTYPES,
    Address,
    Group,
    Immediate,
    Instruction,
    Negated,
    Operand,
    Register,
    Symbol,
    UnsupportedError,
    registers_in,
)

if TYPE_CHECKING:
    from fusedlab.sim.machine.routine import Routine
    from fusedlab.sim.machine.threads import Threads

Step = Callable[["Threads"], None]
Reader = Callable[["Threads"], Array]
Writer = Callable[["Threads", Array], None]
Decoder = Callable[["Op"], Step]
Names = tuple[str, ...]

ADVICE = (
    "It never guesses. If that is inline assembly, check it against PTX's manual. "
    "If it is right, this kernel needs a GPU, or another way to write the line."
)
CACHE_SIZE = 4096  # unrolled code repeats itself, so its parts are decoded once and shared
INTEGERS = frozenset(f"{letter}{bits}" for letter in "bus" for bits in (8, 16, 32, 64))
FLOATS = frozenset({"f32", "f64"})
HALVES = frozenset({"f16", "f16x2", "bf16", "bf16x2"})


@dataclass(frozen=True)
class Entry:
    decoder: Decoder
    types: Collection[str] | None
    waits: bool
    counter: str | None


REGISTRY: dict[str, list[Entry]] = {}


def instruction(
    *names: str, types: Collection[str] | None = None, waits: bool = False, counter: str | None = None
) -> Callable[[Decoder], Decoder]:
    """Registers a decoder for the opcodes that start with one of `names`, and whose last type is among `types`.

    Give each name a form in `ptx/forms.py`: the decoder then meets only operands that fit it.
    An instruction that `waits` for other threads sets `op.gate`. `counter` goes up for each warp that runs it.
    """

    def register(decoder: Decoder) -> Decoder:
        for name in names:
            REGISTRY.setdefault(name, []).append(Entry(decoder, types, waits, counter))
        return decoder

    return register


@lru_cache(maxsize=CACHE_SIZE)
def look_up(opcode: str) -> tuple[Entry, str, Names, Names] | None:
    """The entry with the longest name that fits, that name, and the opcode's types and other modifiers."""
    types = tuple(part for part in opcode.split(".") if part in DTYPES)
    name = opcode
    while name:
        for entry in REGISTRY.get(name, ()):
            if entry.types is None or (types and types[-1] in entry.types):
                return entry, name, types, tuple(p for p in opcode[len(name) :].split(".")[1:] if p not in DTYPES)
        name = name.rpartition(".")[0]
    return None


@lru_cache(maxsize=CACHE_SIZE)
def _choose(present: Names, unconsumed: Names, wanted: Names) -> tuple[str | None, Names]:
    return next((name for name in present if name in wanted), None), tuple(n for n in unconsumed if n not in wanted)


@dataclass(frozen=True)
class Gate:
    """The condition on which a blocking instruction, such as a barrier, lets its threads go on."""

    passing: Callable[[Threads], int]  # the threads that may go on now
    deadlock: Callable[[Threads], Exception]  # why the rest never will
    # For a barrier that no thread may skip: given some threads that went past it, raises if it waits for them.
    skipped: Callable[[Threads, int], None] | None = None
    owner: object = None  # lets a barrier or shuffle find its counterparts on other lines


class Op:
    """One instruction. Its decoder asks here for modifiers and operands, and returns the step that runs it.

    A modifier that the decoder never asks about makes the instruction unsupported, so none is silently ignored.
    """

    def __init__(self, source: Instruction, routine: Routine, block: Block, slots: dict[Register, int]) -> None:
        self.source = source
        self.opcode = source.opcode
        self.operands = source.operands
        self.routine = routine
        self.block = block
        self.place = routine.program.sources.place(source.locations)
        self.slots = slots
        self.reads = tuple(map(slots.__getitem__, source.reads))
        self.writes = tuple(map(slots.__getitem__, source.writes))
        self.touches = self.reads + self.writes
        self.needs: dict[int, str] = {}  # the registers that must be defined, and what they are used for
        self.taint_rule: Callable[[Threads], list[Array | None]] | None = None  # see `undefined.follow`
        self.gate: Gate | None = None
        self.jumps = False  # the step sends the threads on by itself
        self.name = ""
        self.counter: str | None = None
        self.types: Names = ()
        self._modifiers: Names = ()
        self._unconsumed: Names = ()
        self.step: Step = self._decode()

    def _decode(self) -> Step:
        reason = ""
        try:
            if found := look_up(self.opcode):
                entry, self.name, self.types, self._modifiers = found
                self.counter, self._unconsumed = entry.counter, self._modifiers
                if flaw := forms.flaw(self.name, self.types, self._modifiers, self.operands):
                    raise UnsupportedError(flaw)
                step = entry.decoder(self)
                if not self._unconsumed:
                    return step
                reason = " with ." + " and .".join(self._unconsumed)
        except UnsupportedError as error:
            reason = f" with {error}" if str(error) else ""
        except (ValueError, TypeError, LookupError):  # a form allows some types and modifiers that do not go together
            reason = " with these operands"

        def refuse(t: Threads) -> None:
            raise t.error("unsupported", f"{t.place} needs {self.opcode}{reason}, which the simulator lacks.", ADVICE)

        self.name, self.gate, self.taint_rule, self.jumps, self.needs = "", None, None, False, {}
        return refuse

    @property
    def type(self) -> str:
        if not self.types:
            raise UnsupportedError("this type")
        return self.types[-1]

    @property
    def modifiers(self) -> list[str]:
        return list(self._modifiers)

    def has(self, *modifiers: str) -> bool:
        return self.option(*modifiers) is not None

    def option(self, *modifiers: str) -> str | None:
        """Whichever of these modifiers the opcode has."""
        found, self._unconsumed = _choose(self._modifiers, self._unconsumed, modifiers)
        return found

    def operand(self, which: int | Operand) -> Operand:
        return self.operands[which] if isinstance(which, int) else which

    def items(self, which: int | Operand) -> tuple[Operand, ...]:
        """The members of `{a, b}` or `a|b`, or else the operand alone."""
        operand = self.operand(which)
        return operand.items if isinstance(operand, Group) else (operand,)

    def arguments(self, count: int) -> tuple[Operand, ...]:
        """Those of a call of a library function, which takes so many."""
        if len(given := self.items(2)) != count:
            raise UnsupportedError(f"{len(given)} arguments for a library function that takes {count}")
        return given

    def constant(self, which: int | Operand) -> int:
        operand = self.operand(which)
        if not isinstance(operand, Immediate):
            raise UnsupportedError("an operand that is not a constant")
        return operand.value

    def slot(self, which: int | Operand) -> int | None:
        registers = registers_in(self.operand(which))
        return self.slots[registers[0]] if registers else None

    def need(self, which: int | Operand, use: str) -> None:
        """Makes it an error for this operand to be undefined. `use` completes "uses it ...", as "as a divisor"."""
        self.needs.update((self.slots[register], use) for register in registers_in(self.operand(which)))

    def is_result_used(self) -> bool:
        return self.routine.is_read(registers_in(self.operands[0]))

    def read(self, which: int | Operand, type_name: str | None = None) -> Reader:
        """Reads an operand as a PTX type, by default the opcode's last. Never change the array that comes back."""
        dtype = DTYPES[type_name or self.type]
        match operand := self.operands[which] if isinstance(which, int) else which:
            case Register():
                return _register_reader(self.slots[operand], operand.type, type_name or self.type)
            case Negated(register):
                read = self.read(register, "pred")
                return lambda t: ~read(t)
            case Immediate():
                return _immediate_reader(operand, dtype)
            case Symbol():
                return self.routine.symbol_reader(operand, dtype)
            case Address(base):
                return self.read(base, type_name)
        raise UnsupportedError("a vector operand")

    def write(self, which: int | Operand = 0, type_name: str | None = None) -> Writer:
        """Writes a result, which must be as wide as the type, for the active threads."""
        operand = self.operand(which)
        if not isinstance(operand, Register):
            if operand == Symbol("_"):
                return lambda t, value: None
            raise UnsupportedError("a result that is not a register")
        slot, dtype, held = self.slots[operand], DTYPES[type_name or self.type], _held_as(operand.type)
        write = _register_writer(slot, is_cross_block=slot < self.routine.cross_block_slots)
        if held.itemsize == dtype.itemsize:
            return write
        bits = dtype if dtype.kind == "i" else np.dtype(f"u{dtype.itemsize}")  # only a signed type extends its sign
        return lambda t, value: write(t, value.view(bits).astype(f"u{held.itemsize}"))

    def compute(self, function: Callable[..., Array], *types: str, result: str | None = None) -> Step:
        """The step `d = function(a, b, ...)`. `types` are the sources', which default to the opcode's last."""
        if isinstance(function, np.ufunc) and (step := self._in_one_call(function, types, result)):
            return step
        write = self.write(0, result)
        readers = [self.read(i, types[i - 1] if i <= len(types) else None) for i in range(1, len(self.operands))]
        match readers:
            case [a]:
                return lambda t: write(t, function(a(t)))
            case [a, b]:
                return lambda t: write(t, function(a(t), b(t)))
            case [a, b, c]:
                return lambda t: write(t, function(a(t), b(t), c(t)))
        return lambda t: write(t, function(*(read(t) for read in readers)))

    def _in_one_call(self, function: np.ufunc, types: Names, result: str | None) -> Step | None:
        """The commonest steps, such as `d = a + b` and `d = a < 4`, without a call to read or write each register."""
        match self.operands:
            case [Register() as d, Register() as a, Register() | Immediate() as b]:
                type_a, type_b = (DTYPES[name] for name in (*types, self.type, self.type)[:2])
            case _:
                return None
        wanted = (d, DTYPES[result or self.type]), (a, type_a), (b, type_b)
        if any(isinstance(r, Register) and _held_as(r.type).itemsize != dtype.itemsize for r, dtype in wanted):
            return None
        slot_d, slot_a, slot_b = self.slots[d], self.slots[a], self.slot(b) or 0
        bit = (slot_d < self.routine.cross_block_slots) << slot_d
        # With no dimensions, since numpy takes longer to broadcast an array than to add it.
        constant = immediate_array(b, type_b).reshape(()) if isinstance(b, Immediate) else None

        def step(t: Threads) -> None:
            registers = t.registers
            x, y = registers[slot_a], registers[slot_b] if constant is None else constant
            value = function(x if x.dtype is type_a else x.view(type_a), y if y.dtype is type_b else y.view(type_b))
            if t.keep & bit:
                value = np.where(t.mask.active, value, registers[slot_d].view(value.dtype))
            registers[slot_d] = value

        return step


@lru_cache(maxsize=CACHE_SIZE)
def _immediate_reader(immediate: Immediate, dtype: np.dtype[Any]) -> Reader:
    value = immediate_array(immediate, dtype)
    return lambda t: value


def _held_as(register_type: str) -> np.dtype[Any]:
    if register_type not in DTYPES:
        raise UnsupportedError(f"a .{register_type} register")
    return DTYPES[register_type]


@lru_cache(maxsize=CACHE_SIZE)
def _register_reader(slot: int, register_type: str, type_name: str) -> Reader:
    held, dtype = _held_as(register_type), DTYPES[type_name]
    if held.itemsize != dtype.itemsize:
        return lambda t: t.registers[slot].view(f"u{held.itemsize}").astype(f"u{dtype.itemsize}").view(dtype)

    def read(t: Threads) -> Array:
        value = t.registers[slot]
        return value if value.dtype is dtype else value.view(dtype)

    return read


@lru_cache(maxsize=CACHE_SIZE)
def _register_writer(slot: int, is_cross_block: bool) -> Writer:
    """Idle threads get garbage, which is cheapest, unless they will still need the register's old value."""
    bit = 1 << slot

    def overwrite(t: Threads, value: Array) -> None:
        t.registers[slot] = value

    def merge(t: Threads, value: Array) -> None:
        if t.keep & bit:
            value = np.where(t.mask.active, value, t.registers[slot].view(value.dtype))
        t.registers[slot] = value

    return merge if is_cross_block else overwrite
