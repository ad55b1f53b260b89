import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layers import EXACT, Target, assert_matches_pytorch

import fusedlab
from fusedlab.bench.plain import plain_twin, relative_error
from fusedlab.nn import Conv1d, Conv2d, DilatedResidualBlock
from fusedlab.ops.conv import tiles

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

# (channels in, channels out, kernel, input size, other arguments)
IMAGES = {
    "aligned rows": (8, 16, 3, (2, 5, 12), {"padding": 1}),
    "odd everything": (5, 7, (2, 3), (3, 6, 11), {"padding": (1, 2), "dilation": (2, 1)}),
    "unpadded": (16, 40, (2, 5), (1, 4, 16), {"bias": False}),
    "strided": (3, 9, 3, (2, 9, 10), {"stride": (2, 3), "padding": 1}),
    "strided aligned rows": (20, 8, (2, 5), (2, 4, 24), {"stride": 2, "padding": (1, 3), "dilation": (1, 2)}),
    "taps that share few inputs": (68, 8, (2, 5), (2, 5, 17), {"stride": (2, 3), "padding": (1, 2)}),
    "1×1, whose rows are not aligned": (9, 8, 1, (3, 4, 5), {}),
    "grouped": (12, 18, (1, 2), (2, 3, 8), {"groups": 2, "padding": "same"}),
    "several tiles of channels": (8, 290, 1, (1, 3, 7), {}),
    "wide": (8, 200, (1, 2), (1, 2, 12), {"padding": (0, 3)}),
    "several tiles of positions": (4, 4, (1, 3), (3, 9, 28), {"padding": (0, 1)}),
}


@pytest.mark.parametrize("case", IMAGES)
def test_conv2d(case, target):
    inputs, outputs, kernel, (batch, *size), rest = IMAGES[case]
    assert_matches_pytorch(Conv2d(inputs, outputs, kernel, **rest), torch.randn(batch, inputs, *size), target)


@pytest.mark.parametrize(
    "case", ["aligned rows", "strided", "strided aligned rows", "taps that share few inputs", "grouped"]
)
def test_channels_last(case, target):
    inputs, outputs, kernel, (batch, *size), rest = IMAGES[case]
    conv = Conv2d(inputs, outputs, kernel, **rest).to(memory_format=torch.channels_last)
    assert_matches_pytorch(conv, torch.randn(batch, inputs, *size).to(memory_format=torch.channels_last), target)


@pytest.mark.parametrize(("taps", "dilation"), [(3, 300), (2, 301), (41, 2)])
def test_conv1d_with_far_or_many_taps(taps, dilation, target):
    conv = Conv1d(3, 5, taps, dilation=dilation, padding="same")
    assert_matches_pytorch(conv, torch.randn(1, 3, 312 if dilation > 2 else 44), target)


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 80, 96, 112, 128, 256])
def test_every_width_of_tile(columns, device, monkeypatch):
    monkeypatch.setattr(
        tiles, "forward_tile", lambda layer, *_: tiles.staged(layer, columns, 1 + (columns < 256), False)
    )
    layout = torch.channels_last if columns % 32 else torch.contiguous_format
    conv, x = Conv2d(8, columns + 4, 1), torch.randn(1, 8, 3, 12).to(memory_format=layout)
    assert_matches_pytorch(conv, x, Target(device, "wgmma"), backward=False)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_takes_the_direct_kernel(multiplier, layout, default):
    conv = Conv2d(5, 5 * multiplier, 3, stride=(1, 2), padding=2, dilation=(2, 1), groups=5)
    log = assert_matches_pytorch(conv, torch.randn(2, 5, 7, 9).to(memory_format=layout), default, EXACT)
    assert log.launches[0].kernel.startswith("conv_direct")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("module", "shape"), [(Conv2d(3, 48, 5), (1, 3, 9, 12)), (DilatedResidualBlock(3, 7, 2), (2, 3, 30))]
)
def test_three_input_channels_keep_fp32s_accuracy_as_in_cudnn(module, shape, arch, device):
    module, x = copy.deepcopy(module).to(device), torch.randn(shape, device=device)
    exact = plain_twin(module).double()(x.double())
    with fusedlab.simulate(arch), fusedlab.record() as log, torch.no_grad():
        assert relative_error(module(x), exact) < 3e-7
    assert log.launches and not log.fallbacks


@st.composite
def convolutions(draw, most_channels, most_size):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    groups = draw(st.sampled_from([1, 1, 2, 3]))
    inputs, outputs = (groups * count for count in pair(1, most_channels // groups))
    kernel, dilation, padding = pair(1, 3 if most_size < 20 else 7), pair(1, 3), pair(0, 4)
    spans = [max(0, d * (k - 1) - 2 * p) for k, d, p in zip(kernel, dilation, padding, strict=True)]
    size = [span + extra for span, extra in zip(spans, pair(1, most_size), strict=True)]
    stride = draw(st.sampled_from([1, 1, 2, (1, 3), (2, 1)]))
    conv = Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=draw(st.booleans()))
    layout = draw(st.sampled_from([torch.contiguous_format, torch.channels_last]))
    return conv, torch.randn(draw(st.integers(1, 3)), inputs, *size).to(memory_format=layout)


@settings(max_examples=4)
@given(convolutions(most_channels=12, most_size=8))
def test_any_small_convolution(target, case):
    assert_matches_pytorch(*case, target)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
@settings(max_examples=10)
@given(convolutions(most_channels=300, most_size=70))
def test_any_large_convolution(tier, case):
    target = Target("cuda", tier)
    assert_matches_pytorch(*case, target, tolerance=2 * target.tolerance)


@pytest.mark.parametrize("tier", ["wmma", "wgmma"])
def test_three_split_products_reach_fp32_and_keep_infinities(tier, device):
    conv, x = Conv2d(24, 20, 3, padding=1, precision="tf32x3"), torch.randn(1, 24, 5, 9)
    log = assert_matches_pytorch(conv, x, Target(device, tier), tolerance=5e-6)
    assert log.launches[1].kernel.startswith("conv_mma" if tier == "wmma" else "conv_wgmma")
    x[0, 3, 2, 4] = torch.inf
    assert_matches_pytorch(conv, x, Target(device, tier), tolerance=5e-6, backward=False)


@pytest.mark.parametrize(
    ("arch", "switch", "expected"),
    [("sm_75", "tf32", "Fp32"), ("sm_80", "tf32", "conv_mma"), ("sm_90a", "tf32", "wgmma"), ("sm_90a", "ieee", "Fp32")],
)
def test_the_tier_follows_the_card_and_the_switch(arch, switch, expected):
    torch.backends.cudnn.conv.fp32_precision = switch
    with fusedlab.simulate(arch), fusedlab.record() as log:
        Conv1d(2, 2, 1)(torch.randn(1, 2, 4))
    assert expected in log.launches[-1].kernel


def test_a_tier_that_the_target_lacks_is_refused():
    with fusedlab.simulate("sm_80"), fusedlab.tier("wgmma"), pytest.raises(RuntimeError, match=r"needs .* 9\.0"):
        Conv1d(2, 2, 1)(torch.randn(1, 2, 4))
    with pytest.raises(ValueError, match="fp32, wmma, wgmma"):
        fusedlab.tier("fp16")
    with pytest.raises(ValueError, match="tf32x3"):
        Conv1d(2, 2, 1, precision="high")


def test_conv2d_loads_a_wrapped_checkpoint():
    source, model = torch.nn.Conv2d(2, 3, 1), torch.nn.Sequential(Conv2d(2, 3, 1))
    model.load_state_dict({f"0.conv2d.{name}": value for name, value in source.state_dict().items()})
    assert torch.equal(model[0].weight, source.weight) and torch.equal(model[0].bias, source.bias)
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
