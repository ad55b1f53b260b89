"""Finds and runs NVIDIA's tools."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def find(name: str) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    if found := shutil.which(name) or shutil.which(name, path=toolkit):
        return found
    raise FileNotFoundError(f"{name} is neither on the PATH nor in {toolkit}")


def run(command: list[str], seconds: float) -> str:
    """All that the command prints. When its time is up it is killed, together with the program that it runs."""
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | {"LC_ALL": "C"},  # ncu writes numbers as the locale does
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            return process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired as late:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
            return f"{(late.output or b'').decode(errors='replace')}\nKilled after {seconds:.0f} s."


def version(name: str) -> str:
    lines = run([find(name), "--version"], 10).strip().splitlines()
    return lines[-1] if lines else "unknown"


def print_table(header: list[str], rows: list[list[object]]) -> None:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *rest in cells:
        print(name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)))
