"""What a time was measured on."""

import datetime
import importlib.metadata
import platform

import torch

from fusedlab.runtime import compiler


def describe() -> dict[str, str]:
    """The current GPU, the libraries' versions and the date."""
    from cuda.bindings import driver  # only now: a Mac has no such package

    cudnn, (_, cuda) = torch.backends.cudnn.version() or 0, driver.cuDriverGetVersion()
    try:
        own = importlib.metadata.version("fusedlab")
    except importlib.metadata.PackageNotFoundError:
        own = "checkout"
    return {
        "card": torch.cuda.get_device_name(),
        "driver_cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "nvrtc": compiler.version(),
        "torch": str(torch.__version__),
        "cudnn": f"{cudnn // 10000}.{cudnn // 100 % 100}",
        "python": platform.python_version(),
        "fusedlab": own,
        "date": datetime.date.today().isoformat(),
    }
