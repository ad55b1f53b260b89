"""Checks an answer at its medals' size, since a profile looks at no result, and a launcher can tell sizes apart."""

import contextlib
import functools
import io
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from fusedlab import sim
from fusedlab.errors import INCONCLUSIVE, KernelError
from fusedlab.runtime import context
from fusedlab.workbook import cells, compare
from fusedlab.workbook.cases import Case
from fusedlab.workbook.poison import still_poisoned

if TYPE_CHECKING:
    from fusedlab.workbook.declaration import Answer, Exercise

MOST_ELEMENTS = 20_000_000  # of the inputs. Past this, PyTorch's own result would hold up the edit loop

_TOLERANCE = 5e-3  # as for a time on a GPU. The reference is in float32
_SECONDS = 3  # by the simulator's estimate
_BLOCKS = 2
_SCALE_FROM = 2**16  # elements
_THE_SIMULATORS_LIMITS = (*INCONCLUSIVE, "launch")  # the profile has shown that a card would launch it


@dataclass(frozen=True)
class _SomeBlocks(sim.Schedule):
    """The code chooses them, so they are the same on every machine, yet an answer cannot name them."""

    seed: str = ""

    def batches(self, count: int, size: int) -> Iterable[tuple[int, int]]:
        first = random.Random(self.seed).randrange(max(1, count - _BLOCKS + 1))
        return [(first, min(count, first + _BLOCKS))]


def stopped_by(error: KernelError) -> str:
    return f"At full size it stops ({error.kind}): {error.message}"


def in_some_blocks(answer: "Answer", launches: int) -> str:
    """What is wrong with the stores of a few blocks, if anything.

    One launch may build on another, so where there are several, only a whole run can show them to be wrong.
    """
    some = _SomeBlocks("only a few blocks run", seconds=_SECONDS, seed=cells.code_of(answer.source))
    try:
        wrong = _failure(answer, some, only_written=True)
        if launches == 1:
            return wrong or ""
        return "" if wrong == "" else _failure(answer, sim.SCHEDULES[0]) or ""
    except (sim.OverBudget, KernelError):
        return ""


def in_every_block(answer: "Answer") -> str:
    """What is wrong, if anything. A `KernelError` means that the simulator could not tell."""
    return _failure(answer, sim.SCHEDULES[0]) or ""


def _failure(answer: "Answer", schedule: sim.Schedule, only_written: bool = False) -> str | None:
    """Empty if the outputs are right, and None if there were none to compare."""
    inputs, expected = _problem(answer.exercise)
    try:
        with contextlib.redirect_stdout(io.StringIO()), context.instrument(schedule=schedule):
            got = compare.named(inputs.copied().call(answer), "the launch")
    except KernelError as error:
        if error.kind in _THE_SIMULATORS_LIMITS:
            raise
        return stopped_by(error)
    tolerance = compare.Tolerance(max(_TOLERANCE, answer.exercise.tolerance), answer.exercise.absolute_tolerance)
    compared = 0
    for name, wanted in compare.paired(got, expected).items():
        # Only the stored elements are taken to float64, which for all of them would take longer than the run.
        wrong = (~still_poisoned(got[name]) | (not only_written)).contiguous()
        places = wrong.view(-1).nonzero()[:, 0]
        scale = compare.root_mean_square(wanted.flatten()[:: wanted.numel() // _SCALE_FROM | 1])
        wrong.view(-1)[places] = tolerance.exceeded(got[name].take(places), wanted.take(places), scale)
        if wrong.any():
            return f"At full size, {compare.Mismatch(name, got[name], wanted, wrong)}"
        compared += len(places)
    return "" if compared else None


@functools.lru_cache(maxsize=1)
def _problem(asked: "Exercise") -> tuple[Case, compare.Outputs]:
    assert asked.medals is not None
    inputs = Case.of(asked.medals.case).drawn()
    return inputs, compare.named(inputs.for_reference(torch.float32).call(asked.reference), "the reference")
