"""One launch of y = after(conv(before(x)) + bias), its moments and its weight gradient, against float64."""

from typing import NamedTuple

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import kernels_in
from support.layers import Target, assert_close, exact_device
from torch.nn import functional

import fusedlab
from fusedlab.ops import chain
from fusedlab.ops.batchnorm.launches import RunningStats
from fusedlab.ops.conv import gradient_launches, launches, tiles
from fusedlab.ops.conv.plans import made


class Case(NamedTuple):
    x: tuple[int, ...]
    weight: tuple[int, ...]
    before: str = ""
    after: str = ""
    padding: tuple[int, ...] = (0, 0, 0, 0)  # left, right, top, bottom
    stride: int = 1
    dilation: int = 1
    channels_last: bool = False
    adds_input: bool = False
    bias: float = 0.0  # its mean
    has_bias: bool = True

    @property
    def geometry(self):
        groups, of_y = self.x[1] // self.weight[1], len(self.x) == 4
        stride_y, dilation_y = (self.stride, self.dilation) if of_y else (1, 1)
        return launches.Geometry(groups, stride_y, self.stride, dilation_y, self.dilation, *self.padding)


SAME = (1, 1, 1, 1)
SMALL = {
    "odd rows": Case((3, 10, 9, 21), (12, 5, 2, 3), "norm sigmoid", "norm add silu", (1, 1, 0, 1)),
    "long strided filter": Case((1, 8, 90), (8, 8, 17), "norm relu", padding=(8, 8, 0, 0), stride=4),
    "gathered": Case((2, 64, 5, 7), (8, 64, 3, 3), "norm sigmoid", "add", SAME, stride=2, channels_last=True),
    "channels last": Case((2, 8, 3, 5), (40, 8, 3, 1), "relu norm", "gelu add norm", (0, 0, 1, 1), channels_last=True),
}
LARGE = {
    "resnet": Case((32, 128, 28, 28), (128, 128, 3, 3), "norm relu", "norm add relu", SAME),
    "resnet, last": Case((32, 128, 28, 28), (128, 128, 3, 3), "norm relu", "norm add relu", SAME, channels_last=True),
    "small images": Case((5, 512, 7, 7), (512, 512, 3, 3), "norm relu", "norm add relu", SAME),
    "strided": Case((9, 48, 61, 59), (200, 48, 3, 3), "gelu norm", "add tanh", SAME, stride=2),
    "gathered": Case((9, 200, 61, 59), (48, 200, 5, 5), "norm elu", "add", (2, 2, 2, 2), stride=3, channels_last=True),
    "grouped": Case((7, 72, 33, 36), (144, 24, 3, 3), "norm mish", "norm", SAME),
    "skip": Case((9, 96, 3001), (96, 96, 7), "norm gelu", "add norm elu", (12, 12, 0, 0), dilation=4, adds_input=True),
    "many taps": Case((6, 32, 5000), (32, 32, 41), "norm leaky_relu(0.2)", "", (40, 40, 0, 0), dilation=2),
    "wide": Case((4, 64, 40, 40), (1000, 64, 1, 1), "", "norm hardswish"),
    "short last wave": Case((16, 256, 65, 65), (256, 256, 3, 3), "", "add relu", (12, 12, 12, 12), dilation=12),
    "skip, few tiles": Case((2, 512, 300), (512, 512, 5), "", "add gelu", (2, 2, 0, 0), adds_input=True),
    "long, stride 4": Case((16, 128, 4096), (196, 128, 17), "norm relu", padding=(8, 8, 0, 0), stride=4),
    "far mean": Case((64, 128, 2500), (128, 128, 7), bias=1e4),
}


def running_stats(links, channels, device):
    if not chain.has(links, "norm"):
        return None
    mean, variance, gain, shift = torch.rand(4, channels, device=device).add(0.5).unbind()
    return RunningStats(mean.clone(), variance.clone(), gain.clone(), shift.clone(), 1e-5)


def exactly(links, value, stats, residual=None):
    def normalize(value):
        return functional.batch_norm(value, *(tensor.to(value) for tensor in stats[:4]), eps=stats.eps)

    return chain.reference(links, value, normalize, residual)


def check(case, target, weight_gradient=True):
    device, geometry, rank = target.device, case.geometry, len(case.x) - 2
    layout, shape = launches.layout(case.channels_last), geometry.output_shape(case.x, case.weight)
    x, dy, residual = (torch.randn(s, device=device).to(memory_format=layout) for s in (case.x, shape, shape))
    weight, bias = torch.randn(case.weight, device=device), torch.randn(shape[1], device=device) + case.bias
    bias = bias if case.has_bias else None
    weight /= weight[0].numel() ** 0.5
    residual = x if case.adds_input else residual if chain.has(case.after, "add") else None
    before, after = running_stats(case.before, case.x[1], device), running_stats(case.after, shape[1], device)
    batches = torch.tensor(3, device=device)
    fused = {"before": case.before, "before_table": before, "after": case.after, "after_table": after}
    with target.running():
        y, partials = launches.forward(
            x, weight, bias, geometry, "conv", **fused, residual=residual, moments=True, batches=batches
        )

    def exact(tensor):
        return None if tensor is None else tensor.to(exact_device(device, x), torch.float64)

    exact_weight = exact(weight).requires_grad_()
    padded = functional.pad(exactly(case.before, exact(x), before), case.padding[: 2 * rank])
    convolve = functional.conv1d if rank == 1 else functional.conv2d
    raw = convolve(padded, exact_weight, exact(bias), case.stride, 0, case.dilation, geometry.groups)
    expected = exactly(case.after, raw, after, exact(residual))
    assert_close(exact(y) - case.bias, expected - case.bias, 2 * target.tolerance)
    assert batches.item() == 3 + (partials is not None)
    if partials is not None:
        count, origin, mean, m2 = partials.cpu().double().unbind(-1)  # PyTorch's long sums on a GPU trip initcheck
        stored = y.cpu().double().transpose(0, 1).flatten(1)
        gap = origin + mean - stored.mean(1, keepdim=True)
        assert count.sum(1).tolist() == [stored.shape[1]] * shape[1]
        assert (count * gap).sum(1).abs().max() < 1e-5 * stored.shape[1]
        assert_close((m2 + count * gap**2).sum(1) / count.sum(1), stored.var(1, correction=0), 1e-5, "variance")
    if weight_gradient:
        with target.running():
            found, _ = gradient_launches.conv_weight_gradient(
                dy, x, weight, made(before), geometry, "conv", False, case.before
            )
        assert_close(found, torch.autograd.grad(raw, exact_weight, exact(dy))[0], 2 * target.tolerance, "dweight")
    return partials


@pytest.mark.parametrize("case", SMALL)
def test_chains_around_a_convolution_on_hopper(case, device):
    assert check(SMALL[case], Target(device, "wgmma"), weight_gradient=case == "odd rows") is not None


def test_chains_on_the_direct_kernels(default):
    check(Case((1, 10, 3, 5), (12, 5, 2, 2), "norm sigmoid", "norm add silu", SAME), default)


def test_moments_survive_a_large_mean(device):
    case = Case((3, 8, 201), (16, 8, 2), bias=1e4)
    assert check(case, Target(device, "wgmma"), weight_gradient=False) is not None


def test_the_input_is_added_before_the_copy_engine_fills_its_stage_again(device):
    # One long row of whole vectors, so that a simulated block's later tiles arrive as bulk copies in used stages.
    case = Case((1, 16, 6144), (16, 16, 1), after="add", adds_input=True)
    check(case, Target(device, "wgmma"), weight_gradient=False)


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_producer_applies_a_prologue_that_many_taps_share(channels_last, device):
    # The rows are long enough for a tile's middle windows to be bulk copies.
    case = Case(
        (1, 8, 14, 40), (8, 8, 3, 2), "norm gelu", padding=(2, 2, 4, 4), dilation=4, channels_last=channels_last
    )
    check(case, Target(device, "wgmma"), weight_gradient=False)


@pytest.mark.parametrize(
    "case",
    [
        Case((1, 136, 2, 3), (20, 136, 2, 1), "norm relu", "norm add relu", (0, 0, 1, 0), channels_last=True),
        Case((1, 40, 520), (8, 40, 1), has_bias=False),
    ],
    ids=["no other wave", "after a whole wave"],
)
def test_the_last_wave_shares_its_tiles_depth(case, device, monkeypatch):
    monkeypatch.setattr(tiles, "forward_tile", lambda layer, *_: tiles.staged(layer, 32, 2, False)._replace(shares=2))
    with fusedlab.record() as log:
        assert check(case, Target(device, "wgmma"), weight_gradient=False) is not None
    assert kernels_in(log)[-1] == "finish_shares"


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["wgmma", "wmma"])
@pytest.mark.parametrize("case", LARGE)
def test_large_layers(case, tier):
    check(LARGE[case], Target("cuda", tier))


@st.composite
def cases(draw, most_channels, most_size):
    rank, groups = draw(st.integers(1, 2)), draw(st.sampled_from([1, 1, 1, 2]))
    inputs, outputs = (groups * draw(st.integers(1, most_channels // groups)) for _ in range(2))
    taps = draw(st.sampled_from([1, 3, 5] if rank == 2 else [1, 3, 7, 17]))
    stride, dilation = draw(st.sampled_from([1, 1, 1, 2, 4])), draw(st.sampled_from([1, 1, 4]))
    before = draw(st.sampled_from(["", "norm relu", "silu norm", "norm leaky_relu(0.2)"]))
    after = draw(st.sampled_from(["", "norm relu", "add", "add norm tanh", "norm add gelu"]))
    adds_input = chain.has(after, "add") and stride == 1 and draw(st.booleans())
    size = [draw(st.integers(2, most_size * (1 if rank == 2 else 20))) for _ in range(rank)]
    padding = (dilation * (taps // 2),) * 2 * rank + (0, 0) * (2 - rank)
    weight = (inputs if adds_input else outputs, inputs // groups, *[taps] * rank)
    x, channels_last = (draw(st.integers(2, 3)), inputs, *size), rank == 2 and draw(st.booleans())
    return Case(x, weight, before, after, padding, stride, dilation, channels_last, adds_input, 0, draw(st.booleans()))


@pytest.mark.gpu
@settings(max_examples=10)
@given(cases(most_channels=300, most_size=70))
def test_any_layer_on_hopper(case):
    check(case, Target("cuda", "wgmma"), weight_gradient=False)
