"""Finds each learner's notebooks, in folders and zips. Nothing is unpacked to disk, and no link is followed."""

import io
import os
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

MEGABYTE = 2**20
MAX_NOTEBOOK_BYTES = 32 * MEGABYTE
MAX_ZIP_BYTES = 256 * MEGABYTE
MAX_LEARNER_BYTES = 512 * MEGABYTE  # of notebooks and zips together, unpacked
MAX_LEARNER_FILES = 200  # notebooks and zips
MAX_ZIP_DEPTH = 2  # course sites wrap what was uploaded in a zip of their own

_NOTEBOOK = re.compile(r"\.ipynb( ?\(\d+\))?(\.txt|\.json)?$", re.IGNORECASE)  # as browsers and mail rename it
_LEFTOVER = re.compile(r"^(\.|~\$|__MACOSX$|__pycache__$|site-packages$)|(-checkpoint|\.backup)\.ipynb$")


@dataclass(frozen=True)
class _File:
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]


def learners_in(folder: Path, skip: Path) -> tuple[dict[str, Path], list[Path]]:
    """Each learner's subfolder or zip by their name, and the entries that are neither."""
    entries = [path for path in sorted(folder.iterdir()) if not _LEFTOVER.search(path.name)]
    entries = [path for path in entries if path.is_symlink() or not skip.resolve().is_relative_to(path.resolve())]
    handed_in = [path for path in entries if not path.is_symlink() and (path.is_dir() or _is_zip(path.name))]
    short = {path: path.name if path.is_dir() else path.stem for path in handed_in}
    uses = Counter([*short.values(), *(path.name for path in handed_in if not path.is_dir())])
    learners = {name if uses[name] == 1 else path.name: path for path, name in short.items()}
    return learners, [path for path in entries if path not in short]


def printable(text: str) -> str:
    """A learner's text without what would steer a terminal or could not be written as UTF-8."""
    return "".join(c if c in "\n\t" or unicodedata.category(c) not in ("Cc", "Cs") else "?" for c in text)


class Submission:
    """What one learner handed in. `notes` gathers the files that could not be read, each with its cause."""

    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        self._path = path
        self._bytes_left = MAX_LEARNER_BYTES
        self._files_left = MAX_LEARNER_FILES

    def notebooks(self) -> Iterator[tuple[str, bytes]]:
        """Each notebook's name and content."""
        if self._path.is_dir():
            paths = {PurePosixPath(path.relative_to(self._path).as_posix()): path for path in self._walk()}
        else:
            paths = {PurePosixPath(self._path.name): self._path}
        files = [_File(name, path.stat().st_size, partial(_open, path)) for name, path in paths.items()]
        yield from self._among(files, "", depth=0)

    def _walk(self) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.notes.append(f"{Path(error.filename).name} could not be read: {error.strerror}")

        for folder, subfolders, names in os.walk(self._path, onerror=unreadable):
            subfolders[:] = [name for name in subfolders if not _LEFTOVER.search(name)]
            for path in (Path(folder, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    yield path
                elif _NOTEBOOK.search(path.name) and not _LEFTOVER.search(path.name):
                    self.notes.append(f"{path.name} was left out: it is a link, or no ordinary file")

    def _among(self, files: list[_File], prefix: str, depth: int) -> Iterator[tuple[str, bytes]]:
        # Someone who hands in their whole clone hands in the solved lessons with it.
        solved = {file.path.with_name("notebooks") for file in files if file.path.name == "start.py"}
        for file in sorted(files, key=lambda file: file.path):
            name, is_zip = f"{prefix}{file.path}", _is_zip(file.path.name)
            if not (is_zip or _NOTEBOOK.search(file.path.name)) or any(map(_LEFTOVER.search, file.path.parts)):
                continue
            if file.path.parent in solved:
                self.notes.append(f"{name} was left out: it is the course's solved lesson, not the copy in work/")
                continue
            if self._files_left == 0:
                self.notes.append(f"{name} and what follows were left out: the limit is {MAX_LEARNER_FILES} files")
                return
            self._files_left -= 1
            try:
                if is_zip:
                    yield from self._unzip(file, name, depth + 1)
                else:
                    yield name, self._read(file, MAX_NOTEBOOK_BYTES)
            except Exception as error:  # a damaged zip raises whatever its decompressor likes
                self.notes.append(f"{name} could not be read: {error}")

    def _unzip(self, file: _File, name: str, depth: int) -> Iterator[tuple[str, bytes]]:
        if depth > MAX_ZIP_DEPTH:
            raise ValueError(f"it lies inside {MAX_ZIP_DEPTH} other zips")
        with zipfile.ZipFile(io.BytesIO(self._read(file, MAX_ZIP_BYTES))) as archive:
            members = [
                _File(_member_path(member), member.file_size, partial(_open_member, archive, member))
                for member in archive.infolist()
                if not member.is_dir()
            ]
            yield from self._among(members, f"{name}/", depth)

    def _read(self, file: _File, limit: int) -> bytes:
        if file.size > limit:
            raise ValueError(f"it holds {file.size / MEGABYTE:.1f} MB, and the limit is {limit // MEGABYTE} MB")
        if file.size > self._bytes_left:
            raise ValueError(f"it takes this learner's files past the limit of {MAX_LEARNER_BYTES // MEGABYTE} MB")
        self._bytes_left -= file.size
        with file.open() as stream:
            return stream.read(file.size)


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _member_path(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))  # PowerShell writes backslashes


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1:
        raise ValueError("it needs a password")
    # zipfile unpacks the other methods without a bound, whatever size the zip claims.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is packed by an unusual method: zip it again with the default, deflate")
    return archive.open(member)
