import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import kernels_in
from support.layers import Target, assert_matches_pytorch, randomized

from fusedlab.nn import DilatedResidualBlock

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("channels", "taps", "dilation", "length"), [(16, 3, 8, 300), (11, 4, 3, 37)])
def test_block(channels, taps, dilation, length, training, target):
    block = randomized(DilatedResidualBlock(channels, taps, dilation)).train(training)
    assert_matches_pytorch(block, torch.randn(2, channels, length), target)


# The residual comes from the staged input. Rows this long are staged by the copy engine in their middle.
@pytest.mark.parametrize(
    ("channels", "taps", "dilation", "length"), [(168, 3, 4, 40), (16, 15, 2, 1000), (8, 3, 300, 400)]
)
def test_eval_with_no_gradient_takes_two_launches_on_hopper(channels, taps, dilation, length, device):
    block, x = randomized(DilatedResidualBlock(channels, taps, dilation)).eval(), torch.randn(1, channels, length)
    with torch.no_grad():
        log = assert_matches_pytorch(block, x, Target(device, "wgmma"), backward=False)
    assert kernels_in(log) == ["pack_with_running_stats", "conv_wgmma"]


@settings(max_examples=3)
@given(st.integers(1, 20), st.integers(1, 5), st.integers(1, 40), st.integers(1, 3), st.integers(4, 50))
def test_any_small_block(target, channels, taps, dilation, batch, length):
    block = randomized(DilatedResidualBlock(channels, taps, dilation))
    assert_matches_pytorch(block, torch.randn(batch, channels, length), target)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
@pytest.mark.parametrize(
    ("channels", "taps", "dilation", "length"),
    [
        (256, 3, 128, 4096),
        (32, 11, 4, 15000),
        (32, 21, 10, 5001),
        (32, 41, 25, 6000),
        (200, 5, 2, 777),
        (48, 41, 1, 900),
    ],
)
def test_large_blocks(channels, taps, dilation, length, tier):
    target, block = Target("cuda", tier), randomized(DilatedResidualBlock(channels, taps, dilation))
    # Among millions of inputs some lie within rounding of the ReLU's corner, where the gradient jumps. Keep off it.
    x = torch.randn(5, channels, length).sign() * (1 + torch.rand(5, channels, length))
    block.norm.bias.data.mul_(0.2)
    assert_matches_pytorch(block, x, target, tolerance=2 * target.tolerance)


def test_results_repeat_bit_for_bit(target):
    block = DilatedResidualBlock(8, 3, 2).to(target.device)
    x = torch.randn(2, 8, 100 if target.device == "cpu" else 100_000, device=target.device, requires_grad=True)
    with target.running():
        first, second = ([y := block(x), *torch.autograd.grad(y, (x, *block.parameters()), x)] for _ in range(2))
    assert all(map(torch.equal, first, second))
