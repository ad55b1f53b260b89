"""Each element's allowance: tight beside large elements, and wide enough for a right sum that cancels."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from fusedlab.course import COURSE
from fusedlab.course.conv2d.tf32 import rounded
from fusedlab.workbook import Random, check


def in_order(x):
    """A float32 sum with no pairing of terms, as one thread takes it."""
    return torch.tensor(x.numpy().cumsum(-1)[..., -1])


@given(st.floats(3, 12), st.integers(0, 10**6))
def test_large_elements_excuse_no_error_in_the_smallest(decades, seed):
    generator = torch.Generator().manual_seed(seed)
    x = (1 + torch.rand(200, generator=generator)) * 10 ** (decades * torch.rand(200, generator=generator))

    def launch(x):
        return x.index_put((x.argmin(),), 1.02 * x.min())

    assert check(launch, lambda x: x, [x]).mismatch.wrong.nonzero().tolist() == [[x.argmin()]]


def test_a_large_row_excuses_no_error_in_a_small_rows_sum():
    x = torch.randn(2, 100) * torch.tensor([[1e6], [1.0]])
    assert check(in_order, lambda x: x.sum(1), [x]).passed
    assert not check(lambda x: in_order(x) + torch.tensor([0, 0.1]), lambda x: x.sum(1), [x]).passed


@given(st.integers(2, 5000), st.sampled_from([1e-12, 1, 1e9]))
def test_a_sum_that_cancels_to_nothing_passes(size, std):
    assert check(in_order, torch.sum, [Random(size, std=std, then=lambda x: x - x.mean())]).passed


def test_a_large_mean_excuses_no_error_in_what_is_left_without_it():
    case = {"x": Random(64, mean=100_000), "mean": Random(64, mean=100_000)}
    assert check(lambda x, mean: (x - mean) * 0.7, lambda x, mean: (x - mean) * 0.7, [case]).passed
    assert not check(lambda x, mean: x * 0.7 - mean * 0.7, lambda x, mean: (x - mean) * 0.7, [case]).passed


@pytest.mark.parametrize("std", [1, 3, 8])
@pytest.mark.parametrize(
    ("launch", "reference"),
    [
        (lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))), functional.gelu),
        (lambda x: x / (1 + torch.exp(-x)), functional.silu),
        (lambda x: (x - x.max()).exp() / (x - x.max()).exp().sum(), lambda x: x.softmax(0)),
        (lambda x: x * torch.sin(0.1 * torch.arange(len(x))), lambda x: x * (0.1 * torch.arange(len(x)).to(x)).sin()),
    ],
    ids=["gelu", "silu", "softmax", "rotary"],
)
def test_the_usual_float32_formulas_pass(launch, reference, std):
    verdict = check(launch, reference, [Random(500, std=std)])
    assert verdict.passed, verdict


def test_a_million_tf32_sums_pass_through_a_relu():
    case = Random(1000, 64), Random(64, 1000)
    assert check(lambda a, b: (rounded(a) @ rounded(b)).relu(), lambda a, b: (a @ b).relu(), [case], tolerance=5e-3)


def test_outputs_that_come_from_sizes_alone_pass_where_they_cross_zero():
    def table(n, dtype=torch.float64):
        return torch.sin(torch.arange(n, dtype=dtype) * (math.pi / 4))

    assert check(lambda n: table(n, torch.float32), table, [20]).passed
    assert not check(lambda n: table(n) + 0.01, table, [20]).passed


def test_a_reference_may_refuse_inputs_that_are_not_its_own():
    def reference(x):
        assert torch.equal(x, x.round())
        return 3 * x

    assert not check(lambda x: 2 * x, reference, [torch.arange(5.0)]).passed


def test_an_exercise_keeps_its_references_whatever_became_of_the_last_check():
    calls = []

    def reference(x):
        calls.append(x)
        if len(calls) == 2:  # while the scales are being estimated
            raise KeyboardInterrupt
        return x.sum()

    relu, errors = COURSE.exercise("relu"), [0.0]
    cases = [{"x": Random(999, then=lambda x: x - x.mean())}]  # whose sum is right only within those scales
    plain = replace(relu, range=None, slips=(), techniques=())
    asked = replace(plain, launch=lambda _, x: in_order(x) + errors[0], reference=reference, cases=cases)
    with pytest.raises(KeyboardInterrupt):
        asked.check(relu.solution)
    assert asked.check(relu.solution).passed
    errors[0] = 1
    asked.check(relu.solution).mismatch.expected.add_(1)
    made = len(calls)
    assert not asked.check(relu.solution).passed
    errors[0] = 0
    assert asked.check(relu.solution).passed and len(calls) == made
