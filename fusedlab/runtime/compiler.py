"""CUDA C++ to PTX or a cubin, through NVRTC and the disk cache."""

import base64
import functools
import hashlib
import json
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cuda.bindings import nvrtc

from fusedlab.errors import KernelError
from fusedlab.runtime import cache, headers

MAIN_FILE = "kernel.cu"

# In a folder that does not exist, or NVRTC would find headers in the working directory, behind the cache's back.
_MAIN_PATH = f"/fusedlab-source/{MAIN_FILE}"
_MACRO_REDEFINED = 47  # CUB's headers define INFINITY and the like again, after the prelude
_CACHE_FORMAT = 1
_LOCATION = re.compile(r"(?:[^\s\"]*[/\\])?" + re.escape(MAIN_FILE) + r"\((\d+)\)")
# A wrong call of a toolkit function draws a note, with the lines indented under it, for each overload that it missed.
_NOTE_IN_TOOLKIT = re.compile(r"^.*[/\\]include[/\\].*\(\d+\): note .*\n(?:[ \t].*\n)*", re.MULTILINE)
_FIRST_ERROR = re.compile(r"^line (\d+): (?:catastrophic )?error", re.MULTILINE)
# An error inside a header, or past the end, is placed at the line of the source that led there.
_WAY_IN = re.compile(rf"line (\d+)(?:: note| of \S*{re.escape(MAIN_FILE)})")


@dataclass(frozen=True)
class Build:
    code: bytes  # PTX for a `compute_` target, a cubin for an `sm_` one
    symbols: tuple[str, ...]  # the mangled form of each name asked for
    log: str


def build(source: str, names: Sequence[str], target: str, debug: bool = False) -> Build:
    """Compiles `source` for a target such as "compute_80" or "sm_90a", instantiating the C++ expressions `names`."""
    included = headers.included_by(source)
    options = [f"-arch={target}", "-std=c++17", "-G" if debug else "-lineinfo", "-default-device"]
    options += [f"--pre-include={headers.PRELUDE}", f"--diag-suppress={_MACRO_REDEFINED}"]
    options += [f"-I{folder}" for folder in headers.toolkit_folders()]
    if target.startswith("sm_"):
        options.append("--ptxas-options=-v")

    recipe = json.dumps([_CACHE_FORMAT, _toolchain(), source, included, list(names), options])
    key = hashlib.sha256(recipe.encode()).hexdigest()
    if not headers.hides_an_include(source) and (stored := cache.load(key)):
        fields = json.loads(stored)
        return Build(base64.b64decode(fields["code"]), tuple(fields["symbols"]), fields["log"])
    built = _compile(source, included, names, options, cubin=target.startswith("sm_"))
    cache.store(key, json.dumps(asdict(built) | {"code": base64.b64encode(built.code).decode()}).encode())
    return built


@functools.cache
def version() -> str:
    """NVRTC's version, as "13.0"."""
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as missing:
        raise KernelError("compile", "NVRTC is missing: pip install 'cuda-toolkit[nvrtc]==13.0.*'") from missing
    return f"{major}.{minor}"


@functools.cache
def _toolchain() -> tuple[str, ...]:
    """Changes when the compiler or its headers do. NVRTC's own version omits the patch level, which its PTX states."""
    compiler = version()
    banner = _compile("", {}, [], [], cubin=False).code.decode()
    stamps = [str(folder.stat().st_mtime_ns) for folder in headers.toolkit_folders() if folder.is_dir()]
    return (compiler, *re.findall(r"V[\d.]+", banner), *stamps)


def _compile(source: str, included: Mapping[str, str], names: Sequence[str], options: list[str], cubin: bool) -> Build:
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
        if cubin:
            code = _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        else:
            code = _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        symbols = tuple(nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() for name in names)
        return Build(code, symbols, log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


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
