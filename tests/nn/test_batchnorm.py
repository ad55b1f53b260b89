import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layers import assert_matches_pytorch, randomized

from fusedlab.nn import BatchNorm1d


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "shape", [(3, 5, 8), (3, 2, 7), (9, 36), (9, 35), (4, 3, 1), (3, 1, 6000), (1100, 4), (5, 259)]
)
def test_batchnorm(shape, training, fp32):
    assert_matches_pytorch(randomized(BatchNorm1d(shape[1])).train(training), 3 * torch.randn(shape) + 1, fp32)


@pytest.mark.parametrize("shape", [(3, 3, 6000), (3, 3, 6001), (2, 3, 12)])
@pytest.mark.parametrize("momentum", [0.3, None])
def test_only_small_channels_with_a_momentum_take_one_launch(shape, momentum, fp32):
    log = assert_matches_pytorch(
        randomized(BatchNorm1d(3, momentum=momentum)), torch.randn(shape), fp32, backward=False
    )
    assert len(log.launches) == (1 if shape[2] == 12 and momentum else 3)


@settings(max_examples=10)
@given(st.integers(4, 40), st.integers(1, 70), st.lists(st.integers(1, 40), max_size=1), st.booleans(), st.booleans())
def test_any_shape(fp32, batch, channels, length, affine, tracks):
    channels = channels % 5 + 1 if length else channels
    norm = randomized(BatchNorm1d(channels, affine=affine, track_running_stats=tracks, momentum=0.3))
    assert_matches_pytorch(norm, torch.randn(batch, channels, *length), fp32, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(5, 2, 4000), (5, 3, 4000), (1500, 4)])
def test_a_large_mean_costs_no_more_than_its_own_rounding(shape, fp32):
    norm = BatchNorm1d(shape[1], momentum=1.0).to(fp32.device)
    x = (torch.randn(shape) + 10_000).to(fp32.device)
    with fp32.running():
        norm(x)
    variance, mean = torch.var_mean(x.double().transpose(0, 1).flatten(1), dim=1)
    assert torch.equal(norm.running_mean, mean.float())
    torch.testing.assert_close(norm.running_var.double(), variance, rtol=1e-5, atol=0)
