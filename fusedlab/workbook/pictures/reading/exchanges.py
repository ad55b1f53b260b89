"""How values pass between the threads of one block, through shared memory and shuffles."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter

from fusedlab.errors import Triple
from fusedlab.sim import Trace
from fusedlab.sim.trace import MemoryAccess, Shuffle
from fusedlab.workbook.pictures.reading.provenance import Provenance

Pair = tuple[int, int]  # from this thread, to that one
Word = tuple[str, int]


@dataclass
class Exchange:
    how: str  # "shared", or a shuffle's mode
    line: int | None
    epoch: int | None  # the barriers passed, which a shuffle does not record
    pairs: set[Pair]

    @property
    def is_broadcast(self) -> bool:
        return len({giver for giver, _ in self.pairs}) < len({taker for _, taker in self.pairs})

    @property
    def longest_queue(self) -> int:
        """The most values that one thread takes, which it must do one after another."""
        return max(Counter(taker for _, taker in self.pairs).values())


def exchanges(trace: Trace, block: Triple, array: str | None) -> list[Exchange]:
    """The exchanges behind the block's first result that has any, and that passed through `array` if one is named."""
    accesses = [access for access in trace.accesses if access.block == block]
    events: list[MemoryAccess | Shuffle] = [access for access in accesses if access.space == "shared"]
    events += [shuffle for shuffle in trace.shuffles if shuffle.block == block]
    events.sort(key=attrgetter("step"))
    results: dict[tuple[str, int | None], MemoryAccess] = {}
    for access in accesses:
        if access.space == "global" and access.kind != "load":
            results.setdefault((access.array, access.line), access)
    provenance = Provenance(trace)
    for origins in map(provenance.of_store, results.values()):
        if (array is None or array in origins.through) and (found := _grouped(events, origins.received)):
            return found
    return []


def _grouped(events: list[MemoryAccess | Shuffle], received: set[tuple[int, int]]) -> list[Exchange]:
    """Loads with no store between them are one exchange. So are like shuffles in a row, as for a struct."""
    found: list[Exchange] = []
    writers: dict[Word, set[int]] = {}
    is_open = False
    for event in events:
        if isinstance(event, Shuffle):
            givers = (event.threads // 32 * 32 + event.sources).tolist()
            new = Exchange(event.mode, event.line, None, set(zip(givers, event.threads.tolist(), strict=True)))
        elif event.kind == "load":
            pairs = {(giver, thread) for thread, word in _words(event) for giver in writers.get(word, ())}
            new = Exchange("shared", event.line, event.epoch, pairs)
        else:
            for thread, word in _words(event):
                writers[word] = {thread} if event.kind == "store" else {thread, *writers.get(word, ())}
            is_open = False
            continue
        new.pairs = {(giver, taker) for giver, taker in new.pairs if giver != taker and (event.step, taker) in received}
        if not new.pairs:
            continue
        last = found[-1] if found and (found[-1].how, found[-1].epoch) == (new.how, new.epoch) else None
        if last and (new.pairs <= last.pairs or new.pairs >= last.pairs or (is_open and new.how == "shared")):
            last.pairs |= new.pairs
        else:
            found.append(new)
        is_open = True
    return found


def _words(access: MemoryAccess) -> list[tuple[int, Word]]:
    places = zip(access.threads.tolist(), access.offsets.tolist(), strict=True)
    return [(thread, (access.array, at + byte)) for thread, at in places for byte in range(0, access.width, 4)]
