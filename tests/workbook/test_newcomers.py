"""Advice on Python's habits must fit them, and nothing that is good C."""

import pytest
from support.course import each_exercise

from fusedlab.errors import KernelError
from fusedlab.runtime import compiler
from fusedlab.workbook import newcomers


@pytest.mark.parametrize("code", ["x[a, b + 1]", "if (0<=i<n)", "if (0 <= p - shape.padding < shape.length)"])
def test_a_habit_is_seen(code):
    assert newcomers.python_habit(code)


@pytest.mark.parametrize("code", ["x[min(a, b)]", "f(x[a], y[b])", "0 <= i && i < n", "0 <= i and i < n", "// x[a, b]"])
def test_good_c_is_left_alone(code):
    assert newcomers.python_habit(code) is None


@each_exercise()
def test_no_solution_looks_like_python(exercise):
    assert newcomers.python_habit(exercise.solution) is None


def test_a_warning_stands_once_for_a_line():
    source = "__global__ void k(float* y, int a, int b) {\n  y[a, b] = y[b, a];\n}"
    log = compiler.build(source, [], "compute_80").log
    assert log.count("has no effect") > 1
    assert newcomers.tidied(log).count("has no effect") == 1
    assert "diag-suppress" not in newcomers.tidied(log)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("y[0] = a**2;", "C has no `**`"),
        ("y[0] = a^2;", "C has no `**`"),
        ("y[0] = a - y;", "needs an index"),
        ("__shared__ float b = a;", "with no value"),
    ],
)
def test_a_compile_error_gets_its_advice(code, advice):
    with pytest.raises(KernelError) as caught:
        compiler.build(f"__global__ void k(float* y, float a) {{ {code} }}", [], "compute_80")
    assert advice in newcomers.on_compile_error(caught.value.message)
