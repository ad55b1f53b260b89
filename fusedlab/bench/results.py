"""A benchmark run, and its file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 2  # format 1 has no `asides` and no `share`
RECORDED = Path(__file__).with_name("recorded.json")
OURS, EAGER, COMPILED = "fusedlab", "eager", "torch.compile"
CHANNELS_LAST, BFLOAT16 = "channels_last", "bfloat16"  # torch.compile on that layout, and under autocast too
CLIFF = 0.8  # no shape that our kernels take should fall under this speed-up
LESS_EXACT = "over twice the peer's error"

# Below this an error is FP32's own rounding, and one contender's being twice another's means nothing.
_ROUNDING = 2e-7


@dataclass(frozen=True)
class Row:
    """The dictionaries are by contender."""

    id: str
    work: str
    target: float
    floor: float | None
    microseconds: dict[str, float]
    host_microseconds: dict[str, float]  # to queue one call
    errors: dict[str, float]
    peak_bytes: dict[str, int]
    kernels: list[str]
    fallbacks: list[str]
    asides: dict[str, float] = field(default_factory=dict)  # microseconds, in other layouts or precisions than ours
    share: float | None = None  # of the convolutions' operations that our kernels do, where PyTorch may do the rest

    @property
    def best_peer(self) -> str:
        return min((name for name in self.microseconds if name != OURS), key=self.microseconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.microseconds[self.best_peer] / self.microseconds[OURS]

    @property
    def objection(self) -> str | None:
        """Why the row's speed-up does not count."""
        if self.fallbacks or not self.kernels:
            return "fell back to PyTorch"
        if not self.errors[OURS] <= 2 * max(self.errors[self.best_peer], _ROUNDING):
            return LESS_EXACT
        if 2 * self.errors[self.best_peer] >= 1:  # the error of a result that is all zeros
            return "the peer is too inexact to judge by"
        return None


@dataclass(frozen=True)
class Results:
    machine: dict[str, str]
    repeats: int
    rows: list[Row]
    lessons: dict[str, Any] = field(default_factory=dict)  # see workbook/timing/recording.py

    @property
    def provenance(self) -> str:
        return "{card}, torch {torch}, cuDNN {cudnn}, NVRTC {nvrtc}, {date}".format(**self.machine)

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, ensure_ascii=False)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(text + "\n", encoding="utf-8")
        partial.replace(path)


def load(path: Path = RECORDED) -> Results:
    """Raises ValueError for anything but a file that `save` wrote."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"its format is {stored['format']!r}, and this fusedlab reads 1 to {FORMAT}")
        rows = [Row(**row) for row in stored["rows"]]
        results = Results(stored["machine"], stored["repeats"], rows, stored.get("lessons", {}))
        _ = results.provenance, [(row.speedup, row.objection) for row in results.rows]
        if not all(
            row.microseconds.keys() == row.host_microseconds.keys() == row.peak_bytes.keys() for row in results.rows
        ):
            raise ValueError("a contender lacks some of its figures")
    except (KeyError, TypeError, ValueError, ZeroDivisionError, RecursionError) as problem:
        detail = f"{problem} is missing" if isinstance(problem, KeyError) else problem
        raise ValueError(f"{path} is not a result of `fusedlab bench`: {detail}") from None
    return results
