"""A correct answer with the wrong technique does not pass."""

import pytest
from support.course import each_answer, sampled_answers, verdict_on

from fusedlab.sim import watchdog


@each_answer("technique")
def test_the_wrong_technique_is_correct_but_does_not_pass(path, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 60)  # where one thread does all the work, -G nearly takes the limit
    verdict = verdict_on(path)
    assert verdict.state == "technique", verdict
    assert "correct, but" in str(verdict)


@pytest.mark.clang
@sampled_answers("technique")
def test_a_sample_does_not_pass_through_clang(path, monkeypatch):
    test_the_wrong_technique_is_correct_but_does_not_pass(path, monkeypatch)
