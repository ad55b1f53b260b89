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
    rows = run.rows[::-1]
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    axes = figure.subplots()
    names, speedups = [row.id for row in rows], [row.speedup for row in rows]
    axes.barh(names, speedups, color=["#0072B2" if speedup >= 1 else "#E69F00" for speedup in speedups])
    axes.scatter([row.target for row in rows], names, marker="|", s=200, color="black", label="target", zorder=3)
    axes.axvline(1, color="0.5", linewidth=1)
    axes.secondary_yaxis("right").set_ticks(range(len(rows)), [f"{speedup:.2f}×" for speedup in speedups])
    axes.set(xlabel="speed-up over the faster of PyTorch eager and torch.compile", ylim=(-0.7, len(rows) - 0.3))
    axes.set_title(run.provenance, fontsize=10)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(ROOT / "docs" / "speed.png")
    for path in PAGES:
        path.write_text(updated(path.read_text(encoding="utf-8")), encoding="utf-8")
