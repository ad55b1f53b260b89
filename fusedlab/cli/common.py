"""What several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

WorkFolder = Annotated[
    Path | None,
    typer.Option("--folder", file_okay=False, help="Where your copy of the lessons is.", show_default="work/"),
]


def fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)


def print_table(rows: Sequence[Sequence[str]], title: str = "") -> None:
    """The first row is the heading. No cell is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    first, *others = rows[0]
    columns = [Column(first, no_wrap=True), *(Column(name, justify="right", overflow="fold") for name in others)]
    table = Table(*columns, title=title, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
