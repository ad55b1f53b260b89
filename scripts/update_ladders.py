"""Writes the recorded ladders into docs/ladders.md, with each step's predicted time. It needs no GPU.

It also prints whether the best kernel that a learner writes reaches each of the course's goals.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusedlab.bench import report
from fusedlab.course import COURSE
from fusedlab.workbook.timing import measure, predicted
from fusedlab.workbook.timing.ladder import Ladder
from fusedlab.workbook.timing.recording import Recording

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ladders.md"
MARKER = "<!-- generated -->"


@dataclass(frozen=True)
class Goal:
    """What the best solution to an exercise should reach, as the fastest matching peer's time over its own."""

    work: str
    ladder: str
    peer: str  # how the peers' labels begin
    newest_arch: str  # "sm_75" keeps to FP32, and "sm_80" allows tensor cores but not wgmma
    speed: float


GOALS = (
    Goal("the fused residual block", "block", "torch.compile", "sm_80", 2.5),
    Goal("conv1d in FP32", "conv1d", "cuDNN, FP32", "sm_75", 0.7),
    Goal("conv1d on tensor cores", "conv1d", "cuDNN, TF32", "sm_80", 0.7),
    Goal("conv2d on tensor cores", "conv2d", "cuDNN, TF32", "sm_80", 0.5),
    Goal("BatchNorm in training", "batchnorm", "", "sm_80", 1.1),
)


class Standing(NamedTuple):
    goal: Goal
    best: str
    peer: str
    speed: float


def standings(recording: Recording) -> Iterator[Standing]:
    """For each goal that has times on both sides."""
    for goal in GOALS:
        ladder = COURSE.ladder(goal.ladder)
        rows = [(row.microseconds, row) for row in recording.rows_of(ladder) if row.microseconds]
        written = {each.rung for each in COURSE.exercises if each.ladder is ladder and each.arch <= goal.newest_arch}
        ours = [(us, row.label) for us, row in rows if row.label in written]
        peers = [(us, row.label) for us, row in rows if row.role == "peer" and row.label.startswith(goal.peer)]
        if ours and peers:
            (our_time, best), (peers_time, peer) = min(ours), min(peers)
            yield Standing(goal, best, peer, peers_time / our_time)


def times(recording: Recording, ladder: Ladder) -> Iterator[tuple[str, float | None, float | None]]:
    """Each rung's label, its measured microseconds, and for a step its predicted ones."""
    measured, card = (
        {row.label: row.microseconds for row in recording.rows_of(ladder)},
        predicted.recorded_card(recording),
    )
    for rung in measure.rungs_of(COURSE, ladder):
        guess = predicted.steps_row(COURSE, ladder, rung, card).microseconds if rung.role == "step" else None
        yield rung.label, measured.get(rung.label), guess


def tables(recording: Recording) -> Iterator[str]:
    found = {ladder: list(times(recording, ladder)) for ladder in COURSE.ladders}
    errors = [math.exp(abs(math.log(a / b))) for rows in found.values() for _, a, b in rows if a and b]
    yield f"Measured on {recording.run.provenance}."
    best = [[each.goal.work, each.best, each.peer, f"{each.speed:.2f}×"] for each in standings(recording)]
    yield report.markdown([["work", "the learner's best rung", "against", "its speed"], *best])
    yield (
        f"Over {len(errors)} steps, the prediction is out by a median factor of {statistics.median(errors):.2f}, "
        f"and at most by {max(errors):.1f}."
    )
    for ladder, rows in found.items():
        cells = [[label, *(f"{time:,.0f}" if time else "–" for time in pair)] for label, *pair in rows]
        yield f"## `{ladder.name}`\n\n{ladder.title}"
        yield report.markdown([["rung", "measured µs", "predicted µs"], *cells])


if __name__ == "__main__":
    recorded = Recording.load(COURSE.recorded_times)
    prose = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(prose + "\n\n".join([MARKER, *tables(recorded)]) + "\n", encoding="utf-8")
    for goal, _, _, speed in standings(recorded):
        print(f"{goal.work}: {speed:.2f}x, which {'meets' if speed >= goal.speed else 'MISSES'} {goal.speed}x")
