"""Draws the recorded benchmark run, and writes it between the marker comments of the README and docs/performance.md."""

import re
from pathlib import Path

from fusedlab.bench import report, results

ROOT = Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs" / "performance.md")
HEADLINES = ("B1-eval", "B1-train", "B1-step", "C1", "C1-step", "C1-wmma", "L1", "T1")


def updated(page: str) -> str:
    run = results.load()
    tables = {
        "headlines": report.speed([row for row in run.rows if row.id in HEADLINES]),
        "speed": report.speed(run.rows),
        "details": report.details(run.rows),
    }

    def fill(marked: re.Match[str]) -> str:
        caption = "" if marked[2] == "details" else f"Measured on {run.provenance}.\n\n"
        return f"{marked[1]}\n{caption}{report.markdown(tables[marked[2]])}\n{marked[3]}"

    return re.sub(r"(<!-- generated: (\w+) -->).*?(<!-- end -->)", fill, page, flags=re.DOTALL)


def draw(path: Path) -> None:
    from matplotlib.figure import Figure

    run = results.load()
    figure = Figure(figsize=(10, 2.7), layout="constrained")  # low enough for the README's first screen
    axes = figure.subplots()
    names = [row.id.replace("-", "\n") for row in run.rows]
    for label, colour, wins in (("faster", "#0072B2", True), ("slower", "#B35900", False)):
        speedups = {place: row.speedup for place, row in enumerate(run.rows) if (row.speedup >= 1) == wins}
        if speedups:
            axes.bar(list(speedups), list(speedups.values()), color=colour, label=label)
    for place, row in enumerate(run.rows):
        axes.text(place, 0.1, f"{row.speedup:.2f}×", color="white", fontsize=9, horizontalalignment="center")
    axes.scatter(range(len(names)), [row.target for row in run.rows], s=800, c="black", marker="_", label="target")
    axes.axhline(1, color="0.5", linewidth=1, zorder=0)
    axes.set_xticks(range(len(names)), names, fontsize=9)
    axes.set(ylabel="speed-up", xlim=(-0.6, len(names) - 0.4))
    axes.set_title(f"Against the faster of PyTorch eager and torch.compile. {run.provenance}", fontsize=10)
    axes.legend(loc="upper right", ncols=3, markerscale=0.7, frameon=False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    draw(ROOT / "docs" / "speed.png")
    for path in PAGES:
        path.write_text(updated(path.read_text(encoding="utf-8")), encoding="utf-8")
