"""Runs the clang that the `ziglang` wheel holds."""

import functools
import hashlib
import importlib.util
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusedlab.errors import KernelError
from fusedlab.runtime import headers
from fusedlab.runtime.build import MAIN_FILE, Build
from fusedlab.runtime.clang import alignment, intermediate, messages, ptx, variables, workspace

_SECONDS = 120  # for one run of clang. The final kernels take about one
_DEBUG = "-O0"
_INTERMEDIATE, _OUTPUT = "kernel.ll", "kernel.ptx"
_FIRST_FILES = ["-o", _INTERMEDIATE, "-x", "cuda", MAIN_FILE]
_SECOND_FILES = ["-o", _OUTPUT, "-x", "ir", _INTERMEDIATE]

# These go to clang's front end, `-cc1`. Its driver would add the host's types, headers, CUDA and environment to them.
_LANGUAGE = [
    "-std=c++17",
    "-fcuda-is-device",
    "-fgnuc-version=4.2.1",
    "-fno-threadsafe-statics",
    "-ffp-contract=fast",
    "-fno-spell-checking",  # it takes a guess at an unknown name, and goes on to complain of the guess
    "-new-struct-path-tbaa",  # notes the type of each copy, for `alignment`
    *("-nostdsysteminc", "-nobuiltininc", "-isystem", workspace.SYSTEM_FOLDER),
    *("-include", "fusedlab/builtins.h", "-include", headers.PRELUDE, "-include", "fusedlab/default_device.h"),
]
# A fault must reach the simulator to be diagnosed, so clang may not reason that it cannot happen.
_KEEP_FAULTS = [
    "-fno-finite-loops",
    "-fno-strict-return",
    "-fno-delete-null-pointer-checks",
    "-no-enable-noundef-analysis",
]
# The first run only translates. For a debug build it also inlines our headers' functions, so that `variables` sees
# theirs in place: that pass is the only one that cannot be skipped. At -O0 there would be no notes on types.
_NO_PASSES = ["-disable-llvm-passes"]
_ONLY_INLINING = [
    "-O1",
    "-disable-lifetime-markers",
    "-mllvm",
    "-opt-bisect-limit=0",
    "-mllvm",
    "-opt-bisect-verbose=false",
]
# NVRTC inlines and unrolls more than clang would. An array stays in memory unless that is done to all its uses.
_GENERATION = ["-ffp-contract=fast", "-mllvm", "-inline-threshold=5000", "-mllvm", "-unroll-threshold=1500", "-w"]
# What NVRTC warns of, and what it lets pass.
_WARNINGS = [
    *("-Wuninitialized", "-Wunused-variable", "-Wunused-but-set-variable"),
    *("-Wno-error=c++11-narrowing", "-Wno-error=parentheses", "-Wno-error=register"),
    *("-Wno-shift-op-parentheses", "-Wno-macro-redefined"),
    *("-ferror-limit", "20"),
]
_MESSAGES = ["-fno-show-column", "-fno-diagnostics-show-line-numbers", "-fno-diagnostics-show-option"]


def is_installed() -> bool:
    return _program() is not None


@functools.cache
def version() -> str:
    return re.findall(r"version ([\d.]+)", _run(["-version"]).stdout)[0]


@functools.cache
def toolchain() -> tuple[str, ...]:
    """Covers this package too, since its code rewrites what clang gives."""
    program = Path(_program() or "").stat()
    own = [
        *workspace.system_headers().values(),
        *(p.read_text("utf-8") for p in sorted(Path(__file__).parent.glob("*.py"))),
    ]
    return "clang", f"{program.st_size} {program.st_mtime_ns}", hashlib.sha256("\0".join(own).encode()).hexdigest()


def options_for(target: str, debug: bool) -> list[str]:
    if not target.startswith("compute_"):
        lacks = "clang makes PTX for the simulator, and has no assembler to make a GPU's code or count its registers"
        raise KernelError("unsupported", f"{lacks}. That needs NVRTC, on Linux or Windows.")
    machine = ["-triple", "nvptx64-nvidia-cuda", "-target-cpu", target.replace("compute_", "sm_")]
    return [*machine, "-target-feature", "+ptx88", "-debug-info-kind=line-directives-only", _DEBUG if debug else "-O3"]


def compile_source(source: str, included: Mapping[str, str], names: Sequence[str], options: list[str]) -> Build:
    """clang runs twice, from C++ to LLVM's intermediate code and from that to PTX, and each result is rewritten."""
    debug = _DEBUG in options
    with workspace.holding(source + ptx.naming(names), included) as (folder, real_names):
        passes = _ONLY_INLINING if debug else _NO_PASSES
        read = _run([*options, *_LANGUAGE, *_KEEP_FAULTS, *_WARNINGS, *passes, "-emit-llvm", *_FIRST_FILES], folder)
        log = messages.tidied(read.stdout, real_names)
        if read.returncode:
            if names and messages.blames_the_names(log):
                compile_source(source, included, [], options)  # a source that is cut short garbles the names after it
            raise messages.diagnose(log, names, read.returncode)

        (folder / _INTERMEDIATE).write_bytes(_rewritten(_read(folder / _INTERMEDIATE), debug).encode())
        written = _run([*options, *_GENERATION, "-S", *_SECOND_FILES], folder)
        if written.returncode:
            raise messages.diagnose(messages.tidied(written.stdout, real_names), names, written.returncode)
        text = _read(folder / _OUTPUT)

    symbols = ptx.symbols(text, len(names))
    if names and not ptx.has_kernel(text, symbols[0]):
        raise messages.no_such_kernel(names[0])
    return Build(ptx.in_nvrtc_form(text, real_names, debug).encode(), symbols, log)


def _rewritten(module: str, debug: bool) -> str:
    module = alignment.by_type(module)
    if debug:
        return variables.separated(module)
    return intermediate.hide_device_functions(intermediate.keep_loads_apart(module))


@functools.cache
def _program() -> str | None:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    program = Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    return str(program) if program.is_file() else None


def _run(arguments: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """`subprocess.run` kills clang when the time is up, and on Ctrl-C."""
    try:
        return subprocess.run(
            [_program() or "zig", "-cc1", *_MESSAGES, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        cause = "Usually a template, a macro or an unrolled loop grows without end."
        raise KernelError("compile", f"clang was stopped after {_SECONDS} s. {cause}") from None
    except OSError as error:
        raise KernelError("compile", f"clang did not start: {error}") from error


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
