"""Writes `grades.csv` and a feedback file for each learner."""

import csv
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusedlab import workbook
from fusedlab.workbook.copies import unused_name
from fusedlab.workbook.grading.answers import Work
from fusedlab.workbook.grading.marking import Mark
from fusedlab.workbook.grading.submissions import printable

GRADES = "grades.csv"
FEEDBACK = "feedback"


def write(out: Path, works: Mapping[str, Work], marks: Mapping[str, Mapping[str, Mark]]) -> Path | None:
    """Returns the folder to which earlier results were moved, if there were any: they may hold the teacher's edits."""
    earlier = _set_aside(out)
    (out / FEEDBACK).mkdir(parents=True)
    taken: set[str] = set()
    for learner, work in works.items():
        file = out / FEEDBACK / _file_name(learner, taken)
        file.write_text(printable(_feedback(learner, work.notes, marks[learner])), encoding="utf-8")

    names = [exercise.name for exercise in workbook.exercises()]
    # Excel needs the BOM to read UTF-8. The quotes keep a name whole where the separator is a semicolon.
    with (out / GRADES).open("x", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream).writerow(["learner", *names])
        rows = ([_as_text(learner), *(int(marks[learner][name].passed) for name in names)] for learner in works)
        csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return earlier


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


def _set_aside(out: Path) -> Path | None:
    if not (found := [path for path in (out / GRADES, out / FEEDBACK) if path.exists() or path.is_symlink()]):
        return None
    earlier = unused_name(out, "earlier")
    earlier.mkdir()
    for path in found:
        path.rename(earlier / path.name)
    return earlier


def _as_text(name: str) -> str:
    """A spreadsheet takes what begins with one of these signs for a formula, unless an apostrophe stands first."""
    name = printable(name)
    return f"'{name}" if re.match(r"\s|[=+\-@\uff1d\uff0b\uff0d\uff20]", name) else name


def _file_name(learner: str, taken: set[str]) -> str:
    """A name that Windows accepts, and that differs from those `taken` in more than case."""
    stem = re.sub(r'[<>:"/\\|?*\t\n]', "_", printable(learner)).encode()[:200].decode(errors="ignore")
    if re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", stem, re.IGNORECASE):
        stem = f"_{stem}"
    while stem.casefold() in taken:
        stem += "_"
    taken.add(stem.casefold())
    return f"{stem}.txt"
