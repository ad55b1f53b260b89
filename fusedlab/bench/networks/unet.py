"""A U-Net, which gives each pixel a class."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def _two_convs(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: Sequence[int] = (64, 128, 256, 512, 1024), classes: int = 4) -> None:
        super().__init__()
        self.down = nn.ModuleList(_two_convs(*pair) for pair in pairwise((3, *widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in pairwise(widths[::-1]))
        self.up = nn.ModuleList(_two_convs(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            x = level(torch.cat([skips.pop(), enlarge(x)], 1))
        scores: Tensor = self.head(x)
        return scores
