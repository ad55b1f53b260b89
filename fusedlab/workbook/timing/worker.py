"""A second Python process that stays warm. A fault on a GPU ruins its process for good, and a hang blocks it."""

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, TypeVar

_STARTUP_SECONDS = 120
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from fusedlab.workbook.timing.worker import serve; serve()"

_T = TypeVar("_T")
_Reply = tuple[bool, Any]  # whether the call returned, and its value or what went wrong


class WorkerError(RuntimeError):
    """The call raised, ran out of time, or took its process down."""


class Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: queue.Queue[_Reply] = queue.Queue()
        atexit.register(self.stop)

    def call(self, function: Callable[..., _T], *arguments: Any, seconds: float = 60) -> _T:
        """Calls a module's function there. After any failure or an interrupt, the next call gets a new process."""
        job = pickle.dumps((function, arguments))
        try:
            pipe = self._started().stdin
            assert pipe is not None
            with contextlib.suppress(OSError):  # if it has just died, the reply says so
                pickle.dump(job, pipe)
                pipe.flush()
            result: _T = self._reply(seconds)
        except BaseException:
            self.stop()
            raise
        return result

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            assert process.stdin is not None
            with contextlib.suppress(OSError):
                process.stdin.close()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            command = [sys.executable, "-c", _BOOT, *sys.path]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            self._replies = queue.Queue()
            # A thread, since Windows cannot wait on a pipe with a time limit.
            threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
            self._reply(_STARTUP_SECONDS)
        return self._process

    def _reply(self, seconds: float) -> Any:
        try:
            returned, value = self._replies.get(timeout=seconds)
        except queue.Empty:
            raise WorkerError(f"it was stopped after {seconds:g} s") from None
        if not returned:
            raise WorkerError(value)
        return value


def _forward(pipe: IO[bytes], replies: queue.Queue[_Reply]) -> None:
    with pipe, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))
    replies.put((False, "the process that ran it died"))


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a kernel's printf must not land among the replies
    jobs: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_take_jobs, args=(os.fdopen(os.dup(0), "rb"), jobs), daemon=True).start()
    reply: _Reply = (True, None)
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            function, arguments = pickle.loads(jobs.get())
            reply = (True, function(*arguments))
        except Exception as error:
            reply = (False, f"{type(error).__name__}: {error}")


def _take_jobs(pipe: IO[bytes], jobs: queue.Queue[bytes]) -> None:
    """Leaves when the notebook does, even in the middle of an endless kernel."""
    try:
        while True:
            jobs.put(pickle.load(pipe))
    finally:
        os._exit(0)
