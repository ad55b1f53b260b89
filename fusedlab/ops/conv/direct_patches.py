"""The heuristics that choose what a thread of the direct kernels holds: see library/conv/direct_window.cuh."""

import math
from typing import NamedTuple

from fusedlab.ops.chain import links
from fusedlab.ops.conv.geometry import Axis, Layer, Sizes
from fusedlab.ops.shipped import ceil_div, round_up

# Registers of a thread: for a step's weights, for its outputs, and for those and its whole window at once.
_MOST_WEIGHTS, _MOST_SUMS, _MOST_HELD = 52, 32, 168
_MOST_OUTS = 8
_MOST_ROWS = 8
_LONGEST_SPREAD = 8  # whose phases one patch covers
_FEW_TAPS = 9  # with no more, a layer waits for memory and not for arithmetic
_MOST_UNROLLED = 3000  # instructions in a step, roughly: the time to compile grows with them
_LOAD_COST, _LINK_COST = 8, 8  # instructions, for each input: its load, and each link of a chain before the convolution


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
    # For `__launch_bounds__`. At 1 the assembler spends registers freely, and starts all of a window's loads at once,
    # which is quickest if it fits. At 0 it keeps registers few.
    blocks: int = 0


def choose_patch(layer: Layer, sizes: Sizes, spreads: tuple[int, int], aligned: bool, for_weights: bool) -> Patch:
    """`aligned`: every tensor starts at a multiple of 16 bytes. `for_weights`: the kernel is the weight gradient."""
    widest, last = 4 if aligned else 1, layer.channels_last
    phases_y, phases_x = (spread if spread <= _LONGEST_SPREAD else 1 for spread in spreads)
    groups, ins, outs = _channels(layer, phases_y * phases_x)

    columns = 4
    if layer.taps * layer.in_channels <= _FEW_TAPS and (last or layer.y.taps > 1):
        columns = 2 if last else math.gcd(sizes.out_width, 4)  # runs of one vector each store whole sectors
    columns = _run(layer.x, spreads[1], columns, sizes.out_width)
    if last:
        widths = math.gcd(groups * ins, widest), math.gcd(outs, widest)
    else:
        in_width = math.gcd(columns * layer.x.stride // phases_x, sizes.width, widest)
        widths = in_width, math.gcd(columns, sizes.out_width, widest)

    room = _MOST_WEIGHTS // (outs * ins)
    taps_x = _step_taps(layer.x, spreads[1], 1 if last else widths[0], room // phases_y)
    taps_y = _step_taps(layer.y, spreads[0], 1, room // taps_x)
    weights = outs * ins * taps_y * taps_x
    lanes = _lanes(layer.groups * layer.out_channels // outs, outs) if last else 1

    # Taller patches share more of their inputs.
    wanted = min(_MOST_ROWS, _MOST_SUMS // (outs * columns * layer.x.stride))
    while True:
        rows = _run(layer.y, spreads[0], wanted, sizes.out_height)
        window = groups * ins * _inputs(layer.y, phases_y, rows, taps_y) * _inputs(layer.x, phases_x, columns, taps_x)
        products = rows * columns * weights // (phases_y * phases_x)
        instructions = products * (1 + for_weights) + window * (_LOAD_COST + _LINK_COST * len(links(layer.before)))
        if instructions <= _MOST_UNROLLED or wanted <= 1:
            fits = weights + rows * columns * outs + window <= _MOST_HELD
            return Patch(rows, columns, outs, ins, taps_y, taps_x, *spreads, *widths, lanes, int(fits))
        wanted //= 2


def _channels(layer: Layer, phases: int) -> tuple[int, int, int]:
    """A thread's groups, the input channels of each that a step takes, and all its output channels."""
    ins = math.gcd(layer.in_channels, 4) if layer.channels_last and phases <= 4 else 1
    outs = _divisor(layer.out_channels, min(_MOST_OUTS, _MOST_SUMS // (phases * ins), _MOST_WEIGHTS // (3 * ins)))
    if not layer.channels_last or (ins, outs) != (layer.in_channels, layer.out_channels):
        return 1, ins, outs
    room = min(4 // max(ins, outs), _MOST_WEIGHTS // (ins * outs * layer.taps), _MOST_SUMS // (outs * phases))
    groups = math.gcd(layer.groups, 4 if room >= 4 else 2 if room >= 2 else 1)  # so that their channels make a vector
    return groups, ins, groups * outs


def _inputs(axis: Axis, spread: int, run: int, taps: int) -> int:
    """About how many a step reads along one axis."""
    return ceil_div(min(run * taps, (run - 1) * axis.stride + (taps - 1) * axis.dilation + 1), spread)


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
