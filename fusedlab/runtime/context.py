"""The `with` blocks that steer and watch launches."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from fusedlab.errors import KernelError, Kind
from fusedlab.sim import SCHEDULES, Run, Schedule
from fusedlab.sim.machine import going_past

ARCHS = ("sm_75", "sm_80", "sm_86", "sm_90a")
DEFAULT_ARCH = "sm_80"

_T = TypeVar("_T")


@dataclass(frozen=True)
class Launch:
    kernel: str
    run: Run | None = field(repr=False)  # None on a GPU


@dataclass(frozen=True)
class Fallback:
    op: str
    reason: str


@dataclass(eq=False)
class Log:
    launches: list[Launch] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)


@dataclass(frozen=True)
class Instruments:
    debug: bool = False
    trace: bool = False
    schedule: Schedule = SCHEDULES[0]


class Setting(Generic[_T]):
    """A value that `with` blocks override, the latest winning.

    Like torch's own switches it holds for the whole process, because autograd runs a GPU's backward pass on a thread
    of its own, and because `torch.compile` can guard on a plain attribute.
    """

    def __init__(self, default: _T) -> None:
        self._value = default
        self._overrides: dict[object, _T] = {None: default}

    def get(self) -> _T:
        return self._value

    @contextmanager
    def override(self, value: _T) -> Iterator[None]:
        key = object()  # threads may leave their blocks in any order
        self._value = self._overrides[key] = value
        try:
            yield
        finally:
            del self._overrides[key]
            self._value = list(self._overrides.values())[-1]


simulated_arch: Setting[str | None] = Setting(None)
instruments = Setting(Instruments())
interceptor: Setting[Callable[..., None] | None] = Setting(
    None
)  # takes every `Kernel`'s launches, in place of a device
_logs: list[Log] = []


def simulate(arch: str = DEFAULT_ARCH) -> AbstractContextManager[None]:
    """Makes the modules run CPU tensors through the kernels that `arch` would get, and sets the simulator's target."""
    if arch not in ARCHS:
        raise ValueError(f"arch must be one of {', '.join(ARCHS)}, not {arch!r}")
    return simulated_arch.override(arch)


def simulator_target() -> str:
    """The architecture that the simulator stands for, inside `simulate` or outside it."""
    return simulated_arch.get() or DEFAULT_ARCH


def instrument(
    *, debug: bool = False, trace: bool = False, schedule: Schedule = SCHEDULES[0]
) -> AbstractContextManager[None]:
    """Makes every simulated launch use the `-G` build, a trace or another order, whoever made the `Kernel`."""
    return instruments.override(Instruments(debug, trace, schedule))


@contextmanager
def go_past(*kinds: Kind) -> Iterator[list[KernelError]]:
    """Simulated launches go on past these kinds of fault, and list each distinct one. A check still stops at them."""
    if not kinds or not all(kind in going_past.KINDS for kind in kinds):
        given = ", ".join(map(repr, kinds)) or "none"
        raise ValueError(f"go_past takes one or more of {', '.join(map(repr, going_past.KINDS))}, and got {given}")
    faults, current = going_past.Faults(kinds), instruments.get()
    with instruments.override(replace(current, schedule=replace(current.schedule, past=faults))):
        yield faults.found


@contextmanager
def record() -> Iterator[Log]:
    """Lists the kernels that are launched and the work that falls back to PyTorch, in every thread."""
    log = Log()
    _logs.append(log)
    try:
        yield log
    finally:
        _logs.remove(log)


def note_launch(kernel: str, run: Run | None) -> None:
    for log in _logs:
        log.launches.append(Launch(kernel, run))


def note_fallback(op: str, reason: str) -> None:
    for log in _logs:
        log.fallbacks.append(Fallback(op, reason))
