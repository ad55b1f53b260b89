"""The child process in which NVRTC compiles: see pool.py. Its arguments are the libraries to load, NVRTC last.

It runs as a script and imports only the standard library, so that it starts in a few hundredths of a second.
"""

import ctypes
import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO, TypedDict

_NO_CRASH_DIALOG = 0x0002  # Windows' SEM_NOGPFAULTERRORBOX


class Request(TypedDict):
    source: bytes
    path: bytes
    headers: dict[bytes, bytes]  # each one's text, by its name
    names: list[bytes]
    options: list[bytes]
    shortcut: list[bytes]  # further options, which are dropped if the source does not compile with them


class Reply(TypedDict):
    failure: bytes  # the name of NVRTC's status, unless it succeeded
    log: bytes
    ptx: bytes  # there even if the assembler went on to refuse it
    cubin: bytes
    symbols: list[bytes]


def _answer(nvrtc: ctypes.CDLL, request: Request) -> Reply:
    reply = _compile(nvrtc, request, request["options"] + request["shortcut"])
    if request["shortcut"] and reply["failure"]:
        return _compile(nvrtc, request, request["options"])
    return reply


def _compile(nvrtc: ctypes.CDLL, request: Request, options: list[bytes]) -> Reply:
    program, headers = ctypes.c_void_p(), request["headers"]
    included = len(headers), _strings(*headers.values()), _strings(*headers)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), request["source"], request["path"], *included)
    for name in request["names"]:
        nvrtc.nvrtcAddNameExpression(program, name)
    status = nvrtc.nvrtcCompileProgram(program, len(options), _strings(*options))

    def output(kind: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{kind}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            nvrtc[f"nvrtcGet{kind}"](program, buffer)
        return buffer.raw

    def symbol(name: bytes) -> bytes:
        lowered = ctypes.c_char_p()
        nvrtc.nvrtcGetLoweredName(program, name, ctypes.byref(lowered))
        return lowered.value or b""

    reply = Reply(
        failure=nvrtc.nvrtcGetErrorString(status) if status else b"",
        log=output("ProgramLog").replace(b"\0", b""),
        ptx=output("PTX").rstrip(b"\0"),
        cubin=b"" if status else output("CUBIN"),
        symbols=[] if status else [symbol(name) for name in request["names"]],
    )
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return reply


def _strings(*values: bytes) -> Any:
    return (ctypes.c_char_p * len(values))(*values)


def _listen(pipe: BinaryIO, requests: "queue.SimpleQueue[Request]") -> None:
    """The pipe closes when the parent ends, however it does. ctypes frees the GIL, so this sees it during a compile."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves them off the standard streams, which NVRTC may print to and a source may `#include`."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    return pipes


def _crash_quietly() -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_CRASH_DIALOG)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _serve(libraries: list[str]) -> None:
    _crash_quietly()
    incoming, outgoing = _take_pipes()
    *_, nvrtc = map(ctypes.CDLL, libraries)
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    while True:
        pickle.dump(_answer(nvrtc, requests.get()), outgoing)
        outgoing.flush()


if __name__ == "__main__":
    try:
        _serve(sys.argv[1:])
    finally:  # on Windows, ctypes turns a crash into an exception
        os._exit(1)
