"""Holds a kernel's outputs against the reference's, and describes how they differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from fusedlab.workbook.poison import still_poisoned

Outputs = dict[str, torch.Tensor]

DEFAULT_TOLERANCE = 1e-4

_EXAMPLES = 4


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `absolute + relative * (|expected| + scale)`.

    The scale is there because a sum that cancels to nearly 0 still carries its terms' rounding. `Reference` finds one
    for each element. Without that, it is the root mean square of the whole tensor.
    """

    relative: float
    absolute: float = 0

    def __post_init__(self) -> None:
        if not (0 <= self.relative < math.inf and 0 <= self.absolute < math.inf):
            raise ValueError(f"a tolerance must be finite and not negative, not {self.relative} and {self.absolute}")

    def exceeded(self, got: torch.Tensor, expected: torch.Tensor, scale: torch.Tensor | None = None) -> torch.Tensor:
        if not (got.is_floating_point() or expected.is_floating_point()):
            return got != expected
        value, expected = got.double(), expected.double()
        scale = root_mean_square(expected) if scale is None else scale
        allowed = self.absolute + self.relative * (magnitude(expected) + scale)
        close = (value - expected).abs() <= allowed
        if close.all():
            return ~close
        return ~(close | (value == expected) | (expected.isnan() & value.isnan() & ~still_poisoned(got)))


@dataclass(frozen=True, eq=False)
class Mismatch:
    name: str
    got: torch.Tensor
    expected: torch.Tensor
    wrong: torch.Tensor  # a mask

    def __str__(self) -> str:
        lines = [f"{int(self.wrong.sum())} of {self.wrong.numel()} values of {self.name} are wrong:"]
        unwritten = still_poisoned(self.got)
        for place in map(tuple, self.wrong.nonzero()[:_EXAMPLES].tolist()):
            got, expected = _told_apart(self.got[place].item(), self.expected[place].item())
            found = "was never written" if unwritten[place] else f"is {got}"
            lines.append(f"  {self.name}{list(place) or ''} {found}, and should be {expected}")
        return "\n".join(lines)

    def likely_cause(self) -> str | None:
        """What the wrong values alone suggest, whatever the kernel is for."""
        if still_poisoned(self.got)[self.wrong].any():
            return "Outputs start as a marked NaN, and these still hold it, so no thread stored to them."
        got, expected = self.got[self.wrong].double(), self.expected[self.wrong].double()
        if (got.isnan() & ~expected.isnan()).any():
            return (
                "NaN comes from 0 / 0, from an overflow that leads to inf / inf or inf - inf, "
                "from the root of a negative number, or from memory that nothing wrote."
            )
        factors = got / expected
        factor = factors.median().item()
        if len(factors) >= _EXAMPLES and 0 < abs(factor) < math.inf and ((factors / factor - 1).abs() < 1e-4).all():
            return f"Every wrong value is {factor:.4g} times the right one."
        return None


def magnitude(tensor: torch.Tensor) -> torch.Tensor:
    """With 0 for what is not finite."""
    return tensor.double().nan_to_num(0, 0, 0).abs()


def root_mean_square(tensor: torch.Tensor) -> torch.Tensor:
    return magnitude(tensor).square().mean().sqrt()


def named(returned: Any, who: str) -> Outputs:
    """What a launch or a reference returned, as tensors with names."""
    if isinstance(returned, tuple | list):
        returned = {f"output{index}": value for index, value in enumerate(returned)}
    outputs = dict(returned) if isinstance(returned, Mapping) else {"output": returned}
    if not outputs or not all(isinstance(value, torch.Tensor) for value in outputs.values()):
        kinds = ", ".join(type(value).__name__ for value in outputs.values()) or "nothing"
        raise TypeError(f"{who} must return its outputs as a tensor, or a tuple or dict of tensors, not {kinds}")
    return {name: value.detach() for name, value in outputs.items()}


def paired(got: Outputs, expected: Outputs) -> Outputs:
    """`expected` under the names of `got`: matched by name where they share them, and otherwise in order."""
    if len(got) != len(expected):
        raise ValueError(f"the launch returned {len(got)} outputs, and the reference {len(expected)}")
    return expected if got.keys() == expected.keys() else dict(zip(got, expected.values(), strict=True))


def difference(
    got: Outputs, expected: Outputs, tolerance: Tolerance, scales: Outputs | None = None, only_written: bool = False
) -> Mismatch | str | None:
    """The first output that is wrong: in its values, or, as a sentence, in its shape."""
    for name, wanted in paired(got, expected).items():
        if got[name].shape != wanted.shape:
            return f"{name} has shape {tuple(got[name].shape)}, and should have {tuple(wanted.shape)}."
        wanted = wanted.to(got[name].device)
        scale = scales[name].to(wanted.device) if scales else root_mean_square(wanted)
        if only_written and (written := ~still_poisoned(got[name])).any():
            wrong = torch.zeros_like(written)
            wrong[written] = tolerance.exceeded(got[name][written], wanted[written], scale.expand_as(wanted)[written])
        else:
            wrong = tolerance.exceeded(got[name], wanted, scale)
        if wrong.any():
            return Mismatch(name, got[name].cpu(), wanted.cpu(), wrong.cpu())
    return None


def _told_apart(got: float, expected: float) -> tuple[str, str]:
    """Both numbers with few digits, so that the last bits of a sum do not show, yet enough to differ."""
    if isinstance(got, int) and isinstance(expected, int):
        return str(got), str(expected)
    digits = next((digits for digits in range(4, 17) if f"{got:.{digits}g}" != f"{expected:.{digits}g}"), 17)
    return f"{got:.{digits}g}", f"{expected:.{digits}g}"
