"""The tiers of every card but Hopper: `mma.sync`, and FP32."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ops.test_fused_conv import LARGE, SMALL, Case, check
from support.layers import Target, assert_close, assert_matches_pytorch

import fusedlab
from fusedlab.nn import Conv1d, Conv2d
from fusedlab.ops.conv import mma_plans, mma_tiles
from fusedlab.ops.conv.geometry import Axis, Layer
from fusedlab.ops.target import SIMULATED

CHANNELS = st.integers(1, 3000)
AXES = st.builds(Axis, st.integers(1, 130), st.integers(1, 16), st.integers(1, 1000), st.integers(0, 500))
LAYERS = st.builds(Layer, AXES, AXES, st.just(1), CHANNELS, CHANNELS, st.booleans(), st.booleans())


@settings(max_examples=60)
@given(LAYERS, st.integers(1, 10**6), st.booleans())
def test_every_layer_has_tiles_that_an_rtx_card_holds_eight_warps_of(layer, positions, split):
    reserved = 1024  # by the card, for each block
    for tile in (mma_tiles.forward_tile(layer, positions, 28, split), mma_tiles.gradient_tile(layer, split)):
        stages, blocks = mma_tiles.stages(tile), 8 * 32 // tile.threads
        assert stages >= 2
        assert blocks * (stages * tile.stage_bytes + reserved) <= SIMULATED["sm_86"].shared_bytes + reserved


def test_a_tile_too_large_for_an_rtx_card_does_not_launch_there(monkeypatch):
    monkeypatch.setattr(mma_tiles, "stages", lambda tile: 99 * 1024 // tile.stage_bytes + 1)
    monkeypatch.setattr(mma_plans, "_launcher", mma_plans._launcher.__wrapped__)
    with Target("cpu", "wmma").running(), pytest.raises(fusedlab.KernelError, match="sm_86 card allows 101376"):
        Conv1d(5, 3, 1)(torch.randn(1, 5, 7))


@pytest.mark.parametrize("tier", ["fp32", "wmma"])
@pytest.mark.parametrize("case", SMALL)
def test_chains_and_moments(case, tier, device):
    assert check(SMALL[case], Target(device, tier), weight_gradient=case == "odd rows") is not None


@pytest.mark.parametrize("tier", ["fp32", "wmma"])
def test_a_block_keeps_the_moments_of_many_tiles_at_a_large_mean(tier, device):
    case = Case((1, 26, 1102), (26, 2, 2), bias=300)  # 13 groups leave each column one block on the simulator
    partials = check(case, Target(device, tier), weight_gradient=False)
    assert device == "cuda" or partials.shape[1] == 1


def test_a_nan_reaches_only_what_reads_it(device):
    """The steps overshoot a filter of 17 taps, and no tap reads the odd inputs."""
    conv, x = Conv1d(2, 3, 17, stride=2, dilation=2), torch.randn(2, 2, 44)
    x[:, :, 1::2] = x[1, 0, 36] = torch.nan
    assert_matches_pytorch(conv, x, Target(device, "wmma"))
    assert conv.weight.grad[:, 1].isfinite().all()


@pytest.mark.parametrize(("arch", "kernel"), [("sm_80", "conv_mma"), ("sm_86", "conv_tiled")])
def test_an_rgb_image_takes_fp32_where_three_tf32_products_would_be_slower(arch, kernel):
    conv, x = Conv2d(3, 8, (1, 2)), torch.randn(1, 3, 2, 5)
    with fusedlab.simulate(arch), fusedlab.record() as log, torch.no_grad():
        y = conv(x)
    assert log.launches[-1].kernel.startswith(kernel)
    assert_close(y, torch.conv2d(x.double(), conv.weight.double(), conv.bias.double()), 1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("case", LARGE)
def test_large_layers_in_fp32(case):
    assert check(LARGE[case]._replace(bias=min(LARGE[case].bias, 300)), Target("cuda", "fp32")) is not None
