"""What a release saved opens, whole, in this one. nn/fusion/test_binding.py does the same for a pickled fused model.

The files in stored/ never change. Apart from lessons 00 and 12, the notebooks' pictures were dropped to save space.
"""

import csv
import json
import zipfile
from pathlib import Path

import nbformat
import pytest
from support.course import LESSONS, code_cells, fresh_notebook
from typer.testing import CliRunner

from fusedlab import cli
from fusedlab.bench import report, results

STORED = Path(__file__).with_name("stored")
NOTEBOOKS = zipfile.Path(STORED / "notebooks_by_6f527b7.zip")
ALWAYS_RUN = ("00", "12")  # the first, and the one whose answers include our headers


def stored(name):
    return nbformat.reads((NOTEBOOKS / name).read_text(encoding="utf-8"), as_version=4)


@pytest.mark.parametrize("name", sorted(file.name for file in NOTEBOOKS.iterdir()))
def test_a_solved_notebook_runs(name):
    (today,) = (path for path in LESSONS if path.name == name)
    cells = [cell for cell in stored(name).cells if cell.cell_type == "code"]
    if not name.startswith(ALWAYS_RUN) and [c.source for c in cells] == [c.source for c in code_cells(today)]:
        pytest.skip("its code is today's lesson's, which nbval runs")
    with fresh_notebook() as notebook:
        for cell in cells:
            succeeded, shown = notebook.run(cell.source)
            assert succeeded, shown
            if any(
                "passed" in output.get("data", {}).get("text/plain", "").partition("\n")[0] for output in cell.outputs
            ):
                assert "✓" in shown, shown


def test_a_learners_notebook_is_graded(tmp_path):
    notebook = stored("00_threads_and_fusion.ipynb")
    notebook.cells = [cell for cell in notebook.cells if "solved-only" not in cell.metadata.get("tags", ())]
    (tmp_path / "in" / "learner").mkdir(parents=True)
    nbformat.write(notebook, tmp_path / "in" / "learner" / "00_threads_and_fusion.ipynb")
    assert CliRunner().invoke(cli.app, ["grade", str(tmp_path / "in"), "--out", str(tmp_path / "out")]).exit_code == 0
    with (tmp_path / "out" / "grades.csv").open(encoding="utf-8-sig") as table:
        (row,) = csv.DictReader(table)
    assert [float(row[name]) for name in ("relu", "scale_relu", "channel_affine_relu", "conv1d_naive")] == [1, 1, 1, 0]


def test_a_benchmark_run_opens_whole(tmp_path):
    run = results.load(STORED / "bench_by_6f527b7.json")
    assert report.speed(run.rows)[1][2:] == ["701", "506", "182", "2.78×"]
    run.save(tmp_path / "again.json")
    before, after = (
        json.loads(path.read_bytes()) for path in (STORED / "bench_by_6f527b7.json", tmp_path / "again.json")
    )
    assert after == before | {"format": 2, "rows": [row | {"asides": {}, "share": None} for row in before["rows"]]}
