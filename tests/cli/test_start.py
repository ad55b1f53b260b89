"""start.py, in a clone of its own, with pip and venv replaced."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.handing_in import write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def start(tmp_path, monkeypatch):
    for name in ("start.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.installs, module.pip_status = [], 0

    def pip(command, cwd):
        module.installs.append(command)
        return module.pip_status

    monkeypatch.setattr(module.subprocess, "call", pip)
    monkeypatch.setattr(module.venv, "create", lambda *_, **__: write(module.PYTHON, ""))
    monkeypatch.setattr(module, "can_import", lambda name: name != "torch" and module.PYTHON.exists())
    return module


def test_it_installs_again_only_when_the_requirements_change(start, capsys):
    settings = start.ROOT / "pyproject.toml"
    start.install()
    assert "GB" in capsys.readouterr().out
    write(settings, settings.read_text(encoding="utf-8").replace("line-length = 120", "line-length = 99"))
    start.install()
    assert len(start.installs) == 1
    write(settings, settings.read_text(encoding="utf-8").replace('"numpy>=2"', '"numpy>=2.1"'))
    start.install()
    write(start.ROOT / "constraints.txt", "numpy==2.2.0\n")
    start.install()
    assert len(start.installs) == 3


def test_a_failed_install_is_tried_again(start):
    start.pip_status = 1
    with pytest.raises(SystemExit, match="again"):
        start.install()
    start.pip_status = 0
    start.install()
    start.install()
    assert len(start.installs) == 2


def test_half_installed_packages_are_installed_again(start):
    write(start.PYTHON, "")
    packages = start.VENV / "lib" / "python3.11" / "site-packages"
    for name in ("whole", "no_installer", "no_code", "no_record"):
        write(packages / f"{name}.py", "")
        write(packages / f"{name}-1.dist-info" / "INSTALLER", "pip")
        write(packages / f"{name}-1.dist-info" / "RECORD", f"{name}.py,sha256=x,0\n__pycache__/{name}.pyc,,\n")
    for lost in ("no_installer-1.dist-info/INSTALLER", "no_code.py", "no_record-1.dist-info/RECORD"):
        (packages / lost).unlink()
    start.install()
    assert [path.name for path in packages.glob("*.dist-info")] == ["whole-1.dist-info"]


@pytest.mark.parametrize(
    ("attribute", "value", "cause"), [("platform", "darwin", "macOS"), ("version_info", (3, 10, 0), "3.11 to")]
)
def test_an_unfit_machine_is_told_before_anything_is_made(start, monkeypatch, attribute, value, cause):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=cause):
        patch.setattr(sys, attribute, value)
        start.main([])
    assert not start.VENV.exists()


def test_words_go_to_the_right_program(start, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert start.command([])[-2:] == ["fusedlab", "lab"]
    assert start.command(["reset", "04"])[-3:] == ["fusedlab", "reset", "04"]
    words = " ".join(start.command(["test", "-k", "race"]))
    assert "pytest --nbval -n 2 --dist loadscope" in words and words.endswith("-k race")
