"""Reads what declares a variable, some registers or a function."""

import re

from fusedlab.sim.ptx.bounds import MAX_SHARED_ALIGNMENT
from fusedlab.sim.ptx.operands import NAME, parse_integer
from fusedlab.sim.ptx.syntax import DTYPES, Function, UnsupportedError, Variable, excerpt

# No part of it reads past a semicolon, so a statement that is no function costs only its own length.
FUNCTION = re.compile(
    r"\s*+(?:\.(?:visible|weak|extern)\s++)*\.(?P<kind>entry|func)\s*+"
    r"(?:\((?P<results>[^);]*+)\))?\s*+(?P<name>[\w$]++)\s*+"
    r"(?:\((?P<parameters>[^);]*+)\))?(?P<directives>[^{;]*+)(?P<end>[{;])"
)

_VARIABLE = re.compile(
    rf"\s*+(?P<qualifiers>(?:\.\w++(?:\s++\d\w*+|\([^)]*+\))?\s*+)+)(?P<name>{NAME})\s*+(?P<dims>(?:\[[^\]]*+\]\s*+)*)"
)
_REGISTER_TYPE = re.compile(r"\.reg((?:\s*+\.\w++)+)")
_REGISTER = re.compile(rf"\s*+({NAME})\s*+(?:<([^>]*+)>\s*+)?")
_SPACES = ("global", "const", "shared", "local", "param")


def parse_header(header: re.Match[str]) -> Function:
    def variables(text: str | None) -> list[Variable]:
        found = [parse_variable(part) for part in text.split(",")] if text and text.strip() else []
        if any(variable.space != "param" for variable in found):
            raise _unreadable(text or "")
        return found

    directives = {}
    for name, text in re.findall(r"\.(\w++)([\s\d,]*+)", header["directives"]):
        if len(numbers := re.findall(r"\d+", text)) > 3:
            raise _unreadable(f".{name}{text}")
        directives[name] = tuple(map(parse_integer, numbers))
    parameters, results = variables(header["parameters"]), variables(header["results"])
    return Function(header["name"], header["kind"] == "entry", parameters, results, directives)


def parse_registers(text: str) -> tuple[str, list[tuple[str, int | None]]]:
    """Their type, and each name with the count that follows it, as in `%r<9>`."""
    start = _REGISTER_TYPE.match(text)
    names = [_REGISTER.fullmatch(part) for part in text[start.end() :].split(",")] if start else []
    if not start or not all(names):
        raise _unreadable(text)
    counted = [(name[1], None if name[2] is None else parse_integer(name[2])) for name in names if name]
    return "".join(start[1].split())[1:], counted


def parse_variable(text: str) -> Variable:
    declared, _, initializer = text.partition("=")
    match = _VARIABLE.fullmatch(declared)
    words = re.findall(r"\w+", match["qualifiers"]) if match else []
    space = next((word for word in words if word in _SPACES), None)
    type_name = next((word for word in words if word in DTYPES), None)
    if match is None or space is None or type_name in (None, "pred") or words[-1] == "align":
        raise _unreadable(text)
    assert type_name is not None

    size = itemsize = DTYPES[type_name].itemsize * next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    for dim in re.findall(r"\[([^\]]*)\]", match["dims"]):
        size *= parse_integer(dim) if dim.strip() else 0
        if not 0 <= size < 2**63:
            raise _unreadable(text, " of an impossible size")
    if not size and space == "local":
        raise _unreadable(text, " of no size")
    # After .ptr, an alignment is that of what the parameter points at.
    alignment = parse_integer(words[words.index("align") + 1]) if "align" in words and "ptr" not in words else itemsize
    if alignment.bit_count() != 1 or (space == "shared" and alignment > MAX_SHARED_ALIGNMENT):
        raise _unreadable(text, " with that alignment")
    return Variable(match["name"], space, type_name, size, alignment, bool(match["dims"]), initializer)


def _unreadable(text: str, why: str = "") -> UnsupportedError:
    return UnsupportedError(f"the declaration {excerpt(text)}{why}")
