"""Finds the learners, and each one's notebooks, within limits that bound the time and memory which that takes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fusedlab.workbook.grading import files
from fusedlab.workbook.grading.files import File, Unreadable
from fusedlab.workbook.grading.text import brief

MEGABYTE = 2**20
MAX_NOTEBOOK_BYTES = 32 * MEGABYTE
MAX_ZIP_BYTES = 256 * MEGABYTE
MAX_ZIP_DEPTH = 2  # course sites wrap what was uploaded in a zip of their own
MAX_LEARNER_FILES = 200  # notebooks and zips
MAX_LEARNER_BYTES = 512 * MEGABYTE  # of those, unpacked
MAX_LEARNER_LISTING_BYTES = 8 * MEGABYTE  # of the lists of files in their zips: about 50,000 files
MAX_NOTES = 100

_NOTEBOOK = re.compile(r"\.ipynb( ?\(\d+\))?(\.txt|\.json)?\Z", re.IGNORECASE)  # as browsers and mail rename it
_OTHER_ARCHIVE = re.compile(r"\.(7z|rar|tar|tgz|(tar|ipynb)\.(gz|bz2|xz|zst))\Z", re.IGNORECASE)
_LEFTOVER = re.compile(r"^(\.|~\$|__MACOSX$|__pycache__$|site-packages$)|(-checkpoint|\.backup)\.ipynb$")


def learners_in(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """Each learner's subfolder or zip by their name, and the entries that are neither."""
    entries = [path for path in sorted(folder.iterdir()) if not _LEFTOVER.search(path.name)]
    handed_in = [path for path in entries if not files.is_link(path) and (path.is_dir() or _is_zip(path.name))]
    short = {path: path.name if path.is_dir() else path.stem for path in handed_in}
    uses = Counter([*short.values(), *(path.name for path in handed_in if not path.is_dir())])
    learners = {name if uses[name] == 1 else path.name: path for path, name in short.items()}
    return learners, [path for path in entries if path not in short]


@dataclass
class Allowance:
    """An amount that all of a learner's files share. A file that is refused uses none of it."""

    left: int
    described: str

    def take(self, amount: int) -> None:
        if amount > self.left:
            raise Unreadable(f"it takes this learner past the limit of {self.described}")
        self.left -= amount


class Submission:
    """What one learner handed in. `notes` gathers what they should know about their files."""

    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        self._path = path
        self._files_left = MAX_LEARNER_FILES
        self._bytes = Allowance(MAX_LEARNER_BYTES, f"{MAX_LEARNER_BYTES // MEGABYTE} MB of notebooks and zips")
        listing = f"{MAX_LEARNER_LISTING_BYTES // MEGABYTE} MB of file names in zips: zip only the folder work/"
        self._listings = Allowance(MAX_LEARNER_LISTING_BYTES, listing)

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes.append(text)
        elif len(self.notes) == MAX_NOTES:
            self.notes.append(f"there is more to say, but only the first {MAX_NOTES} notes are kept")

    def note_unreadable(self, name: str, error: Unreadable) -> None:
        self.note(f"{name} could not be read: {brief(str(error))}")

    def notebooks(self) -> Iterator[tuple[str, bytes]]:
        """Each notebook's name, fit for a message, and its content."""
        found = list(files.on_disk(self._path, _LEFTOVER.search))
        closed = (entry for entry in found if not isinstance(entry, File))
        for path, error in sorted(closed, key=lambda entry: entry[0]):
            self.note_unreadable(brief(str(path)), error)
        yield from self._among([entry for entry in found if isinstance(entry, File)], "", depth=0)

    def _among(self, found: list[File], prefix: str, depth: int) -> Iterator[tuple[str, bytes]]:
        # Someone who hands in their whole clone hands in the solved lessons with it.
        solved = {file.path.with_name("notebooks") for file in found if file.path.name == "start.py"}
        for file in sorted(filter(_may_hold_answers, found), key=lambda file: file.path.parts):
            name = brief(f"{prefix}{file.path}")
            if file.path.parent in solved:
                self.note(f"{name} was left out: it is the course's solved lesson, not the copy in work/")
            elif _OTHER_ARCHIVE.search(file.path.name):
                self.note(f"{name} was left out: of all archives, only a zip is opened")
            elif self._files_left == 0:
                self.note(f"{name} and what follows were left out: the limit is {MAX_LEARNER_FILES} files")
                return
            else:
                self._files_left -= 1
                try:
                    yield from self._open(file, name, depth)
                except Unreadable as error:
                    self.note_unreadable(name, error)

    def _open(self, file: File, name: str, depth: int) -> Iterator[tuple[str, bytes]]:
        if not _is_zip(file.path.name):
            yield name, self._read(file, MAX_NOTEBOOK_BYTES)
        elif depth < MAX_ZIP_DEPTH:
            members = files.in_zip(self._read(file, MAX_ZIP_BYTES), self._listings.take)
            yield from self._among(members, f"{name}/", depth + 1)
        else:
            raise Unreadable(f"it lies inside {MAX_ZIP_DEPTH} other zips")

    def _read(self, file: File, limit: int) -> bytes:
        if file.size > limit:
            raise Unreadable(f"it holds {file.size / MEGABYTE:,.1f} MB, and the limit is {limit // MEGABYTE} MB")
        self._bytes.take(file.size)
        return file.read()


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _may_hold_answers(file: File) -> bool:
    name = file.path.name
    is_wanted = _is_zip(name) or _NOTEBOOK.search(name) or _OTHER_ARCHIVE.search(name)
    return bool(is_wanted) and not any(_LEFTOVER.search(part) for part in set(file.path.parts) - {".."})
