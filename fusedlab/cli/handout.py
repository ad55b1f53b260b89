from pathlib import Path
from typing import Annotated

import typer

from fusedlab.cli.common import counted, fail


def handout(folder: Annotated[Path, typer.Argument(file_okay=False, help="Made if it is missing.")]) -> None:
    """Write the blank lessons to FOLDER, to pass round or upload."""
    from fusedlab.workbook import copies

    added = copies.add_missing(copies.checked_folder(folder))
    typer.echo(f"Wrote {counted(len(added), 'blank lesson')} to {folder}")
    others = [
        lesson.name
        for lesson in copies.lessons()
        if (folder / lesson.name).read_bytes() != copies.blank_copy(lesson).encode()
    ]
    if others:
        fail(
            f"these were there already, differ from the blank lessons and may hold answers: {', '.join(others)}\n"
            "They were left as they are. Move them away, or name another folder."
        )
