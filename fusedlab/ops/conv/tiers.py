"""Which tier of kernels a layer gets."""

from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.target import choose_tier, held_tier
from fusedlab.runtime.gpu import Card

_FEWEST_COLUMNS = 8  # that are worth a matrix tile
_FEWEST_ROUNDED = 4  # input channels, for TF32 to be used


def convolution_tier(layer: Layer, card: Card, precision: str) -> str:
    """cuDNN mostly keeps to FP32 on an input as narrow as an RGB image, even if TF32 is allowed. So do we."""
    if layer.in_channels >= _FEWEST_ROUNDED or layer.taps == 1 or held_tier.get():
        return weight_gradient_tier(layer, card, precision)
    if layer.out_channels < _FEWEST_COLUMNS:
        return "direct"
    return "fp32" if weight_gradient_tier(layer, card, precision) == "fp32" else choose_tier(card, "tf32x3")


def weight_gradient_tier(layer: Layer, card: Card, precision: str) -> str:
    narrow_groups = layer.groups > 1 and layer.out_channels < _FEWEST_COLUMNS
    return "direct" if narrow_groups and not held_tier.get() else choose_tier(card, precision)
