"""The heuristics that choose what a thread of the direct kernels holds: see library/conv/direct_window.cuh."""

import math
from typing import NamedTuple

from fusedlab.ops.conv.geometry import Axis, Layer, Sizes
from fusedlab.ops.shipped import ceil_div, round_up

_MOST_WEIGHTS = 52  # registers
_MOST_SUMS = 32
_MOST_OUTS = 8
_LONGEST_SPREAD = 8  # whose phases one patch covers
_FEW_TAPS = 9  # with no more, a layer waits for memory and not for arithmetic


class Patch(NamedTuple):
    rows: int  # of outputs, for one thread
    columns: int
    outs: int  # its output channels
    ins: int  # the input channels of a group that a step takes
    taps_y: int  # of a step
    taps_x: int
    spread_y: int  # input dilation: the stride of the layer whose input gradient this is
    spread_x: int
    in_width: int  # floats in a vector
    out_width: int
    lanes: int  # neighbouring threads that take neighbouring channels
    blocks: int  # that a multiprocessor must hold, which limits the registers


def choose_patch(layer: Layer, sizes: Sizes, spreads: tuple[int, int], aligned: bool) -> Patch:
    """`aligned` says that every tensor starts at a multiple of 16 bytes."""
    widest, last = 4 if aligned else 1, layer.channels_last
    phases_y, phases_x = (spread if spread <= _LONGEST_SPREAD else 1 for spread in spreads)
    ins = math.gcd(layer.in_channels, 4 if phases_y * phases_x <= 4 else 1) if last else 1
    outs = _divisor(layer.out_channels, min(_MOST_OUTS, _MOST_SUMS // (phases_y * phases_x * ins) * ins))
    together = 1  # whole groups, so that a thread's channels make a vector
    if last and (ins, outs) == (layer.in_channels, layer.out_channels):
        room = min(4 // max(ins, outs), _MOST_WEIGHTS // (ins * outs * layer.taps), _MOST_SUMS // (phases_y * phases_x))
        together = math.gcd(layer.groups, 4 if room >= 4 else 2 if room >= 2 else 1)
    outs *= together

    columns = 4
    if layer.taps * layer.in_channels <= _FEW_TAPS and (last or layer.y.taps > 1):
        columns = 2 if last else math.gcd(sizes.out_width, 4)  # runs of one vector each store whole sectors
    columns = _run(layer.x, spreads[1], columns, sizes.out_width)
    rows = _run(layer.y, spreads[0], min(8, _MOST_SUMS // (outs * columns * layer.x.stride)), sizes.out_height)

    if last:
        in_width, out_width = math.gcd(together * ins, widest), math.gcd(outs, widest)
    else:
        in_width = math.gcd(columns * layer.x.stride // phases_x, sizes.width, widest)
        out_width = math.gcd(columns, sizes.out_width, widest)
    room = _MOST_WEIGHTS // (outs * ins)
    taps_x = _step_taps(layer.x, spreads[1], 1 if last else in_width, room // phases_y)
    taps_y = _step_taps(layer.y, spreads[0], 1, room // taps_x)
    lanes = _lanes(layer.groups * layer.out_channels // outs, outs) if last else 1
    return Patch(rows, columns, outs, ins, taps_y, taps_x, *spreads, in_width, out_width, lanes, 0)


def _divisor(count: int, most: int) -> int:
    return next(size for size in range(max(most, 1), 0, -1) if count % size == 0)


def _run(axis: Axis, spread: int, wanted: int, size: int) -> int:
    """How many neighbouring outputs a thread takes along one axis. A short axis gets no more than it can use."""
    if spread > _LONGEST_SPREAD:
        return 1
    run = max(1, wanted if axis.stride <= 2 else wanted // ceil_div(axis.stride, 2))
    return round_up(min(run, 1 << (size - 1).bit_length()), spread)


def _step_taps(axis: Axis, spread: int, width: int, room: int) -> int:
    """The taps in equal steps of about `room` at most, each of which moves on by whole vectors of inputs."""
    if spread > _LONGEST_SPREAD:
        return 1
    unit = spread * width // math.gcd(spread * width, axis.dilation)
    steps = 1 if axis.taps <= room else ceil_div(axis.taps, max(room // unit, 1) * unit)
    return min(axis.taps, round_up(ceil_div(axis.taps, steps), unit))


def _lanes(threads: int, outs: int) -> int:
    """How many of a pixel's `threads` work side by side: a cache line's worth, or fewer if many would be left idle."""
    most = 32 // math.gcd(outs, 4)
    return next(
        lanes for lanes in (32, 16, 8, 4, 2, 1) if lanes <= most and round_up(threads, lanes) <= 4 * threads / 3
    )
