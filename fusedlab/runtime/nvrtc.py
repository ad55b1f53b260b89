"""NVIDIA's compiler, for a GPU or the simulator. Importing this needs the `cuda` package, which a Mac lacks."""

import functools
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from fusedlab.errors import KernelError
from fusedlab.runtime import headers
from fusedlab.runtime.build import MAIN_FILE, Build

# In a folder that does not exist, or NVRTC would find headers in the working directory, behind the cache's back.
_MAIN_PATH = f"/fusedlab-source/{MAIN_FILE}"
_FIRST_TO_CACHE = (12, 9)  # older versions refuse `--no-cache`
_MACRO_REDEFINED = 47  # CUB's headers define INFINITY and the like again, after the prelude
_LOCATION = re.compile(r"(?<![^\s\"])(?:[^\s\"]*[/\\])?" + re.escape(MAIN_FILE) + r"\((\d+)\)")
# A wrong call of a toolkit function draws a note, with the lines indented under it, for each overload that it missed.
_NOTE_IN_TOOLKIT = re.compile(r"^(?>.*?[/\\]include[/\\]).*\(\d+\): note .*\n(?:[ \t].*\n)*", re.MULTILINE)
_FIRST_ERROR = re.compile(r"^line (\d+): (?:catastrophic )?error", re.MULTILINE)
# An error inside a header, or past the end, is placed at the line of the source that led there.
_WAY_IN = re.compile(rf"line (\d+)(?:: note| of \S*{re.escape(MAIN_FILE)})")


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
    """NVRTC's own version omits the patch level, which its PTX states."""
    compiler = version()
    banner = compile_source("", {}, [], []).code.decode()
    stamps = [str(folder.stat().st_mtime_ns) for folder in _toolkit_folders() if folder.is_dir()]
    return (compiler, *re.findall(r"V[\d.]+", banner), *stamps)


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


def compile_source(source: str, included: Mapping[str, str], names: Sequence[str], options: list[str]) -> Build:
    texts, files = [text.encode() for text in included.values()], [name.encode() for name in included]
    main = source.encode(errors="replace")
    _, program = nvrtc.nvrtcCreateProgram(main, _MAIN_PATH.encode(), len(files), texts, files)
    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        _keep_ctrl_c_working()
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace")
        log = _NOTE_IN_TOOLKIT.sub("", _LOCATION.sub(r"line \1", log.replace("\0", ""))).strip()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise _diagnose(log or status.name, names)
        if any(option.startswith("-arch=sm_") for option in options):
            code = _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        else:
            code = _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        symbols = tuple(nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() for name in names)
        return Build(code, symbols, log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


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
    return tuple(dict.fromkeys(folders))


def _keep_ctrl_c_working() -> None:
    """NVRTC puts Python's handler back with SA_RESTART, after which Ctrl-C no longer ends a wait."""
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)


def _read(program: Any, size_of: Callable[..., Any], fill: Callable[..., Any]) -> bytes:
    buffer = bytearray(size_of(program)[1])  # NVRTC writes into it, so it must not be a `bytes`
    fill(program, buffer)
    return bytes(buffer)


def _diagnose(log: str, names: Sequence[str]) -> KernelError:
    # NVRTC compiles the names as a file of their own, after the source. Its errors are echoes or a missing kernel.
    own, _, in_names = log.partition("__nv_name_map")
    own = re.sub(r"\n\d+ (?:catastrophic )?errors? detected.*", "", own, flags=re.DOTALL).strip()
    if in_names and "error" not in own:
        reason = re.search(r"error: (.*)", in_names)
        hint = f" ({reason[1]})" if reason else ""
        return KernelError("compile", f"the source has no single __global__ function named {names[0]}{hint}")
    place = _FIRST_ERROR.search(own) or _WAY_IN.search(own)
    return KernelError("compile", own, line=int(place[1]) if place else None)
