"""Fills wheels/, from which start.py installs with no network. Any system can fill it for any other."""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / "wheels"
PYTHONS = ("3.11", "3.12", "3.13", "3.14")


class System(NamedTuple):
    target: str  # as uv names it
    tags: list[str]  # of the wheels that it can install


def linux(machine: str) -> System:
    # Given one glibc, pip does not take the older ones' wheels by itself.
    names = [*(f"manylinux_2_{minor}" for minor in range(28, 4, -1)), "manylinux2014"]
    return System(f"{machine}-manylinux_2_28", [f"{name}_{machine}" for name in names])


SYSTEMS = {
    "linux": linux("x86_64"),
    "linux-arm": linux("aarch64"),
    "macos": System("aarch64-apple-darwin", ["macosx_14_0_arm64"]),
    "windows": System("x86_64-pc-windows-msvc", ["win_amd64"]),
}


def run(python: Path, *words: str, given: str = "") -> None:
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    subprocess.run([python, "-m", *words], input=given, text=True, cwd=ROOT, env=environment, check=True)


def fill(python: Path, system: System, version: str, torch_index: str | None) -> None:
    """`pip download --platform` reads markers for the host. So uv says what the system needs, and pip only fetches."""
    download = ["pip", "download", "--no-deps", "--only-binary", ":all:", "--dest", WHEELS.name]
    download += ["--python-version", version, *(f"--platform={tag}" for tag in system.tags)]
    WHEELS.mkdir(exist_ok=True)
    if torch_index:  # such a build has a local version, as 2.13.0+cpu, which both tools prefer once it is there
        run(python, *download, "--constraint", "constraints.txt", "--index-url", torch_index, "torch")

    backend = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["build-system"]["requires"]
    with tempfile.TemporaryDirectory() as folder:
        listing = str(Path(folder) / "requirements.txt")
        resolve = ["uv", "pip", "compile", "pyproject.toml", "-", "--extra", "test", "--constraint", "constraints.txt"]
        resolve += ["--python-platform", system.target, "--python-version", version, "--python", str(python)]
        resolve += ["--only-binary", ":all:", "--find-links", WHEELS.name, "--quiet", "--no-header", "-o", listing]
        run(python, *resolve, given="\n".join([*backend, "editables"]))  # hatchling asks for that as it builds
        run(python, *download, "--find-links", WHEELS.name, "--requirement", listing)


def make_tools(folder: Path) -> Path:
    """The Python of a new environment with pip and uv."""
    venv.create(folder, symlinks=os.name != "nt", with_pip=True)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(python, "pip", "install", "--quiet", "--constraint", "constraints.txt", "uv")
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="+", choices=SYSTEMS)
    parser.add_argument("--python", nargs="+", choices=PYTHONS, default=PYTHONS, help="default: all four")
    parser.add_argument("--torch-index", metavar="URL", help="take PyTorch from this index, such as its CPU-only one")
    options = parser.parse_args()
    if not options.torch_index and any(name.startswith("linux") for name in options.systems):
        print("For Linux, PyTorch comes with 3 GB of CUDA libraries, unless --torch-index names a CPU-only build.")
    try:
        with tempfile.TemporaryDirectory() as folder:
            python = make_tools(Path(folder))
            for name in options.systems:
                for version in options.python:
                    print(f"Fetching for {name} and Python {version}", flush=True)
                    fill(python, SYSTEMS[name], version, options.torch_index)
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        sys.exit(f"Stopped before {WHEELS} was complete. What it holds is not fetched again.")
    sizes = [wheel.stat().st_size for wheel in WHEELS.glob("*.whl")]
    print(f"{WHEELS} holds {len(sizes)} wheels, {sum(sizes) / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
