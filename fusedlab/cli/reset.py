from typing import Annotated

import typer

from fusedlab.cli.common import WorkFolder, fail


def reset(
    lesson: Annotated[str, typer.Argument(help="Its number, or a part of its file's name.")], folder: WorkFolder = None
) -> None:
    """Make one lesson blank again, and keep a backup of what you wrote."""
    from fusedlab.workbook import copies

    try:
        original = copies.find_lesson(lesson)
    except LookupError as error:
        fail(str(error))
    work = copies.checked_folder(folder)
    if backup := copies.reset(original, work):
        typer.echo(f"Your work is kept in {backup}")
    typer.echo(f"{work / original.name} is blank. If it is open in JupyterLab, use File > Reload Notebook from Disk.")
