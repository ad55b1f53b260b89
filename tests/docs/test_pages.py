"""The manual's samples run, and its links lead somewhere."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import fusedlab

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?) *```", read(page), re.DOTALL)]


def links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read(page), flags=re.DOTALL)
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", read(page))
    }


def printed_by_samples(page):
    """In a process of their own, since some register an operator or an instruction."""
    samples = blocks(page, "python")
    assert samples
    ran = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", "\n".join(samples)], capture_output=True, encoding="utf-8"
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_readmes_samples_run():
    assert re.search("conv_mma.*fused.*instructions", printed_by_samples("README.md"), re.DOTALL)


def test_the_readmes_diagnosis_is_real():
    source = blocks("README.md", "python")[-1].split('"""')[1].replace("  __syncthreads();\n", "")
    with pytest.raises(fusedlab.KernelError) as caught:
        fusedlab.Kernel(source, "reverse")[1, 64](torch.randn(64))
    assert blocks("README.md", "text") == [f"{caught.value}\n"]


def test_the_modules_page_prints_what_it_shows():
    assert printed_by_samples("docs/modules.md").endswith(*blocks("docs/modules.md", "text"))


def test_the_contributors_samples_pass_their_own_assertions():
    assert printed_by_samples("CONTRIBUTING.md") == ""


@pytest.mark.nvrtc("the stepper reads NVRTC's DWARF")
def test_the_debuggers_samples_pass_their_own_assertions():
    assert printed_by_samples("docs/debugger.md") == ""


def test_the_readme_links_every_lesson_and_page():
    assert {ROOT / target for target, _ in links("README.md")} >= {*ROOT.glob("notebooks/*.ipynb"), *PAGES[1:]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"[` ]((?:\w+/)+(?:\w+\.(?:py|cuh?|json|toml))?)[` \n]", read(page))
    homes = [ROOT, ROOT / "fusedlab"]
    ours = [name for name in named if any((home / name.partition("/")[0]).is_dir() for home in homes)]
    invented = {"kernels/elementwise/square.cu"}  # the worked example of adding an exercise
    assert {name for name in ours if not any((home / name).exists() for home in homes)} <= invented
