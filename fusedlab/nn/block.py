"""A residual block of BatchNorm → ReLU → conv1d: one run, and in inference one kernel."""

import operator

from torch import Tensor, nn

from fusedlab.nn._support import checked_precision, refuse_scripting
from fusedlab.nn.run import Add
from fusedlab.nn.run_layers import run_layers
from fusedlab.runtime.torch_internals import child


class DilatedResidualBlock(nn.Module):
    """`x + conv(relu(norm(x)))`, padded to keep the length. The activation is never written to memory."""

    __prepare_scriptable__ = refuse_scripting

    def __init__(self, channels: int, kernel_size: int, dilation: int, *, precision: str | None = None) -> None:
        super().__init__()
        channels, kernel_size, dilation = map(operator.index, (channels, kernel_size, dilation))
        padding, uneven = divmod(dilation * (kernel_size - 1), 2)
        self.norm = nn.BatchNorm1d(channels)
        self.activation = nn.ReLU()
        self.conv = nn.Conv1d(channels, channels, kernel_size, padding="same" if uneven else padding, dilation=dilation)
        self.precision = checked_precision(precision)

    def forward(self, x: Tensor) -> Tensor:
        layers = child(self, "norm"), child(self, "activation"), child(self, "conv"), Add(x)
        return run_layers(x, layers, self.precision)
