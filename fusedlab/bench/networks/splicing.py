"""Splice sites from DNA: BatchNorm and the activation come before each convolution."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

_SPLICEAI = ((11, 1), (11, 4), (21, 10), (41, 25))


class ResidualUnit(nn.Module):
    def __init__(self, channels: int, taps: int, dilation: int) -> None:
        super().__init__()
        padding = dilation * (taps - 1) // 2
        self.norm1 = nn.BatchNorm1d(channels)
        self.conv1 = nn.Conv1d(channels, channels, taps, padding=padding, dilation=dilation)
        self.norm2 = nn.BatchNorm1d(channels)
        self.conv2 = nn.Conv1d(channels, channels, taps, padding=padding, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.conv1(functional.relu(self.norm1(x)))
        y: Tensor = x + self.conv2(functional.relu(self.norm2(hidden)))
        return y


class SpliceNet(nn.Sequential):
    """SpliceAI's shape, without its skip connections: four bases in, three classes out, at every position."""

    def __init__(self, channels: int = 32, stages: Sequence[tuple[int, int]] = _SPLICEAI, units: int = 4) -> None:
        body = [ResidualUnit(channels, taps, dilation) for taps, dilation in stages for _ in range(units)]
        super().__init__(nn.Conv1d(4, channels, 1), *body, nn.Conv1d(channels, 3, 1))


class LeakyUnit(ResidualUnit):
    def forward(self, x: Tensor) -> Tensor:
        hidden = self.conv1(functional.leaky_relu(self.norm1(x), 0.1))
        y: Tensor = x + self.conv2(functional.leaky_relu(self.norm2(hidden), 0.1))
        return y


class OpenSpliceNet(nn.Module):
    """OpenSpliceAI's shape: LeakyReLU, a skip connection from each stage, and no scores for the context at each end."""

    def __init__(self, channels: int = 32, stages: Sequence[tuple[int, int]] = _SPLICEAI, units: int = 4) -> None:
        super().__init__()
        self.context = units * sum(dilation * (taps - 1) for taps, dilation in stages)
        self.stem = nn.Conv1d(4, channels, 1)
        self.stages = nn.ModuleList(
            nn.Sequential(*(LeakyUnit(channels, taps, dilation) for _ in range(units))) for taps, dilation in stages
        )
        self.skips = nn.ModuleList(nn.Conv1d(channels, channels, 1) for _ in range(len(stages) + 1))
        self.head = nn.Conv1d(channels, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        skip = self.skips[0](x)
        for index, stage in enumerate(self.stages, 1):
            x = stage(x)
            skip = skip + self.skips[index](x)
        scores: Tensor = self.head(skip[..., self.context : -self.context])
        return scores
