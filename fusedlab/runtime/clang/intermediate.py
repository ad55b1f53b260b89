"""Small changes to LLVM's intermediate code, before it is optimised, that bring its PTX closer to NVRTC's."""

import re

_WIDTH = 16
_VECTOR_COPY = re.compile(
    rf"^  call void @llvm\.memcpy\S*\(ptr align {_WIDTH} (?P<target>.*), ptr align {_WIDTH} (?P<source>.*), "
    r"i64 (?P<size>16|32|48|64), i1 false\)(?P<line>, !dbg !\d+)?.*$",
    re.MULTILINE,
)
_ELEMENT_INTO_VARIABLE = re.compile(
    r"^(?P<load>  %(?P<value>\d+) = load (?P<type>\w+), ptr %arrayidx\d*, .*)\n"
    r"  store (?P=type) %(?P=value)(?P<rest>, ptr %(?!arrayidx).*)$",
    re.MULTILINE,
)
_EXPORTED_FUNCTION = re.compile(r"^define dso_local (?!ptx_kernel )", re.MULTILINE)


def copy_vectors_whole(module: str) -> str:
    """clang would move a float4 as two halves, which doubles the counted requests and hides a misaligned address."""
    return _VECTOR_COPY.sub(_as_vectors, module)


def _as_vectors(copy: re.Match[str]) -> str:
    steps = []
    for offset in range(0, int(copy["size"]), _WIDTH):
        value = f"%vector.{copy.start()}.{offset}"
        steps += [
            f"{value}.source = getelementptr i8, ptr {copy['source']}, i64 {offset}",
            f"{value}.target = getelementptr i8, ptr {copy['target']}, i64 {offset}",
            f"{value} = load <4 x float>, ptr {value}.source, align {_WIDTH}",
            f"store <4 x float> {value}, ptr {value}.target, align {_WIDTH}",
        ]
    return "\n".join(f"  {step}{copy['line'] or ''}" for step in steps)


def keep_loads_apart(module: str) -> str:
    """The optimiser would merge `value = x[i]` with a later `value = tile[j]` into one load that belongs to no line.

    `freeze` changes no value, and stands in the way of that.
    """
    kept = r"\g<load>\n  %kept.\g<value> = freeze \g<type> %\g<value>\n  store \g<type> %kept.\g<value>\g<rest>"
    return _ELEMENT_INTO_VARIABLE.sub(kept, module)


def hide_device_functions(module: str) -> str:
    """Nothing links to them, so one that was inlined everywhere need not be kept."""
    return _EXPORTED_FUNCTION.sub("define internal ", module)
