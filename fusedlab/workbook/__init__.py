"""The teaching machinery: `%%cuda`, the checker, the exercises, the timer and the pictures."""

from fusedlab.workbook.answers import answer, diff, hint, shipped, solution
from fusedlab.workbook.cases import Random
from fusedlab.workbook.checker import Slip, check

# From here on, the attribute `exercises` is the function, and no longer the package that defines it.
from fusedlab.workbook.exercises import exercise, exercises
from fusedlab.workbook.magic import expect_fault
from fusedlab.workbook.magic import load_ipython_extension as load_ipython_extension
from fusedlab.workbook.output import note, table
from fusedlab.workbook.timing.timer import time_answer, timer, timings
from fusedlab.workbook.verdict import Verdict

__all__ = [
    "Random",
    "Slip",
    "Verdict",
    "answer",
    "check",
    "diff",
    "exercise",
    "exercises",
    "expect_fault",
    "hint",
    "note",
    "shipped",
    "solution",
    "table",
    "time_answer",
    "timer",
    "timings",
]
