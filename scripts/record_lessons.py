"""Times every rung of the lessons' ladders on this GPU, and adds the times to a run of `fusedlab bench`.

    python scripts/record_lessons.py RUN.json [LADDER ...]

If there is no such file, the benchmark runs first.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from fusedlab.bench import machine
from fusedlab.course import COURSE
from fusedlab.runtime import gpu
from fusedlab.workbook.timing import measure, timer
from fusedlab.workbook.timing.ladder import Ladder
from fusedlab.workbook.timing.recording import RecordedLadder, Recording


def record(chosen: Sequence[Ladder], path: Path) -> int:
    """Saves after every ladder, so that a run cut short keeps what it has. Returns how many rungs failed."""
    recording, here = Recording.load(path), machine.describe()
    if other := [key for key, value in recording.run.machine.items() if key != "date" and here.get(key) != value]:
        raise ValueError(f"{path} was measured with another {other[0]}, and one file names one machine")
    recording.ceilings = timer.ceilings()
    print(recording.run.provenance, recording.ceilings, sep="\n", flush=True)
    for ladder in chosen:
        print(f"\n{ladder.name}: {ladder.title}", flush=True)
        rows = []
        for rung in measure.rungs_of(COURSE, ladder):
            start = time.perf_counter()
            rows.append(row := timer.shipped_row(COURSE, ladder, rung))
            result = f"{row.microseconds:,.1f} us" if row.microseconds else row.note
            print(f"  {row.label}: {result} (took {time.perf_counter() - start:.1f} s)", flush=True)
        recording.ladders[ladder.name] = RecordedLadder(ladder.sizes, rows)
        recording.save(path)
    return sum(row.failed for ladder in chosen for row in recording.ladders[ladder.name].rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("names", nargs="*", metavar="LADDER", help="by default, all")
    arguments = parser.parse_args()
    try:
        chosen = [COURSE.ladder(name) for name in arguments.names] or COURSE.ladders
    except LookupError as unknown:
        parser.error(str(unknown))
    if reason := gpu.unavailable_reason():
        sys.exit(f"Recording needs a GPU, and {reason}.")
    bench = [sys.executable, "-m", "fusedlab", "bench", "--out", str(arguments.run)]
    if not arguments.run.exists() and subprocess.run(bench, check=False).returncode and not arguments.run.exists():
        sys.exit("The benchmark saved no run to add to.")
    try:
        failures = record(chosen, arguments.run)
    except (OSError, ValueError) as problem:
        sys.exit(str(problem))
    if failures:
        sys.exit(f"{failures} rungs failed. The others are in {arguments.run}.")


if __name__ == "__main__":
    main()
