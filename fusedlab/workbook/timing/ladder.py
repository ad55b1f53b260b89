"""How a ladder is declared: one op at one full size, which the lessons' kernels climb."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Role = Literal["step", "yours", "final", "peer"]


@dataclass(frozen=True, eq=False)
class Rung:
    """`prepare(**case)` does what is not to be timed, and returns the call that is."""

    label: str
    prepare: Callable[..., Callable[[], Any]]
    role: Role = "peer"
    tf32: bool = False  # PyTorch's switches while it runs, which `fusedlab.nn` follows too
    arch: str = "sm_75"
    lesson: str = "99"  # a step that is no exercise stands before the exercises of this lesson


@dataclass(frozen=True, eq=False, kw_only=True)
class Ladder:
    name: str
    title: str
    case: Mapping[str, Any]
    reference: Callable[..., Any]
    flops: float  # the least that the op can do, and move
    bytes: float
    rungs: Sequence[Rung]  # all but the exercises, which name their ladder
    tolerance: float = 5e-3  # wide enough for TF32: the simulator has judged the last digits

    @property
    def sizes(self) -> dict[str, Any]:
        """The case as JSON holds it, with each tensor's shape in its place."""
        return {
            name: list(value) if isinstance(value := getattr(given, "shape", given), tuple) else value
            for name, given in self.case.items()
        }


def calling(function: Callable[..., Any]) -> Callable[..., Callable[[], Any]]:
    """The `prepare` of a rung that is simply `function(**case)`."""
    return lambda *arguments, **keywords: functools.partial(function, *arguments, **keywords)
