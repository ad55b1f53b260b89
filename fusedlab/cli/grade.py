import math
import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fusedlab.cli.common import counted, fail

MAX_WORKERS = 60  # Windows can wait for little more than that at once
NOTES_SHOWN = 3


def grade(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Each subfolder or zip is one learner.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for grades.csv and the feedback.")],
    workers: Annotated[
        int | None, typer.Option(min=1, max=MAX_WORKERS, help="Checks at once.", show_default="cores, at most 8")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, max=3600, help="Seconds for one answer.")] = 60,
) -> None:
    """Check the %%cuda cells of handed-in notebooks on the simulator. No learner's Python is run."""
    from rich.console import Console
    from rich.progress import track

    from fusedlab import workbook
    from fusedlab.cli import health
    from fusedlab.workbook.grading import answers, marking, report, text

    if math.isnan(timeout):  # which older versions of typer take to lie in any range
        fail("--timeout must be a number of seconds")
    learners = _learners(folder, out)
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
    written, earlier = report.make_room(out)
    report.write(written, works, marks)

    for learner, work in works.items():
        typer.echo(f"{text.one_line(learner)}: {report.score(marks[learner])}")
        for note in work.notes[:NOTES_SHOWN]:
            typer.echo(f"    {note}")
        if len(work.notes) > NOTES_SHOWN:
            typer.echo(f"    and {len(work.notes) - NOTES_SHOWN} more in the feedback")
    typer.echo(f"Wrote {written / report.GRADES}, and {counted(len(works), 'file')} in {written / report.FEEDBACK}")
    if earlier:
        typer.echo(f"What stood there before is now in {earlier}")
    elif written != out:
        typer.echo(f"The earlier results in {out} stay there, since another program has one of them open")


def _learners(folder: Path, out: Path) -> dict[str, Path]:
    """Each learner's subfolder or zip. The results may lie beside those, but not inside one."""
    from fusedlab.workbook.grading import submissions, text

    # By identity and not by name, as a disk may ignore case.
    around_out = [path for path in (out.resolve(), *out.resolve().parents) if path.exists()]
    if out.exists() and out.samefile(folder):
        fail(f"--out must be another folder than {folder}, or the feedback would pass for a learner next time")
    learners, others = submissions.learners_in(folder)
    for learner, path in list(learners.items()):
        if any(map(path.samefile, around_out)):
            if any(submissions.Submission(path).notebooks()):
                fail(f"--out must not lie in the folder of {text.one_line(learner)}, who would go ungraded")
            del learners[learner]
    for other in others:
        typer.echo(f"Left out, as it is no learner's subfolder or zip: {text.one_line(other.name)}", err=True)
    if not learners:
        fail(f"{folder} holds no subfolder or zip. Put each learner's notebooks in one, named after them")
    return learners
