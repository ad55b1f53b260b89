"""Makes `pytest --nbval notebooks` exempt what depends on the machine, and compare everything else."""

import functools

import pytest


def pytest_collection_modifyitems(items):
    for item in filter(_is_cell, items):
        item.compare_outputs = functools.partial(_compare_what_is_fixed, item.compare_outputs)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if _is_cell(item) and (problem := _unchecked(item)):
        item.raise_cell_error(problem)
    return result


def _is_cell(item):
    return item.path.suffix == ".ipynb" and hasattr(item, "compare_outputs")


def _compare_what_is_fixed(compare, *sides):
    return compare(*([output for output in outputs if not _is_marked(output, "varies")] for outputs in sides))


def _is_marked(output, mark):
    return output.get("metadata", {}).get("fusedlab", {}).get(mark, False)


def _unchecked(item):
    """Why nbval's pass of this cell proves nothing, if it does not."""
    outputs = item.test_outputs
    if item.cell.execution_count is None:
        return "This cell is stored unexecuted, so nothing was compared. Run scripts/refresh_notebooks.py."
    if not item.options["check"] and not item.config.option.nbval_lax:
        return "This cell ignores its output. Use workbook.note or workbook.table for a figure that varies."
    if item.options["check_exception"] and not any(output.output_type == "error" for output in outputs):
        return "This cell is marked raises-exception, and raised nothing."
    failed = any(_is_marked(output, "failed") for output in outputs)
    if failed != ("shows-a-failure" in item.cell.metadata.get("tags", [])):
        return "A cell shows a failing verdict if, and only if, it has the tag shows-a-failure."
    return None
