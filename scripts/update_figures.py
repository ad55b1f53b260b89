"""Draws the recorded run, and writes every recorded table between the markers of the README and the docs."""

import re
import statistics
from pathlib import Path

from fusedlab.bench import report, results
from fusedlab.bench.sweep import AGAIN

ROOT = Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs" / "performance.md")
SWEEP, NETWORKS = ROOT / "benchmarks" / "sweep.json", ROOT / "benchmarks" / "networks.json"
HEADLINES = ("B1-eval", "B1-step", "C1", "C1-step", "C1-wmma", "E2-step", "L1", "T1", "T3")


def final_rows(sweep: results.Results) -> list[results.Row]:
    """A row that was measured again gives way to that measurement."""
    return list({row.id.removesuffix(AGAIN): row for row in sweep.rows}.values())


def by_group(every: list[results.Row]) -> report.Table:
    """A row's work begins with its kind."""
    kinds = dict.fromkeys(row.work.partition(",")[0] for row in every)
    groups = {"all": every} | {kind: [row for row in every if row.work.startswith(f"{kind},")] for kind in kinds}
    groups["channels_last"] = [row for row in every if "channels_last" in row.work]
    table = [["shapes", "count", "measured again", "void", "forward: mean", "lowest", "step: mean", "lowest", "losses"]]
    for name, rows in groups.items():
        counted = [row for row in rows if not row.objection]
        halves = ([row.speedup for row in counted if ("-step" in row.id) == step] for step in (False, True))
        speeds = [f"{figure:.2f}×" for half in halves for figure in (statistics.geometric_mean(half), min(half))]
        counts = len(rows) // 2, sum(row.id.endswith(AGAIN) for row in rows), len(rows) - len(counted)
        table.append([name, *map(str, counts), *speeds, str(sum(row.speedup < 1 for row in counted))])
    return table


def updated(page: str) -> str:
    run, networks, sweep = results.load(), results.load(NETWORKS), results.load(SWEEP)
    shapes = final_rows(sweep)
    lowest = sorted(shapes, key=lambda row: row.speedup)[:5]

    def captioned(source: results.Results, table: report.Table) -> str:
        return f"Measured on {source.provenance}.\n\n{report.markdown(table)}"

    texts = {
        "headlines": captioned(run, report.speed([row for row in run.rows if row.id in HEADLINES])),
        "speed": captioned(run, report.speed(run.rows)),
        "details": report.markdown(report.details(run.rows)),
        "networks": captioned(networks, report.shares([*run.rows, *networks.rows])),
        "asides": report.markdown(report.asides([*run.rows, *networks.rows])),
        "sweep": f"{captioned(sweep, by_group(shapes))}\n\nThe five lowest:\n\n{report.markdown(report.speed(lowest))}",
    }
    marked = re.compile(r"(<!-- generated: (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda found: f"{found[1]}\n{texts[found[2]]}\n{found[3]}", page)


def draw(path: Path) -> None:
    from matplotlib.figure import Figure

    run = results.load()
    figure = Figure(figsize=(13, 3.2), layout="constrained")  # low enough for the README's first screen
    axes = figure.subplots()
    names = [row.id.replace("-", "\n") for row in run.rows]
    for label, colour, wins in (("faster", "#0072B2", True), ("slower", "#B35900", False)):
        speedups = {place: row.speedup for place, row in enumerate(run.rows) if (row.speedup >= 1) == wins}
        if speedups:
            axes.bar(list(speedups), list(speedups.values()), color=colour, label=label)
    for place, row in enumerate(run.rows):
        axes.text(place, 0.1, f"{row.speedup:.2f}", color="white", fontsize=9, horizontalalignment="center")
    axes.axhline(1, color="0.5", linewidth=1, zorder=0)
    axes.set_xticks(range(len(names)), names, fontsize=8.5)
    axes.set(ylabel="speed-up", xlim=(-0.6, len(names) - 0.4))
    axes.set_title(f"Against the faster of PyTorch eager and torch.compile. {run.provenance}", fontsize=10)
    axes.legend(loc="upper left", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    draw(ROOT / "docs" / "speed.png")
    for path in PAGES:
        path.write_text(updated(path.read_text(encoding="utf-8")), encoding="utf-8")
