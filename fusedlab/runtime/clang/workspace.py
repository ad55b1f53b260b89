"""The temporary folder in which clang runs.

It holds a copy of every file that `headers.included_by` found, under a plain name. So clang compiles the texts that the
cache's key covers, never looks in the working directory, and meets no path with a space or an accent.
"""

import functools
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fusedlab.runtime import headers
from fusedlab.runtime.build import MAIN_FILE

SYSTEM_FOLDER = "system"

# All that device code uses of these is built in, as it is for NVRTC.
_BUILT_IN = (
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "vector_functions.h",
    "vector_types.h",
)


@functools.cache
def system_headers() -> dict[str, str]:
    """Our stand-ins for the CUDA toolkit's headers, by the name that includes each."""
    folder = Path(__file__).with_name("include")
    written = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in sorted(folder.rglob("*.h"))}
    return written | dict.fromkeys(_BUILT_IN, "\n")


@contextmanager
def holding(source: str, included: Mapping[str, str]) -> Iterator[tuple[Path, dict[str, str]]]:
    """Gives the folder, and the real name of each header that was renamed."""
    system = {name: text for name, text in included.items() if name == headers.PRELUDE or name in headers.STAND_INS}
    plain_names = {name: f"header{index}.h" for index, name in enumerate(included) if name not in system}
    files = {f"{SYSTEM_FOLDER}/{name}": text for name, text in (system_headers() | system).items()}
    files |= {plain: _redirected(name, included[name], plain_names) for name, plain in plain_names.items()}
    files[MAIN_FILE] = _redirected(MAIN_FILE, source, plain_names)
    with tempfile.TemporaryDirectory(prefix="fusedlab-", ignore_cleanup_errors=True) as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="replace"))
        yield Path(folder), {plain: name for name, plain in plain_names.items()}


def _redirected(includer: str, text: str, plain_names: Mapping[str, str]) -> str:
    def redirect(directive: re.Match[str]) -> str:
        target = plain_names.get(directive[1]) or headers.beside(includer, directive[1])
        return f'#include "{target}"' if target else directive[0]

    return headers.INCLUDE.sub(redirect, text)
