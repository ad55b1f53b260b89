"""The learner's copy of the lessons: solutions blanked, outputs cleared, and nobody's work ever overwritten."""

import contextlib
import itertools
import re
import sqlite3
import time
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from fusedlab import paths
from fusedlab.workbook import cells

_SOLVED_ONLY = "solved-only"  # the tag of a cell that no blank copy gets


def checked_folder(given: Path | None) -> Path:
    """By default `work/` in the clone, where git ignores it, or in the current folder if fusedlab came as a wheel."""
    folder = (given or (paths.CLONE or Path.cwd()) / "work").resolve()
    if folder == paths.NOTEBOOKS.resolve():
        raise FileExistsError(f"{folder} holds the solved lessons: name another folder")
    return folder


def lessons() -> list[Path]:
    return sorted(paths.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def find_lesson(words: str) -> Path:
    """The lesson that "4", "04", its file's name or a part of that name stands for."""
    wanted = Path(words).name.lower().removesuffix(".ipynb")
    if wanted.isdigit():
        found = [lesson for lesson in lessons() if lesson.name.startswith(f"{wanted:0>2}_")]
    else:
        found = [lesson for lesson in lessons() if lesson.stem == wanted]
        found = found or [lesson for lesson in lessons() if wanted and re.sub(r"[ -]", "_", wanted) in lesson.stem]
    if len(found) != 1:
        problem = "fits several lessons" if found else "is none of the lessons"
        raise LookupError(f"{words!r} {problem}: {', '.join(lesson.stem for lesson in found or lessons())}")
    return found[0]


def blank_copy(lesson: Path, install_cell: str | None = None) -> str:
    notebook = nbformat.read(lesson, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if _SOLVED_ONLY not in cell.metadata.get("tags", ())]
    if install_cell:
        notebook.cells.insert(0, nbformat.v4.new_code_cell(install_cell, id="install"))
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(source=cells.blank(cell.source), outputs=[], execution_count=None)
            cell.metadata.pop("execution", None)
    return f"{nbformat.writes(notebook)}\n"


def add_missing(folder: Path, install_cell: str | None = None) -> list[Path]:
    """Writes a blank copy of each lesson that `folder` lacks, and returns those."""
    folder.mkdir(parents=True, exist_ok=True)
    added = []
    for lesson in lessons():
        if not (copy := folder / lesson.name).exists():
            with contextlib.suppress(FileExistsError):  # another `lab` was quicker
                _create(copy, blank_copy(lesson, install_cell))
                added.append(copy)
    return added


def reset(lesson: Path, folder: Path) -> Path | None:
    """Makes the copy of `lesson` blank again. Returns where the old one was put, if there was one."""
    text, copy, backup = blank_copy(lesson), folder / lesson.name, None
    if copy.exists():
        (folder / "backups").mkdir(exist_ok=True)
        backup = unused_name(folder / "backups", lesson.stem, ".backup.ipynb")
        copy.rename(backup)
    folder.mkdir(parents=True, exist_ok=True)
    _create(copy, text)
    return backup


def unused_name(folder: Path, stem: str, suffix: str = "") -> Path:
    """A dated path in `folder` at which nothing lies."""
    dated = f"{stem}-{time.strftime('%Y-%m-%d-%H%M%S')}"
    candidates = (folder / f"{dated}{f'-{count}' if count > 1 else ''}{suffix}" for count in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def opens(copy: Path) -> bool:
    try:
        notebook = nbformat.convert(nbformat.reader.reads(copy.read_text(encoding="utf-8")), 4)
        return all(isinstance(cell.source, str) and cell.cell_type for cell in notebook.cells)
    except Exception:  # nbformat meets a damaged file with whichever error comes first
        return False


def _create(copy: Path, text: str) -> None:
    file = copy.open("x", encoding="utf-8", newline="\n")
    try:
        with file:
            file.write(text)
    except BaseException:
        copy.unlink()  # half a lesson would pass for the learner's work ever after
        raise
    # Jupyter strips the styles from what an unsigned notebook shows. That is no reason to go without the lesson.
    with contextlib.suppress(OSError, sqlite3.Error):
        notary = NotebookNotary()
        with contextlib.closing(notary.store):
            notary.sign(nbformat.reads(text, as_version=4))
