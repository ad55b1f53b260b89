"""A convolution's gradients, on tensors in any layout. The arguments are as in launches.py."""

import functools
from collections.abc import Callable, Sequence

from torch import Tensor

from fusedlab.ops.batchnorm.launches import channel_sums
from fusedlab.ops.conv import direct_plans, gradient_plans, mma_plans, phases, tiled_plans
from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.launches import describe, memory_of, plan, weight_memory
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient
from fusedlab.ops.conv.tiers import input_gradient_tier, weight_gradient_tier
from fusedlab.ops.layout import aligned, is_channels_last, layout
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import PLANS, ceil_div, launcher
from fusedlab.ops.target import card_of
from fusedlab.runtime.gpu import Card

_THREADS = 256


def conv_input_gradient(dy: Tensor, x: Tensor, weight: Tensor, geometry: Sequence[int], precision: str) -> Tensor:
    """`x` gives only its shape and layout."""
    return conv_input_gradient_plus(dy, x, weight, None, geometry, precision)


def conv_input_gradient_plus(
    dy: Tensor, x: Tensor, weight: Tensor, addend: Tensor | None, geometry: Sequence[int], precision: str
) -> Tensor:
    """The same plus `addend`, which is x's gradient by another path, such as a skip connection."""
    last = is_channels_last(x, weight)
    layer, sizes, _ = describe(x.shape, weight.shape, tuple(geometry), last)
    dx, card, (weight, strides) = empty(x, x.shape, layout(last)), card_of(x), weight_memory(weight)
    tier = input_gradient_tier(layer, card, precision)
    adds_later = layer.is_strided and tier != "direct"  # phases have no epilogue
    residual = None if addend is None or adds_later else aligned(memory_of(addend, last))  # read in dx's vectors
    convolve = _input_gradient_plan(layer._replace(after="" if residual is None else "add"), sizes, strides, tier, card)
    convolve(Operands(memory_of(dy, last), weight, memory_of(dx, last), residual=residual))
    return dx.add_(addend) if addend is not None and adds_later else dx


def conv_weight_gradient(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    table: Tensor | None,
    geometry: Sequence[int],
    precision: str,
    for_bias: bool,
    before: str,
) -> tuple[Tensor, Tensor]:
    """The weight's gradient, and the bias's, which is empty unless `for_bias`. `table` is for the norm in `before`."""
    last, card = is_channels_last(x, weight), card_of(x)
    layer, sizes, _ = describe(x.shape, weight.shape, tuple(geometry), last)
    layer = layer._replace(before=before, bias=for_bias)
    compute = _weight_gradient_plan(layer, sizes, weight_gradient_tier(layer, card, precision), card)
    dweight, dbias = compute(memory_of(x, last), memory_of(dy, last), table)
    if dbias is None:
        dbias = conv_bias_gradient(dy) if for_bias else empty(x, [0])
    return dweight.view(weight.shape), dbias


def conv_bias_gradient(dy: Tensor) -> Tensor:
    return channel_sums(memory_of(dy, True).flatten(0, 2) if is_channels_last(dy) else dy)


@functools.lru_cache(PLANS)
def _input_gradient_plan(layer: Layer, sizes: Sizes, strides: tuple[int, ...], tier: str, card: Card) -> Convolve:
    """`layer` and `sizes` are the forward pass's, but `layer.after` applies to the gradient."""
    if tier == "direct":
        return direct_plans.input_gradient(layer, sizes, strides, card)
    if not layer.is_strided:
        return plan(layer.transposed()._replace(after=layer.after), sizes.transposed(), strides, True, tier, card)
    products, covers = phases.cut(layer, sizes)
    launches = [plan(*product, strides, True, tier, card) for product in products]
    mend = _mending(layer, sizes, strides) if phases.multiplies_zeros(products) else None

    def run(given: Operands) -> None:
        if not covers:
            count = given.y.numel()
            launcher("library/conv/clear.cu", "clear", ceil_div(count, 4 * _THREADS), _THREADS)(given.y, count)
        for convolve in launches:
            convolve(given)
        if mend:
            mend(given)

    return run


def _mending(layer: Layer, sizes: Sizes, strides: tuple[int, ...]) -> Callable[[Operands], None]:
    shape, weights = ConvShape(sizes.transposed()), WeightLayout(layer, strides, False)
    blocks = ceil_div(shape.positions * layer.groups, _THREADS)
    launch = launcher("library/conv/mend_phases.cu", "mend_phases<Layer>", blocks, _THREADS, types=layer.definition())
    return lambda given: launch(given.x, given.weight, given.y, shape, weights)


@functools.lru_cache(PLANS)
def _weight_gradient_plan(layer: Layer, sizes: Sizes, tier: str, card: Card) -> WeightGradient:
    if tier == "direct":
        return direct_plans.weight_gradient(layer, sizes, card)
    if tier in ("wgmma", "wgmmax3"):
        return gradient_plans.weight_gradient(layer, sizes, card, split=tier == "wgmmax3")
    if tier != "fp32":
        return mma_plans.weight_gradient(layer, sizes, card, split=tier == "wmmax3")
    return tiled_plans.weight_gradient(layer, sizes, card)
