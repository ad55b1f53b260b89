"""A network written in plain PyTorch, for `fuse` to work on."""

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
