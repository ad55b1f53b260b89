"""The most memory that each learner's processes hold, and the whole class's."""

import contextlib
from dataclasses import dataclass

import psutil

from benchmarks.classroom.hub import Account, processes_by_owner


@dataclass
class Peak:
    """In MB. RSS counts each shared page in full, and PSS divides it among the processes that map it."""

    pss: float = 0
    rss: float = 0

    def note(self, pss: float, rss: float) -> None:
        self.pss, self.rss = max(self.pss, pss), max(self.rss, rss)


class Meter:
    def __init__(self, accounts: list[Account]) -> None:
        self.learners = {account: Peak() for account in accounts}
        self.whole_class = Peak()

    def sample(self) -> None:
        owned = processes_by_owner()
        held = {account: _held(owned[account.name]) for account in self.learners}
        for account, sizes in held.items():
            self.learners[account].note(*sizes)
        self.whole_class.note(*map(sum, zip(*held.values(), strict=True)))


def _held(processes: list[psutil.Process]) -> tuple[float, float]:
    pss = rss = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes = process.memory_full_info()
            pss, rss = pss + sizes.pss, rss + sizes.rss
    return pss / 1e6, rss / 1e6
