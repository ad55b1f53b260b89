"""Rewrites a function's body into the simpler form that the machine runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fusedlab.sim.ptx.syntax import (
    DTYPES,
    Address,
    Function,
    Group,
    Immediate,
    Instruction,
    Module,
    Negated,
    Operand,
    Register,
    Symbol,
    Variable,
)

TRANSFERS = ("call", "ret", "exit", "brx")


def struct_piece_size(module: Module) -> int:
    """Structs pass between functions as registers of this many bytes: the narrowest access to any, up to a word."""
    size = 4
    for function in module.functions.values():
        passed = _passed_variables(function)
        for instruction in function.body:
            if isinstance(instruction, Instruction) and (found := _passed_access(instruction, passed)):
                variable, _ = found
                if variable.is_array:
                    size = min(size, DTYPES[instruction.opcode.rsplit(".", 1)[1]].itemsize)
    return size


def pieces(variable: Variable, piece_size: int) -> list[Register]:
    """The registers that stand for an argument or a result."""
    size = piece_size if variable.is_array else variable.size
    return [Register(f"{variable.name}@{offset}", f"b{8 * size}") for offset in range(0, variable.size, size)]


def lower(function: Function, piece_size: int, waits: Callable[[str], bool]) -> Iterator[Instruction | str]:
    passed = _passed_variables(function)
    for position, instruction in enumerate(function.body):
        if isinstance(instruction, str):
            yield instruction
            continue
        name = instruction.opcode.partition(".")[0]
        if found := _passed_access(instruction, passed):
            yield from _as_moves(instruction, *found, piece_size)
            continue
        if name == "call":
            instruction = _with_pieces(instruction, passed, piece_size)
        elif name == "ret":
            results = [piece for result in function.results for piece in pieces(result, piece_size)]
            instruction = replace(instruction, operands=(Group(tuple(results)),))
        elif _starts_local_variable(instruction):
            instruction = replace(instruction, opcode="local.u64")
        if instruction.guard and (name in TRANSFERS or waits(instruction.opcode)):
            # The threads that sit this one out go on without the others, so the guard becomes a branch.
            guard, skip = instruction.guard, f"skip#{position}"
            opposite = guard.register if isinstance(guard, Negated) else Negated(guard)
            yield Instruction("bra", (Symbol(skip),), opposite, instruction.locations, counted=False)
            yield replace(instruction, guard=None)
            yield skip
        else:
            yield instruction


def _passed_variables(function: Function) -> dict[str, Variable]:
    """The arguments and results of calls. A kernel's own parameters are real memory, and are not among them."""
    own = [] if function.is_kernel else function.parameters + function.results
    return {v.name: v for v in [*own, *function.variables.values()] if v.space == "param"}


def _passed_access(instruction: Instruction, passed: dict[str, Variable]) -> tuple[Variable, int] | None:
    if instruction.opcode.startswith(("ld.param", "st.param")):
        match instruction.operands[instruction.opcode[0] == "l"]:
            case Address(Symbol(name), offset) if name in passed:
                return passed[name], offset
    return None


def _as_moves(instruction: Instruction, variable: Variable, offset: int, piece_size: int) -> Iterator[Instruction]:
    is_load = instruction.opcode[0] == "l"
    type_name = instruction.opcode.rsplit(".", 1)[1]
    size = DTYPES[type_name].itemsize
    held = pieces(variable, piece_size)
    data = instruction.operands[not is_load]
    for index, item in enumerate(data.items if isinstance(data, Group) else (data,)):
        first = (offset + index * size) // piece_size
        span = held[first : first + size // piece_size] if variable.is_array else held
        place: Operand = span[0] if len(span) == 1 else Group(tuple(span))
        operands = (item, place) if is_load else (place, item)
        yield replace(instruction, opcode=f"mov.{type_name}", operands=operands, counted=index == 0)


def _with_pieces(call: Instruction, passed: dict[str, Variable], piece_size: int) -> Instruction:
    """Gives every call the operands (results), callee, (arguments)."""

    def flatten(group: Operand) -> Group:
        flat: list[Operand] = []
        for item in group.items if isinstance(group, Group) else ():
            flat += pieces(passed[item.name], piece_size) if isinstance(item, Symbol) else [item]
        return Group(tuple(flat))

    nothing = Group(())
    operands = call.operands if isinstance(call.operands[0], Group) else (nothing, *call.operands)
    results, callee, arguments = (*operands, nothing)[:3]
    return replace(call, operands=(flatten(results), callee, flatten(arguments)))


def _starts_local_variable(instruction: Instruction) -> bool:
    """The compiler takes a local variable's address with add.u64 on the stack pointer, and indexes with add.s64."""
    match instruction.opcode, instruction.operands:
        case "add.u64", (_, Register("%SP" | "%SPL"), Immediate()):
            return True
    return False
