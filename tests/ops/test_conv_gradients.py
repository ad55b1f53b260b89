"""The input gradient of strided layers, and the Hopper weight gradient's tiles, against float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layers import Target, assert_close, exact_device
from torch.nn import functional

import fusedlab
from fusedlab.bench.plain import relative_error
from fusedlab.ops.conv import gradient_launches, gradient_tiles, launches, phases
from fusedlab.ops.conv.launches import Geometry


def exact_gradients(dy, x, weight, geometry):
    place = exact_device(x.device, x)
    x, weight = (tensor.to(place, torch.float64).requires_grad_() for tensor in (x, weight))
    padded = functional.pad(x, geometry[5:])
    y = functional.conv2d(padded, weight, None, geometry[1:3], 0, geometry[3:5], geometry.groups)
    return [each.cpu() for each in torch.autograd.grad(y, (x, weight), dy.to(y))]


def operands(x, weight, geometry, last, device="cpu"):
    shapes = geometry.output_shape(x, weight), x, weight
    return [torch.randn(shape, device=device).to(memory_format=launches.layout(last)) for shape in shapes]


def check(target, x, weight, geometry, last=False, of="xw"):
    dy, x, weight = operands(x, weight, geometry, last, target.device)
    dx, dweight = exact_gradients(dy, x, weight, geometry)
    with target.running() as log:
        if "x" in of:
            found = gradient_launches.conv_input_gradient(dy, x, weight, geometry, "conv")
            reached = (dx.square().sum() / dx.count_nonzero().clamp(min=1)).sqrt().item()  # a stride may skip most
            assert_close(found, dx, 2 * target.tolerance, "dx", floor=max(reached, len(weight) ** 0.5))
        if "w" in of:
            found, dbias = gradient_launches.conv_weight_gradient(dy, x, weight, None, geometry, "conv", True, "")
            terms = dy[:, 0].numel() ** 0.5
            assert_close(found, dweight, 2 * target.tolerance, "dweight", floor=terms)
            assert_close(dbias, dy.cpu().double().sum((0, 2, 3)), 2e-5, "dbias", floor=terms)
    return [launch.kernel.partition("<")[0] for launch in log.launches]


@st.composite
def strided_layers(draw, most_channels, most_size):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    groups, (inputs, outputs), taps = draw(st.integers(1, 2)), pair(1, most_channels), pair(1, 7)
    stride, dilation = draw(st.tuples(st.integers(1, 4), st.integers(2, 4))), pair(1, 4)
    stride, (left, right), (top, bottom) = draw(st.permutations(stride)), pair(0, 6), pair(0, 6)
    spans = (d * (k - 1) - p for k, d, p in zip(taps, dilation, (top + bottom, left + right), strict=True))
    size = [max(0, span) + extra for span, extra in zip(spans, pair(1, most_size), strict=True)]
    geometry = Geometry(groups, *stride, *dilation, left, right, top, bottom)
    return (draw(st.integers(1, 3)), groups * inputs, *size), (groups * outputs, inputs, *taps), geometry


def links_along(axis, size, outputs, dx_size):
    """Each (place in dx, place in dy, tap) that a phased axis multiplies, and each place in dx that it writes."""
    forward, count, spacing, first, whole = axis.phases
    targets = [(q, q * forward.stride + first + p * spacing) for q in range(outputs) for p in range(count)]
    assert not whole or all(target in range(dx_size) for _, target in targets)
    written = [(q, target) for q, target in targets if target in range(dx_size)]
    sources = [(target, q + tap * axis.dilation - axis.padding) for q, target in written for tap in range(axis.taps)]
    taps = [(i, o, (i + forward.padding - o * forward.stride) / forward.dilation) for i, o in sources]
    return [link for link in taps if link[1] in range(size) and link[2] in range(forward.taps)], [i for _, i in written]


@settings(max_examples=80)
@given(strided_layers(200, 9), st.booleans(), st.sampled_from([1, 10**6]))
def test_the_products_hold_every_link_once(case, last, batch):
    x, weight, geometry = case
    layer, sizes, _ = launches.describe((batch, *x[1:]), weight, geometry, last)
    products, covers = phases.cut(layer, sizes)
    writes = torch.zeros(sizes.height, sizes.width)
    links = torch.zeros(sizes.height, sizes.width)
    for part, size in products:
        links_y, rows = links_along(part.y, size.height, size.out_height, sizes.height)
        links_x, columns = links_along(part.x, size.width, size.out_width, sizes.width)
        for total, ys, xs in ((writes, rows, columns), (links, [i for i, *_ in links_y], [i for i, *_ in links_x])):
            ys, xs = (torch.tensor(places, dtype=torch.int64) for places in (ys, xs))
            total += ys.bincount(minlength=sizes.height).outer(xs.bincount(minlength=sizes.width))
    ones = torch.ones(1, 1, sizes.out_height, sizes.out_width), torch.ones(1, 1, *x[2:]), torch.ones(1, 1, *weight[2:])
    assert torch.equal(links.double(), exact_gradients(*ones, geometry._replace(groups=1))[0][0, 0])
    assert writes.max() <= 1 and writes.min() >= covers


@settings(max_examples=3)
@given(strided_layers(3, 6), st.booleans())
def test_any_small_strided_layer(device, case, last):
    check(Target(device, "wgmma"), *case, last, of="x")


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
@settings(max_examples=8)
@given(strided_layers(150, 60), st.booleans())
def test_any_large_strided_layer(tier, case, last):
    check(Target("cuda", tier), *case, last)


def check_far_values(target, x, weight, geometry, last):
    """The reference is one product for each tap, since a library's may multiply zeros too."""
    dy, x, weight = operands(x, weight, geometry, last, target.device)
    dy[0, -1, dy.shape[2] // 2, dy.shape[3] // 2], dy[-1, 0, 0, 0] = torch.nan, torch.inf
    with target.running():
        found = gradient_launches.conv_input_gradient(dy, x, weight, geometry, "conv").cpu()
    padded = functional.pad(leaf := x.cpu().double().requires_grad_(), geometry[5:])
    patches = functional.unfold(padded, weight.shape[2:], geometry[3:5], 0, geometry[1:3])
    filters = weight.cpu().double().view(geometry.groups, -1, *weight.shape[1:]).flatten(2)
    y = filters @ patches.unflatten(1, (geometry.groups, -1))
    (exact,) = torch.autograd.grad(y, leaf, dy.cpu().double().reshape(y.shape))
    torch.testing.assert_close(found.double(), exact, atol=0.03 * len(weight) ** 0.5, rtol=0.01, equal_nan=True)


@pytest.mark.parametrize(("tier", "last"), [("wgmma", False), ("fp32", True)])
def test_a_nan_or_an_infinity_in_dy_reaches_only_what_it_should(tier, last, device):
    check_far_values(Target(device, tier), (2, 4, 6, 7), (6, 2, 3, 3), Geometry(2, 2, 2, 1, 1, 1, 1, 1, 1), last)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", [None, "wmma"])
@settings(max_examples=6)
@given(strided_layers(40, 20), st.booleans())
def test_a_nan_or_an_infinity_in_any_strided_layers_dy(tier, case, last):
    check_far_values(Target("cuda", tier), *case, last)


def test_phases_in_products_of_their_own_and_phases_with_no_taps(device, monkeypatch):
    monkeypatch.setattr(phases, "_LAUNCH_COST", 0)
    monkeypatch.setattr(phases, "_CLEARING_COST", 0)
    geometry = Geometry(1, 4, 2, 2, 1, 1, 1, 1, 1)
    kernels = check(Target(device, "wgmma"), (1, 36, 9, 6), (3, 36, 3, 3), geometry, of="x")
    assert kernels.count("conv_wgmma") == 2 and kernels[0] == "clear"


@pytest.mark.parametrize("last", [False, True])
def test_the_producer_rounds_dy_itself(last, device, monkeypatch):
    def unpacked(layer, *_):
        tile = next(tile for tile in gradient_tiles.candidates(layer, False) if tile.columns == (96 if last else 80))
        return layer, tile._replace(positions=64), 2

    monkeypatch.setattr(gradient_tiles, "choose", unpacked)
    geometry = Geometry(1, 2, 2, 1, 1, 1, 1, 1, 1)
    kernels = check(Target(device, "wgmma"), (3, 3, 21, 24), (76, 3, 3, 3), geometry, last, of="w")
    assert "pack_output_gradient" not in kernels


def test_unaligned_rows_are_transposed_for_the_tiles(device, monkeypatch):
    def transposed(layer, operands, *_):
        return [*gradient_tiles._choices(layer, operands, False)][-1]

    monkeypatch.setattr(gradient_tiles, "choose", transposed)
    kernels = check(Target(device, "wgmma"), (2, 24, 5, 7), (10, 12, 1, 3), Geometry(2, left=1, right=1), of="w")
    assert kernels[0] == "transpose_and_add"


def test_a_tile_whose_taps_are_constants(device, monkeypatch):
    def tall(layer, *_):
        tiles = gradient_tiles.candidates(layer, False)
        return layer, next(tile for tile in tiles if tile.channels * tile.taps_x == 192), 1

    monkeypatch.setattr(gradient_tiles, "choose", tall)
    check(Target(device, "wgmma"), (1, 64, 2, 16), (4, 64, 1, 3), Geometry(stride_x=2, left=1, right=1), of="w")


@pytest.mark.parametrize(("stride", "last"), [(2, False), (4, True)])
def test_a_stems_gradients_keep_fp32s_accuracy(stride, last, device):
    geometry = Geometry(1, stride, stride, 1, 1, 2, 2, 2, 2)
    dy, x, weight = operands((2, 3, 14, 16), (32, 3, 5, 5), geometry, last, device)
    with fusedlab.simulate("sm_90a"):
        dx = gradient_launches.conv_input_gradient(dy, x, weight, geometry, "conv")
        dweight, _ = gradient_launches.conv_weight_gradient(dy, x, weight, None, geometry, "conv", False, "")
    for found, exact in zip((dx, dweight), exact_gradients(dy, x, weight, geometry), strict=True):
        assert relative_error(found.cpu(), exact) < 4e-7


def test_an_addend_joins_the_input_gradient(usual):
    for geometry in (Geometry(), Geometry(stride_x=2)):
        dy, x, weight = operands((1, 4, 2, 6), (4, 4, 1, 2), geometry, False, usual.device)
        with usual.running():
            found = gradient_launches.conv_input_gradient_plus(dy, x, weight, x, geometry, "conv")
        assert_close(found, exact_gradients(dy, x, weight, geometry)[0] + x.cpu(), usual.tolerance)
