"""Sets fusedlab up in .venv, then runs it.

python start.py              opens the lessons in JupyterLab
python start.py test [...]   runs the tests and the lessons; further words go to pytest
python start.py ...          any other words go to the fusedlab command: try --help
"""

from __future__ import annotations

import csv
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
STAMP = VENV / "fusedlab.stamp"


def check_machine() -> None:
    if sys.platform not in ("linux", "win32"):
        sys.exit("fusedlab needs NVIDIA's compiler, NVRTC, which exists for Linux and Windows but not for macOS.")
    if not (3, 11) <= sys.version_info[:2] <= (3, 14) or sys.maxsize < 2**32:
        sys.exit(f"fusedlab needs a 64-bit Python from 3.11 to 3.14, and this is {sys.version.split()[0]}.")


def requirements() -> str:
    """A digest of all that decides what is installed. The path counts, since the install points at it."""
    import tomllib  # only now: an older Python must get as far as check_machine

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    pins = (ROOT / "constraints.txt").read_text(encoding="utf-8")
    return hashlib.sha256(repr((ROOT, settings["project"], settings["tool"]["hatch"], pins)).encode()).hexdigest()


def can_import(module: str) -> bool:
    return PYTHON.exists() and subprocess.run([PYTHON, "-c", f"import {module}"], capture_output=True).returncode == 0


def forget_unfinished_packages() -> None:
    """pip takes a package for installed once its metadata is there, even if pip was killed before the rest was."""
    for metadata in VENV.glob("[Ll]ib/**/site-packages/*.dist-info"):
        try:
            rows = csv.reader((metadata / "RECORD").read_text(encoding="utf-8").splitlines())
            files = [metadata / "INSTALLER"] + [metadata.parent / row[0] for row in rows if row[1]]
            finished = all(file.exists() for file in files)
        except (OSError, IndexError):
            finished = False
        if not finished:
            shutil.rmtree(metadata)


def install() -> None:
    wanted = requirements()
    if PYTHON.exists() and STAMP.is_file() and STAMP.read_text() == wanted:
        return
    STAMP.unlink(missing_ok=True)
    if not can_import("pip._internal.cli.main"):
        print(f"Making {VENV}", flush=True)
        try:
            venv.create(VENV, clear=True, symlinks=os.name != "nt", with_pip=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Could not make {VENV}: {error}\nOn Debian and Ubuntu, install the package python3-venv.")
    forget_unfinished_packages()
    if not can_import("torch"):
        print("Installing PyTorch and the rest. On Linux that can be a download of 3 GB, and 6 GB on disk.", flush=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--constraint", "constraints.txt", "--editable", ".[test]"]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The install failed, for the reason above. Run this command again, and it carries on.")
    STAMP.write_text(wanted)


def command(words: list[str]) -> list[str]:
    if words[:1] != ["test"]:
        return [str(PYTHON), "-P", "-m", "fusedlab", *(words or ["lab"])]
    workers = min(max(os.cpu_count() or 2, 2), 8)
    # With `loadscope`, the cells of a notebook stay on one worker.
    options = ["--nbval", "-n", str(workers), "--dist", "loadscope", "-o", "testpaths=tests notebooks"]
    return [str(PYTHON), "-m", "pytest", *options, *words[1:]]


def main(words: list[str]) -> None:
    check_machine()
    try:
        install()
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run this command again, and the install carries on.")
    os.environ["PATH"] = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', '')}"
    if words[:1] == ["test"]:
        os.chdir(ROOT)
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores
    if os.name == "nt":  # its exec would give the terminal back while the command still runs
        sys.exit(subprocess.call(command(words)))
    os.execv(PYTHON, command(words))


if __name__ == "__main__":
    main(sys.argv[1:])
