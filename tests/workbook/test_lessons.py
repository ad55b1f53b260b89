"""What holds for every lesson as it is stored, and for the learner's copy of it. nbval runs the solved ones."""

import matplotlib
import matplotlib.pyplot as plt
import nbformat
import pytest
from support.course import EXERCISES, LESSONS, fresh_notebook

from fusedlab.runtime import gpu
from fusedlab.workbook import cells

pytestmark = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def test_it_holds_each_of_its_solutions_once_and_as_in_kernels(path):
    parsed = (cells.parse(cell.source) for cell in code_cells(path))
    held = sorted((cuda.name, cuda.source.strip()) for cuda in parsed if cuda and cuda.name)
    declared = sorted((found.name, found.solution.strip()) for found in EXERCISES if found.lesson == path.name[:2])
    assert held == declared, "run scripts/refresh_notebooks.py"
    assert held


def test_it_is_stored_executed_and_its_first_cell_sets_it_up(path):
    code = code_cells(path)
    assert "%load_ext fusedlab.workbook" in code[0].source
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any("nbval" in f"{cell.source} {cell.metadata}".lower() for cell in code), "nbval must skip no cell"


def test_the_untouched_learners_copy_runs_to_the_end(path, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu, "obstacle", lambda index=0: "this test times nothing")
    matplotlib.use("agg")
    with fresh_notebook() as notebook:
        for cell in code_cells(path):
            went_on, shown = notebook.run(cells.blank(cell.source))
            plt.close("all")
            assert went_on or "raises-exception" in cell.metadata.get("tags", []), f"{cell.source}\n{shown}"
            if cells.blank(cell.source) != cell.source or "workbook.answer(" in cell.source:
                assert "not done yet" in shown, f"{cell.source}\n{shown}"
