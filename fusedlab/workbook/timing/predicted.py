"""The learner's own kernels, and the course's that have no recorded time, as the profiler predicts them."""

import contextlib
import functools
import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import fusedlab
from fusedlab.errors import INCONCLUSIVE, KernelError
from fusedlab.profiler import card as cards
from fusedlab.profiler.results import Prediction
from fusedlab.runtime import cache, compiler
from fusedlab.workbook import courses
from fusedlab.workbook.cases import Case
from fusedlab.workbook.courses import Course
from fusedlab.workbook.declaration import Answer, Exercise, Kernels
from fusedlab.workbook.profiling import profile
from fusedlab.workbook.report import Profile
from fusedlab.workbook.timing import measure
from fusedlab.workbook.timing.ladder import Ladder, Rung
from fusedlab.workbook.timing.recording import Recording
from fusedlab.workbook.timing.results import PredictedRow

_NOT_THE_KERNELS_FAULT = (*INCONCLUSIVE, "compile")  # it may well run, though not here or on this card


def card_of(device: str) -> Path | None:
    """The card that was measured on a GPU of this name, the user's own before ours."""
    for path in (*sorted(cards.own_folder().glob("*.json")), *sorted(cards.SHIPPED.glob("*.json"))):
        with contextlib.suppress(ValueError, OSError):  # one damaged card does not hide the rest
            if cards.load(path).device == device:
                return path
    return None


def recorded_card(recording: Recording) -> Path:
    """That of the recorded run, or else the newest that we ship. Every prediction names the one that it is for."""
    return card_of(recording.run.machine["card"]) or max(cards.SHIPPED.glob("*.json"))


def profile_answer(mine: Answer, card: str | Path | None) -> Profile:
    asked = mine.exercise
    if asked.ladder is None:
        raise ValueError(
            f"{asked.name} is on no ladder, so it has no full size. Give it one with workbook.profile(answer, case)"
        )
    course = courses.current()
    recording = Recording.load(course.recorded_times)
    card = card or recorded_card(recording)
    found = _profiled(asked, mine.source, card, _circumstances(asked, card))
    recorded = {row.label: row.microseconds for row in recording.rows_of(asked.ladder)}
    peers = {
        f"{rung.label}, measured on {recording.run.machine['card']}": microseconds
        for rung in measure.rungs_of(course, asked.ladder)
        if rung.role == "peer"
        and (microseconds := recorded.get(rung.label) or recording.benchmarked(asked.ladder, rung))
    }
    return replace(found, title=asked.ladder.title, name=asked.name, peers=peers)


def answers_row(mine: Answer, card: Path) -> PredictedRow:
    return _answers_row(mine.exercise, mine.source, card, _circumstances(mine.exercise, card))


def steps_row(course: Course, ladder: Ladder, rung: Rung, card: Path) -> PredictedRow:
    """One of the course's own rungs. Its time is kept on disk, since a ladder may have many."""
    about = ladder.name, rung.label, str(Case.of(ladder.case)), cards.load(card), compiler.name(), _stamps(course)
    key = "rung-" + hashlib.sha256(repr(about).encode()).hexdigest()
    asked = next((each for each in measure.exercises_on(course, ladder) if each.rung == rung.label), None)

    def predict() -> Prediction:
        if stored := cache.load(key):
            return Prediction(*json.loads(stored))
        if asked:  # with the blank line that stands for `%%cuda`, so that an answer just like it is profiled once
            found = _profiled(asked, "\n" + asked.solution, card, _circumstances(asked, card))
        else:
            found = profile(lambda **case: rung.prepare(**case)(), ladder.case, card)
        cache.store(key, json.dumps([found.microseconds, found.low, found.high, found.limiter]).encode())
        return found

    return replace(row(predict, card, rung.label), role=rung.role)


def _stamps(course: Course) -> list[tuple[str, int]]:
    """When each file that could change a rung's prediction last changed: ours, the kernels and their declarations."""
    files = [*Path(fusedlab.__file__).parent.rglob("*.py"), *course.kernels_folder.rglob("*.cu*")]
    files += course.origin.modules if course.origin else ()
    return sorted((str(file), file.stat().st_mtime_ns) for file in files if file.is_file())


def row(predict: Callable[[], Prediction], card: Path, rung: str = "") -> PredictedRow:
    """Whatever stops a profile costs only this row."""
    empty = PredictedRow(rung, cards.load(card).name)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # the checker has shown what the kernel prints
            return replace(empty, time=predict())
    except KernelError as error:
        failed = error.kind not in _NOT_THE_KERNELS_FAULT
        return replace(empty, note=f"{'a fault at full size' if failed else 'no prediction'}: {error}", failed=failed)
    except Exception as error:  # a user's launch may raise anything
        return replace(empty, note=f"no prediction: {type(error).__name__}: {error}")


def _circumstances(asked: Exercise, card: str | Path) -> tuple[str, ...]:
    """All but the source that a profile depends on. It only keys the caches."""
    return repr(cards.load(card)), compiler.name(), str(asked.ladder and Case.of(asked.ladder.case))


@functools.lru_cache(maxsize=64)
def _profiled(asked: Exercise, source: str, card: str | Path, circumstances: object) -> Profile:
    assert asked.ladder is not None
    medals = None if asked.ladder_launch else asked.medals
    if medals and medals.case is asked.ladder.case and card == cards.SHIPPED / f"{medals.card}.json":
        return medals.profile(Answer(asked, source))  # which its cell has just made
    return profile(functools.partial(asked.ladder_launch or asked.launch, Kernels(source)), asked.ladder.case, card)


@functools.lru_cache(maxsize=64)
def _answers_row(asked: Exercise, source: str, card: Path, circumstances: object) -> PredictedRow:
    """Cached too, since a refusal can take as long as a profile."""
    return row(lambda: _profiled(asked, source, card, circumstances), card, asked.rung)
