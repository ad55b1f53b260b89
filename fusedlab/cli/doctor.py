import textwrap

import typer

from fusedlab.cli import health


def doctor() -> None:
    """Check the install, compile and run a kernel, and give the fix for each fault."""
    faults = 0
    for title, check in health.CHECKS.items():
        try:
            typer.echo(f"{typer.style('ok   ', fg='green')}  {title:<10} {check()}")
        except Exception as error:
            faults += 1
            fault = error if isinstance(error, health.Fault) else health.Fault(str(error) or repr(error))
            typer.echo(f"{typer.style('FAULT', fg='red')}  {title:<10} {fault}")
            typer.echo(textwrap.indent(f"Fix: {fault.fix}", " " * 18))
            if title in health.FOUNDATIONS:
                typer.echo("The other checks depend on this one.")
                break
    if faults:
        raise typer.Exit(1)
    typer.echo("Ready for the lessons.")
