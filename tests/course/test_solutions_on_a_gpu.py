"""The lessons' solutions with nothing else on the GPU, for compute-sanitizer.

A check computes its reference there, in kernels of PyTorch's that the sanitizer blames. It also fills each output
beforehand, which hides from initcheck a read of what was never written.
"""

import pytest
from support.course import each_exercise

import fusedlab
from fusedlab.workbook import compare
from fusedlab.workbook.cases import Case
from fusedlab.workbook.declaration import Answer
from fusedlab.workbook.reference import Reference
from fusedlab.workbook.timing import measure


@pytest.mark.gpu
@each_exercise()
def test_solution_is_right_on_every_case(exercise):
    if reason := measure.lacks(exercise.arch):
        pytest.skip(reason)
    kernels = Answer(exercise, exercise.solution).kernels
    tolerance = compare.Tolerance(exercise.tolerance, exercise.absolute_tolerance)
    for case in [*map(Case.of, exercise.cases), *(exercise.range.cases if exercise.range else ())]:
        inputs = case.drawn()
        with fusedlab.record() as log:
            got = inputs.copied("cuda").call(lambda **given: exercise.launch(kernels, **given))
        got = {name: output.cpu() for name, output in compare.named(got, "the launch").items()}
        assert log.launches and not any(launch.run for launch in log.launches)
        assert Reference(exercise.reference, inputs).difference(got, tolerance) is None, str(case)
