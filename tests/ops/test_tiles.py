import ctypes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusedlab.ops.conv import gradient_tiles, tiles
from fusedlab.ops.conv.geometry import Axis, ConvShape, Layer, Sizes
from fusedlab.ops.shipped import Divisor

CHANNELS = st.integers(1, 3000)
AXES = st.builds(Axis, st.integers(1, 130), st.integers(1, 3), st.integers(1, 1000), st.integers(0, 500), st.none())
CHAINS = st.sampled_from(["", "norm relu", "gelu norm"])
LAYERS = st.builds(Layer, AXES, AXES, st.just(1), CHANNELS, CHANNELS, before=CHAINS, after=CHAINS)


@settings(max_examples=300)
@given(LAYERS, st.integers(1, 10**6))
def test_every_layer_has_tiles_within_hoppers_shared_memory(layer, positions):
    for tile in (tiles.forward_tile(layer, positions, 132, split) for split in (False, True)):
        assert tile.stages >= 2 and tile.shared_bytes <= 227 * 1024
        assert layer.x.taps % tile.taps == 0
    for split in (False, True):
        assert max(tile.shared_bytes for tile in gradient_tiles.candidates(layer, split)) <= 227 * 1024


@settings(max_examples=300)
@given(st.integers(1, 2**30), st.integers(0, 2**31 - 1))
def test_a_divisor_divides_exactly(value, dividend):
    divisor = Divisor(value)
    for near in (dividend, dividend // value * value, max(0, dividend // value * value - 1)):
        assert ctypes.c_uint((near * divisor.multiplier >> 32) + near).value >> divisor.shift == near // value


def test_positions_that_would_overflow_an_int_are_refused():
    with pytest.raises(RuntimeError, match="a channel holds 2147483648 values"):
        ConvShape(Sizes(2**11, 1, 2**20, 1, 2**20))


@pytest.mark.parametrize(
    ("taps", "stride", "channels", "in_a_stage"), [(3, 3, 32, 1), (5, 3, 32, 5), (5, 3, 64, 1), (5, 2, 64, 5)]
)
def test_a_strided_layer_with_the_channels_last_gets_one_slab(taps, stride, channels, in_a_stage):
    axis = Axis(taps, stride, 1, taps // 2)
    tile = tiles.forward_tile(Layer(axis, axis, 1, channels, 128, True, True), 10**6, 132, False)
    assert (tile.slabs, tile.taps) == (1, in_a_stage)
