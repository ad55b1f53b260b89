"""The C++ behind the PTX: its lines, and what its declarations say about the names in a message."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath

from fusedlab.sim.ptx.syntax import Location

COMMENT = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|'\\?"'|"(?>(?:\\.|[^"\\\n])*)"?""", re.DOTALL)
MAX_DECLARATION = 2000  # characters
MAX_TYPES = 64
SIZES = {"char": 1, "bool": 1, "short": 2, "half": 2, "__half": 2, "__nv_bfloat16": 2, "int": 4, "unsigned": 4}
SIZES |= {"float": 4, "long": 8, "double": 8, "size_t": 8, "float2": 8, "int2": 8, "float4": 16, "int4": 16}
SIZES |= {f"{sign}int{bits}_t": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}
SIZES |= {"half2": 4, "__half2": 4, "__nv_bfloat162": 4, "uint2": 8, "uint4": 16, "double2": 16}
TYPE = "|".join(SIZES)
OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}


@dataclass(frozen=True)
class Place:
    """Where an instruction came from."""

    line: int | None = None  # in the main source
    header: tuple[str, int] | None = None  # the line of a header that it reached from there
    calls: tuple[int, ...] = ()  # the lines of the main source that led to `line`, innermost first

    def __str__(self) -> str:
        if self.line:
            return f"line {self.line}"
        return f"line {self.header[1]} of {self.header[0]}" if self.header else "the kernel"

    def within(self, caller: "Place") -> "Place":
        if not (caller.line or caller.header):
            return self
        return _reached(self.header or (None if self.line else caller.header), *self._lines(), *caller._lines())

    def _lines(self) -> tuple[int, ...]:
        return (self.line, *self.calls) if self.line else ()


def _reached(header: tuple[str, int] | None, *lines: int) -> Place:
    line, *calls = dict.fromkeys(lines) or [0]  # each once, however deep a recursion
    return Place(line or None, header, tuple(calls))


class Sources:
    def __init__(self, files: dict[int, str], texts: Mapping[str, str], main: str) -> None:
        self._texts = texts
        self._main = main
        self.main_text = texts.get(main, "")
        self._places: dict[tuple[Location, ...], Place] = {}
        self._layouts: dict[str, tuple[int, int]] = {}
        self._names: dict[int, str] = {}
        for number, path in files.items():
            path = "/" + re.sub(r"\\+", "/", path)
            if matches := [name for name in (main, *texts) if path.endswith("/" + name.lstrip("/"))]:
                self._names[number] = max(matches, key=len)

    def place(self, locations: tuple[Location, ...]) -> Place:
        if locations not in self._places:
            self._places[locations] = self._find_place(locations)
        return self._places[locations]

    def _find_place(self, locations: tuple[Location, ...]) -> Place:
        header = None
        lines: list[int] = []
        for number, line in locations:
            name = self._names.get(number)
            if name == self._main:
                lines += [line] if line else []
            elif name and not lines:
                header = header or (name, line)
        return _reached(header, *lines)

    def quote(self, place: Place) -> list[tuple[str, str]]:
        """The label and text of each source line of a place."""
        lines = [(str(place.line), self._line(self._main, place.line))] if place.line else []
        if place.header:
            name, number = place.header
            label = name.rpartition("/")[2] if PureWindowsPath(name).root else name  # a whole path crowds the code out
            lines.append((f"{label}:{number}", self._line(name, number)))
        return lines

    def _line(self, name: str, number: int) -> str:
        lines = self._texts.get(name, "").split("\n")
        return lines[number - 1].strip() if number <= len(lines) else ""

    @cached_property
    def _code(self) -> str:
        """The files that gave the kernel any instruction, without their comments."""
        names = dict.fromkeys([self._main, *self._names.values()])
        return COMMENT.sub(" ", "\n".join(self._texts.get(name, "") for name in names))

    @cached_property
    def _declarations(self) -> list[str]:
        """The statements that may declare a variable outside a thread, unless they are too long to search quickly."""
        statements = (found for found in re.findall(r"[^;{}]++[;{]?", self._code) if len(found) <= MAX_DECLARATION)
        return [found for found in statements if re.search("__shared__|__constant__|__device__", found)]

    def declared_shape(self, name: str, size: int) -> tuple[int, tuple[int, ...]] | None:
        """The element size and shape of an array of `size` bytes, if its declaration is plain enough to read."""
        for match in self._declarations_of(name):
            dims = [self._evaluate(dim) or 0 for dim in re.findall(r"\[([^\]]*)\]", match[2])]
            if geometry := _fit(size, self._layout(match[1])[0], dims):
                return geometry
        return None

    def declared_type(self, name: str) -> str:
        """Of an array's elements, such as "float" or "unsigned char". Empty unless its declarations agree."""
        found = {
            "unsigned " * bool(re.search(r"\bunsigned\b", match.string[: match.start()])) + match[1]
            for match in self._declarations_of(name)
        }
        return found.pop() if len(found) == 1 else ""

    def _declarations_of(self, name: str) -> list[re.Match[str]]:
        """Each with the last word of the type, and the brackets."""
        others = r"(?:\w+\s*(?:\[[^\]]*\])*\s*,\s*)*"
        pattern = rf"(\b\w+|>)\s+(?:__\w+__(?:\(\w+\))?\s+)*{others}{re.escape(name)}\s*((?:\[[^\]]*\]\s*)*)[;,=]"
        return [match for statement in self._declarations if (match := re.search(pattern, statement))]

    def _layout(self, type_name: str) -> tuple[int, int]:
        if type_name not in self._layouts:
            self._layouts[type_name] = 0, 1  # for a struct that claims to hold itself
            if len(self._layouts) <= MAX_TYPES:
                self._layouts[type_name] = self._find_layout(type_name)
        return self._layouts[type_name]

    def _find_layout(self, type_name: str) -> tuple[int, int]:
        """The size and alignment of a type. The size is 0 unless it is built in, or a struct of plain members."""
        if type_name in SIZES:
            return SIZES[type_name], SIZES[type_name]
        pattern = rf"\bstruct\s+(?:(?:__align__|alignas)\((\d{{1,4}})\)\s*)?{re.escape(type_name)}\s*\{{([^{{}}]*+)\}}"
        found = re.search(pattern, self._code)
        if found is None or len(found[2]) > MAX_DECLARATION:
            return 0, 1
        size, alignment = 0, int(found[1] or 1) or 1
        for statement in filter(str.strip, found[2].split(";")):
            member_type, *rest = statement.split(maxsplit=1)
            each, aligned = self._layout(member_type)
            for name in "".join(rest).split(","):
                member = re.fullmatch(r"\s*\w+\s*(?:\[([^\]]*)\]\s*)?", name)
                count = member and (self._evaluate(member[1]) if member[1] else 1)
                if not count or not each:
                    return 0, 1
                size, alignment = size + -size % aligned + count * each, max(alignment, aligned)
        return size + -size % alignment, alignment

    def _evaluate(self, expression: str, depth: int = 0) -> int | None:
        def value(node: ast.expr) -> int | None:
            match node:
                case ast.Constant(int(number)):
                    return number
                case ast.Name(name) if depth < 8:
                    found = re.findall(rf"#define\s+{name}\s+(.*)|\b{name}\s*=([^=;,>][^;,>]*)[;,]", self._code)
                    return self._evaluate("".join(found[0]), depth + 1) if len(found) == 1 else None
                case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
                    a, b = value(left), value(right)
                    return OPERATORS[type(operation)](a, b) if a and b else None
            return None

        try:
            return value(ast.parse(expression.strip(), mode="eval").body)
        except (SyntaxError, ValueError):
            return None

    def unset_variable(self, place: Place) -> str | None:
        """The one variable of this line that is declared with no value, if there is just one."""
        statements = re.findall(rf"[;{{}}]\s*(?:{TYPE})\s+([^;(){{}}]*)(?=;)", self._code_around(place))
        unset = {name.strip() for statement in statements for name in statement.split(",")}
        return self._only(unset, r"(?<![.>\w])\w+", place)

    def local_array(self, place: Place) -> str | None:
        """The one array of this line that is declared in a function and is not shared, if there is just one."""
        statements = re.findall(rf"[;{{}}]\s*(?:const\s+)?(?:{TYPE})\s+([^;(){{}}=]*)", self._code_around(place))
        arrays = {name for statement in statements for name in re.findall(r"\b(\w+)\s*\[", statement)}
        return self._only(arrays, r"\b(\w+)\s*\[", place)

    def _code_around(self, place: Place) -> str:
        """The file of a place's innermost line. Another file's names are not that line's variables."""
        return COMMENT.sub(" ", self._texts.get(place.header[0] if place.header else self._main, ""))

    def _only(self, names: set[str], pattern: str, place: Place) -> str | None:
        quoted = self.quote(place)
        found = names.intersection(re.findall(pattern, COMMENT.sub(" ", quoted[-1][1]))) if quoted else set()
        return found.pop() if len(found) == 1 else None


def _fit(size: int, itemsize: int, dims: list[int]) -> tuple[int, tuple[int, ...]] | None:
    """Works out the one size that is unknown, which is given as 0."""
    factors = [itemsize, *dims]
    known = math.prod(factor or 1 for factor in factors)
    if not dims and itemsize != size:
        return None
    if known > 0 and size % known == 0 and (factors.count(0) == 1 or known == size):
        itemsize, *dims = (factor or size // known for factor in factors)
        return itemsize, tuple(dims)
    return (itemsize, (size // itemsize,)) if itemsize and size % itemsize == 0 else None


def source_name(symbol: str) -> str:
    """The name that a variable has in C++, such as `tile` for `_ZZ6kernelPfE4tile`."""
    if not symbol.startswith("_Z"):
        return symbol
    symbol = symbol.partition("$")[0].removesuffix("_") if "$" in symbol else symbol
    for digits in reversed(list(re.finditer(r"(?=([1-9]\d{0,3}))", symbol))):
        start = digits.start() + len(digits[1])
        name, rest = symbol[start : start + int(digits[1])], symbol[start + int(digits[1]) :]
        if len(name) == int(digits[1]) and re.fullmatch(r"E?|_\d|__\d+_", rest) and symbol[digits.start() - 1] != "_":
            return name
    return symbol
