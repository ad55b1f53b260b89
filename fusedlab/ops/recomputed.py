"""Linear → scale → BatchNorm with no gradient, from a product that is never stored: library/linear/recomputed.cu."""

from torch import Tensor

from fusedlab.ops.batchnorm.launches import running_stats, update
from fusedlab.ops.conv import tiles, wgmma_plans
from fusedlab.ops.conv.geometry import Axis, ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty, replayed
from fusedlab.ops.shipped import ceil_div, round_up
from fusedlab.ops.target import card_of, choose_tier

_COLUMNS = 256
_CONSUMER_WARPS = 8
_DEEPEST = 288  # input features. Beyond, a second product costs more than the two reads that it saves.
_CACHED_VALUES = 2**17  # of a product, for each multiprocessor. Fewer stay in L2, where reading them costs little.


def pays(x: Tensor, weight: Tensor) -> bool:
    (out_features, in_features), card = weight.shape, card_of(x)
    shallow = round_up(in_features, 32) * round_up(out_features, _COLUMNS) <= _DEEPEST * out_features
    large = len(x) * out_features >= _CACHED_VALUES * card.multiprocessors
    fits = in_features % 4 == out_features % 4 == 0 and out_features <= _COLUMNS * card.multiprocessors
    return shallow and large and fits and choose_tier(card, "matmul") == "wgmma"


@replayed
def linear_scale_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    scale: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    from_batch: bool,
    momentum: float | None,
    eps: float,
) -> Tensor:
    """`scale` is one value, or one for each output feature."""
    x, weight, bias, scale = x.contiguous(), weight.contiguous(), dense(bias), scale.contiguous()
    samples, (out_features, in_features), point = len(x), weight.shape, Axis(1, 1, 1, 0)
    layer = Layer(point, point, 1, in_features, out_features, channels_last=True, padded=False)
    tile, shape = tiles.staged(layer, _COLUMNS, 1, False), ConvShape(Sizes(1, 1, samples, 1, samples))
    packed, _ = wgmma_plans.packing(layer, tile, WeightLayout(layer, (in_features, 1, 0, 0), False))(weight, None)
    column_tiles = layer.column_tiles(_COLUMNS)
    row_blocks = min(card_of(x).multiprocessors // column_tiles, ceil_div(samples, tile.positions))

    def launch(name: str, *tensors: Tensor | None) -> None:
        start = wgmma_plans.pipelined("library/linear/recomputed.cu", name, row_blocks * column_tiles, layer, tile)
        start(x, packed, bias, scale, *tensors, shape, int(scale.numel() > 1))

    if from_batch or running_mean is None or running_var is None:
        partials = empty(x, (out_features, row_blocks * _CONSUMER_WARPS, 4))
        launch("linear_moments", partials, batches)
        table = update(partials, samples, norm_weight, norm_bias, running_mean, running_var, batches, momentum, eps)
    else:
        table = running_stats(running_mean, running_var, norm_weight, norm_bias, eps)
    y = empty(x, (samples, out_features))
    launch("linear_normalized", table, y)
    return y
