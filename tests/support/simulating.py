"""Runs the small kernels of the simulator's tests. Each is named `k`, and marks the lines that a test asks about."""

import pytest
import torch

import fusedlab
from fusedlab.runtime.context import instrument

both_builds = pytest.mark.parametrize("debug", [False, True], ids=["optimised", "-G"])


def run(source, shape, *arguments, debug=False, arch="sm_80", trace=False):
    with fusedlab.simulate(arch=arch), instrument(trace=trace):
        return fusedlab.Kernel(source, "k", debug=debug)[shape](*arguments)


def line_of(source, mark):
    return next((number for number, text in enumerate(source.split("\n"), 1) if f"// {mark}" in text), None)


def fault(kind, source, shape, *arguments, **options):
    """The error of a kernel whose faulty line is marked `// here`, and whose second line, if any, `// there`."""
    with pytest.raises(fusedlab.KernelError) as caught:
        run(source, shape, *arguments, **options)
    error = caught.value
    assert error.kind == kind, str(error)
    for mark, line in (("here", error.line), ("there", error.other_line)):
        if expected := line_of(source, mark):
            assert line == expected, str(error)
            assert source.split("\n")[line - 1].strip() in str(error)
    return error


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)
