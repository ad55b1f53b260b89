"""The heuristics that choose a layer's tiles for the `mma.sync` kernels.

Every card gets the same tiles, so they are made for the smallest: an RTX card, whose multiprocessor has 100 KB of
shared memory. It holds eight warps. In the forward pass they are two blocks, so that one multiplies while the other
waits or stores. The weight gradient stages more for each product, and often gains more from one larger tile.
"""

import functools
from typing import NamedTuple

from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.conv.tiles import window_floats
from fusedlab.ops.shipped import PLANS, WARP, ceil_div

_SHARED_BYTES = 100 * 1024
_RESERVED_BYTES = 1024  # by the card, for each block
_RESIDENT_THREADS = 8 * WARP  # on a multiprocessor, which leaves each 255 registers
_THREADS = _RESIDENT_THREADS // 2
_MOST_STAGES = 4
_MOST_FRAGMENTS = 32  # of a warp's sums, at 4 registers each. Half as many fit beside the operands of 3xTF32
_FEW_FRAGMENTS = 8  # which leave a thread needing about half of its registers
_MOST_UNROLLED = 12  # slices: the time to compile grows with them
_RUN = 4  # neighbouring positions that a thread reads together

# What a step costs beside its products, counted in a warp's `mma.sync`s. Fitted to times on an H200.
_BYTES_PER_PRODUCT = 1.6  # that a thread copies
_BARRIER_COST = 15
_LOCATING_COST = 30  # if its slots and masks are not those of the step before
_ALONE = 1.4  # a block with no other to hide its waits takes this much of its usual share of the time
_CLEARLY_QUICKER = 0.9  # the share of the usual tile's estimate under which another is worth compiling
_STEPS_PER_SHARE = 12  # that it costs to start a share of the weight gradient, store it and add it up


class Tile(NamedTuple):
    """A tile of library/conv/mma.cu."""

    columns: int  # output channels
    runs: int  # of each thread. A warp has 32 positions for each
    channels: int  # input channels in a stage
    taps: int  # along x, in a stage
    split: bool  # 3xTF32
    stage_bytes: int
    threads: int = _THREADS

    @property
    def positions(self) -> int:
        return self.runs * self.threads

    def blocks(self, layer: Layer, positions: int) -> int:
        return ceil_div(positions, self.positions) * layer.column_tiles(self.columns)

    def constants(self) -> dict[str, int]:
        return self._asdict() | {"positions": self.positions}


class GradientTile(NamedTuple):
    """A tile of library/conv/mma_weight_gradient.cu. A stage is 32 positions deep."""

    rows: int  # output channels
    channels: int  # input channels
    taps: int  # along x
    down: int  # a warp's fragments of 16 output channels
    span: int  # and, for each tap, of 8 input channels
    split: bool
    stage_bytes: int
    threads: int

    def blocks(self, layer: Layer) -> int:
        return layer.column_tiles(self.rows) * layer.steps(self.channels, self.taps)

    def constants(self) -> dict[str, int]:
        return self._asdict() | {"warps_across": self.channels // (8 * self.span)}


def resident(tile: Tile | GradientTile) -> int:
    """The blocks that a multiprocessor must have room for."""
    return _RESIDENT_THREADS // tile.threads


def stages(tile: Tile | GradientTile) -> int:
    return min(_MOST_STAGES, (_SHARED_BYTES // resident(tile) - _RESERVED_BYTES) // tile.stage_bytes)


def forward_tile(layer: Layer, positions: int, multiprocessors: int, split: bool) -> Tile:
    """The layer's usual tile, unless it leaves so many multiprocessors idle that another is clearly quicker.

    Each tile is a kernel to compile, so inputs of many sizes should share a few.
    """
    costs = _forward_costs(layer, split)

    def estimate(tile: Tile) -> float:
        return max(ceil_div(tile.blocks(layer, positions), multiprocessors), _ALONE) * costs[tile]

    usual = min(costs, key=lambda tile: layer.column_tiles(tile.columns) * costs[tile] / tile.positions)
    best = min(costs, key=estimate)
    return best if estimate(best) < _CLEARLY_QUICKER * estimate(usual) else usual


@functools.lru_cache(PLANS)
def _forward_costs(layer: Layer, split: bool) -> dict[Tile, float]:
    """Each tile that fits, and what one of them costs."""

    def candidate(columns: int, runs: int, channels: int, taps: int) -> Tile:
        floats = channels * taps * columns * (1 + split) + window_floats(layer, channels, taps, runs * _THREADS, _RUN)
        return Tile(columns, runs, channels, taps, split, 4 * floats)

    def cost(tile: Tile) -> float:
        products = tile.channels // 8 * tile.taps * 2 * tile.runs * tile.columns // 8
        locating = _LOCATING_COST if tile.taps < layer.x.taps else 0
        return layer.steps(tile.channels, tile.taps) * (_step_cost(tile, products) + locating)

    candidates = [
        candidate(columns, runs, channels, taps)
        for runs in (2, 1)
        for columns in (64, 48, 32, 16)
        for taps in _shared_taps(layer, runs * _THREADS)
        for channels in (32, 16, 8)
        if 2 * runs * columns // 8 <= _MOST_FRAGMENTS // (1 + split) and channels // 8 * taps <= _MOST_UNROLLED
    ]
    return {tile: cost(tile) for tile in candidates if stages(tile) >= 2}


@functools.lru_cache(PLANS)
def gradient_tile(layer: Layer, split: bool) -> GradientTile:
    """The tile that wastes the fewest products and stages the fewest bytes."""

    def candidate(down: int, span: int, taps: int, warps_down: int, warps_across: int) -> GradientTile:
        rows, channels = warps_down * down * 16, warps_across * span * 8
        floats = window_floats(layer, rows, 1, WARP, _RUN) + window_floats(layer, channels, taps, WARP, _RUN)
        return GradientTile(rows, channels, taps, down, span, split, 4 * floats, warps_down * warps_across * WARP)

    def cost(tile: GradientTile) -> float:
        across = tile.span * tile.taps
        products, operands = WARP // 8 * tile.down * across, 2 * tile.down + 2 * across
        a_step = _step_cost(tile, products) + operands + _LOCATING_COST
        return tile.blocks(layer) * a_step * tile.threads

    candidates = [
        candidate(down, span, taps, *warps)
        for taps in _shared_taps(layer, WARP)
        for down in (4, 2, 1)
        for span in (8, 4, 2, 1)
        for warps in ((4, 1), (2, 2), (1, 4), (4, 2), (2, 4))
        if down * span * taps <= _MOST_FRAGMENTS // (1 + split) and span * taps <= _MOST_FRAGMENTS // 2
    ]
    return min((tile for tile in candidates if stages(tile) >= 2), key=cost)


def count_shares(layer: Layer, tile: GradientTile, positions: int, multiprocessors: int) -> int:
    """The weight gradient's split-K factor: it fills one wave of blocks or a few, whichever ends first."""
    tiles, steps, room = tile.blocks(layer), ceil_div(positions, WARP), _blocks_at_once(tile) * multiprocessors
    candidates = [max(1, min(waves * room // tiles, steps)) for waves in (1, 2, 3)]
    return min(candidates, key=lambda shares: ceil_div(tiles * shares, room) * (steps / shares + _STEPS_PER_SHARE))


def _blocks_at_once(tile: GradientTile) -> int:
    """A tile of few products mostly waits, and needs few registers. A card with room then holds twice as many."""
    return resident(tile) * (2 if tile.down * tile.span * tile.taps <= _FEW_FRAGMENTS else 1)


def _shared_taps(layer: Layer, positions: int) -> list[int]:
    """How many taps a window may hold. They need not divide the filter, which may be as long and prime as 41.

    Taps further apart than it is long have nothing to share, and fewer than the stride would leave inputs unread.
    """
    most = min(layer.x.taps, _MOST_FRAGMENTS // 2) if layer.x.dilation <= positions else 1
    return [taps for taps in range(most, 0, -1) if not 1 < taps < layer.x.stride]


def _step_cost(tile: Tile | GradientTile, products: int) -> float:
    copying = tile.stage_bytes / tile.threads / _BYTES_PER_PRODUCT
    return products * (3 if tile.split else 1) + copying + _BARRIER_COST
