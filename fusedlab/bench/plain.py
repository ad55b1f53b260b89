"""Our modules as a user would write them in plain PyTorch: the reference for results, and the peer for times."""

import copy
import math

from torch import Tensor, nn

import fusedlab.nn


class PlainBlock(nn.Module):
    norm: nn.Module
    activation: nn.Module
    conv: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.conv(self.activation(self.norm(x)))
        return y


class PlainLinear(nn.Module):
    gemm: nn.Module
    scale: Tensor
    bn: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn(self.gemm(x) * self.scale)
        return y


_PLAIN: dict[type[nn.Module], type[nn.Module]] = {
    fusedlab.nn.BatchNorm1d: nn.BatchNorm1d,
    fusedlab.nn.Conv1d: nn.Conv1d,
    fusedlab.nn.Conv2d: nn.Conv2d,
    fusedlab.nn.DilatedResidualBlock: PlainBlock,
    fusedlab.nn.LinearScaleBatchNorm: PlainLinear,
}


def plain_twin(module: nn.Module) -> nn.Module:
    """A copy with the same parameters and buffers that runs none of our code."""
    twin = copy.deepcopy(module)
    for part in twin.modules():
        part.__class__ = _PLAIN.get(type(part), type(part))
    return twin


def relative_error(got: Tensor, exact: Tensor) -> float:
    """‖got − exact‖ / ‖exact‖, and infinite for a NaN, which would slip through any comparison."""
    error: Tensor = (got.double() - exact).norm() / exact.norm()
    return error.nan_to_num(nan=math.inf, posinf=math.inf).item()
