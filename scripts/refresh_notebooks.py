"""Runs lessons and stores their outputs, with each `%%cuda NAME` cell set to that exercise's solution.

    python scripts/refresh_notebooks.py                          every lesson, in place
    python scripts/refresh_notebooks.py notebooks/01_*.ipynb     some of them

A lesson is written only if every cell succeeds.
"""

import argparse
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from fusedlab.paths import NOTEBOOKS
from fusedlab.runtime import compiler
from fusedlab.workbook import cells, exercise

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "file_extension": ".py", "pygments_lexer": "ipython3"},
}
FAILURE_TAG = "shows-a-failure"


def prepared(path: Path) -> NotebookNode:
    notebook: NotebookNode = nbformat.v4.new_notebook(cells=nbformat.read(path, as_version=4).cells)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": tags} if (tags := cell.metadata.get("tags")) else {}
        if cell.cell_type == "code" and (cuda := cells.parse(cell.source)) and cuda.name:
            cell.source = f"%%cuda {cuda.name}\n{exercise(cuda.name).solution.rstrip()}"
    return notebook


def failures(notebook: NotebookNode) -> list[str]:
    """Failing verdicts and notices raise nothing, so they would be stored as if they were right."""
    return [
        f"{cell.source}\n---\n{output.data['text/plain']}"
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.get("metadata", {}).get("fusedlab", {}).get("failed")
        and FAILURE_TAG not in cell.metadata.get("tags", [])
    ]


def refresh(path: Path) -> bool:
    notebook = prepared(path)
    start = time.perf_counter()
    client = NotebookClient(notebook, kernel_name="python3", record_timing=False, coalesce_streams=True)
    try:
        client.execute(cwd=NOTEBOOKS)
        problems = failures(notebook)
    except CellExecutionError as error:
        problems = [str(error)]
    if problems:
        print(f"{path.name} failed, and was not written:", *problems, sep="\n\n", file=sys.stderr)
        return False
    notebook.metadata = nbformat.from_dict(METADATA)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    print(f"{path.name}: {time.perf_counter() - start:.0f} s, {path.stat().st_size // 1024} KB")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    paths = parser.parse_args().paths
    if not compiler.assembles():
        sys.exit("The stored lessons show counts of registers, so refreshing them needs NVRTC.")
    results = [refresh(path) for path in paths or sorted(NOTEBOOKS.glob("*.ipynb"))]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
