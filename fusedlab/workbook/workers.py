"""Worker processes for the timer and the grader, so that a job that hangs, crashes or eats memory costs only itself.

A worker stays warm between jobs. The compiler may be a child of it, so it is measured and killed with its children.
It is a plain subprocess, since `multiprocessing` would run the user's main script again.
"""

import faulthandler
import itertools
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from fusedlab import paths

GIGABYTE = 2**30
_POLL_SECONDS = 0.2  # Ctrl-C does not end a wait on Windows, so this bounds that delay too
_SEARCH_SECONDS = 0.8  # between searches for further children, each of which reads every process of the machine
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# glibc would give a freed array's pages back at once, and the simulator would fault them in again for the next.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(64 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_Reply = tuple[bool, Any]  # whether the call returned, and its value or what went wrong


class WorkerError(RuntimeError):
    """The call raised, passed a limit, or took its process down."""


class StartupError(WorkerError, ChildProcessError):
    """No job is to blame, so this ends `run_all`."""


class OutOfTime(WorkerError):
    """The call used up its processor time, as it would again."""


@dataclass(frozen=True)
class Limits:
    seconds: float  # by the clock
    processor_seconds: float = math.inf
    memory_bytes: float = math.inf


_STARTUP = Limits(600)  # many workers may be importing torch at once


class Worker:
    """Starts its process when it is first called, and again after any failure or interrupt."""

    def __init__(self, setup: Callable[[], object] = os.getpid) -> None:
        self._setup = setup  # a new process's first job, which counts against no call's limits
        self._process: _Process | None = None
        self.cancelled = False  # another thread sets this to end a call

    def call(self, function: Callable[..., _Result], *arguments: Any, limits: Limits) -> _Result:
        """`function`, its arguments and its result must pickle."""
        job = pickle.dumps((function, arguments))
        try:
            if self._process is None or self._process.popen.poll() is not None:
                self._start()
            result: _Result = self._run(job, limits)
        except BaseException:
            self.stop()
            raise
        return result

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()

    def _start(self) -> None:
        self.stop()
        self._process = _Process()
        try:
            self._run(pickle.dumps((self._setup, ())), _STARTUP)
        except WorkerError as error:
            raise StartupError(f"a worker process did not start ({error}): run `{paths.command('doctor')}`") from None

    def _run(self, job: bytes, limits: Limits) -> Any:
        process = self._process
        assert process is not None
        started, (used_before, _) = time.monotonic(), process.usage()
        process.send(job, limits.seconds)
        while not self.cancelled:
            with suppress(queue.Empty):
                returned, value = process.replies.get(timeout=_POLL_SECONDS)
                if not returned:
                    raise WorkerError(value)
                return value
            used, memory = process.usage()
            if used - used_before > limits.processor_seconds:
                raise OutOfTime(f"it was stopped after {limits.processor_seconds:g} seconds of processor time")
            if time.monotonic() - started > limits.seconds:
                raise WorkerError(f"it was stopped after {limits.seconds:g} seconds by the clock")
            if memory > limits.memory_bytes:
                raise WorkerError(f"it took more than {limits.memory_bytes / GIGABYTE:g} GB of memory")
        raise WorkerError("it was cancelled")


def run_all(
    function: Callable[[_Job], _Result], jobs: Iterable[_Job], workers: Sequence[Worker], limits: Limits
) -> Generator[tuple[_Job, _Result | WorkerError], None, None]:
    """Yields each job with its result, as they finish. Only a few jobs are taken ahead, so there may be any number.

    The workers stay warm at the end. An error, or leaving early, stops them for good.
    """
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()  # so that a warm one is taken first
    finished: queue.Queue[Future[tuple[_Job, _Result | WorkerError]]] = queue.Queue()
    for worker in workers:
        idle.put(worker)

    def run(job: _Job) -> tuple[_Job, _Result | WorkerError]:
        worker = idle.get()
        try:
            return job, worker.call(function, job, limits=limits)
        except StartupError:
            raise
        except WorkerError as error:
            return job, error
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    waiting, running = iter(jobs), 0
    try:
        while True:
            for job in itertools.islice(waiting, 2 * len(workers) - running):
                threads.submit(run, job).add_done_callback(finished.put)
                running += 1
            if not running:
                break
            with suppress(queue.Empty):
                yield finished.get(timeout=_POLL_SECONDS).result()
                running -= 1
    except BaseException:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.cancelled = True
        threads.shutdown()
        for worker in workers:
            worker.stop()
        raise
    threads.shutdown()


class _Process:
    def __init__(self) -> None:
        command = [sys.executable, "-c", _BOOT, *(entry or str(Path.cwd()) for entry in sys.path)]
        self.popen = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=_MALLOC | os.environ
        )
        self.replies: queue.Queue[_Reply] = queue.Queue()
        self._root = psutil.Process(self.popen.pid)
        self._children: list[psutil.Process] = []  # as last seen: nothing leads to them once the worker has crashed
        self._next_search = 0.0
        # A thread, since Windows cannot wait on a pipe with a time limit.
        threading.Thread(target=self._read_replies, daemon=True).start()

    def send(self, job: bytes, seconds: float) -> None:
        assert self.popen.stdin is not None
        with suppress(OSError):  # if it has just died, the reply says so
            pickle.dump((job, seconds), self.popen.stdin)
            self.popen.stdin.flush()

    def usage(self) -> tuple[float, int]:
        """Seconds of processor time and bytes of memory, with those of its children."""
        seconds, memory = 0.0, 0
        if time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + _SEARCH_SECONDS * bool(self._children)
            with suppress(psutil.Error):
                self._children = self._root.children(recursive=True)
        for process in (self._root, *self._children):
            with suppress(psutil.Error):
                times = process.cpu_times()
                seconds += times.user + times.system + times.children_user + times.children_system
                memory += process.memory_info().rss
        return seconds, memory

    def kill(self) -> None:
        _kill([self._root, *self._children])
        self.popen.wait()
        assert self.popen.stdin is not None
        with suppress(OSError):
            self.popen.stdin.close()

    def _read_replies(self) -> None:
        assert self.popen.stdout is not None
        with self.popen.stdout as pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.replies.put(pickle.load(pipe))
        self.replies.put((False, "its process crashed, or ran out of memory"))


def _kill(processes: Iterable[psutil.Process]) -> None:
    """Kills each with all its descendants."""
    for process in processes:
        children = []
        with suppress(psutil.Error):
            process.suspend()  # or it could start another that we miss
            children = process.children()
        with suppress(psutil.Error):
            process.kill()
        _kill(children)


def serve() -> None:
    """The worker's main loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)  # a compiler must not read the jobs
    os.dup2(null, 1)  # a kernel's printf must not land among the replies
    jobs: queue.Queue[tuple[bytes, float]] = queue.Queue()
    # No daemon: if the parent dies, this loop ends on a broken pipe, and the thread must still kill the children.
    threading.Thread(target=_read_jobs, args=(requests, jobs)).start()
    while True:
        job, seconds = jobs.get()
        # Should the parent die, `_read_jobs` needs the GIL to exit, and a job may never release it. This does not.
        faulthandler.dump_traceback_later(seconds + 5, exit=True)
        try:
            function, arguments = pickle.loads(job)
            reply = pickle.dumps((True, function(*arguments)))
        except BaseException as error:
            reply = pickle.dumps((False, f"{type(error).__name__}: {error}"))
        faulthandler.cancel_dump_traceback_later()
        replies.write(reply)
        replies.flush()


def _read_jobs(pipe: IO[bytes], jobs: queue.Queue[tuple[bytes, float]]) -> None:
    """Exits when the parent does, even in the middle of an endless kernel or compilation."""
    try:
        while True:
            jobs.put(pickle.load(pipe))
    finally:
        _kill(psutil.Process().children())
        os._exit(0)
