"""ResNet-18 for small images, in plain PyTorch: a 3×3 stem, then four stages of two basic blocks."""

from torch import nn


def conv_and_norm(inputs, outputs, taps, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = conv_and_norm(inputs, outputs, 3, stride)
        self.second = conv_and_norm(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else conv_and_norm(inputs, outputs, 1, stride)

    def forward(self, x):
        y = self.second(self.first(x).relu_())
        y += self.shortcut(x)
        return y.relu_()


def resnet18(classes=10, width=64):
    layers, channels = [conv_and_norm(3, width, 3), nn.ReLU(inplace=True)], width
    for stage in range(4):
        wider = width << stage
        layers += [BasicBlock(channels, wider, 2 if stage else 1), BasicBlock(wider, wider, 1)]
        channels = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
