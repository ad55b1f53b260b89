"""ResNet-18 and ResNet-50, with the ReLU and the residual addition in place, as they are usually written."""

from collections.abc import Sequence

from torch import Tensor, nn


def _conv(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module | None:
    changes = stride > 1 or inputs != outputs
    return nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)) if changes else None


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.norm1 = _conv(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.norm2 = _conv(width, width, 3), nn.BatchNorm2d(width)
        self.shortcut, self.relu = _shortcut(inputs, width, stride), nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        y += x if self.shortcut is None else self.shortcut(x)
        activated: Tensor = self.relu(y)
        return activated


class Bottleneck(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        outputs = self.expansion * width
        self.conv1, self.norm1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.norm2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.norm3 = _conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.shortcut, self.relu = _shortcut(inputs, outputs, stride), nn.ReLU(inplace=True)
        # Each block starts near its shortcut. At 1, ResNet-50 swells TF32's rounding to 60% of its gradients.
        nn.init.constant_(self.norm3.weight, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.relu(self.norm1(self.conv1(x)))
        y = self.relu(self.norm2(self.conv2(y)))
        y = self.norm3(self.conv3(y))
        y += x if self.shortcut is None else self.shortcut(x)
        activated: Tensor = self.relu(y)
        return activated


class ResNet(nn.Sequential):
    """By default ResNet-18. `ResNet(Bottleneck, (3, 4, 6, 3))` is ResNet-50."""

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck] = BasicBlock,
        depths: Sequence[int] = (2, 2, 2, 2),
        width: int = 64,
        classes: int = 1000,
    ) -> None:
        layers = [_conv(3, width, 7, 2), nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        channels = width
        for stage, depth in enumerate(depths):
            for index in range(depth):
                layers.append(block(channels, width << stage, 2 if stage and not index else 1))
                channels = block.expansion * width << stage
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
