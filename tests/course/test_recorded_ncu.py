"""Lesson 15 quotes a stored report of Nsight Compute."""

import re

import nbformat
from support.course import LESSONS

from benchmarks.predictions.subject import FOLDER


def test_the_lesson_shows_what_was_recorded():
    stored = (FOLDER / "measured" / "H200-decibels.txt").read_text(encoding="utf-8")
    (cell,) = (cell for cell in nbformat.read(LESSONS[15], 4).cells if "## Nsight Compute" in cell.source)
    sections = re.search(r"```text\n(.*?)\n```", cell.source, re.DOTALL)[1].split("\n\n")
    assert len(sections) == 4
    assert all(section in stored for section in sections)
