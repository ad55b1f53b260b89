"""Small changes to LLVM's intermediate code, before it is optimised, that bring its PTX closer to NVRTC's."""

import re

_ELEMENT_INTO_VARIABLE = re.compile(
    r"^(?P<load>  %(?P<value>\d+) = load (?P<type>\w+), ptr %arrayidx\d*, .*)\n"
    r"  store (?P=type) %(?P=value)(?P<rest>, ptr %(?!arrayidx).*)$",
    re.MULTILINE,
)
_EXPORTED_FUNCTION = re.compile(r"^define dso_local (?!ptx_kernel )", re.MULTILINE)


def keep_loads_apart(module: str) -> str:
    """The optimiser would merge `value = x[i]` with a later `value = tile[j]` into one load that belongs to no line.

    `freeze` changes no value, and stands in the way of that.
    """
    kept = r"\g<load>\n  %kept.\g<value> = freeze \g<type> %\g<value>\n  store \g<type> %kept.\g<value>\g<rest>"
    return _ELEMENT_INTO_VARIABLE.sub(kept, module)


def hide_device_functions(module: str) -> str:
    """Nothing links to them, so one that was inlined everywhere need not be kept."""
    return _EXPORTED_FUNCTION.sub("define linkonce_odr dso_local ", module)
