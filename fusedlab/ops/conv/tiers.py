"""Which tier of kernels a layer gets."""

from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.target import choose_tier, held_tier
from fusedlab.runtime.gpu import Card

_FEWEST_COLUMNS = 8  # that are worth a matrix tile
_MOST_DIRECT_PAIRS = 64  # of an input and an output channel, in a group. At 16 by 16 the tensor cores are quicker
_MOST_DIRECT_WEIGHTS = 1024  # of a stem, whose gradient would leave most of a tile's rows empty
_FEWEST_ROUNDED = 4  # input channels, for TF32 to be used
# The A100 and Hopper, whose TF32 rate is over 7 times their FP32 rate. An RTX card's is the same or double, so there
# three TF32 products take longer than one in FP32.
_FAST_TF32 = {(8, 0), (9, 0)}


def convolution_tier(layer: Layer, card: Card, precision: str) -> str:
    if not _keeps_fp32(layer):
        return _usual_tier(layer, card, precision)
    if layer.out_channels < _FEWEST_COLUMNS:
        return "direct"
    splits = card.capability in _FAST_TF32 and _usual_tier(layer, card, precision) != "fp32"
    return choose_tier(card, "tf32x3") if splits else "fp32"


def input_gradient_tier(layer: Layer, card: Card, precision: str) -> str:
    if not _keeps_fp32(layer):
        return convolution_tier(layer.transposed(), card, precision)
    columns = layer.in_channels * layer.y.stride * layer.x.stride  # each phase of the stride has its own
    fewest = 3 if layer.channels_last else _FEWEST_COLUMNS  # the direct kernel is slow with the channels last
    return "direct" if columns < fewest else convolution_tier(layer, card, precision)


def weight_gradient_tier(layer: Layer, card: Card, precision: str) -> str:
    is_small = _keeps_fp32(layer) and layer.weights <= _MOST_DIRECT_WEIGHTS and not layer.channels_last
    return "direct" if is_small else convolution_tier(layer, card, precision)


def _keeps_fp32(layer: Layer) -> bool:
    """cuDNN mostly does on an input as narrow as an RGB image, in all three passes, even if TF32 is allowed."""
    return layer.in_channels < _FEWEST_ROUNDED and layer.taps > 1 and layer.groups == 1 and not held_tier.get()


def _usual_tier(layer: Layer, card: Card, precision: str) -> str:
    inputs, outputs = layer.in_channels, layer.out_channels
    narrow = inputs < _FEWEST_ROUNDED or outputs < _FEWEST_COLUMNS or inputs * outputs <= _MOST_DIRECT_PAIRS
    narrow_groups = layer.groups > 1 and narrow
    return "direct" if narrow_groups and not held_tier.get() else choose_tier(card, precision)
