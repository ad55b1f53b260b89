"""Chooses the tile of the Hopper weight gradient, and how many blocks share its depth, by an estimate of their cycles.

A multiprocessor waits for the slowest of its tensor cores, its shared memory and L2. A tall, wide tile reads least from
L2 for each product, but leaves more partial sums to store and add.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from fusedlab.ops import chain
from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.conv.plans import LOAD_COST
from fusedlab.ops.conv.tiles import ROWS_PER_SLAB, WGMMA_WIDTHS, shared_taps, window_floats
from fusedlab.ops.shipped import PLANS, ceil_div, constants, round_up
from fusedlab.runtime.gpu import Card

_RING_BYTES = 226 * 1024  # Hopper's shared memory, less the barriers
_SWIZZLE_BYTES = 1024  # a stage is aligned to this, so the barriers take as much
_FEWEST_STAGES, _MOST_STAGES = 3, 8  # one is copied, one rounded and one multiplied
_MOST_SLABS = 5
_QUADS = 64  # of both consumers: with a multiple of this many channels, a thread's taps are constants
_FEWEST_REGISTERS, _MOST_REGISTERS = 208, 232  # of a consumer thread, which leave the producer 88 or 40
_LOOP_REGISTERS = 34  # the fragments in flight, the inputs of the next, and the loops' own

# Floats in a cycle: through one multiprocessor's shared memory, from L2 to one, from one to L2, and for the whole card.
_SHARED_RATE, _L2_RATE, _STORE_RATE, _CARD_RATE = 32, 8, 6, 600
_WAIT_CYCLES = 60  # of a batch of wgmmas, which the other consumer does not always hide
_STAGE_CYCLES, _LAUNCH_CYCLES = 150, 3000
_LOCATING = 40  # the instructions that find a slot's input
_PRODUCER_CYCLES = 4  # for each of its instructions, which mostly wait for the one before


class Alignment(NamedTuple):
    """Which operands lie in whole vectors of four floats. For dy, every position must also be an output."""

    x: bool
    dy: bool


class GradientTile(NamedTuple):
    """The `Tile` of library/conv/wgmma_weight_gradient.cu."""

    columns: int
    slabs: int
    registers: int  # of a consumer thread. The producer has the rest
    in_flight: int
    channels: int
    taps_y: int
    taps_x: int
    positions: int
    stage_bytes: int
    packed: bool = False
    vector: int = 1
    teams: int = 1
    ahead: int = 1
    group: int = 1

    @property
    def stages(self) -> int:
        return min(_MOST_STAGES, _RING_BYTES // self.stage_bytes)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + _SWIZZLE_BYTES

    @property
    def sums_dy(self) -> bool:
        """Whether the bias's gradient comes at no cost. A producer with the fewest registers has none for it."""
        return self.packed or self.registers < _MOST_REGISTERS

    def count(self, layer: Layer) -> int:
        return layer.column_tiles(self.columns) * layer.steps(self.channels, self.taps_y * self.taps_x)

    def types(self, layer: Layer) -> str:
        return layer.definition() + constants("Tile", self._asdict() | {"stages": self.stages})


def choose(layer: Layer, positions: int, aligned: Alignment, card: Card) -> tuple[GradientTile, int]:
    """The tile and its shares. Each tile is a kernel to compile, so it depends only on the rough count of positions."""
    tile = _best_tile(layer, 4 ** (positions.bit_length() // 2), aligned, card)
    return tile, _best_shares(layer, tile, positions, card)[1]


@functools.lru_cache(PLANS)
def _best_tile(layer: Layer, positions: int, aligned: Alignment, card: Card) -> GradientTile:
    tiles = [_with_copies(layer, tile, aligned.x) for tile in candidates(layer)]
    unpacked = [tile for tile in tiles if aligned.dy and _can_round(layer, tile)]
    tiles = unpacked + [tile._replace(packed=True) for tile in tiles]
    return min(tiles, key=lambda tile: _best_shares(layer, tile, positions, card))


def _can_round(layer: Layer, tile: GradientTile) -> bool:
    """Whether the producer can: it transposes whole blocks."""
    return not (layer.channels_last and tile.columns % 32)


def _best_shares(layer: Layer, tile: GradientTile, positions: int, card: Card) -> tuple[float, int]:
    """The fewest cycles, and the shares that take them: enough to fill a few waves of blocks, or a part of one."""
    tiles, stages, a_stage = tile.count(layer), ceil_div(positions, tile.positions), _stage_cycles(layer, tile)
    sums = tile.slabs * ROWS_PER_SLAB * tile.columns
    passes = 2 if tile.packed else 1 if layer.bias and not tile.sums_dy else 0  # over dy, by other launches
    packing = passes * (positions * layer.groups * layer.out_channels / _CARD_RATE + _LAUNCH_CYCLES)

    def cycles(shares: int) -> float:
        a_block = (ceil_div(stages, shares) + 1) * a_stage + sums / _STORE_RATE
        return packing + ceil_div(tiles * shares, card.multiprocessors) * a_block + shares * layer.weights / _CARD_RATE

    filling = (int(waves * card.multiprocessors / tiles) for waves in (1 / 4, 1 / 2, 1, 2, 3))
    return min((cycles(shares), shares) for shares in {max(1, min(shares, stages)) for shares in filling})


def _stage_cycles(layer: Layer, tile: GradientTile) -> float:
    slices, floats = tile.positions // 8, tile.stage_bytes / 4
    multiplying = slices * (tile.slabs * max(tile.columns, 64) + _WAIT_CYCLES * tile.slabs / tile.in_flight)
    operands = tile.positions * tile.slabs * (2 * tile.columns + ROWS_PER_SLAB)
    rounding = 0 if tile.packed else 2 * tile.positions * tile.columns
    producing = _PRODUCER_CYCLES * (_copy_instructions(layer, tile) + 2 * _LOCATING + rounding / 64)
    return max(multiplying, producing, (operands + floats + rounding) / _SHARED_RATE, floats / _L2_RATE) + _STAGE_CYCLES


def _with_copies(layer: Layer, tile: GradientTile, aligned: bool) -> GradientTile:
    """How the producer copies x: in vectors if it can, and in the teams that take the fewest instructions."""
    if layer.channels_last:  # neighbouring threads copy a whole line of a pixel
        vector = 4 if aligned else 1
        return tile._replace(vector=vector, teams=min(32, tile.channels) // vector)
    slides = layer.x.stride == 1 or tile.taps_x > 1  # these two are as in library/conv/window.cuh
    aligns = slides and (tile.taps_x == layer.x.taps or tile.taps_x * layer.x.dilation % 4 == 0)
    ways = (tile._replace(vector=4 if aligned and aligns else 1, teams=teams) for teams in range(1, 9))
    return min(ways, key=lambda way: _copy_instructions(layer, way))


def _copy_instructions(layer: Layer, tile: GradientTile) -> int:
    """Of one producer thread, for a stage's windows."""
    stride = layer.x.stride if tile.taps_x > 1 else 1
    slots = round_up(-layer.x.padding % 4 + tile.positions * stride + (tile.taps_x - 1) * layer.x.dilation, 4)
    along, across = (1, tile.vector) if layer.channels_last else (tile.vector, 1)
    own_slots, own_channels = ceil_div(slots, 128 // tile.teams * along), ceil_div(tile.channels, tile.teams * across)
    return own_slots * (_LOCATING + tile.taps_y * (4 + 2 * own_channels))


def candidates(layer: Layer) -> Iterator[GradientTile]:
    """The tiles that fit in registers and shared memory, each with the longest stage that does."""
    widths = sorted(WGMMA_WIDTHS, key=lambda width: ceil_div(layer.out_channels, width) * (width + LOAD_COST))[:3]
    along_y = [taps for taps in range(1, layer.y.taps + 1) if layer.y.taps % taps == 0]
    for slabs, taps_y, taps_x in itertools.product(range(1, _MOST_SLABS + 1), along_y, shared_taps(layer, 128)):
        channels = _channels(layer, slabs * ROWS_PER_SLAB // (taps_y * taps_x))
        if ceil_div(channels * taps_y * taps_x, ROWS_PER_SLAB) < slabs:
            continue
        for columns in widths:
            registers = _registers(layer, slabs, columns, channels)
            for positions in (128, 64, 32) if registers <= _MOST_REGISTERS else ():
                masks = positions // 32 * (taps_y + taps_x)
                floats = positions * columns + masks + taps_y * window_floats(layer, channels, taps_x, positions, run=1)
                size = round_up(4 * floats, _SWIZZLE_BYTES)
                if _FEWEST_STAGES * size <= _RING_BYTES:
                    yield GradientTile(columns, slabs, registers, 3, channels, taps_y, taps_x, positions, size)
                    break


def _channels(layer: Layer, most: int) -> int:
    """An even part of the input channels, up to `most`: whole sectors, unless there are very few. 0 if none fits."""
    if layer.is_stem and layer.in_channels <= most:
        return layer.in_channels
    return round_up(ceil_div(layer.in_channels, ceil_div(layer.in_channels, most // 8 * 8)), 8) if most >= 8 else 0


def _registers(layer: Layer, slabs: int, columns: int, channels: int) -> int:
    """The sums, each row's address and mask unless its tap is a constant, and what the prologue keeps and needs."""
    of_rows = 0 if channels % _QUADS == 0 else 2 * 2 * slabs
    own_channels = channels // _QUADS if channels % _QUADS == 0 else 1 if _QUADS % channels == 0 else 2 * slabs
    is_costly = any(link.name not in ("norm", "relu") for link in chain.links(layer.before))
    of_prologue = 3 * own_channels * chain.has(layer.before, "norm") + 8 * is_costly
    return max(_FEWEST_REGISTERS, round_up(slabs * columns // 2 + of_rows + of_prologue + _LOOP_REGISTERS, 8))
