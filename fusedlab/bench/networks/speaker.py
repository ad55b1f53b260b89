"""ECAPA-TDNN, which tells speakers apart: each convolution is followed by ReLU, and only then by BatchNorm."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def _tdnn(inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv1d(inputs, outputs, taps, padding=dilation * (taps // 2), dilation=dilation)
    return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(outputs))


class Res2Block(nn.Module):
    """Cuts the channels into `scale` bands, each of which also sees the one before. A gate then weighs the channels."""

    def __init__(self, channels: int, dilation: int, scale: int) -> None:
        super().__init__()
        band, squeezed = channels // scale, channels // 4
        self.first, self.last = _tdnn(channels, channels), _tdnn(channels, channels)
        self.bands = nn.ModuleList(_tdnn(band, band, 3, dilation) for _ in range(scale - 1))
        self.gate = nn.Sequential(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        untouched, *parts = self.first(x).chunk(len(self.bands) + 1, 1)
        done: list[Tensor] = []
        for layer, part in zip(self.bands, parts, strict=True):
            done.append(layer(part + done[-1] if done else part))
        y: Tensor = self.last(torch.cat([untouched, *done], 1))
        gated: Tensor = y * self.gate(y.mean(2))[..., None]
        return x + gated


class EcapaTdnn(nn.Module):
    def __init__(
        self, features: int = 80, channels: int = 512, dilations: Sequence[int] = (2, 3, 4), scale: int = 8
    ) -> None:
        super().__init__()
        joined, squeezed = len(dilations) * channels, channels // 4
        self.stem = _tdnn(features, channels, 5)
        self.blocks = nn.ModuleList(Res2Block(channels, dilation, scale) for dilation in dilations)
        self.join = _tdnn(joined, joined)
        self.attention = nn.Sequential(_tdnn(joined, squeezed), nn.Tanh(), nn.Conv1d(squeezed, joined, 1))
        self.head = nn.Sequential(nn.BatchNorm1d(2 * joined), nn.Linear(2 * joined, 192))

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for block in self.blocks:
            levels.append(block(levels[-1]))
        x = self.join(torch.cat(levels[1:], 1))
        shares = self.attention(x).softmax(2)
        mean = (x * shares).sum(2, keepdim=True)
        deviation = ((x - mean).square() * shares).sum(2).clamp(min=1e-5).sqrt()
        scores: Tensor = self.head(torch.cat([mean.squeeze(2), deviation], 1))
        return scores
