"""Medals for an answer: right, lean and fast.

The last two compare a profile with the solution's, on a card that we ship. So they read no clock, and are the same on
every machine that has the same compiler.
"""

import contextlib
import functools
import io
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fusedlab.errors import INCONCLUSIVE, KernelError
from fusedlab.profiler import card as cards
from fusedlab.runtime import compiler, context
from fusedlab.workbook import cells, compare, output, spot_check
from fusedlab.workbook.cases import Case, Random
from fusedlab.workbook.pictures.drawing.style import figure, in_bytes
from fusedlab.workbook.profiling import profile
from fusedlab.workbook.report import Profile

if TYPE_CHECKING:
    from fusedlab.workbook.declaration import Answer

RIGHT, LEAN, FAST = "right", "lean", "fast"

_LEAST_SHARE = 0.75  # of the work, that the sampled blocks must account for. Ragged edges cost less than this
_COSTS_KEPT = 16

_costs: dict[tuple["Medals", str, str], "_Cost"] = {}


@dataclass(frozen=True, eq=False)
class Medals:
    """What an exercise offers beyond a pass. A limit of None leaves that medal out."""

    case: Mapping[str, Any]  # the arguments of `launch`, at full size
    _: KW_ONLY
    lean: float | None = 1.2  # the most bytes, as a multiple of the solution's
    fast: float | None = 1.15  # the longest predicted time, as a multiple of the solution's
    lean_hint: str = "Let a warp's lanes touch neighbouring addresses, and keep what is used twice on the chip."
    fast_hint: str = "The profile says what limits it, and on which lines."
    card: str = "H200"  # one that fusedlab ships

    def __post_init__(self) -> None:
        if not isinstance(self.case, Mapping):
            raise TypeError(f"Medals takes its case as a dict of the launch's arguments, not {self.case!r}")
        if not all(limit is None or 1 <= limit < math.inf for limit in (self.lean, self.fast)):
            raise ValueError(f"lean and fast must be None or at least 1, not {self.lean} and {self.fast}")
        if self.card not in (shipped := sorted(path.stem for path in cards.SHIPPED.glob("*.json"))):
            raise ValueError(f"medals need a card that every machine has ({', '.join(shipped)}), not {self.card!r}")

    @property
    def names(self) -> tuple[str, ...]:
        return RIGHT, *[LEAN] * (self.lean is not None), *[FAST] * (self.fast is not None)

    def measures(self, solution: Callable[[], "Answer"]) -> dict[str, Callable[[], float]]:
        """All that `award` needs to know of the solution."""

        def measured(name: str) -> float:
            return float(getattr(_cost(solution(), lines=False), name))

        names = ("bytes", "microseconds", "least_loaded", "least_stored", "launches")
        return {f"medals {name}": functools.partial(measured, name) for name in names}

    def profile(self, answer: "Answer", card: str | Path | None = None) -> Profile:
        return _cost(answer, card).profile

    def failure(self, answer: "Answer") -> str:
        """What shows an answer to be wrong at full size, if anything does within seconds. It is part of the verdict."""
        try:
            cost = _cost(answer)
        except KernelError as error:
            return "" if error.kind in INCONCLUSIVE else spot_check.stopped_by(error)
        except ValueError:
            return ""
        return spot_check.in_some_blocks(answer, 1) if cost.launches == 1 and self._is_spot_checked(answer) else ""

    def _is_spot_checked(self, answer: "Answer") -> bool:
        return answer.exercise.figure("medals launches") == 1 and Case.of(self.case).size <= spot_check.MOST_ELEMENTS

    def award(self, answer: "Answer", whole: bool = False) -> "Standing":
        """For an answer that has passed."""
        asked = answer.exercise
        standing = Standing(asked.name, self, (RIGHT,), is_on_a_ladder=asked.ladder is not None)
        try:
            cost = _cost(answer)
        except KernelError as error:
            return replace(standing, refusal=spot_check.stopped_by(error))
        except ValueError as error:
            return replace(standing, refusal=f"At full size, {error}.")

        # Blocks outside the sample are taken to be like those in it, so idle ones in it would flatter the rest.
        moved = {"least_loaded": cost.loaded, "least_stored": cost.stored}
        share = min([1, *(done / least for name, done in moved.items() if (least := asked.figure(f"medals {name}")))])
        if share < _LEAST_SHARE:
            refusal = (
                f"At full size, the blocks that were sampled account for {share:.0%} of the loads or stores that the "
                "problem needs. Either the grid does not cover it, or a few blocks do most of the work."
            )
            return replace(standing, refusal=refusal)
        standing = replace(standing, bytes=cost.bytes / share, microseconds=cost.microseconds / share, share=share)
        standing = replace(
            standing,
            bytes_limit=self.lean and self.lean * asked.figure("medals bytes"),
            microseconds_limit=self.fast and self.fast * asked.figure("medals microseconds"),
            fewest_bytes=cost.least_loaded + cost.least_stored,
            profile=cost.profile,
        )
        won = [name for name, (mine, limit) in standing._contests.items() if mine <= limit]
        wrong = ""
        if whole:
            try:
                wrong = spot_check.in_every_block(answer)
            except KernelError as error:
                refusal = f"It could not be simulated whole: {error.message}"
                return replace(standing, refusal=refusal, bytes=None, microseconds=None)
        elif won and cost.launches > 1 and self._is_spot_checked(answer):  # too slow for a verdict
            wrong = spot_check.in_some_blocks(answer, cost.launches)
        if wrong:
            return replace(standing, won=(), refusal=wrong, bytes=None, microseconds=None)
        return replace(standing, won=(RIGHT, *won))


@dataclass(frozen=True, repr=False)
class Standing:
    """The medals of one answer. Its figures are None if it is not right, or has a `refusal`."""

    name: str  # of the exercise
    medals: Medals = field(compare=False)
    won: tuple[str, ...] = ()
    bytes: float | None = None
    bytes_limit: float | None = None
    fewest_bytes: float | None = None  # each input read once, and each output written once
    microseconds: float | None = None  # predicted, for `medals.card`
    microseconds_limit: float | None = None
    refusal: str = ""  # why an answer that has passed was not measured
    share: float = 1  # of the work that the sample accounts for. The figures are scaled up to all of it
    profile: Profile | None = field(default=None, compare=False)
    is_on_a_ladder: bool = False

    @property
    def _contests(self) -> dict[str, tuple[float, float]]:
        pairs = {LEAN: (self.bytes, self.bytes_limit), FAST: (self.microseconds, self.microseconds_limit)}
        return {name: (mine, limit) for name, (mine, limit) in pairs.items() if mine is not None and limit is not None}

    def __repr__(self) -> str:
        return self.shown().text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> output.Bundle:
        return self.shown()._repr_mimebundle_()

    def shown(self) -> output.Output:
        headline = f"Medals: {', '.join(self.won) or 'none'}"
        rows = {name: self._row(name) for name in self.medals.names}
        table = output.table({f"{'★' if name in self.won else '☆'} {name}": row for name, row in rows.items()})
        parts = [output.Output(table.text, f'<div style="width: fit-content">{table.html}</div>'), *self._remarks()]
        markup = output.panel("good" if self.won == self.medals.names else "plain", headline, *(p.html for p in parts))
        return output.Output("\n".join([headline, *(part.text for part in parts)]), markup, varies=True)

    def _row(self, name: str) -> dict[str, str]:
        if name == RIGHT:
            return {"judged by": "every case, and the full size" if self.refusal and not self.won else "every case"}
        what = "bytes loaded and stored" if name == LEAN else f"time, predicted for the {self.medals.card}"
        if name not in self._contests:
            return {"judged by": what}
        mine, limit = (in_bytes(each) if name == LEAN else f"{figure(each)} µs" for each in self._contests[name])
        return {"judged by": what, "yours": mine, "at most": limit}

    def _remarks(self) -> Iterator[output.Output]:
        if RIGHT not in self.won:
            smaller = "It passed the smaller cases, but it is not right at full size. " if self.refusal else ""
            yield output.note(f"{smaller}The other medals wait until it is right.")
            if not self.refusal:
                return
        yield output.note(f"The full size is {_described(self.medals.case)}.")
        if self.refusal or self.fewest_bytes is None:
            yield output.Output(self.refusal, output.listing(self.refusal))
            return
        if LEAN in self._contests:
            yield output.note(
                f"To read each input and write each output once would take {in_bytes(self.fewest_bytes)}."
            )
        if self.share < 0.99:
            yield output.note(f"The sampled blocks account for {self.share:.0%} of the work, so yours are scaled up.")
        for name, (mine, limit) in self._contests.items():
            if name not in self.won:
                cut = f"cut {'the bytes' if name == LEAN else 'the time'} {_gap(mine, limit)}"
                hint = self.medals.lean_hint if name == LEAN else self.medals.fast_hint
                folded = output.folded(f"To win {name}: {cut}. Open for a hint", output.paragraph(hint))
                yield output.Output(f"To win {name}: {cut}. {hint}", folded)
        call = "medals().profile" if self.is_on_a_ladder else "profile()"
        yield output.note(f'To see where the time goes, run `workbook.answer("{self.name}").{call}`.')


@dataclass(frozen=True)
class _Cost:
    source: str
    profile: Profile
    input_bytes: int
    output_bytes: int

    @property
    def microseconds(self) -> float:
        return self.profile.microseconds

    @property
    def launches(self) -> int:
        return len(self.profile.launches)

    @property
    def loaded(self) -> float:
        return sum(each.loaded_bytes for each in self.profile.launches)

    @property
    def stored(self) -> float:
        return sum(each.stored_bytes for each in self.profile.launches)

    @property
    def bytes(self) -> float:
        return self.loaded + self.stored

    @property
    def least_loaded(self) -> float:
        """Less than the inputs, where some are not needed, as under a large stride."""
        return min(self.loaded, self.input_bytes)

    @property
    def least_stored(self) -> float:
        return min(self.stored, self.output_bytes)


def _cost(answer: "Answer", card: str | Path | None = None, lines: bool = True) -> _Cost:
    """By default on the medals' card, which is found by its path, since a user's own may have the same name.

    Unless the profile's `lines` are wanted, that of the same code with other comments will do.
    """
    asked, medals = answer.exercise, answer.exercise.medals
    assert medals is not None
    key = medals, cells.code_of(answer.source), compiler.name()
    if card is None and (known := _costs.get(key)) and (not lines or known.source == answer.source):
        return known
    sizes = {}

    def launch(**case: Any) -> None:
        outputs = compare.named(asked.launch(answer.kernels, **case), "the launch")
        sizes["inputs"] = sum(each.nbytes for each in case.values() if isinstance(each, torch.Tensor))
        sizes["outputs"] = sum(each.nbytes for each in outputs.values())

    with contextlib.redirect_stdout(io.StringIO()), context.simulate(asked.simulated_arch):
        found = profile(launch, medals.case, card or cards.SHIPPED / f"{medals.card}.json")
    cost = _Cost(answer.source, replace(found, name=asked.name), sizes["inputs"], sizes["outputs"])
    if card is None:
        _costs[key] = cost
        if len(_costs) > _COSTS_KEPT:
            del _costs[next(iter(_costs))]
    return cost


def _gap(mine: float, limit: float) -> str:
    return f"by {math.ceil(100 * (1 - limit / mine))}%" if mine < 2 * limit else f"{figure(mine / limit)}-fold"


def _described(case: Mapping[str, Any]) -> str:
    """Each tensor by its shape alone."""
    shown = {key: list(each.shape) if isinstance(each, Random | torch.Tensor) else each for key, each in case.items()}
    return ", ".join(f"`{key}` {value}" for key, value in shown.items())
