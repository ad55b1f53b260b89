"""The one exception that a kernel's author meets."""

from typing import Literal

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
Triple = tuple[int, int, int]


class KernelError(RuntimeError):
    """A kernel did not compile, could not be launched, or did something wrong.

    `line` and `other_line` count from 1 in the source that was given to `Kernel`.
    """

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

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
