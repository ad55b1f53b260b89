"""CUDA C++ to PTX or a cubin, through the disk cache and whichever compiler this machine has."""

import base64
import functools
import hashlib
import importlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Protocol, cast

from fusedlab.errors import KernelError
from fusedlab.runtime import cache, headers
from fusedlab.runtime.build import Build

_VARIABLE = "FUSEDLAB_COMPILER"
_MODULES = {"nvrtc": "fusedlab.runtime.nvrtc", "clang": "fusedlab.runtime.clang.driver"}  # the better one first
_HOW_TO_GET = {
    "nvrtc": "NVRTC is missing: on Linux and Windows, installing fusedlab again brings it.",
    "clang": 'clang is missing: pip install "ziglang==0.17.*"',
}
_CACHE_FORMAT = 1


class _Compiler(Protocol):
    """What each compiler's module has."""

    def is_installed(self) -> bool: ...

    def version(self) -> str: ...

    def toolchain(self) -> tuple[str, ...]:
        """Changes when the compiler or its headers do."""

    def options_for(self, target: str, debug: bool) -> list[str]: ...

    def compile_source(
        self, source: str, included: Mapping[str, str], names: Sequence[str], options: list[str]
    ) -> Build: ...


def name() -> str:
    """The compiler in use, "nvrtc" or "clang": the one that $FUSEDLAB_COMPILER names, or else the first installed."""
    wanted = os.environ.get(_VARIABLE)
    if wanted and wanted not in _MODULES:
        raise KernelError("compile", f"{_VARIABLE} must be nvrtc or clang, or be unset, not {wanted!r}")
    for candidate in [wanted] if wanted else _MODULES:
        if is_installed(candidate):
            return candidate
    if wanted:
        raise KernelError("compile", f"{_VARIABLE} asks for {wanted}, but {_HOW_TO_GET[wanted]}")
    raise KernelError("compile", "\n".join(["fusedlab needs one of two compilers.", *_HOW_TO_GET.values()]))


def version() -> str:
    """The version of the compiler in use, as "13.0" or "22.1.8"."""
    return _module(name()).version()


def assembles() -> bool:
    """Whether the compiler in use can make a GPU's code. clang stops at PTX."""
    return name() == "nvrtc"


@functools.cache
def is_installed(compiler: str) -> bool:
    try:
        return _module(compiler).is_installed()
    except ImportError:
        return False


def build(source: str, names: Sequence[str], target: str, debug: bool = False) -> Build:
    """Compiles `source` for a target such as "compute_80" or "sm_90a", instantiating the C++ expressions `names`."""
    compiler = _module(name())
    included = headers.included_by(source)
    options = compiler.options_for(target, debug)
    recipe = json.dumps([_CACHE_FORMAT, compiler.toolchain(), source, included, list(names), options])
    key = hashlib.sha256(recipe.encode()).hexdigest()
    if not headers.reads_other_files(source, included) and (stored := cache.load(key)):
        fields = json.loads(stored)
        return Build(base64.b64decode(fields["code"]), tuple(fields["symbols"]), fields["log"])
    built = compiler.compile_source(source, included, names, options)
    cache.store(key, json.dumps(asdict(built) | {"code": base64.b64encode(built.code).decode()}).encode())
    return built


def _module(compiler: str) -> _Compiler:
    return cast(_Compiler, importlib.import_module(_MODULES[compiler]))
