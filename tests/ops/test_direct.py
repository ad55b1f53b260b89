"""The direct kernels, for depthwise layers and narrow groups, against float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ops.test_fused_conv import SAME, Case, check
from support.layers import EXACT, Target, assert_close, assert_matches_pytorch
from torch.nn import functional

from fusedlab.nn import Conv1d, Conv2d

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def assert_direct(conv, x, device):
    log = assert_matches_pytorch(conv, x, Target(device, None), EXACT)
    assert sum(launch.kernel.startswith("conv_direct") for launch in log.launches) == 3, log


@st.composite
def narrow_convolutions(draw, most_groups, most_size):
    rank, groups = draw(st.sampled_from([1, 2, 2])), draw(st.integers(2, most_groups))

    def per_axis(*choices):
        return [draw(st.sampled_from(choices)) for _ in range(rank)]

    inputs, outputs = draw(st.sampled_from([(1, 1), (1, 1), (1, 1), (1, 2), (2, 1), (2, 2), (3, 5), (4, 4), (7, 6)]))
    kernel = per_axis(1, 2, 3, 3, 4, 5, 7, *([9] if rank == 2 else [31, 67]))
    stride, dilation, padding = per_axis(1, 1, 1, 2, 2, 3, 4, 9), per_axis(1, 1, 1, 2, 3, 13), per_axis(0, 1, 2, 3, 10)
    spans = [max(0, d * (k - 1) - 2 * p) for k, d, p in zip(kernel, dilation, padding, strict=True)]
    size = [span + draw(st.integers(1, most_size)) for span in spans]
    size[-1] += -size[-1] % draw(st.sampled_from([1, 2, 4]))
    kind = Conv1d if rank == 1 else Conv2d
    conv = kind(groups * inputs, groups * outputs, kernel, stride, padding, dilation, groups, draw(st.booleans()))
    x = torch.randn(draw(st.integers(1, 5)), groups * inputs, *size)
    return conv, x.to(memory_format=draw(st.sampled_from(LAYOUTS[:rank])))


@pytest.mark.gpu
@settings(max_examples=10)
@given(narrow_convolutions(most_groups=40, most_size=70))
def test_any_narrow_convolution(case):
    assert_direct(*case, "cuda")


def test_a_long_filter_is_taken_in_steps(device):
    assert_direct(Conv1d(4, 8, 19, stride=2, padding=5, groups=2), torch.randn(2, 4, 24), device)


def test_far_taps_and_a_long_stride(device):
    conv = Conv2d(2, 2, 2, stride=(9, 1), padding=(1, 5), dilation=(2, 13), groups=2)
    assert_direct(conv, torch.randn(1, 2, 12, 16), device)


def test_vectors_of_channels_with_lanes_to_spare(device):
    conv, x = Conv2d(28, 28, (1, 3), padding=(0, 1), groups=28), torch.randn(1, 28, 2, 3)
    assert_direct(conv, x.to(memory_format=torch.channels_last), device)


def test_a_view_that_is_not_aligned_and_an_infinity_at_its_edge(device):
    """The last input meets only the last tap, though the patch reaches further."""
    conv = Conv1d(2, 2, 3, groups=2, bias=False).to(device)
    x = torch.randn(17, device=device)[1:].view(1, 2, 8)
    x[0, 0, -1] = torch.inf
    with Target(device, None).running():
        (y := conv(x)).sum().backward()
    assert_close(y, functional.conv1d(x.double(), conv.weight.double(), groups=2), EXACT)
    assert_close(conv.weight.grad[:, 0], x[0].unfold(1, 6, 1).sum(2), EXACT)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "case",
    [
        Case((9, 144, 29, 31), (144, 1, 3, 3), "norm gelu", "norm add relu", SAME, channels_last=True),
        Case((9, 96, 3001), (96, 4, 31), "norm sigmoid", "add tanh", (9, 9, 0, 0), stride=2, dilation=3),
    ],
)
def test_chains_and_moments(case):
    assert check(case, Target("cuda", None)) is not None
