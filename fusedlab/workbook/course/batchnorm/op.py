"""What the BatchNorm exercises share: pieces of cases, the references, and the launch that applies the statistics."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.workbook.cases import Random
from fusedlab.workbook.course.common import Outputs, blocks
from fusedlab.workbook.declaration import Kernels

THREADS = 128


def running(channels: int) -> dict[str, Random]:
    return {"running_mean": Random(channels), "running_var": Random(channels, then=torch.exp)}


def affine(channels: int) -> dict[str, Random]:
    return {"weight": Random(channels), "bias": Random(channels)}


def training_case(batch: int, channels: int, length: int, momentum: float, eps: float, **rest: Any) -> dict[str, Any]:
    x = Random(batch, channels, length, mean=1, std=2)
    return {"x": x, **affine(channels), **running(channels), "momentum": momentum, "eps": eps, **rest}


def cloned(running_mean: Tensor, running_var: Tensor) -> dict[str, Any]:
    """For a kernel to update in place, since a launch must leave its inputs as they were."""
    return {"running_mean": running_mean.clone(), "running_var": running_var.clone()}


def launch_apply(
    kernels: Kernels, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5
) -> Outputs:
    batch, channels, length = x.shape
    y = torch.empty_like(x)
    grid = (blocks(length, THREADS), channels, batch)
    kernels.batchnorm_apply[grid, THREADS](x, mean, variance, weight, bias, y, channels, length, eps)
    return {"y": y}


def normalized(x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return (x - mean[:, None]) * (weight / (variance + eps).sqrt())[:, None] + bias[:, None]


def updated(
    mean: Tensor, variance: Tensor, running_mean: Tensor, running_var: Tensor, count: int, momentum: float
) -> Outputs:
    unbiased = variance * count / (count - 1)
    return {"running_mean": running_mean.lerp(mean, momentum), "running_var": running_var.lerp(unbiased, momentum)}


def training_pass(
    x: Tensor, weight: Tensor, bias: Tensor, running_mean: Tensor, running_var: Tensor, momentum: float, eps: float
) -> Tensor:
    return functional.batch_norm(x, running_mean, running_var, weight, bias, True, momentum, eps)
