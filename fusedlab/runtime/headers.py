"""Finds the headers that a source includes: ours, the user's own, and the CUDA toolkit's."""

import functools
import os
import re
from pathlib import Path

from cuda import pathfinder

from fusedlab.errors import KernelError
from fusedlab.paths import KERNELS

PRELUDE = "fusedlab_prelude.h"

# The prelude holds what kernels use of these, so that including one is harmless.
_C_HEADERS = ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
STAND_INS = frozenset(name for stem in _C_HEADERS for name in (f"{stem}.h", f"c{stem}"))

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)


def included_by(source: str) -> dict[str, str]:
    """The text of every header but the toolkit's, by the name that includes it.

    A name is looked up in `kernels/`, unless it is an absolute path. The compiler gets these texts and not the files,
    so the cache's key covers exactly what was compiled.
    """
    found = {PRELUDE: _prelude()} | dict.fromkeys(sorted(STAND_INS), "\n")
    pending = [source]
    while pending:
        for name in _INCLUDE.findall(pending.pop()):
            if name not in found and (KERNELS / name).is_file():
                found[name] = (KERNELS / name).read_text(encoding="utf-8-sig", errors="replace")
                pending.append(found[name])
    return found


def hides_an_include(source: str) -> bool:
    """Whether a macro names a header, which `included_by` cannot follow."""
    return re.search(r"#[ \t]*include[ \t]+\w", source) is not None


@functools.cache
def toolkit_folders() -> tuple[Path, ...]:
    """The include folders of the CUDA wheels, a conda environment or a system toolkit."""
    runtime = pathfinder.find_nvidia_header_directory("cudart")
    if runtime is None:
        raise KernelError("compile", "CUDA's headers are missing: pip install 'cuda-toolkit[cudart,cccl,crt]==13.0.*'")
    folders = [Path(runtime)]
    # The wheels that torch installs lack `crt/`, which `mma.h` includes; a toolkit has it beside nvcc's own headers.
    for component in ("cccl", "nvcc"):
        if folder := pathfinder.find_nvidia_header_directory(component):
            folders.append(Path(folder))
    if not any((folder / "crt" / "mma.h").is_file() for folder in folders):
        folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include")
    return tuple(dict.fromkeys(folders))


@functools.cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.h").read_text(encoding="utf-8")
