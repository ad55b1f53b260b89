"""Runs jobs in warm processes, so that a job that hangs, crashes or eats the memory costs only itself."""

import contextlib
import faulthandler
import multiprocessing
import os
import queue
import signal
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

MAX_MEMORY_BYTES = 4 * 2**30  # for each worker; Linux alone enforces it

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job that took its worker with it."""

    cause: str


def run_all(
    prepare: Callable[[], Callable[[_Job], _Result]], jobs: Sequence[_Job], processes: int, seconds: float
) -> Generator[tuple[_Job, _Result | Lost], None, None]:
    """Yields each job with its result, as they finish. `prepare` runs once in each worker, off the clock."""
    idle: queue.SimpleQueue[_Worker[_Job, _Result]] = queue.SimpleQueue()

    def run(job: _Job) -> tuple[_Job, _Result | Lost]:
        worker = idle.get()
        try:
            return job, worker.run(job, seconds)
        finally:
            idle.put(worker)

    with tempfile.TemporaryDirectory() as empty_folder, ThreadPoolExecutor(processes) as threads:
        workers = [_Worker(prepare, empty_folder) for _ in range(processes)]
        for worker in workers:
            idle.put(worker)
        try:
            pending = {threads.submit(run, job) for job in jobs}
            while pending:
                # Ctrl-C does not end a wait on Windows, nor anywhere once NVRTC has run, so each wait is short.
                done, pending = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.stop()


class _Worker(Generic[_Job, _Result]):
    def __init__(self, prepare: Callable[[], Callable[[_Job], _Result]], folder: str) -> None:
        self._prepare = prepare
        self._folder = folder
        self._process: BaseProcess | None = None

    def run(self, job: _Job, seconds: float) -> _Result | Lost:
        if self._process is None:
            self._start()
        try:
            self._pipe.send((job, seconds))
            if self._pipe.poll(seconds):
                result: _Result = self._pipe.recv()
                return result
            cause = f"it was stopped after {seconds:g} seconds"
        except (EOFError, OSError):
            cause = "it ran out of memory, or crashed the compiler"
        self.stop()
        return Lost(cause)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # torch's threads do not survive a fork
        self._pipe, far_end = context.Pipe()
        process = context.Process(target=_serve, args=(self._prepare, far_end, self._folder), daemon=True)
        process.start()
        self._process = process
        far_end.close()
        try:
            self._pipe.recv()
        except (EOFError, OSError):
            raise ChildProcessError("a grading process did not start: run `fusedlab doctor`") from None


def _serve(prepare: Callable[[], Callable[[Any], Any]], pipe: Any, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    os.chdir(folder)  # the compiler looks for a quoted header in the current folder first
    work = prepare()
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # a lower limit is already set
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A kernel's printf and a dying compiler's last words must not reach the teacher's terminal.
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    pipe.send(None)
    with contextlib.suppress(EOFError):
        while True:
            job, seconds = pipe.recv()
            # If the parent is killed, nothing else would stop a compiler that runs away.
            faulthandler.dump_traceback_later(seconds + 5, exit=True)
            result = work(job)
            faulthandler.cancel_dump_traceback_later()
            pipe.send(result)
