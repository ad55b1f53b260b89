"""Takes the answers out of a learner's notebooks. Only the text of `%%cuda` cells is used: no Python is run."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from fusedlab.workbook import cells
from fusedlab.workbook.grading.files import Unreadable
from fusedlab.workbook.grading.submissions import Allowance, Submission
from fusedlab.workbook.grading.text import brief

MAX_ANSWER_CHARACTERS = 100_000
MAX_VERSIONS = 5  # of one exercise, from different notebooks
MAX_LEARNER_VALUES = 2_000_000  # in the JSON of their notebooks, where each line of a cell or an output is one

_NAMED_MAGIC = re.compile(r"^[ \t]*+%%cuda[ \t]++(\w++)", re.MULTILINE)


@dataclass(frozen=True)
class Answer:
    source: str  # of one that is too long, just enough to show that
    file: str


@dataclass
class Work:
    """By exercise, the last answer in each notebook; and what the learner should know about their files."""

    answers: dict[str, list[Answer]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def collect(path: Path, exercises: Collection[str]) -> Work:
    submission = Submission(path)
    work = Work(notes=submission.notes)
    values = Allowance(MAX_LEARNER_VALUES, f"{MAX_LEARNER_VALUES:,} lines and other values: clear the outputs")
    for file, content in submission.notebooks():
        try:
            listed = _cells(content, values)
        except Unreadable as error:
            submission.note_unreadable(file, error)
            continue
        for name, source in _last_answers(listed, file, exercises, submission).items():
            versions = work.answers.setdefault(name, [])
            if any(version.source == source for version in versions):
                continue
            if len(versions) < MAX_VERSIONS:
                versions.append(Answer(source, file))
            else:
                submission.note(f"{name} in {file} was left out: the limit is {MAX_VERSIONS} versions of an answer")
    if not work.answers and not work.notes:
        submission.note("no notebook with a `%%cuda` answer was found")
    return work


def _last_answers(
    listed: list[object], file: str, exercises: Collection[str], submission: Submission
) -> dict[str, str]:
    last: dict[str, str] = {}
    mentioned: set[str] = set()
    for number, cell in enumerate(listed, start=1):
        if not isinstance(cell, dict) or (text := _text(cell.get("source", ""))) is None:
            submission.note(f"cell {number} of {file} could not be read: it is damaged, and holds no text")
        elif "%%cuda" in text:
            mentioned.update(name for name in _NAMED_MAGIC.findall(text, 0, MAX_ANSWER_CHARACTERS) if name in exercises)
            if cell.get("cell_type") not in ("markdown", "raw") and (cuda := cells.parse(text)) and cuda.name:
                last[cuda.name] = cuda.source[: MAX_ANSWER_CHARACTERS + 1]
    for name in sorted(mentioned - last.keys()):
        submission.note(f"`%%cuda {name}` in {file} does not count: it must be the first line of a code cell")
    for name in last:
        if name not in exercises:
            submission.note(f"{file} has a cell `%%cuda {brief(name)}`, but no exercise has that name")
    return {name: source for name, source in last.items() if name in exercises}


def _text(source: object) -> str | None:
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        return "".join(source)
    return source if isinstance(source, str) else None


def _cells(content: bytes, values: Allowance) -> list[object]:
    # Not through nbformat, which refuses a notebook for lost metadata that grading has no use for.
    text = content.decode(json.detect_encoding(content), errors="replace")
    if not text.strip():
        raise Unreadable("it is empty")
    values.take(_count_values(text))
    try:
        notebook = json.loads(text, strict=False, parse_int=float)  # Python refuses a long int, and we need none
    except json.JSONDecodeError as error:
        raise Unreadable(f"it is damaged or no notebook ({error.msg}, line {error.lineno})") from error
    except RecursionError as error:
        raise Unreadable("it is nested too deeply to be a notebook") from error
    if not isinstance(notebook, dict) or not isinstance(listed := notebook.get("cells"), list):
        raise Unreadable("it has no list of cells, as a notebook has")
    return listed


def _count_values(text: str) -> int:
    """Roughly, and at a small part of what it would cost to parse them."""
    text = text.replace("\\\\", "").replace('\\"', "")
    if (strings := text.count('"') // 2) > MAX_LEARNER_VALUES:
        return strings
    between_strings = "".join(text.split('"')[::2])
    return max(strings, sum(map(between_strings.count, ",[{")))
