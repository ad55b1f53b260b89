"""Keeps a handed-in kernel from reading the teacher's files, the solutions among them.

No NVRTC option confines `#include`. So the source is reduced to a plain form, that form is searched, and that form is
what gets compiled: if we and the compiler disagree on where a comment ends, nothing unsearched reaches it.
"""

import re
from collections.abc import Collection

from fusedlab.runtime.headers import STAND_INS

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
_LITERAL_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])'|(//.*|/\*(?s:.*?)(?:\*/|\Z))""")
_LITERAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:<([^>\n]+)>|"([^"\n]+)")[ \t]*$', re.MULTILINE)
_NAMES_A_FILE = re.compile(
    r"""
      (?: \# | %: | \*/ ) [^!-~\n]*+          # a directive's sign, or the end of a comment that may hide one
      (?: include | import | embed | line\b   # a directive that takes a file's name
        | \d+ [^!-~\n]*+ "                    # the short form of `line`
        | \w*+ \\[uUN] )                      # any of them, spelt with an escape
    | \?\?[=/]                                # the trigraphs for the sign and for a splice
    | __has_include
    """,
    re.VERBOSE,
)


class Refused(ValueError):
    """The source may not be compiled on the teacher's machine."""


def confined(source: str, also_allowed: Collection[str] = ()) -> str:
    """`source` without comments and spliced lines, each statement still on its own line number."""
    plain = _plain(source)
    for number, line in enumerate(plain.split("\n"), start=1):
        if literal := _LITERAL_INCLUDE.fullmatch(line):
            name = literal[1] or literal[2]
            if name not in LIBRARY_HEADERS and name not in also_allowed:
                raise Refused(f"line {number} includes {name}, which is not among the headers that grading allows")
        elif _NAMES_A_FILE.search(line) or line.endswith("\\"):
            raise Refused(f"line {number} may name a file, and grading allows only a plain `#include <name>` to do so")
    return plain


def literal_includes(source: str) -> set[str]:
    return {angled or quoted for angled, quoted in _LITERAL_INCLUDE.findall(_plain(source))}


def _plain(source: str) -> str:
    source = _CONTROL.sub(" ", re.sub(r"\r\n?", "\n", source))
    source = _restore_lines(re.sub(r"\\[^\S\n]*+\n", "\0", source + "\n"))
    source = _LITERAL_OR_COMMENT.sub(lambda found: " " + "\0" * found[1].count("\n") if found[1] else found[0], source)
    return _restore_lines(source).rstrip() + "\n"


def _restore_lines(source: str) -> str:
    """A NUL marks each line break that a splice or a comment swallowed. It comes back at the end of the joined line."""
    return "\n".join(line.replace("\0", "").rstrip() + "\n" * line.count("\0") for line in source.split("\n"))
