import subprocess
import sys

import pytest
import torch
from support.handing_in import write

from fusedlab.cli import health
from fusedlab.runtime import gpu


@pytest.fixture
def machine(monkeypatch):
    """Pretends that torch cannot use a GPU, with this card (or none) and this CUDA in torch's build."""

    def pretend(card, torch_cuda):
        monkeypatch.setattr(health, "installed_card", lambda: card)
        monkeypatch.setattr(torch.version, "cuda", torch_cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(gpu, "obstacle", gpu.obstacle.__wrapped__)

    return pretend


def test_no_gpu_is_no_fault(fusedlab, machine):
    machine(None, None)
    result = fusedlab("doctor")
    assert result.exit_code == 0 and "FAULT" not in result.output
    assert "compiled and ran a kernel" in result.output and "use the simulator" in result.output


@pytest.mark.gpu
def test_a_gpu_is_named():
    assert torch.cuda.get_device_name() in health.gpu()


@pytest.mark.parametrize(
    ("driver", "torch_cuda", "fix"),
    [("535.104.05", "13.0", "driver 580"), ("580.65.06", None, "+cu130"), ("580.65.06", "13.0", "unset CUDA_VIS")],
)
def test_a_gpu_that_cannot_be_used_gets_its_fix(fusedlab, machine, monkeypatch, driver, torch_cuda, fix):
    machine(("Tesla T4", driver), torch_cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = fusedlab("doctor")
    assert result.exit_code == 1 and fix in result.output.partition("Fix:")[2]


def test_a_cache_that_cannot_be_written_gets_its_fix(fusedlab, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEDLAB_CACHE", str(write(tmp_path / "file", "") / "cache"))  # root ignores permissions
    result = fusedlab("doctor")
    assert result.exit_code == 1 and "set FUSEDLAB_CACHE" in result.output
    assert "compiled and ran a kernel" in result.output


@pytest.mark.parametrize(("word", "status", "expected"), [("--help", 0, "handout"), ("doctor", 1, "Fix: delete .venv")])
def test_help_and_doctor_need_no_working_torch(word, status, expected):
    program = "import sys; sys.modules['torch'] = None; from fusedlab.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, word], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (status, "") and expected in result.stdout
