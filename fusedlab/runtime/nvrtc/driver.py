"""Chooses NVRTC's options and runs it. Importing this needs the `cuda` package, which a Mac lacks."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc

from fusedlab.errors import KernelError
from fusedlab.runtime import headers
from fusedlab.runtime.build import MAIN_FILE, Build
from fusedlab.runtime.nvrtc import messages, pool
from fusedlab.runtime.nvrtc.worker import Request

# In a folder that does not exist, or NVRTC would find headers in the working directory, behind the cache's back.
_MAIN_PATH = f"/fusedlab-source/{MAIN_FILE}"
_FIRST_TO_CACHE = (12, 9)  # older versions refuse `--no-cache`
_MACRO_REDEFINED = 47  # CUB's headers define INFINITY and the like again, after the prelude
# Options that leave out declarations, which are a quarter of a small kernel's time, and the signs that a source needs
# them. They change no code. `-minimal` is for textures, surfaces and the runtime's API.
_SHORTCUTS = {b"-minimal": r"include|\b(cuda[A-Z]|tex\d|surf\d)", b"-DFUSEDLAB_WITHOUT_STD": r"include|\bstd\b"}


def is_installed() -> bool:
    try:
        version()
    except (RuntimeError, OSError):  # the bindings are there, and the library is not
        return False
    return True


@functools.cache
def version() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


@functools.cache
def toolchain() -> tuple[str, ...]:
    """NVRTC's own version omits the patch level, so its file stands for that."""
    files = [Path(_libraries()[-1]), *(folder for folder in _toolkit_folders() if folder.is_dir())]
    return (version(), *(f"{file.stat().st_size} {file.stat().st_mtime_ns}" for file in files))


def options_for(target: str, debug: bool) -> list[str]:
    options = [f"-arch={target}", "-std=c++17", "-G" if debug else "-lineinfo", "-default-device"]
    options += [f"--pre-include={headers.PRELUDE}", f"--diag-suppress={_MACRO_REDEFINED}"]
    options += [f"-I{folder}" for folder in _toolkit_folders()]
    if target.startswith("sm_"):
        options.append("--ptxas-options=-v")
    # Beside a driver, NVRTC keeps a cache of its own. A hit there skips the assembler, and so loses its report.
    if tuple(map(int, version().split("."))) >= _FIRST_TO_CACHE:
        options.append("--no-cache")
    return options


@contextlib.contextmanager
def compiling(
    source: str, included: Mapping[str, str], names: Sequence[str], options: list[str]
) -> Iterator[Callable[[], Build]]:
    def finish() -> Build:
        try:
            reply = wait()
        except pool.Crash as crash:
            if names:  # it crashes on the name of a template that has an error, which it reports without that name
                with compiling(source, included, names[:-1], options) as with_fewer_names:
                    with_fewer_names()
            place = f"the name {names[0]}" if names else "this source"
            advice = "It gave no error first. It may be out of memory; if not, remove code until it compiles."
            raise KernelError("compile", f"NVRTC crashed on {place} ({crash}). {advice}") from None
        log, ptx = messages.tidied(reply["log"].decode(errors="replace")), reply["ptx"].decode(errors="replace")
        if reply["failure"]:
            raise messages.diagnose(log or reply["failure"].decode(), names, source, ptx) from None
        return Build(ptx, tuple(symbol.decode() for symbol in reply["symbols"]), log, reply["cubin"])

    request = Request(
        source=source.encode(errors="replace"),
        path=_MAIN_PATH.encode(),
        headers={name.encode(): text.encode() for name, text in included.items()},
        names=[name.encode(errors="replace") for name in names],
        options=[os.fsencode(option) for option in options],
        shortcut=[option for option, need in _SHORTCUTS.items() if not re.search(need, source)],
    )
    with pool.running(_libraries(), request) as wait:
        yield finish


@functools.cache
def _libraries() -> tuple[str, ...]:
    """The NVRTC that this process has loaded, which may be torch's, after the library that it opens by name alone."""
    library = Path(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path).resolve()
    major, minor = version().split(".")
    name = f"nvrtc-builtins64_{major}{minor}.dll" if sys.platform == "win32" else f"libnvrtc-builtins.so.{version()}"
    return *map(str, library.parent.glob(name)), str(library)


@functools.cache
def _toolkit_folders() -> tuple[Path, ...]:
    """The include folders of the CUDA wheels, a conda environment or a system toolkit."""
    runtime = pathfinder.find_nvidia_header_directory("cudart")
    if runtime is None:
        raise KernelError("compile", "CUDA's headers are missing: installing fusedlab again brings them")
    folders = [Path(runtime)]
    # The wheels that torch installs lack `crt/`, which `mma.h` includes; a toolkit has it beside nvcc's own headers.
    for component in ("cccl", "nvcc"):
        if folder := pathfinder.find_nvidia_header_directory(component):
            folders.append(Path(folder))
    if not any((folder / "crt" / "mma.h").is_file() for folder in folders):
        folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include")
    return tuple(dict.fromkeys(folder.absolute() for folder in folders))
