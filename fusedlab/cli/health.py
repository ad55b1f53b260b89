"""The checks behind `fusedlab doctor`. Each says what it found, or raises a `Fault` that holds the fix."""

import importlib
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable

REINSTALL = "delete .venv and run `python start.py` again. With conda or pip, make the environment anew"
OLDEST_DRIVER = 580  # the first that runs CUDA 13

_KERNEL = """
__global__ void twice(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2.0f * x[i];
}
"""


class Fault(Exception):
    def __init__(self, problem: str, fix: str = REINSTALL) -> None:
        super().__init__(problem)
        self.fix = fix


def install() -> str:
    for module in ("numpy", "torch", "cuda.bindings"):
        importlib.import_module(module)
    return f"Python {platform.python_version()}, torch {importlib.metadata.version('torch')}"


def compiler() -> str:
    from fusedlab.runtime import compiler

    # `mma.h` draws on several packages of headers, and nothing before the tensor-core lessons would miss them.
    compiler.build("#include <mma.h>\n", [], "compute_80")
    return f"NVRTC {compiler.version()}, with CUDA's headers"


def cache() -> str:
    from fusedlab.runtime import cache

    try:
        cache.folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache.folder()) as file:
            file.write(b"probe")
    except OSError as error:
        problem = f"cannot write to {cache.folder()} ({error.strerror}), so every kernel is compiled anew"
        raise Fault(problem, "set FUSEDLAB_CACHE to a folder that you can write to") from error
    return str(cache.folder())


def simulator() -> str:
    run_kernel("cpu")
    return "compiled and ran a kernel"


def gpu() -> str:
    import torch

    from fusedlab.runtime.gpu import OLDEST_CAPABILITY, card, obstacle

    if (reason := obstacle()) is None:
        try:
            run_kernel("cuda")
        except RuntimeError as error:
            raise Fault(str(error), "close other programs that use the GPU; then see `nvidia-smi`") from error
        return f"compiled and ran a kernel on the {torch.cuda.get_device_name()}"
    name, driver = installed_card() or (None, None)
    if driver is None and not torch.cuda.is_available():
        return "none found, so the lessons use the simulator"
    if torch.cuda.is_available() and card(0).capability < OLDEST_CAPABILITY:
        return f"{reason}, so the lessons use the simulator"
    if driver is None or int(driver.partition(".")[0]) < OLDEST_DRIVER:
        problem = f"the NVIDIA driver{f' ({driver})' if driver else ''} is too old for CUDA 13"
        raise Fault(problem, f"install driver {OLDEST_DRIVER} or later. Until then the lessons use the simulator")
    if torch.version.cuda is None:
        version = torch.__version__.partition("+")[0]
        pip = f"{sys.executable} -m pip install torch=={version}+cu130"
        index = "--extra-index-url https://download.pytorch.org/whl/cu130"
        raise Fault(f"there is a GPU ({name}), but this torch is built for the CPU alone", f"{pip} {index}")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        raise Fault(f"CUDA_VISIBLE_DEVICES={visible!r} hides the {name}", "unset CUDA_VISIBLE_DEVICES")
    raise Fault(f"there is a GPU ({name}), but {reason}", "restart the machine, as is needed after a driver update")


def workbook() -> str:
    from fusedlab.paths import NOTEBOOKS

    try:
        versions = [f"{name} {importlib.metadata.version(name)}" for name in ("jupyterlab", "ipykernel", "matplotlib")]
    except importlib.metadata.PackageNotFoundError as error:
        raise Fault(f"{error.name} is not installed", 'in a clone, run `pip install ".[workbook]"`') from error
    if not (lessons := list(NOTEBOOKS.glob("*.ipynb"))):
        raise Fault(f"there are no lessons in {NOTEBOOKS}", "clone or install fusedlab again")
    return f"{len(lessons)} lessons, {', '.join(versions)}"


def run_kernel(device: str) -> None:
    import torch

    from fusedlab.runtime.kernel import Kernel

    x = torch.arange(100.0, device=device)
    y = torch.zeros_like(x)
    Kernel(_KERNEL, "twice")[2, 64](x, y, len(x))
    if not torch.equal(y, 2 * x):
        raise Fault("a kernel ran, but its result is wrong")


def installed_card() -> tuple[str, str] | None:
    """The first GPU's name and driver version. The driver's own tool sees a card that torch cannot."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = listing.partition("\n")[0].strip().rpartition(", ")
    return (name, driver) if driver[:1].isdigit() else None


CHECKS: dict[str, Callable[[], str]] = {
    "Install": install,
    "Compiler": compiler,
    "Cache": cache,
    "Simulator": simulator,
    "GPU": gpu,
    "Workbook": workbook,
}
FOUNDATIONS = ("Install", "Compiler")
