"""Runs BatchNorm's operators through a chain, beside the same chain in PyTorch's ops in float64."""

import pytest
import torch
from support.layers import EXACT, assert_close
from torch.nn import functional

from fusedlab.ops import chain as chains
from fusedlab.ops.batchnorm import op

CONTIGUOUS, CHANNELS_LAST = torch.contiguous_format, torch.channels_last
EPS, MOMENTUM = 1e-5, 0.3


def norm_for(chain, training, x, residual, weight, bias, mean, variance):
    if not chains.has(chain, "norm"):
        return None
    if training:
        table = op.chain_stats(x, residual, weight, bias, mean, variance, None, MOMENTUM, EPS, chain)
    else:
        table = op.running_stats(mean, variance, weight, bias, EPS)
    return op.Norm(table, weight, bias, training, EPS)


def ours(chain, training, x, residual, *rest):
    residual = residual if chains.has(chain, "add") else None
    return op.apply_chain(x, chain, norm_for(chain, training, x, residual, *rest), residual)


def plain(chain, training, x, residual, weight, bias, mean, variance):
    def normalize(value):
        return functional.batch_norm(value, mean, variance, weight, bias, training, MOMENTUM, EPS)

    return chains.reference(chain, x, normalize, residual)


def tensors_for(shape, device, layout=CONTIGUOUS, wanted=(True,) * 4):
    """x, the residual, the weight, the bias, and the running mean and variance."""
    large = [(2 * torch.randn(shape, device=device) + 0.5).contiguous(memory_format=layout) for _ in range(2)]
    small = [torch.rand(shape[1], device=device) + offset for offset in (0.5, -0.5, -0.5, 0.5)]
    return [tensor.requires_grad_(wants) for tensor, wants in zip(large + small, (*wanted, False, False), strict=True)]


def step(function, chain, training, tensors, twice=False):
    y = function(chain, training, *tensors)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    found = torch.autograd.grad(y, wanted, dy, allow_unused=True, create_graph=twice)
    if twice:
        penalty = sum(part.square().sum() for part in found if part is not None)
        found = torch.autograd.grad(penalty, wanted, allow_unused=True)
    return y, *found, *(tensor.clone() for tensor in tensors[4:])


def check(chain, training, tensors, target, function=ours, reference=plain, twice=False):
    """Returns the results and the log."""
    exact = [tensor.detach().cpu().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    with target.running() as log:
        found = step(function, chain, training, tensors, twice)
    terms = (tensors[0].numel() / tensors[0].shape[1]) ** 0.5
    for index, (got, expected) in enumerate(zip(found, step(reference, chain, training, exact, twice), strict=True)):
        assert (got is None) == (expected is None), index
        if got is not None:
            assert_close(got, expected, EXACT, f"result {index}", floor=terms if got.dim() == 1 else 0)
    return found, log


def on_gpu(*cases):
    return [pytest.param("cuda", *case, marks=pytest.mark.gpu) for case in cases]
