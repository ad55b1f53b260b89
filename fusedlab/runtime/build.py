"""What a compiler gives back, whichever it is."""

from dataclasses import dataclass

MAIN_FILE = "kernel.cu"  # what the PTX calls the source


@dataclass(frozen=True)
class Build:
    code: bytes  # PTX for a `compute_` target, a cubin for an `sm_` one
    symbols: tuple[str, ...]  # the mangled form of each name asked for
    log: str  # the warnings, with a blank line between two. One about the source starts as "line 3: warning"
