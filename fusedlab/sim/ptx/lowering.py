"""Rewrites a function's body into the simpler form that the machine runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fusedlab.sim.ptx.bounds import MAX_EXPANSION
from fusedlab.sim.ptx.syntax import (
    DTYPES,
    Address,
    Function,
    Garbled,
    Group,
    Immediate,
    Instruction,
    Module,
    Negated,
    Operand,
    Register,
    Symbol,
    UnsupportedError,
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
                if variable.is_array and (type_name := instruction.opcode.rsplit(".", 1)[1]) in DTYPES:
                    size = min(size, DTYPES[type_name].itemsize)
    return size


def check_expansion(functions: list[Function], piece_size: int) -> None:
    """Refuses a short text that would lower to a huge one."""
    total = 0
    for function in functions:
        sizes = {name: -(-v.size // piece_size) for name, v in _passed_variables(function).items() if v.is_array}
        returned = sum(sizes.get(result.name, 1) for result in function.results)
        total += sum(sizes.get(parameter.name, 0) for parameter in function.parameters)
        for instruction in function.body:
            if isinstance(instruction, Instruction) and instruction.opcode.startswith(TRANSFERS):
                items = (item for o in instruction.operands for item in (o.items if isinstance(o, Group) else (o,)))
                names = [item.name for item in items if isinstance(item, Symbol)]
                total += sum(sizes.get(name, 0) + len(function.jump_tables.get(name, ())) for name in names)
                total += returned if instruction.opcode.startswith("ret") else 0
        if total > MAX_EXPANSION:
            raise UnsupportedError(f"calls and jump tables that take more than {MAX_EXPANSION:,} registers and targets")


def pieces(variable: Variable, piece_size: int) -> list[Register]:
    """The registers that stand for an argument or a result."""
    size = piece_size if variable.is_array else variable.size
    return [_piece(variable, offset, size) for offset in range(0, variable.size, size)]


def _piece(variable: Variable, offset: int, size: int) -> Register:
    return Register(f"{variable.name}@{offset}", f"b{8 * size}")


def lower(function: Function, piece_size: int, waits: Callable[[str], bool]) -> Iterator[Instruction | str]:
    passed = _passed_variables(function)
    frame_size = sum(variable.size for variable in function.variables.values() if variable.space == "local")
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
        elif name == "local":
            instruction = replace(instruction, operands=(Garbled("a name that PTX does not have"),))
        elif _starts_local_variable(instruction, frame_size):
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
        match instruction.opcode[:2], instruction.operands:
            case ("ld", (_, Address(Symbol(name), offset))) | ("st", (Address(Symbol(name), offset), _)):
                return (passed[name], offset) if name in passed else None
    return None


def _as_moves(instruction: Instruction, variable: Variable, offset: int, piece_size: int) -> Iterator[Instruction]:
    is_load = instruction.opcode[0] == "l"
    type_name = instruction.opcode.rsplit(".", 1)[1]
    data = instruction.operands[not is_load]
    items = data.items if isinstance(data, Group) else (data,)
    size = DTYPES[type_name].itemsize if type_name in DTYPES else 0
    if not size or not items or not _lies_inside(variable, offset, size, len(items)):
        yield replace(instruction, operands=(Garbled("this type or offset for an argument or a result"),))
        return
    for index, item in enumerate(items):
        start = offset + index * size
        if variable.is_array:
            span = [_piece(variable, at, piece_size) for at in range(start, start + size, piece_size)]
        else:
            span = pieces(variable, piece_size)
        place: Operand = span[0] if len(span) == 1 else Group(tuple(span))
        operands = (item, place) if is_load else (place, item)
        yield replace(instruction, opcode=f"mov.{type_name}", operands=operands, counted=index == 0)


def _lies_inside(variable: Variable, offset: int, size: int, count: int) -> bool:
    if not variable.is_array:
        return offset == 0 and count == 1
    return offset % size == 0 and 0 <= offset <= variable.size - size * count


def _with_pieces(call: Instruction, passed: dict[str, Variable], piece_size: int) -> Instruction:
    """Gives every call the operands (results), callee, (arguments)."""

    def flatten(group: Operand) -> Operand:
        if not isinstance(group, Group):
            return group if isinstance(group, Garbled) else Garbled("arguments that are not in parentheses")
        flat: list[Operand] = []
        for item in group.items:
            variable = passed.get(item.name) if isinstance(item, Symbol) else None
            flat += pieces(variable, piece_size) if variable else [item]
        return Group(tuple(flat))

    nothing = Group(())
    operands = call.operands if call.operands and isinstance(call.operands[0], Group) else (nothing, *call.operands)
    if len(operands) < 2:
        return replace(call, operands=(Garbled("no function to call"),))
    results, callee, arguments = (*operands, nothing)[:3]
    return replace(call, operands=(flatten(results), callee, flatten(arguments)))


def _starts_local_variable(instruction: Instruction, frame_size: int) -> bool:
    """The compiler takes a local variable's address with add.u64 on the stack pointer, and indexes with add.s64."""
    match instruction.opcode, instruction.operands:
        case "add.u64", (_, Register("%SP" | "%SPL"), Immediate(offset, 0)):
            return frame_size > 0 and 0 <= offset <= frame_size
    return False
