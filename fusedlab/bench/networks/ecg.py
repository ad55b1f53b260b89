"""Diagnoses from twelve leads of an ECG: BatchNorm comes after each convolution."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

_LEADS, _DIAGNOSES = 12, 6


class DilatedUnit(nn.Module):
    def __init__(self, channels: int, taps: int, dilation: int) -> None:
        super().__init__()
        padding = dilation * (taps - 1) // 2
        self.conv1 = nn.Conv1d(channels, channels, taps, padding=padding, dilation=dilation, bias=False)
        self.norm1 = nn.BatchNorm1d(channels)
        self.conv2 = nn.Conv1d(channels, channels, taps, padding=padding, dilation=dilation, bias=False)
        self.norm2 = nn.BatchNorm1d(channels)

    def forward(self, x: Tensor) -> Tensor:
        hidden = functional.relu(self.norm1(self.conv1(x)))
        return functional.relu(x + self.norm2(self.conv2(hidden)))


class DilatedEcgNet(nn.Sequential):
    """A strided stem, then residual units whose dilation doubles."""

    def __init__(self, channels: int = 128, units: int = 6) -> None:
        super().__init__(
            nn.Conv1d(_LEADS, channels, 15, stride=2, padding=7, bias=False),
            nn.BatchNorm1d(channels),
            nn.ReLU(),
            *(DilatedUnit(channels, 7, 2**index) for index in range(units)),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(channels, _DIAGNOSES),
        )


class ShrinkingUnit(nn.Module):
    """Shortens the signal fourfold. Its sum goes on twice: activated, and as the next unit's skip connection."""

    def __init__(self, inputs: int, outputs: int, taps: int, dropout: float) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(inputs, outputs, taps, padding=taps // 2, bias=False)
        self.norm1 = nn.BatchNorm1d(outputs)
        self.conv2 = nn.Conv1d(outputs, outputs, taps, stride=4, padding=taps // 2, bias=False)
        self.norm2 = nn.BatchNorm1d(outputs)
        self.shortcut = nn.Sequential(nn.MaxPool1d(4), nn.Conv1d(inputs, outputs, 1, bias=False))
        self.relu = nn.ReLU()
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        skip = self.shortcut(skip)
        x = self.conv2(self.dropout(self.relu(self.norm1(self.conv1(x)))))
        x += skip
        return self.dropout(self.relu(self.norm2(x))), x


class EcgResNet(nn.Module):
    """The usual ECG ResNet, with long filters and strides of 4. The length must divide by 4 once for each unit."""

    def __init__(self, widths: Sequence[int] = (64, 128, 196, 256, 320), taps: int = 17, dropout: float = 0.2) -> None:
        super().__init__()
        conv = nn.Conv1d(_LEADS, widths[0], taps, padding=taps // 2, bias=False)
        self.stem = nn.Sequential(conv, nn.BatchNorm1d(widths[0]), nn.ReLU())
        self.units = nn.ModuleList(ShrinkingUnit(*pair, taps, dropout) for pair in pairwise(widths))
        self.head = nn.Linear(widths[-1], _DIAGNOSES)

    def forward(self, x: Tensor) -> Tensor:
        x = skip = self.stem(x)
        for unit in self.units:
            x, skip = unit(x, skip)
        scores: Tensor = self.head(x.mean(2))
        return scores
