"""Linear → scale → BatchNorm with no gradient, from a product that is never stored: library/linear/recomputed.cu."""

from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.batchnorm.launches import running_stats, update
from fusedlab.ops.layout import aligned
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty, replayed
from fusedlab.ops.shipped import WARP, ceil_div, constants, launcher, round_up
from fusedlab.ops.target import card_of, choose_tier

_THREADS, _TILE_ROWS = 256, 64  # of library/linear/resident_product.cuh
_MOST_COLUMNS = 176  # whose products and moments fit in a thread's registers
_LOAD_COST = 32  # a tile's inputs cost about as much as this many columns
_DEEPEST = 288  # input features. Beyond, a second product costs more than the two reads that it saves.
_SAVED_COLUMNS = 256  # a product narrower than this saves fewer reads, so it must be shallower in proportion
_CACHED_VALUES = 2**17  # of a product, for each multiprocessor. Fewer stay in L2, where reading them costs little.


class Tile(NamedTuple):
    in_features: int
    out_features: int
    columns: int  # output features of a block
    pieces: int = 2  # of 16 input features, that are loaded and multiplied together

    @property
    def shared_bytes(self) -> int:
        return 4 * round_up(self.in_features, 16 * self.pieces) * self.columns


def pays(x: Tensor, weight: Tensor) -> bool:
    (out_features, in_features), card = weight.shape, card_of(x)
    shallow = round_up(in_features, 32) * max(out_features, _SAVED_COLUMNS) <= _DEEPEST * out_features
    large = len(x) * out_features >= _CACHED_VALUES * card.multiprocessors
    fits = in_features % 4 == out_features % 4 == 0 and out_features <= _MOST_COLUMNS * card.multiprocessors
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
    x, weight, bias, scale = _aligned(x), _aligned(weight), dense(bias), scale.contiguous()
    samples, (out_features, in_features), multiprocessors = len(x), weight.shape, card_of(x).multiprocessors
    tile = Tile(in_features, out_features, _columns(out_features, multiprocessors))
    column_tiles = ceil_div(out_features, tile.columns)
    shares = min(multiprocessors // column_tiles, ceil_div(samples, _TILE_ROWS))

    def launch(name: str, tile: Tile, *tensors: Tensor | None) -> None:
        shape, types = ((column_tiles, shares), _THREADS, tile.shared_bytes), constants("Tile", tile._asdict())
        start = launcher("library/linear/recomputed.cu", f"{name}<Tile>", *shape, types=types)
        start(x, weight, bias, scale, *tensors, samples, int(scale.numel() > 1))

    if from_batch or running_mean is None or running_var is None:
        partials = empty(x, (out_features, shares * _THREADS // WARP, 4))
        launch("linear_moments", tile, partials, batches)
        table = update(partials, samples, norm_weight, norm_bias, running_mean, running_var, batches, momentum, eps)
    else:
        table = running_stats(running_mean, running_var, norm_weight, norm_bias, eps)
    y = empty(x, (samples, out_features))
    # With no moments to keep, there are registers for twice as many loads in flight.
    launch("linear_normalized", tile if in_features % 64 else tile._replace(pieces=4), table, y)
    return y


def _columns(out_features: int, multiprocessors: int) -> int:
    """The width that is done soonest, given that its tiles share the multiprocessors equally."""
    shares = {width: multiprocessors // ceil_div(out_features, width) for width in range(16, _MOST_COLUMNS + 1, 16)}
    return max(shares, key=lambda width: shares[width] / (width + _LOAD_COST))


def _aligned(matrix: Tensor) -> Tensor:
    """Its rows are read as vectors."""
    return aligned(matrix.contiguous())
