"""A correct answer with the wrong technique does not pass, under either compiler."""

import pytest
from support.course import each_answer, verdict_on

from fusedlab.sim import watchdog

pytestmark = pytest.mark.both_compilers


@each_answer("technique")
def test_the_wrong_technique_is_correct_but_does_not_pass(path, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 60)  # where one thread does all the work, -G nearly takes the limit
    verdict = verdict_on(path)
    assert verdict.state == "technique", verdict
    assert "correct, but" in str(verdict)
