"""The backend with a quicker compiler behind it, and what it reports."""

import pytest
import torch

import fusedlab
from fusedlab.nn.fusion import backend
from fusedlab.nn.fusion.backend import choosing


@pytest.fixture
def no_inductor(monkeypatch):
    """Traces both passes as Inductor would, but builds nothing. Gives the settings that each graph came with."""
    given = []

    def compile(graph, inputs, mode, options):
        given.append((mode, options))
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(backend, "inductor", compile)
    return given


@pytest.fixture
def no_kernels(monkeypatch):
    """The graph is rewritten as for a GPU, and PyTorch then runs each link: a test of the patterns alone."""
    torch.compiler.reset()
    monkeypatch.setattr(backend, "inductor", lambda graph, *_: graph)
    monkeypatch.setattr(choosing, "fallback_reason", lambda *_: None)


def compiled(model, **arguments):
    return torch.compile(model, backend=fusedlab.backend, options={"verbose": True}, **arguments)


def reported(capsys):
    """What was printed for each layer."""
    return dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
