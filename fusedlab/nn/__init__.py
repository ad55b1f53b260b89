"""Replacements for PyTorch's layers that run on our kernels."""

from fusedlab.nn.batchnorm import BatchNorm1d, BatchNorm2d
from fusedlab.nn.block import DilatedResidualBlock
from fusedlab.nn.conv import Conv1d, Conv2d
from fusedlab.nn.linear import LinearScaleBatchNorm

__all__ = ["BatchNorm1d", "BatchNorm2d", "Conv1d", "Conv2d", "DilatedResidualBlock", "LinearScaleBatchNorm"]
