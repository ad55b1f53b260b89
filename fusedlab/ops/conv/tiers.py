"""Which tier of kernels a layer gets."""

from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.target import choose_tier, held_tier
from fusedlab.runtime.gpu import Card

_FEWEST_COLUMNS = 8  # that are worth a matrix tile
_FEWEST_ROUNDED = 4  # input channels, for TF32 to be used
# The A100, Hopper and the B200 and B300, where three TF32 products are quicker than one in FP32. An RTX card's tensor
# cores multiply TF32 at once or twice its FP32 rate.
_FAST_TF32 = {(8, 0), (9, 0), (10, 0), (10, 3)}


def convolution_tier(layer: Layer, card: Card, precision: str) -> str:
    """cuDNN mostly keeps to FP32 on an input as narrow as an RGB image, even if TF32 is allowed. So do we."""
    if layer.in_channels >= _FEWEST_ROUNDED or layer.taps == 1 or held_tier.get():
        return weight_gradient_tier(layer, card, precision)
    if layer.out_channels < _FEWEST_COLUMNS:
        return "direct"
    splits = card.capability in _FAST_TF32 and weight_gradient_tier(layer, card, precision) != "fp32"
    return choose_tier(card, "tf32x3") if splits else "fp32"


def weight_gradient_tier(layer: Layer, card: Card, precision: str) -> str:
    narrow_groups = layer.groups > 1 and layer.out_channels < _FEWEST_COLUMNS
    return "direct" if narrow_groups and not held_tier.get() else choose_tier(card, precision)
