"""Takes the answers out of a learner's notebooks. Only the text of `%%cuda` cells is used: no Python is run."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fusedlab.workbook import cells
from fusedlab.workbook.grading.submissions import Submission

MAX_VERSIONS = 5  # of one exercise, from different notebooks

_NAMED_MAGIC = re.compile(r"^[ \t]*+%%cuda[ \t]+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Answer:
    source: str
    file: str


@dataclass
class Work:
    """By exercise, the last answer in each notebook; and what the learner should know about their files."""

    answers: dict[str, list[Answer]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def collect(path: Path, exercises: Collection[str]) -> Work:
    submission = Submission(path)
    work = Work(notes=submission.notes)
    for file, content in submission.notebooks():
        try:
            texts = list(_cells(content))
        except ValueError as error:
            work.notes.append(f"{file} could not be read: {error}")
            continue
        parsed = (cells.parse(text) for is_code, text in texts if is_code)
        last = {cell.name: cell.source for cell in parsed if cell and cell.name}
        mentioned = {name for _, text in texts for name in _NAMED_MAGIC.findall(text) if name in exercises}
        for name in sorted(mentioned - last.keys()):
            work.notes.append(f"`%%cuda {name}` in {file} does not count: it must be the first line of a code cell")
        for name, source in last.items():
            if name not in exercises:
                work.notes.append(f"{file} has a cell `%%cuda {name[:80]}`, but no exercise has that name")
                continue
            versions = work.answers.setdefault(name, [])
            if any(version.source == source for version in versions):
                continue
            if len(versions) < MAX_VERSIONS:
                versions.append(Answer(source, file))
            else:
                work.notes.append(f"{name} in {file} was left out: the limit is {MAX_VERSIONS} versions of an answer")
    if not work.answers and not work.notes:
        work.notes.append("no notebook with a `%%cuda` answer was found")
    return work


def _cells(content: bytes) -> Iterator[tuple[bool, str]]:
    """Whether each cell holds code, and its text."""
    # Not through nbformat, which refuses a notebook for lost metadata that grading has no use for.
    if not content.strip():
        raise ValueError("it is empty")
    try:
        notebook = json.loads(content.decode(json.detect_encoding(content), errors="replace"), strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is damaged or no notebook ({error.msg}, line {error.lineno})") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply to be a notebook") from error
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise ValueError("it has no list of cells, as a notebook has")
    for cell in notebook["cells"]:
        if isinstance(cell, dict):
            source = cell.get("source")
            text = "".join(map(str, source)) if isinstance(source, list) else str(source)
            yield cell.get("cell_type") not in ("markdown", "raw"), text
