"""A run as tables of text: the first row is the heading."""

import statistics
from collections.abc import Sequence

from fusedlab.bench.results import CLIFF, COMPILED, EAGER, OURS, Row

Table = list[list[str]]


def speed(rows: Sequence[Row]) -> Table:
    heading = ["row", "work", "eager µs", "torch.compile µs", "fusedlab µs", "speed-up"]
    return [heading] + [
        [row.id, row.work, *(_time(row, name) for name in (EAGER, COMPILED, OURS)), _speedup(row)] for row in rows
    ]


def details(rows: Sequence[Row]) -> Table:
    heading = [
        "row",
        "H200 floor / ours",
        "host µs",
        "peer's host µs",
        "error",
        "peer's error",
        "peak MB",
        "of eager's",
    ]
    return [heading] + [
        [
            row.id,
            f"{row.floor / row.microseconds[OURS]:.0%}" if row.floor else "–",
            *(f"{row.host_microseconds[name]:,.0f}" for name in (OURS, row.best_peer)),
            *(f"{row.errors[name]:.1e}" for name in (OURS, row.best_peer)),
            f"{row.peak_bytes[OURS] / 1e6:,.0f}",
            f"{row.peak_bytes[OURS] / row.peak_bytes[EAGER]:.2f}",
        ]
        for row in rows
    ]


def shares(rows: Sequence[Row]) -> Table:
    """`speed` for whole networks, with how much of their convolutions our kernels do."""
    networks = [row for row in rows if row.share is not None]
    column = ["on our kernels", *(f"{row.share:.0%}" for row in networks)]
    return [[*cells, share] for cells, share in zip(speed(networks), column, strict=True)]


def asides(rows: Sequence[Row]) -> Table:
    """What `torch.compile` takes if it may change the layout, or the precision too. These are not our peers."""
    heading = ["row", "torch.compile with", "its µs", "fusedlab µs", "our speed against it"]
    return [heading] + [
        [row.id, name, f"{time:,.0f}", _time(row, OURS), f"{time / row.microseconds[OURS]:.2f}×"]
        for row in rows
        for name, time in row.asides.items()
    ]


def summary(rows: Sequence[Row]) -> str:
    """The mean over the rows that count, then each row that is far behind or void."""
    counted = [row for row in rows if not row.objection]
    lines = [f"{row.id} is {_speedup(row)}: {row.work}" for row in rows if row.objection or row.speedup < CLIFF]
    if counted:
        mean = statistics.geometric_mean(row.speedup for row in counted)
        lines.insert(0, f"Geometric mean over {len(counted)} of {len(rows)} rows: {mean:.2f}×")
    return "\n".join(lines)


def markdown(table: Table) -> str:
    heading, *rows = table
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, ["---"] * len(heading), *rows))


def _time(row: Row, name: str) -> str:
    return f"{row.microseconds[name]:,.0f}" if name in row.microseconds else "–"


def _speedup(row: Row) -> str:
    return f"{row.speedup:.2f}×" + (f" (void: {row.objection})" if row.objection else "")
