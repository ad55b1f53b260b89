"""Networks in plain PyTorch, in the shapes of well-known ones, for `fuse` and the backend to work on.

Each gives class scores along its second dimension. Widths and depths are arguments, so that tests can shrink them.
"""

from fusedlab.bench.networks.ecg import DilatedEcgNet, EcgResNet
from fusedlab.bench.networks.enformer import EnformerTower
from fusedlab.bench.networks.resnet import BasicBlock, Bottleneck, ResNet
from fusedlab.bench.networks.speaker import EcapaTdnn
from fusedlab.bench.networks.splicing import OpenSpliceNet, SpliceNet
from fusedlab.bench.networks.unet import UNet

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "DilatedEcgNet",
    "EcapaTdnn",
    "EcgResNet",
    "EnformerTower",
    "OpenSpliceNet",
    "ResNet",
    "SpliceNet",
    "UNet",
]
