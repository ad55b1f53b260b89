"""The heuristics that choose a layer's tile on Hopper."""

import functools
import math
from typing import NamedTuple

from fusedlab.ops.chain import links
from fusedlab.ops.conv.geometry import Layer
from fusedlab.ops.conv.plans import LOAD_COST, cheapest_columns
from fusedlab.ops.shipped import ceil_div, constants, round_up

ROWS_PER_SLAB = 2 * 64  # over both consumers
MOST_SUMS = 128  # registers of a consumer thread
_IN_FLIGHT, _IN_FLIGHT_WIDEST, _IN_FLIGHT_SPLIT = 16, 14, 8  # wgmmas, at 4 registers of left operand each
_BARRIER_BYTES = 256  # three of 8 bytes for each of the most stages
_RING_BYTES = 224 * 1024  # Hopper's shared memory, less the barriers and an epilogue's needs
_MOMENTS_BYTES = 8 * 16  # of a column: each consumer warp keeps its own
_MOST_STAGES = 8
_LINE = 32  # floats
WGMMA_WIDTHS = (256, *range(128, 0, -16))  # of common/wgmma.cuh
_FULL_RATE_COLUMNS = 64  # a narrower wgmma takes as long, waiting on its left operand
_STORED_PER_CYCLE = 6  # floats, by one multiprocessor
_CLEARLY_QUICKER = 0.92  # the share of the usual tile's estimated cycles under which another is worth compiling
_LAUNCH_COST, _SHARE_COST = 12_000, 300  # in those cycles: of the launch that adds up shares, and of each share
_INSTRUCTIONS, _TRANSCENDENTAL = {"relu": 0, "norm": 2, "leaky_relu": 3, "hardswish": 2}, 10  # of a link
_BARRIER_COST = 1  # of each stage, in slices
_MOST_UNROLLED = 12  # slices: the time to compile grows with them
_MOST_STEM_TERMS = 48  # of a step: a thread holds them all
_TAPS_PER_ITERATION = 8  # of the loop over more taps than that


class Tile(NamedTuple):
    """A tile of the Hopper kernels. library/conv/wgmma_example.cu shows it as C++, and explains each field."""

    columns: int
    slabs: int
    in_flight: int
    channels: int
    taps: int
    positions: int
    stage_bytes: int
    unrolled: int = 1
    split: bool = False
    edit_lag: int = 0
    shares: int = 1  # of each tile's depth in the last wave. The kernel learns their count at run time
    reserved: int = 0  # bytes of shared memory outside the ring

    @property
    def stages(self) -> int:
        return min(_MOST_STAGES, (_RING_BYTES - self.reserved) // self.stage_bytes)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + _BARRIER_BYTES

    def types(self, layer: Layer) -> str:
        """The C++ that defines `Layer` and `Tile`."""
        members = {name: value for name, value in self._asdict().items() if name not in ("shares", "reserved")}
        derived = {"shares_depth": self.shares > 1, "stages": self.stages}
        return layer.definition() + constants("Tile", members | derived)


class _Choice(NamedTuple):
    cycles: float
    columns: int
    slabs: int
    shares: int


def forward_tile(layer: Layer, positions: int, multiprocessors: int, split: bool, aligned: bool = True) -> Tile:
    """The layer's usual tile, unless it leaves so many multiprocessors idle that another is clearly quicker.

    Each tile is a kernel to compile, so inputs of many sizes should share a few. Rows that are not `aligned` are
    copied a float at a time.
    """
    load_cost = LOAD_COST if aligned else 3 * LOAD_COST

    def estimate(columns: int, slabs: int, may_share: bool) -> _Choice:
        count = ceil_div(positions, slabs * ROWS_PER_SLAB) * layer.column_tiles(columns)
        multiplying = layer.steps(8, 1) * (slabs * (columns + load_cost) + columns / 2 + LOAD_COST)
        storing = slabs * ROWS_PER_SLAB * columns / _STORED_PER_CYCLE
        waves, rest = divmod(count, multiprocessors)
        shares, last_wave = 1, multiplying + storing if rest else 0
        if may_share and rest:
            tile = staged(layer, columns, slabs, split)
            worthwhile = math.isqrt(int(multiplying) // _SHARE_COST)
            shares = max(1, min(multiprocessors // rest, layer.steps(tile.channels, tile.taps), worthwhile))
            last_wave = multiplying / shares + storing + _LAUNCH_COST + shares * _SHARE_COST
        return _Choice(waves * (multiplying + storing) + last_wave, columns, slabs, shares)

    widest = 2 * MOST_SUMS // (1 + split)
    sizes = [(columns, slabs) for columns in WGMMA_WIDTHS for slabs in _slabs(layer) if slabs * columns <= widest]
    sliding = [size for size in sizes if staged(layer, *size, split).taps > 1]
    if any(columns >= _FULL_RATE_COLUMNS for columns, _ in sliding):
        sizes = sliding  # a long filter leaves no room for the widest tiles
    columns = cheapest_columns(layer, [columns for columns, _ in sizes])
    usual = estimate(*next(size for size in sizes if size[0] == columns), may_share=False)
    choices = [estimate(*size, may_share) for size in sizes for may_share in (False, True)]
    best = min(choices, key=lambda choice: choice.cycles)  # of equals the widest, which stages the fewest inputs
    chosen = best if best.cycles < _CLEARLY_QUICKER * usual.cycles else usual
    tile = staged(layer, chosen.columns, chosen.slabs, split)
    return tile._replace(edit_lag=_edit_lag(layer, tile), shares=chosen.shares)


def _slabs(layer: Layer) -> tuple[int, ...]:
    """A stride lengthens the window. Over two slabs, a stem's loads then meet in the banks, and with the channels last
    the producer has too many pixels to remember."""
    is_long = layer.x.stride > 2 if layer.is_stem else layer.x.stride > 1 and layer.channels_last
    return (1,) if is_long else (2, 1)


def gathers(layer: Layer) -> bool:
    """Whether each tap gets a stage of its own, which leaves room to copy whole lines of a pixel's channels.

    That pays if the taps share no input, or share few and a pixel has several lines.
    """
    lines, taps, stride = layer.in_channels // _LINE, layer.x.taps, layer.x.stride
    return layer.channels_last and stride > 1 and lines > 0 and (taps <= stride or (lines > 1 and taps < 2 * stride))


def _edit_lag(layer: Layer, tile: Tile) -> int:
    """0 leaves the prologue to the consumers, who repeat it for each tap whose inputs a thread has not yet seen.

    The producer has copies to start too, so it takes over only if the repeats of one fragment outlast a wgmma.
    """
    run, cycles = 2 * tile.slabs * layer.x.stride, max(tile.columns, _FULL_RATE_COLUMNS) / 2
    repeats = min(tile.taps / layer.x.stride, 1 + (tile.taps - 1) * layer.x.dilation / run)
    of_value = 1 + sum(_INSTRUCTIONS.get(link.name, _TRANSCENDENTAL) for link in links(layer.before))
    pays = layer.before and tile.channels >= 8 and repeats > 2 and 4 * of_value * repeats > cycles
    return tile.stages // 2 - 1 if pays else 0


@functools.cache
def staged(layer: Layer, columns: int, slabs: int, split: bool) -> Tile:
    """As many taps in a stage as fit, since they share its inputs, then many channels, if few go to waste."""
    positions = slabs * ROWS_PER_SLAB
    in_flight = _IN_FLIGHT_SPLIT if split else _IN_FLIGHT if slabs * columns < 2 * MOST_SUMS else _IN_FLIGHT_WIDEST
    kept = _MOMENTS_BYTES * columns if layer.moments else 0
    can_loop = not split and _TAPS_PER_ITERATION * layer.x.dilation % (2 * slabs * layer.x.stride) == 0

    def candidate(channels: int, taps: int) -> Tile:
        weights_and_norm = round_up(channels * taps, 8) * columns * (1 + split) + 4 * channels
        floats = weights_and_norm + window_floats(layer, channels, taps, positions, run=2 * slabs)
        unrolled = taps if taps <= _MOST_UNROLLED else _TAPS_PER_ITERATION
        stage_bytes = round_up(4 * floats, 128)
        return Tile(columns, slabs, in_flight, channels, taps, positions, stage_bytes, unrolled, split, reserved=kept)

    def fits(tile: Tile) -> bool:
        if tile.channels == 8:
            return tile.stages >= 2 and (tile.taps <= _MOST_UNROLLED or can_loop)
        return tile.stages >= 3 and tile.channels // 8 * tile.taps <= _MOST_UNROLLED

    def slices(tile: Tile) -> float:
        return layer.steps(tile.channels, tile.taps) * (tile.channels // 8 * tile.taps + _BARRIER_COST)

    for taps in shared_taps(layer, positions) if layer.is_stem else ():  # its taps fill the slices
        stem = candidate(layer.in_channels, taps)._replace(unrolled=taps)
        if 1 < taps <= _MOST_STEM_TERMS // layer.in_channels and stem.stages >= 2:
            return stem
    taps = 1 if gathers(layer) else next(taps for taps in shared_taps(layer, positions) if fits(candidate(8, taps)))
    return min(filter(fits, (candidate(channels, taps) for channels in (32, 16, 8))), key=slices)


def shared_taps(layer: Layer, positions: int) -> list[int]:
    """How many taps a window may hold, the most first.

    Taps further apart than it is long have nothing to share, and fewer than the stride would leave inputs unread.
    """
    most = layer.x.taps if layer.x.dilation <= positions else 1
    return [taps for taps in range(most, 0, -1) if layer.x.taps % taps == 0 and not 1 < taps < layer.x.stride]


def window_floats(layer: Layer, channels: int, taps: int, positions: int, run: int) -> int:
    """No less than library/conv/window.cuh takes, which the kernels assert."""
    stride = layer.x.stride if taps > 1 else 1
    slots, run = round_up(3 + positions * stride + (taps - 1) * layer.x.dilation, 8), run * stride
    return ceil_div(slots, run) * (run * channels + 8) if layer.channels_last else channels * (slots + 4)
