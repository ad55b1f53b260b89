"""Enformer's convolutional tower: BatchNorm and GELU before each convolution, and pooling by attention."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


def _conv_block(inputs: int, outputs: int, taps: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm1d(inputs), nn.GELU(), nn.Conv1d(inputs, outputs, taps, padding=taps // 2))


class Level(nn.Module):
    """`first`, a residual pointwise block, then a learnt mean of each two neighbours."""

    def __init__(self, first: nn.Module, channels: int) -> None:
        super().__init__()
        self.first = first
        self.pointwise = _conv_block(channels, channels, 1)
        self.attention = nn.Conv1d(channels, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        x = x + self.pointwise(x)
        shares: Tensor = self.attention(x).unflatten(2, (-1, 2)).softmax(3)
        pooled: Tensor = (x.unflatten(2, (-1, 2)) * shares).sum(3)
        return pooled


class EnformerTower(nn.Sequential):
    def __init__(self, widths: Sequence[int] = (768, 768, 896, 1024, 1152, 1280, 1536), classes: int = 8) -> None:
        super().__init__(
            Level(nn.Conv1d(4, widths[0], 15, padding=7), widths[0]),
            *(Level(_conv_block(inputs, outputs, 5), outputs) for inputs, outputs in pairwise(widths)),
            _conv_block(widths[-1], classes, 1),
        )
