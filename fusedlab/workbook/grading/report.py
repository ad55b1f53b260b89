"""Writes `grades.csv` and a feedback file for each learner."""

import csv
import itertools
import os
import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusedlab import workbook
from fusedlab.workbook.copies import unused_name
from fusedlab.workbook.grading.answers import Work
from fusedlab.workbook.grading.marking import Mark
from fusedlab.workbook.grading.text import one_line, printable

GRADES = "grades.csv"
FEEDBACK = "feedback"
MAX_STEM_BYTES = 100  # Windows allows a whole path 260 characters

_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)", re.IGNORECASE)  # on Windows


def make_room(out: Path) -> tuple[Path, Path | None]:
    """The folder to write to, and the one to which earlier results were moved: they may hold the teacher's edits."""
    if not (found := [path for path in (out / GRADES, out / FEEDBACK) if os.path.lexists(path)]):
        return out, None
    earlier = unused_name(out, "earlier")
    earlier.mkdir()
    try:
        for path in found:
            path.rename(earlier / path.name)
    except PermissionError:  # Windows moves nothing that is open, as grades.csv may well be in Excel
        for path in list(earlier.iterdir()):
            path.rename(out / path.name)
        earlier.rmdir()
        return unused_name(out, "results"), None
    return out, earlier


def write(out: Path, works: Mapping[str, Work], marks: Mapping[str, Mapping[str, Mark]]) -> None:
    (out / FEEDBACK).mkdir(parents=True)
    names = [exercise.name for exercise in workbook.exercises()]
    # Excel needs the BOM to read UTF-8. The quotes keep a name whole where the separator is a semicolon.
    with (out / GRADES).open("x", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream).writerow(["learner", *names])
        rows = ([_as_text(learner), *(int(marks[learner][name].passed) for name in names)] for learner in works)
        csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)

    taken: set[str] = set()
    for learner, work in works.items():
        with (out / FEEDBACK / _file_name(learner, taken)).open("x", encoding="utf-8") as stream:
            stream.write(printable(_feedback(one_line(learner), work.notes, marks[learner])))


def score(marks: Mapping[str, Mark]) -> str:
    return f"{sum(mark.passed for mark in marks.values())} of {len(marks)} passed"


def _feedback(learner: str, notes: Sequence[str], marks: Mapping[str, Mark]) -> str:
    parts = [f"{learner}: {score(marks)}"]
    if notes:
        parts.append("\n".join(["About the files handed in:", *(f"- {note}" for note in notes)]))
    for name, mark in marks.items():
        state = "passed" if mark.passed else "FAILED" if mark.attempted else "not done"
        heading = f"Lesson {workbook.exercise(name).lesson}, {name}: {state}{f' ({mark.file})' if mark.file else ''}"
        parts.append(f"{heading}\n{textwrap.indent(mark.cause, '    ')}".rstrip())
    return "\n\n".join(parts) + "\n"


def _as_text(name: str) -> str:
    """A spreadsheet takes what begins with one of these signs for a formula, unless an apostrophe stands first."""
    name = one_line(name)
    return f"'{name}" if re.match(r"\s|[=+\-@\uff1d\uff0b\uff0d\uff20]", name) else name


def _file_name(learner: str, taken: set[str]) -> str:
    """A name that every system accepts, and that no disk takes for one of those `taken`."""
    # macOS refuses a character that Unicode has not assigned.
    allowed = ("_" if c in '<>:"/\\|?*' or unicodedata.category(c) == "Cn" else c for c in one_line(learner))
    stem = "".join(allowed).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
    if _DEVICE.match(stem):
        stem = f"_{stem}"
    names = (f"{stem} ({count}).txt" if count > 1 else f"{stem}.txt" for count in itertools.count(1))
    name = next(name for name in names if _folded(name) not in taken)
    taken.add(_folded(name))
    return name


def _folded(name: str) -> str:
    """Disks may ignore case, how an accent is composed, and invisible characters."""
    visible = "".join(c for c in unicodedata.normalize("NFKD", name) if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFKD", visible.upper().casefold())
