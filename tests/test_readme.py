import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
SAMPLES = re.findall(r"```python\n(.*?)```", README, re.DOTALL)


@pytest.mark.parametrize(("index", "words"), [(0, "conv_tiled.*fused"), (1, "instructions")])
def test_a_sample_runs(index, words, capsys):
    assert len(SAMPLES) == 2
    exec(SAMPLES[index], {})
    assert re.search(words, capsys.readouterr().out, re.DOTALL)


def test_every_lesson_and_page_is_linked():
    links = {ROOT / link for link in re.findall(r"\]\(([\w./]+)\)", README)}
    assert links == {*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("docs/*.md"), ROOT / "LICENSE"}
