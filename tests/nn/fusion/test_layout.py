"""The backend's choice of channels_last, which nothing outside the graph may notice."""

import copy

import pytest
import torch
from support.backend import compiled, reported
from torch import nn
from torch.nn import functional as F

from fusedlab.nn.fusion import backend
from fusedlab.nn.fusion.backend import replacing
from fusedlab.ops.layout import is_channels_last


class Model(nn.Module):
    def __init__(self, rest, width=65):
        super().__init__()
        self.conv, self.enlarge, self.rest = nn.Conv2d(2, width, 1), nn.ConvTranspose2d(width, width, 1), rest

    def forward(self, x):
        return self.rest(self, self.conv(x).relu_())


@pytest.fixture
def layouts(no_kernels, monkeypatch):
    """Whether each run got a channels_last input."""
    seen, run = [], replacing.run
    monkeypatch.setattr(replacing, "run", lambda x, links: seen.append(is_channels_last(x)) or run(x, links))
    return seen


def written_through_a_view(self, y):
    y = self.enlarge(y)
    y.view(-1).mul_(2)
    return y


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (lambda self, y: y, [False]),
        (lambda self, y: self.enlarge(y), [True]),
        (lambda self, y: F.max_pool2d(torch.cat([y, y + 1], 1), 2).view(2, -1), [True]),
        (written_through_a_view, []),
    ],
)
def test_channels_last_is_chosen_where_it_can_be_hidden(rest, expected, layouts, capsys):
    model, x = Model(rest), torch.randn(2, 2, 4, 4)
    y, exact = compiled(copy.deepcopy(model))(x), model(x)
    torch.testing.assert_close(y, exact, check_stride=True)
    assert layouts == expected and ("channels_last" in reported(capsys)["conv"]) == (not expected)


def test_a_layout_that_inductor_would_keep_is_kept(layouts, monkeypatch):
    given = []
    monkeypatch.setattr(backend, "inductor", lambda graph, _, mode, options: given.append(options) or graph)
    compiled(Model(lambda self, y: self.enlarge(y), width=4))(torch.randn(2, 2, 4, 4))
    assert layouts == [False] and given == [{"layout_optimization": False}]
