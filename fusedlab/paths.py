"""Where the kernels and the lessons are: inside an installed wheel, or beside the package in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_DATA = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

KERNELS = _DATA / "kernels"
NOTEBOOKS = _DATA / "notebooks"
CLONE = _DATA if (_DATA / "start.py").is_file() else None
