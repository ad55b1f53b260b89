import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusedlab.cli import advice
from fusedlab.cli.common import fail, print_table

if TYPE_CHECKING:
    from fusedlab.bench.results import Results


def bench(
    rows: Annotated[list[str] | None, typer.Argument(help="Such as B1-eval or C1.", show_default="all")] = None,
    out: Annotated[Path | None, typer.Option(help="A new JSON file.", show_default="bench-DATE-TIME.json")] = None,
    repeats: Annotated[int, typer.Option(min=20, max=10_000, help="Timed calls of each contender.")] = 30,
    sweep: Annotated[bool, typer.Option("--sweep", help="Time 100 other shapes, forward and as a step.")] = False,
    networks: Annotated[bool, typer.Option("--networks", help="Time six whole networks, in their place.")] = False,
    show: Annotated[Path | None, typer.Option(dir_okay=False, help="Print a saved run, and time nothing.")] = None,
    recorded: Annotated[bool, typer.Option("--recorded", help="Print the run in the docs, and time nothing.")] = False,
) -> None:
    """Time the modules against PyTorch eager and torch.compile, on a GPU."""
    from fusedlab.bench import results

    if show or recorded:
        try:
            _print(results.load(show or results.RECORDED))
        except ValueError as problem:
            fail(str(problem))
        return
    out = out or Path(f"bench-{datetime.datetime.now():%Y%m%d-%H%M%S}.json")
    if out.exists():
        fail(f"{out} exists already. Give --out a new file")
    if sweep and networks:
        fail("--sweep and --networks are two runs. Give one of them")
    _run(rows or [], sweep, networks, out, repeats)


def _run(names: list[str], sweep: bool, networks: bool, out: Path, repeats: int) -> None:
    import torch
    from rich.console import Console
    from rich.progress import Progress

    from fusedlab.bench import machine, precompile
    from fusedlab.bench.measure import measure
    from fusedlab.bench.results import Results
    from fusedlab.bench.sweep import at_equal_accuracy, neighbours
    from fusedlab.bench.workloads import NETWORKS, WORKLOADS
    from fusedlab.runtime import gpu

    known = {
        workload.id.lower(): workload for workload in (neighbours() if sweep else NETWORKS if networks else WORKLOADS)
    }
    if unknown := [name for name in names if name.lower() not in known]:
        fail(f"there is no row {unknown[0]}. The rows are {', '.join(workload.id for workload in known.values())}")
    if reason := gpu.unavailable_reason():
        fail(f"times need a GPU, and {reason}. `{advice.command('bench', '--recorded')}` shows the recorded run")

    chosen = [known[name] for name in dict.fromkeys(map(str.lower, names))] or list(known.values())
    run, failures = Results(machine.describe(), repeats, []), []
    run.save(out)  # now, to find an unwritable path before the wait, and after each row, so that Ctrl-C loses none
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        wanted = precompile.compilations(chosen)
        if len(chosen) > 1 and (processes := min(precompile.workers(), len(wanted))) > 1:
            task = progress.add_task("Compiling", total=len(wanted))
            for _ in precompile.compile_all(wanted, processes):
                progress.update(task, advance=1, refresh=True)
        task = progress.add_task("", total=len(chosen))
        for done, workload in enumerate(chosen):
            progress.update(task, description=workload.id, completed=done, refresh=True)
            try:
                run.rows.append(measure(workload, repeats))
                if sweep and (again := at_equal_accuracy(workload, run.rows[-1])):
                    run.rows.append(measure(again, repeats))
            except RuntimeError as error:  # too little memory, or a tier that this card lacks
                failures.append(f"{workload.id} did not run: {error}")
            run.save(out)
            torch.cuda.empty_cache()
    _print(run)
    typer.echo(f"Saved as {out}")
    if failures:
        fail("\n".join(failures))


def _print(run: "Results") -> None:
    from fusedlab.bench import report

    print_table([[row[0], *row[2:]] for row in report.speed(run.rows)], run.provenance)
    print_table(report.details(run.rows))
    for table in ([[row[0], row[-1]] for row in report.shares(run.rows)], report.asides(run.rows)):
        if len(table) > 1:
            print_table(table)
    typer.echo(report.summary(run.rows))
    typer.echo("The speed-up is the faster peer's time over ours. Floors are for an H200.")
