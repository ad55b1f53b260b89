"""Inputs on which other kernels have gone wrong, with their right values."""

import pytest
import torch
from support.layers import Target

from fusedlab.nn import BatchNorm1d, Conv1d, DilatedResidualBlock

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def run(module, x, target):
    with target.running() as log, torch.no_grad():
        y = module.to(target.device)(x.to(target.device))
    assert log.launches and not log.fallbacks
    return y.cpu()


def conv_of(weights, **arguments):
    conv = Conv1d(1, 1, len(weights), bias=False, **arguments)
    conv.weight.data = torch.tensor([[weights]], dtype=torch.float32)
    return conv


def test_a_small_variance_survives_a_large_mean(default):
    norm, signs = BatchNorm1d(1), torch.tensor([-1.0, 1.0]).repeat(4, 1, 128)
    torch.testing.assert_close(run(norm, 10_000 + signs, default), signs, rtol=1e-5, atol=0)
    assert norm.running_var.item() == pytest.approx(0.9 + 0.1 * 1024 / 1023, abs=1e-6)


def test_a_constant_channel_gives_zeros(default):
    assert not run(BatchNorm1d(1), torch.full((4, 1, 9), 10_000.0), default).any()


def test_nan_spreads_exactly_as_far_as_in_pytorch(target):
    block, x = DilatedResidualBlock(2, 3, 2), torch.randn(2, 2, 8)
    x[0, 0, 3] = torch.nan
    found = run(block.eval(), x, target).isnan().nonzero().tolist()
    assert found == [[0, channel, position] for channel in (0, 1) for position in (1, 3, 5)]

    assert run(block.train(), x, target).isnan().all()
    assert block.norm.running_mean.isnan().tolist() == block.norm.running_var.isnan().tolist() == [True, False]


def test_padding_comes_after_batchnorm_and_relu(target):
    block = DilatedResidualBlock(1, 3, 128).eval()
    block.norm.bias.data.fill_(1)
    block.conv.weight.data.fill_(1)
    block.conv.bias = None
    assert run(block, torch.zeros(1, 1, 5), target).flatten().tolist() == [1] * 5


def test_odd_padding_goes_right(target):
    conv = conv_of([1, 10], dilation=3, padding="same")
    assert run(conv, torch.arange(1.0, 6).view(1, 1, 5), target).flatten().tolist() == [30, 41, 52, 3, 4]


def test_taps_beyond_the_signal_add_nothing(target):
    x = torch.arange(1.0, 6).view(1, 1, 5)
    assert torch.equal(run(conv_of([7, 2, 9], dilation=128, padding=128), x, target), 2 * x)
    with pytest.raises(RuntimeError, match="Kernel size can't be greater than actual input size"):
        run(conv_of([7, 2, 9], dilation=3), x, target)


@pytest.mark.parametrize("tier", ["wmma", "wgmma"])
def test_tf32_operands_are_rounded_not_truncated(tier, device):
    value, rounded, target = 1 + 3 * 2**-12, 1 + 2**-10, Target(device, tier)
    assert run(conv_of([1]), torch.full((1, 1, 8), value), target).unique().tolist() == [rounded]
    assert run(conv_of([value]), torch.ones(1, 1, 8), target).unique().tolist() == [rounded]
