"""Records the times that the lessons show where there is no GPU: `python -m fusedlab.workbook.record`."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from fusedlab.bench import machine
from fusedlab.runtime import gpu
from fusedlab.workbook.exercises import ladder_named, ladders
from fusedlab.workbook.timing import measure, timer
from fusedlab.workbook.timing.ladder import Ladder
from fusedlab.workbook.timing.results import RECORDED, RecordedLadder, Recording, describe


def record(chosen: Sequence[Ladder], out: Path) -> int:
    """Saves after every ladder, so that a run cut short keeps what it has. Returns how many rungs failed."""
    recording = Recording(machine.describe(), timer.ceilings())
    recording.save(out)
    print(describe(recording.machine), recording.ceilings, sep="\n", flush=True)
    for ladder in chosen:
        print(f"\n{ladder.name}: {ladder.title}", flush=True)
        rows = []
        for rung in measure.rungs_of(ladder):
            start = time.perf_counter()
            rows.append(row := timer.shipped_row(ladder, rung))
            result = f"{row.microseconds:,.1f} us" if row.microseconds else row.note
            print(f"  {row.label}: {result} (took {time.perf_counter() - start:.1f} s)", flush=True)
        recording.ladders[ladder.name] = RecordedLadder(ladder.sizes, rows)
        recording.save(out)
    return sum(row.failed for ladder in recording.ladders.values() for row in ladder.rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fusedlab.workbook.record", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help=f"the JSON file to write; the lessons read {RECORDED}")
    parser.add_argument("names", nargs="*", metavar="LADDER", help="by default, all")
    arguments = parser.parse_args()
    try:
        chosen = [ladder_named(name) for name in arguments.names] or ladders()
    except LookupError as unknown:
        parser.error(str(unknown))
    if reason := gpu.obstacle():
        sys.exit(f"Recording needs a GPU, and {reason}.")
    if failures := record(chosen, arguments.out):
        sys.exit(f"{failures} rungs failed. The others are in {arguments.out}.")


if __name__ == "__main__":
    main()
