"""An answer that is right in another way than the solution passes."""

import pytest
from support.course import each_answer, sampled_answers, verdict_on


@each_answer("right")
def test_other_right_answers_pass(path):
    verdict = verdict_on(path)
    assert verdict.passed, f"{verdict}\n{verdict.measured}"


@pytest.mark.clang
@sampled_answers("right")
def test_a_sample_passes_through_clang(path):
    test_other_right_answers_pass(path)
