"""What a simulated run counts."""

from dataclasses import asdict, dataclass, fields


@dataclass
class Counters:
    """Counts for a whole run, or for one line. An instruction counts once for each warp that runs it."""

    instructions: int = 0
    divergent_branches: int = 0
    comparisons: int = 0
    global_loads: int = 0
    global_stores: int = 0
    global_load_bytes: int = 0  # what the threads asked for
    global_store_bytes: int = 0
    global_load_sectors: int = 0  # the 32-byte sectors that had to move, counted for each warp's request
    global_store_sectors: int = 0
    shared_loads: int = 0
    shared_stores: int = 0
    bank_conflicts: int = 0  # passes over shared memory, beyond the fewest that a request of its width needs
    barriers: int = 0
    shuffles: int = 0
    atomics: int = 0
    async_copies: int = 0
    tensor_core_instructions: int = 0

    def __getitem__(self, name: str) -> int:
        if name not in NAMES:
            raise KeyError(f"there is no counter {name!r}; the counters are {', '.join(NAMES)}")
        return int(getattr(self, name))

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(self[name] + other[name] for name in NAMES))

    def __radd__(self, other: int) -> "Counters":
        """Lets `sum` start from its 0."""
        return self + Counters() if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Counters({', '.join(f'{name}={count:_}' for name, count in asdict(self).items() if count)})"


NAMES = tuple(field.name for field in fields(Counters))
