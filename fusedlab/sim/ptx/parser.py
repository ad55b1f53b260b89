"""Turns the text of a PTX module into its syntax."""

import math
import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from fusedlab.sim.ptx.syntax import (
    DTYPES,
    Address,
    Function,
    Group,
    Immediate,
    Instruction,
    Location,
    Module,
    Negated,
    Operand,
    Register,
    Symbol,
    UnsupportedError,
    Variable,
)

FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*)".*$', re.MULTILINE)
NOISE = re.compile(r"//[^\n]*|/\*.*?\*/|\.section\s+\S+\s*\{[^}]*\}|\.(?:version|address_size)[^\n]*", re.DOTALL)
TARGET = re.compile(r"\.target\s+(\w+)[^\n]*")
FUNCTION = re.compile(
    r"\s*(?:\.(?:visible|weak|extern)\s+)*\.(?P<kind>entry|func)\s*"
    r"(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<end>[{;])"
)
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\b(?P<qualifiers>[^=\[]*?)(?P<name>[\w$%]+)\s*"
    r"(?P<dims>(?:\[\d*\])*)\s*(?:=(?P<initializer>.*))?$",
    re.DOTALL,
)
STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|\.loc\s(?P<loc>[^\n]*)|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)")
INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")


def parse(ptx: str) -> Module:
    files = {int(number): name for number, name in FILE.findall(ptx)}
    text = NOISE.sub(" ", FILE.sub("", ptx))
    target = TARGET.search(text)
    if target is None:
        raise UnsupportedError("text with no .target, which is not PTX")
    module = Module(target[1], "debug" in target[0], files, {}, {})
    position = target.end()
    while True:
        if header := FUNCTION.match(text, position):
            position = header.end()
            if header["end"] == "{":
                function = module.functions[header["name"]] = _parse_header(header)
                position = _BodyParser(function).parse(text, position)
        elif (end := text.find(";", position)) >= 0:
            if variable := _parse_variable(text[position:end]):
                module.variables[variable.name] = variable
            position = end + 1
        else:
            return module


def parse_number(text: str) -> Immediate:
    if text[:2].lower() in ("0f", "0d"):
        return Immediate(int(text[2:], 16), float_bits=32 if text[1] in "fF" else 64)
    text = text.rstrip("U")
    if re.fullmatch(r"-?0\d+", text):
        return Immediate(int(text, 8))
    try:
        return Immediate(int(text, 0))
    except ValueError:
        try:
            return Immediate(struct.unpack("<Q", struct.pack("<d", float(text)))[0], float_bits=64)
        except ValueError:
            raise UnsupportedError(f"the constant expression {text}") from None


@lru_cache(maxsize=4096)
def _parse_loc(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


def _parse_header(header: re.Match[str]) -> Function:
    def variables(text: str | None) -> list[Variable]:
        return [variable for part in (text or "").split(",") if (variable := _parse_variable(part))]

    directives = {
        name: tuple(map(int, re.findall(r"\d+", numbers)))
        for name, numbers in re.findall(r"\.(\w+)([\s\d,]*)", header["directives"])
    }
    parameters, results = variables(header["parameters"]), variables(header["results"])
    return Function(header["name"], header["kind"] == "entry", parameters, results, directives)


def _parse_variable(text: str) -> Variable | None:
    match = VARIABLE.search(text.strip())
    if match is None:
        return None
    words = re.findall(r"\w+", match["qualifiers"])
    type_name = next((word for word in words if word in DTYPES), None)
    if type_name is None:
        raise UnsupportedError(f"the declaration {' '.join(text.split())}")
    itemsize = DTYPES[type_name].itemsize * next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    count = math.prod(int(dim or 0) for dim in re.findall(r"\[(\d*)\]", match["dims"]))
    # After .ptr, an alignment is that of what the parameter points at.
    alignment = int(words[words.index("align") + 1]) if "align" in words and "ptr" not in words else itemsize
    initializer = match["initializer"] or ""
    return Variable(
        match["name"], match["space"], type_name, count * itemsize, alignment, bool(match["dims"]), initializer
    )


@dataclass
class _Scope:
    """One pair of braces. Its names get a suffix, since inline assembly reuses them."""

    parent: "_Scope | None"
    suffix: str
    names: dict[str, Register | Symbol] = field(default_factory=dict)
    numbered: dict[str, tuple[int, str]] = field(default_factory=dict)  # .reg .b32 %r<9>
    parsed: dict[str, Operand] = field(default_factory=dict)

    def look_up(self, name: str) -> Register | Symbol:
        if name in self.names:
            return self.names[name]
        if (stem := name.rstrip("0123456789")) in self.numbered and stem != name:
            count, type_name = self.numbered[stem]
            if int(name[len(stem) :]) < count:
                return Register(name + self.suffix, type_name)
        return self.parent.look_up(name) if self.parent else Symbol(name)

    def operands(self, text: str) -> tuple[Operand, ...]:
        return tuple(map(self.operand, OPERAND.findall("".join(text.split()))))

    def operand(self, text: str) -> Operand:
        if text not in self.parsed:
            self.parsed[text] = self._parse_operand(text)
        return self.parsed[text]

    def _parse_operand(self, text: str) -> Operand:
        if text[0] in "{(":
            return Group(self.operands(text[1:-1]))
        if text[0] == "[":
            place, _, rest = text[1:-1].partition(",")
            base, *offsets = place.split("+")
            coordinates = Group(self.operands(rest[1:-1])) if rest else None
            return Address(self.operand(base), sum(int(parse_number(o).value) for o in offsets), coordinates)
        if "|" in text:
            return Group(tuple(map(self.operand, text.split("|"))))
        if text[0].isdigit() or text[0] == "-":
            return parse_number(text)
        name, _, offset = text.lstrip("!").partition("+")
        found = self.look_up(name)
        if isinstance(found, Symbol):
            return Symbol(found.name, int(offset or "0", 0))
        return Negated(found) if text[0] == "!" else found


class _BodyParser:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.scope = _Scope(None, "")
        self.locations: tuple[Location, ...] = ()
        self.own: tuple[Location, ...] = ()  # the latest line of the function's own file
        self.chains: dict[tuple[int, ...], tuple[Location, ...]] = {}
        # Operands are parsed last, when every label is known.
        self.statements: list[str | tuple[str, _Scope, tuple[Location, ...]]] = []

    def parse(self, text: str, position: int) -> int:
        """Reads up to the brace that closes the function, and returns the position after it."""
        while match := STATEMENT.match(text, position):
            position = match.end()
            if match["brace"] == "{":
                self.scope = _Scope(self.scope, f"#{position}")
            elif match["brace"]:
                if self.scope.parent is None:
                    self.function.body = list(self._instructions())
                    return position
                self.scope = self.scope.parent
            elif match["loc"]:
                self._move_to(match["loc"])
            elif match["label"]:
                self.statements.append(self._declare(match["label"]))
            elif match["text"].startswith("."):
                self._directive(match["text"])
            elif match["text"].strip():
                self.statements.append((match["text"], self.scope, self.locations))
        raise UnsupportedError(f"PTX that ends inside the function {self.function.name}")

    def _declare(self, name: str) -> str:
        self.scope.names[name] = Symbol(name + self.scope.suffix)
        return name + self.scope.suffix

    def _move_to(self, loc: str) -> None:
        here, caller = _parse_loc(loc.partition(",")[0]), _parse_loc(loc.partition("inlined_at")[2])
        outer = self.chains.get(caller, ((caller[0], caller[1]),)) if caller else ()
        if not caller and self.own and here[0] != self.own[0][0]:
            outer = self.own  # -G says only in its DWARF where a __forceinline__ function was called
        elif not caller and here[1]:
            self.own = ((here[0], here[1]),)
        if here[1]:
            self.locations = self.chains[here] = ((here[0], here[1]), *outer)
        elif outer:  # line 0 marks code that belongs to no one line
            self.locations = outer

    def _directive(self, text: str) -> None:
        if match := re.match(r"\.reg\s*\.(\w+)\s*(.*)", text, re.DOTALL):
            for declared in "".join(match[2].split()).split(","):
                name, _, count = declared.partition("<")
                if count:
                    self.scope.numbered[name] = (int(count[:-1]), match[1])
                else:
                    self.scope.names[name] = Register(name + self.scope.suffix, match[1])
        elif text.startswith(".branchtargets"):
            self.function.jump_tables[str(self.statements.pop())] = re.findall(r"[\w$]+", text)[1:]
        elif text.startswith((".callprototype", ".calltargets")):
            self.statements.pop()
        elif variable := _parse_variable(text):
            name = self._declare(variable.name)
            self.function.variables[name] = replace(variable, name=name)

    def _instructions(self) -> Iterator[Instruction | str]:
        for statement in self.statements:
            if isinstance(statement, str):
                yield statement
                continue
            text, scope, locations = statement
            match = INSTRUCTION.match(text)
            guard = scope.operand("".join(match[1].split())) if match and match[1] else None
            if match is None or not isinstance(guard, Register | Negated | None):
                raise UnsupportedError(f"the statement {text.strip()}")
            yield Instruction(sys.intern(match[2]), scope.operands(match[3]), guard, locations)
