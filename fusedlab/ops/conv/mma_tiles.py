"""The heuristics that choose a layer's tiles on the `mma.sync` kernels."""

import functools
from typing import NamedTuple

from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.conv.plans import cheapest_columns
from fusedlab.ops.conv.tiles import shared_taps, window_floats
from fusedlab.ops.shipped import WARP, round_up

WARPS = 4
_SHARED_BYTES = 100 * 1024
_RESERVED_BYTES = 1024
_MOST_STAGES = 4
_MOST_UNROLLED = 12
_RUN = 4


def _room(blocks: int) -> int:
    return _SHARED_BYTES // blocks - _RESERVED_BYTES


class Tile(NamedTuple):
    columns: int
    runs: int
    blocks: int
    split: bool
    fill_after: int = 0
    channels: int = 8
    taps: int = 1
    stage_bytes: int = 0
    stages: int = 2

    @property
    def positions(self) -> int:
        return WARPS * self.runs * WARP

    def constants(self) -> dict[str, int]:
        return self._asdict() | {"positions": self.positions}


def forward_tile(layer: Layer, positions: int, multiprocessors: int, split: bool) -> Tile:
    columns = cheapest_columns(layer, (64, 48, 32, 16))
    few = positions * layer.column_tiles(columns) < 4 * WARPS * WARP * multiprocessors
    return staged(layer, Tile(columns, 1 if split or few else 2, 2, split))


def sized(layer: Layer, tile: Tile, channels: int, taps: int, room: int) -> Tile:
    weights = channels * taps * tile.columns * (1 + tile.split)
    stage_bytes = round_up(4 * (weights + window_floats(layer, channels, taps, tile.positions, _RUN)), 16)
    return tile._replace(
        channels=channels, taps=taps, stage_bytes=stage_bytes, stages=min(_MOST_STAGES, room // stage_bytes)
    )


@functools.cache
def staged(layer: Layer, tile: Tile) -> Tile:
    def fits(tile: Tile) -> bool:
        return tile.stages >= 2 and tile.channels // 8 * tile.taps <= _MOST_UNROLLED

    def slices(tile: Tile) -> float:
        return layer.steps(tile.channels, tile.taps) * (tile.channels // 8 * tile.taps + 1)

    room = _room(tile.blocks)
    candidates = (
        sized(layer, tile, channels, taps, room)
        for taps in shared_taps(layer, tile.positions)
        for channels in (32, 16, 8)
    )
    return min(filter(fits, candidates), key=slices)


class GradientTile(NamedTuple):
    down: int
    span: int
    taps: int
    warps_across: int
    blocks: int
    split: bool
    fill_after: int = 0
    stage_bytes: int = 0
    stages: int = 2

    @property
    def rows(self) -> int:
        return WARPS // self.warps_across * self.down * 16

    @property
    def channels(self) -> int:
        return self.warps_across * self.span * 8

    def constants(self) -> dict[str, int]:
        return self._asdict() | {"rows": self.rows, "channels": self.channels}


def gradient_sized(layer: Layer, tile: GradientTile) -> GradientTile:
    floats = window_floats(layer, tile.rows, 1, WARP, _RUN) + window_floats(layer, tile.channels, tile.taps, WARP, _RUN)
    return tile._replace(stage_bytes=4 * floats, stages=min(_MOST_STAGES, _room(tile.blocks) // (4 * floats)))


@functools.cache
def gradient_tile(layer: Layer, split: bool) -> GradientTile:
    def cost(tile: GradientTile) -> float:
        across = tile.span * tile.taps
        a_step = 4 * (3 * tile.down * across + 9 * tile.down + 4 * across) + tile.stage_bytes / 200 + 150
        return layer.column_tiles(tile.rows) * layer.steps(tile.channels, tile.taps) * a_step

    candidates = [
        gradient_sized(layer, GradientTile(down, span, taps, warps_across, 2, split))
        for taps in shared_taps(layer, WARP)
        for down in (4, 2, 1)
        for span in (8, 4, 2, 1)
        for warps_across in (1, 2, 4)
        if down * span * taps <= (16 if split else 32) and span * taps <= 16
    ]
    return min((tile for tile in candidates if tile.stages >= 2), key=cost)
