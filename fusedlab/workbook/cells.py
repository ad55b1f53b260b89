"""The text of a lesson's cells: the `%%cuda` line, and the marks around what the learner writes."""

import re
from dataclasses import dataclass

NOT_DONE = "not done yet"

_MARK = re.compile(r"(?P<indent>[ \t]*)(?P<comment>//|#) (?P<edge>BEGIN|END) SOLUTION\s*")
_EMPTY_GAP = re.compile(
    r"// YOUR CODE STARTS HERE(?:\s*+//(?! YOUR CODE STARTS HERE)[^\n]*\n)*?\s*+// YOUR CODE ENDS HERE"
)
_MAGIC = re.compile(r"(?P<above>\s*)%%cuda(?:[ \t]+(?P<name>[^\n]*))?(?=\n|\Z)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


@dataclass(frozen=True)
class CudaCell:
    name: str | None  # the exercise that it answers; None for a bare `%%cuda`
    source: str  # the cell with its `%%cuda` line emptied, so that lines keep the numbers that the editor shows


def parse(cell: str) -> CudaCell | None:
    """Reads a `%%cuda` cell. Any other cell gives None."""
    text = cell.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not (magic := _MAGIC.match(text)):
        return None
    name = re.split("//|#", magic["name"] or "")[0].strip()
    return CudaCell(name or None, "\n" * magic["above"].count("\n") + text[magic.end() :])


def blank(text: str) -> str:
    """Empties every solution in C++ or Python. Text with no marks comes back as it is."""
    lines = text.splitlines(keepends=True)
    for begin, end in reversed(solution_spans(text)):
        indent, comment = lines[begin].partition(" BEGIN")[0].rstrip("/#"), lines[begin].split()[0]
        gap = f'raise NotImplementedError("{NOT_DONE}")' if comment == "#" else ""
        newline = lines[end].removeprefix(lines[end].rstrip("\r\n"))
        lines[begin : end + 1] = [
            f"{indent}{comment} YOUR CODE STARTS HERE\n",
            f"{indent}{gap}\n" if gap else "\n",
            f"{indent}{comment} YOUR CODE ENDS HERE{newline}",
        ]
    return "".join(lines)


def solution_spans(text: str) -> list[tuple[int, int]]:
    """The indices of each pair of BEGIN and END lines."""
    marks = [(index, mark["edge"]) for index, line in enumerate(text.splitlines()) if (mark := _MARK.fullmatch(line))]
    if [edge for _, edge in marks] != ["BEGIN", "END"] * (len(marks) // 2):
        places = ", ".join(str(index + 1) for index, _ in marks)
        raise ValueError(f"BEGIN SOLUTION and END SOLUTION must come in pairs: see lines {places}")
    return [(begin, end) for (begin, _), (end, _) in zip(marks[::2], marks[1::2], strict=True)]


def has_empty_gap(source: str) -> bool:
    """Whether C++ still has a pair of YOUR CODE marks with no code between them."""
    return _EMPTY_GAP.search(source) is not None


def without_comments(source: str) -> str:
    return _COMMENT.sub(" ", source)


def same_code(one: str, other: str) -> bool:
    """Whether two C++ sources differ only in comments and spacing."""
    return "".join(without_comments(one).split()) == "".join(without_comments(other).split())


def is_mark(line: str) -> bool:
    """Whether a line is only the edge of a solution or of the gap left for one."""
    return _MARK.fullmatch(line) is not None or re.fullmatch(r"\s*// YOUR CODE (STARTS|ENDS) HERE\s*", line) is not None
