"""Chooses the tile of the Hopper weight gradient, and how many blocks share its depth, by an estimate of their cycles.

A multiprocessor waits for the slowest of its tensor cores, its producer, L2 and its shared memory, which is mostly the
last. A tall, wide tile moves the fewest bytes for each product, but leaves more partial sums to store and add.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from fusedlab.ops import chain
from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.conv.plans import LOAD_COST
from fusedlab.ops.conv.tiles import ROWS_PER_SLAB, WGMMA_WIDTHS, shared_taps, window_floats
from fusedlab.ops.shipped import PLANS, WARP, ceil_div, constants, round_up
from fusedlab.runtime.gpu import Card

_RING_BYTES = 226 * 1024  # Hopper's shared memory, less the barriers
_SWIZZLE_BYTES = 1024  # a stage is aligned to this, so the barriers take as much
_FEWEST_STAGES, _MOST_STAGES = 3, 8  # one is copied, one rounded and one multiplied
_MOST_SLABS = 5
_PRODUCER_THREADS = 128
_QUADS = 64  # of both consumers: with a multiple of this many channels, a thread's taps are constants
_FEWEST_REGISTERS, _MOST_REGISTERS = 208, 232  # of a consumer thread, which leave the producer 88 or 40
_LOOP_REGISTERS = 34  # two fragments in flight, the inputs of the next, and the loops' own
_DEEPER_REGISTERS = 16  # for twice as many

# Floats in a cycle: through one multiprocessor's shared memory, from L2 to one, from one to L2, and for the whole card.
_SHARED_RATE, _L2_RATE, _STORE_RATE, _CARD_RATE = 24, 8, 6, 500
_SINGLE_COST = 4  # of a float that is copied by itself, over one in a vector
_STAGE_CYCLES, _LAUNCH_CYCLES = 150, 3000
_LOCATING = 40  # the instructions that find a slot's input
_PRODUCER_CYCLES = 5  # for each of its instructions, which mostly wait for the one before


class Operands(NamedTuple):
    """What the choice needs to know of x and dy."""

    positions: int
    x_in_vectors: bool  # whether it lies in whole vectors of four floats
    dy_in_vectors: bool  # the same, and every position must be an output


class GradientTile(NamedTuple):
    """The `Tile` of library/conv/wgmma_weight_gradient.cu."""

    columns: int
    slabs: int
    channels: int
    taps_y: int
    taps_x: int
    positions: int
    stage_bytes: int
    registers: int  # of a consumer thread. The producer has the rest
    in_flight: int  # wgmmas of one consumer
    by_taps: bool  # whether neighbouring rows are neighbouring taps, not channels
    abreast: int  # input channels, side by side in a share
    split: bool  # 3xTF32: each operand as a high and a low part
    packed: bool = False  # whether a launch of its own has prepared dy
    vector: int = 1  # floats in one copy of x
    teams: int = 1  # of the producer's threads, which share out x's channels

    @property
    def stages(self) -> int:
        return min(_MOST_STAGES, _RING_BYTES // self.stage_bytes)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + _SWIZZLE_BYTES

    @property
    def sums_dy(self) -> bool:
        """Whether the bias's gradient comes at no cost. The producer needs a register for each of its columns."""
        return self.packed or (self.registers < _MOST_REGISTERS and self.columns <= 128)

    def count(self, layer: Layer) -> int:
        return layer.column_tiles(self.columns) * layer.steps(self.channels, self.taps_x) // self.taps_y

    def types(self, layer: Layer) -> str:
        return layer.definition() + constants("Tile", self._asdict() | {"stages": self.stages})


class Choice(NamedTuple):
    layer: Layer  # as the kernel sees it: with the channels last, if x is transposed for it
    tile: GradientTile
    shares: int = 1


def choose(layer: Layer, operands: Operands, card: Card, split: bool) -> Choice:
    """Each tile is a kernel to compile, so it depends only on the rough count of positions."""
    rough = operands._replace(positions=4 ** (operands.positions.bit_length() // 2))
    seen, tile, _ = _best_tile(layer, rough, card, split)
    return Choice(seen, tile, _best_shares(seen, tile, operands.positions, card)[1])


@functools.lru_cache(PLANS)
def _best_tile(layer: Layer, operands: Operands, card: Card, split: bool) -> Choice:
    def cycles(choice: Choice) -> float:
        seen, tile, _ = choice
        of_dy = 2 + split if tile.packed else 1 if layer.bias and not tile.sums_dy else 0  # passes by other launches
        of_x = 0 if seen is layer else 2
        floats = of_dy * layer.out_channels + of_x * layer.in_channels * layer.y.stride * layer.x.stride
        others = floats * layer.groups * operands.positions / _CARD_RATE + (of_dy + of_x) * _LAUNCH_CYCLES
        return others + _best_shares(seen, tile, operands.positions, card)[0]

    return min(_choices(layer, operands, split), key=cycles)


def _choices(layer: Layer, operands: Operands, split: bool) -> Iterator[Choice]:
    for tile in candidates(layer, split):
        tile = _with_copies(layer, tile, operands.x_in_vectors)
        if operands.dy_in_vectors and not (layer.channels_last and tile.columns % WARP):  # it transposes whole blocks
            yield Choice(layer, tile)
        yield Choice(layer, tile._replace(packed=True))
    if not layer.channels_last and not operands.x_in_vectors and layer.in_channels % 4 == 0:
        transposed = layer._replace(channels_last=True)
        for tile in candidates(transposed, split):
            yield Choice(transposed, _with_copies(transposed, tile, True)._replace(packed=True))


def _best_shares(layer: Layer, tile: GradientTile, positions: int, card: Card) -> tuple[float, int]:
    """The fewest cycles, and the shares that take them: enough to fill a few waves of blocks, or a part of one."""
    tiles, stages, a_stage = tile.count(layer), ceil_div(positions, tile.positions), _stage_cycles(layer, tile)
    sums = tile.slabs * ROWS_PER_SLAB * tile.columns

    def cycles(shares: int) -> float:
        a_block = (ceil_div(stages, shares) + 1) * a_stage + sums / _STORE_RATE
        return ceil_div(tiles * shares, card.multiprocessors) * a_block + shares * layer.weights / _CARD_RATE

    filling = (int(waves * card.multiprocessors / tiles) for waves in (1 / 4, 1 / 2, 1, 2, 3))
    return min((cycles(shares), shares) for shares in {max(1, min(shares, stages)) for shares in filling})


def _stage_cycles(layer: Layer, tile: GradientTile) -> float:
    of_dy, products = tile.positions * tile.columns * (1 + tile.split), 3 if tile.split else 1
    of_x = tile.stage_bytes / 4 - of_dy
    operands = products * tile.positions * tile.slabs * (2 * tile.columns + ROWS_PER_SLAB)
    rounding = 0 if tile.packed else 2 * of_dy
    shared = operands + of_dy + rounding + of_x * (_SINGLE_COST if tile.vector == 1 else 1)
    multiplying = products * tile.positions // 8 * tile.slabs * max(tile.columns, 64)
    producing = _PRODUCER_CYCLES * (_copy_instructions(layer, tile) + 2 * _LOCATING + rounding / 64)
    return max(multiplying, producing, shared / _SHARED_RATE, (of_x + of_dy) / _L2_RATE) + _STAGE_CYCLES


def _with_copies(layer: Layer, tile: GradientTile, in_vectors: bool) -> GradientTile:
    """How the producer copies x: in vectors if it can, and in the teams that take the fewest instructions."""
    if layer.channels_last:  # neighbouring threads copy a whole line of a pixel
        vector = 4 if in_vectors else 1
        return tile._replace(vector=vector, teams=min(WARP, tile.channels) // vector)
    slides = layer.x.stride == 1 or tile.taps_x > 1  # these two are as in library/conv/window.cuh
    aligns = slides and (tile.taps_x == layer.x.taps or tile.taps_x * layer.x.dilation % 4 == 0)
    vector = 4 if in_vectors and aligns else 1
    ways = (tile._replace(vector=vector, teams=teams) for teams in range(1, 1 + 4 * max(2, vector)))
    return min(ways, key=lambda way: _copy_instructions(layer, way))


def _copy_instructions(layer: Layer, tile: GradientTile) -> int:
    """Of one producer thread, for a stage's windows."""
    along, across = (1, tile.vector) if layer.channels_last else (tile.vector, 1)
    stride, skew = layer.x.stride if tile.taps_x > 1 else 1, -layer.x.padding % along
    slots = round_up(skew + tile.positions * stride + (tile.taps_x - 1) * layer.x.dilation, 4)
    own_slots = ceil_div(slots, _PRODUCER_THREADS // tile.teams * along)
    copies = tile.taps_y * ceil_div(tile.channels, tile.teams * across)
    return own_slots * (_LOCATING + 4 * tile.taps_y + 2 * copies * (_SINGLE_COST if tile.vector == 1 else 1))


def candidates(layer: Layer, split: bool) -> Iterator[GradientTile]:
    """The tiles that fit in registers and shared memory, each with the longest stage that does."""
    cheapest = sorted(WGMMA_WIDTHS, key=lambda width: ceil_div(layer.out_channels, width) * (width + LOAD_COST))
    widths = [width for width in cheapest if width <= 128 or not split][:3]
    along_y = [taps for taps in range(1, layer.y.taps + 1) if layer.y.taps % taps == 0]
    for slabs, taps_y, taps_x in itertools.product(range(1, _MOST_SLABS + 1), along_y, shared_taps(layer, 128)):
        channels, by_taps = _rows(layer, taps_x, slabs * ROWS_PER_SLAB // (taps_y * taps_x))
        rows, order = (channels, taps_y, taps_x), (by_taps, 1 if by_taps else math.gcd(layer.in_channels, 8))
        for columns in widths if ceil_div(math.prod(rows), ROWS_PER_SLAB) == slabs else ():
            both_parts = columns * (1 + split)
            needed = _registers(layer, slabs, both_parts, channels, by_taps)
            deeper = needed + _DEEPER_REGISTERS < _MOST_REGISTERS
            registers, in_flight = max(_FEWEST_REGISTERS, needed + deeper * _DEEPER_REGISTERS), 4 if deeper else 2
            for positions in (128, 64, 32) if registers <= _MOST_REGISTERS else ():
                windows = taps_y * window_floats(layer, channels, taps_x, positions, run=1)
                masks = positions // WARP * (taps_y + taps_x)
                size = round_up(4 * (positions * both_parts + windows + masks), _SWIZZLE_BYTES)
                if _FEWEST_STAGES * size <= _RING_BYTES:
                    yield GradientTile(columns, slabs, *rows, positions, size, registers, in_flight, *order, split)
                    break


def _rows(layer: Layer, taps_x: int, most: int) -> tuple[int, bool]:
    """An even part of the input channels, up to `most` or else 0, and whether the rows go by taps.

    Rows that go by channels come in eights. That wastes many under a long filter, and half the banks at an even stride.
    """
    side_by_side = not layer.channels_last and layer.x.dilation == 1 < taps_x
    if layer.is_stem and layer.in_channels <= most:
        return layer.in_channels, not layer.channels_last
    unit = 1 if side_by_side and taps_x > 8 else 8
    if most < unit:
        return 0, False
    channels = round_up(ceil_div(layer.in_channels, ceil_div(layer.in_channels, most // unit * unit)), unit)
    return channels, side_by_side and (unit == 1 or layer.x.stride % 2 == 0) and channels % _QUADS != 0


def _registers(layer: Layer, slabs: int, columns: int, channels: int, by_taps: bool) -> int:
    """The sums, each row's address and mask unless its tap is a constant, and what the prologue keeps and needs."""
    of_rows = 0 if channels % _QUADS == 0 else 3 * 2 * slabs
    own_channels = 2 * slabs if by_taps else min(2 * slabs, channels // math.gcd(channels, _QUADS))
    is_costly = any(link.name not in ("norm", "relu") for link in chain.links(layer.before))
    of_prologue = 3 * own_channels * chain.has(layer.before, "norm") + 8 * is_costly
    return round_up(slabs * columns // 2 + of_rows + of_prologue + _LOOP_REGISTERS, 8)
