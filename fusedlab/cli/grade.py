import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fusedlab.cli.common import counted, fail


def grade(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Each subfolder or zip is one learner.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for grades.csv and the feedback.")],
    workers: Annotated[int | None, typer.Option(min=1, help="Checks at once.", show_default="cores, at most 8")] = None,
    timeout: Annotated[float, typer.Option(min=1, max=3600, help="Seconds for one answer.")] = 60,
) -> None:
    """Check the %%cuda cells of handed-in notebooks on the simulator. No learner's Python is run."""
    from rich.console import Console
    from rich.progress import track

    from fusedlab import workbook
    from fusedlab.cli import health
    from fusedlab.workbook.grading import answers, marking, report, submissions

    if out.resolve() == folder.resolve():
        fail(f"--out must be another folder than {folder}, or the feedback would pass for a learner next time")
    learners, others = submissions.learners_in(folder, skip=out)
    for other in others:
        typer.echo(submissions.printable(f"Left out, as it is no learner's subfolder or zip: {other.name}"), err=True)
    if not learners:
        fail(f"{folder} holds no subfolder or zip. Put each learner's notebooks in one, named after them")
    try:
        health.run_kernel("cpu")  # a broken install must not fail the whole class
    except Exception as error:
        fail(f"kernels cannot run here: {error}\nFor the fix, run `fusedlab doctor`.")
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()  # find out now, not after the checks, that it is read-only

    names = {exercise.name for exercise in workbook.exercises()}
    works = {learner: answers.collect(path, names) for learner, path in learners.items()}
    marks = marking.mark_all(
        works,
        workers or min(os.cpu_count() or 1, 8),
        timeout,
        lambda results, total: track(
            results, f"Checking {counted(total, 'answer')}", total, console=Console(stderr=True)
        ),
    )
    earlier = report.write(out, works, marks)

    for learner, work in works.items():
        lines = [f"{learner}: {report.score(marks[learner])}", *(f"    {note}" for note in work.notes[:3])]
        if len(work.notes) > 3:
            lines.append(f"    and {len(work.notes) - 3} more in the feedback")
        typer.echo(submissions.printable("\n".join(lines)))
    typer.echo(f"Wrote {out / report.GRADES}, and {counted(len(works), 'file')} in {out / report.FEEDBACK}")
    if earlier:
        typer.echo(f"What stood there before is now in {earlier}")
