"""The one exception that a kernel's author meets."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

Kind = Literal[
    "compile",
    "launch",
    "out-of-bounds",
    "misaligned",
    "race",
    "uninitialized",
    "barrier",
    "division-by-zero",
    "timeout",
    "unsupported",
]
INCONCLUSIVE: tuple[Kind, ...] = ("unsupported", "timeout")  # a right kernel may meet these limits of the simulator
Triple = tuple[int, int, int]


class Party(NamedTuple):
    """One of the two accesses of a race. The block and the thread are linear indices."""

    time: int
    block: int
    thread: int
    action: str  # such as "wrote the shared tile[3]"


class Replayable(Protocol):
    def variables(self, error: "KernelError") -> dict[str, Any]: ...


class KernelError(RuntimeError):
    """A kernel did not compile, could not be launched, or did something wrong.

    `line` and `other_line` count from 1 in the source that was given to `Kernel`.
    """

    replay: Replayable | None = None  # the simulated launch that had this fault, with a copy of its inputs
    parties: tuple[Party, ...] = ()

    def __init__(
        self,
        kind: Kind,
        message: str,
        line: int | None = None,
        other_line: int | None = None,
        block: Triple | None = None,
        thread: Triple | None = None,
    ) -> None:
        # Every field goes into `args`, so that the error survives pickling between processes.
        super().__init__(kind, message, line, other_line, block, thread)
        self.kind = kind
        self.message = message
        self.line = line
        self.other_line = other_line
        self.block = block
        self.thread = thread

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The faulting thread's variables, by name. The first use runs the launch again, as its debug build."""
        return self.replay.variables(self) if self.replay else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {name: value for name, value in vars(self).items() if name != "replay"}

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
