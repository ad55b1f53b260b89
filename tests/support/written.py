"""Models as users write them, for `fuse`."""

import torch
from support.cases import Unit
from torch import nn

import fusedlab


class Written(nn.Module):
    """Parts for a `forward` to choose from."""

    def __init__(self):
        super().__init__()
        body = Unit().body
        self.norm, self.relu, self.conv = body
        self.body = body
        self.linear = nn.Linear(6, 4)
        self.scale = nn.Parameter(1 + torch.rand(4))
        self.factor, self.absent, self.seen = 1.5, None, []

    def branch(self, x):
        return self.conv(self.norm(x).relu())

    @classmethod
    def with_forward(cls, forward):
        return type("Model", (cls,), {"forward": forward})()


def fuse_and_report(model, capsys):
    """What `fuse` prints, by the layer's path."""
    fusedlab.fuse(model, verbose=True)
    lines = (line.partition("): ") for line in capsys.readouterr().out.splitlines())
    return {layer.rpartition(" (")[0]: outcome for layer, _, outcome in lines}
