"""Keeps a handed-in kernel from reading the teacher's files, the solutions among them.

No compiler option confines `#include`. So the source is reduced to a plain form, that form is searched, and that form
is what gets compiled: if we and the compiler disagree on where a comment ends, nothing unsearched reaches it.
"""

import re
from collections.abc import Collection

from fusedlab.runtime.headers import STAND_INS
from fusedlab.workbook.grading.text import brief

LIBRARY_HEADERS = STAND_INS | {
    "cooperative_groups.h",
    "cooperative_groups/memcpy_async.h",
    "cooperative_groups/reduce.h",
    "cooperative_groups/scan.h",
    "cub/block/block_reduce.cuh",
    "cub/block/block_scan.cuh",
    "cub/cub.cuh",
    "cub/warp/warp_reduce.cuh",
    "cub/warp/warp_scan.cuh",
    "cuda/atomic",
    "cuda/barrier",
    "cuda/pipeline",
    "cuda/ptx",
    "cuda/std/array",
    "cuda/std/cmath",
    "cuda/std/cstdint",
    "cuda/std/limits",
    "cuda/std/type_traits",
    "cuda/std/utility",
    "cuda_bf16.h",
    "cuda_fp16.h",
    "cuda_pipeline.h",
    "cuda_pipeline_primitives.h",
    "cuda_runtime.h",
    "device_launch_parameters.h",
    "math_constants.h",
    "mma.h",
}

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f\x85\u2028\u2029\ufeff]")  # a compiler might end a line at these
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # would reach the compiler as a `?`, of which trigraphs are made
_LITERAL_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'|(//.*|/\*(?s:.*?)(?:\*/|\Z))""")
_LITERAL_INCLUDE = re.compile(r'^[ \t]*+#[ \t]*+include[ \t]*+(?:<([^>\n]++)>|"([^"\n]++)")[ \t]*+$', re.MULTILINE)

# Compilers keep gaining ways to open a file, so the harmless directives and pragmas are listed, and not the others.
_HARMLESS_PRAGMA = r"(?:unroll|nounroll|once|nv_diag_suppress|nv_diag_default|clang[ ]loop)\b"
_HARMLESS = rf"(?:define|undef|if|ifdef|ifndef|elif|else|endif|error|warning)\b|pragma[ \t]++{_HARMLESS_PRAGMA}"
_SIGN = r"(?:^|\*/)[^!-~\n]*+(?:\#|%:)[^!-~\n]*+"  # of a directive, perhaps after a comment that we took for a string
_MACRO = re.compile(rf"{_SIGN}(?:define|undef)", re.MULTILINE)
_MAY_OPEN_A_FILE = re.compile(
    rf"""
      {_SIGN} (?! {_HARMLESS} ) \S*+ (?: (?<=pragma) (?: [ \t]++ \w++ ){{0,2}} )?
    | _Pragma (?! [ ]*+ \( [ ]*+ " {_HARMLESS_PRAGMA} [ \w()]*+ " [ ]*+ \) ) | __pragma
    | (?i: _has_(?:include|embed) )
    | \?\?[=/]  # the trigraphs for the sign and for a splice
    | \\$
    """,
    re.VERBOSE | re.MULTILINE,
)
_PASTE = re.compile(r"##|%:%:|FUSEDLAB_")  # the macros of our own headers paste too
_OPERATORS = ("_Pragma", "__pragma", "__has_include_next", "__has_embed")
_STARTS = "|".join({operator[:length] for operator in _OPERATORS for length in range(1, len(operator))})
_START_OF_AN_OPERATOR = re.compile(rf"\b(?:{_STARTS})\b", re.ASCII)


class Refused(ValueError):
    """The source may not be compiled on the teacher's machine."""

    def __init__(self, place: re.Match[str], what: str) -> None:
        line = place.string.count("\n", 0, place.start()) + 1
        super().__init__(f"line {line} {what}")


def confined(source: str, also_allowed: Collection[str] = ()) -> str:
    """`source` without comments and spliced lines, each statement still on its own line number."""
    plain = _plain(source)
    macro = _MACRO.search(plain)
    for include in _LITERAL_INCLUDE.finditer(plain):
        name = include[1] or include[2]
        if name not in LIBRARY_HEADERS and name not in also_allowed:
            raise Refused(include, f"includes {brief(name)}, which is not among the headers that grading allows")
        # CUB's headers put the names of further headers together from macros.
        if name.startswith("cub/") and macro and macro.start() < include.start():
            raise Refused(include, f"includes {name} below a #define or an #undef, and grading needs it above them")

    rest = _LITERAL_INCLUDE.sub("", plain)
    if found := _MAY_OPEN_A_FILE.search(rest):
        shown = brief(found[0].strip())
        raise Refused(found, f"has `{shown}`, which may open a file: grading allows only `#include <name>` to do so")
    if _PASTE.search(rest) and (found := _START_OF_AN_OPERATOR.search(rest)):
        raise Refused(found, f"has the name `{found[0]}`, which a macro could paste into an operator that opens a file")
    return plain


def literal_includes(source: str) -> set[str]:
    return {angled or quoted for angled, quoted in _LITERAL_INCLUDE.findall(_plain(source))}


def _plain(source: str) -> str:
    source = _SURROGATE.sub("\ufffd", _CONTROL.sub(" ", re.sub(r"\r\n?", "\n", source)))
    source = _restore_lines(re.sub(r"\\[^\S\n]*+\n", "\0", source + "\n"))
    source = _LITERAL_OR_COMMENT.sub(lambda found: " " + "\0" * found[1].count("\n") if found[1] else found[0], source)
    return _restore_lines(source).rstrip() + "\n"


def _restore_lines(source: str) -> str:
    """A NUL marks each line break that a splice or a comment swallowed. It comes back at the end of the joined line."""
    return "\n".join(line.replace("\0", "").rstrip() + "\n" * line.count("\0") for line in source.split("\n"))
