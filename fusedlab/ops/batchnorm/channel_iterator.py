"""Cuts a tensor of (samples, channels, length) into the blocks of library/batchnorm/channel_iterator.cuh."""

import ctypes
import functools
import math
from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.layout import are_aligned, is_channels_last, taking_either_layout
from fusedlab.ops.shipped import (
    MOST_POSITIONS,
    PLANS,
    WARP,
    Divisor,
    Launch,
    c_fields,
    ceil_div,
    checked_count,
    launcher,
    round_up,
)
from fusedlab.ops.target import card_of

_FOLDER = "library/batchnorm/"
_THREADS = 256
_LINE, _WARP_WIDE, _WIDE = 32, 128, 256  # columns of a block: one cache line, four, or eight
_BLOCKS_PER_MULTIPROCESSOR = 4
_FEWEST_PER_BLOCK = 4096  # values: one chunk of loads
_MOST_PER_BLOCK = 2**20  # values: a thread adds its own up one by one, which loses accuracy over a long run
_CHANNELS_PER_BLOCK = 4  # of the kernels that give each channel a warp
_MOST_PARTS_PER_WARP = 128  # of a channel. For more, a block merges them: each round of loads waits for the last.
_SHORT_PLANE, _MANY_SAMPLES = 256, 32  # see `_reads_across`
_TINY_CHANNEL, _SMALL_CHANNEL, _CACHED_CHANNEL = 2**12, 2**14, 2**18  # values
_WELL_FILLED = 0.9  # of the waves of blocks


class NormShape(ctypes.Structure):
    _fields_ = (
        *c_fields(ctypes.c_int, "channels", "count", "parts"),
        ("length", Divisor),
        *c_fields(ctypes.c_int, "rows", "columns"),
        ("sample_size", Divisor),
    )


class Plan(NamedTuple):
    shape: NormShape
    launch: Launch
    partials: int = 1  # that a reduction leaves for each channel


def team_per_channel(file: str, name: str, channels: int, parts: int) -> Launch:
    """A launch that merges each channel's parts."""
    team, teams = (WARP, _CHANNELS_PER_BLOCK) if parts <= _MOST_PARTS_PER_WARP else (_THREADS, 1)
    return launcher(_FOLDER + file, f"{name}<ChannelTeam<{team}>>", ceil_div(channels, teams), teams * team)


def plan_for(file: str, name: str, x: Tensor, *alike: Tensor | None, reduces: bool, folds: bool = True) -> Plan:
    """A launch over a dense `x`, and inputs `alike` in layout. The iterator's type replaces `{}` in `name`.

    Unless it `folds`, a row of a 2-D `x` is one sample.
    """
    return _plan(file, name, _sizes(x), are_aligned(x, *alike), reduces, folds, card_of(x).multiprocessors)


def suits_whole_channels(x: Tensor) -> bool:
    """Whether to give each channel one block: if that is soon done, or if they fill the card and stay in L2."""
    samples, channels, length = _sizes(x)
    fills = channels >= _WELL_FILLED * round_up(channels, card_of(x).multiprocessors)
    return length > 1 and samples * length <= (_CACHED_CHANNEL if fills else _SMALL_CHANNEL)


def whole_channel_plan(x: Tensor) -> Plan:
    samples, channels, length = _sizes(x)
    width = 4 if are_aligned(x) and length % 4 == 0 else 1
    # A multiprocessor takes two small channels at once, but only one large one, or they would not stay in L2.
    threads = 512 if samples * length <= _SMALL_CHANNEL else 1024
    if samples * length <= _TINY_CHANNEL and channels > 2 * card_of(x).multiprocessors:
        threads = 128  # or there would be several waves of blocks, with most of their threads idle
    launch = launcher(_FOLDER + "whole_channel.cu", f"batchnorm_whole_channel<{width}, {threads}>", channels, threads)
    return Plan(NormShape(channels, samples * length, 1, Divisor(length)), launch)


@functools.lru_cache(PLANS)
def _plan(
    file: str, name: str, sizes: tuple[int, int, int], aligned: bool, reduces: bool, folds: bool, multiprocessors: int
) -> Plan:
    samples, channels, length = sizes
    shape = NormShape(channels, checked_count(samples * length), length=Divisor(length))
    if _reads_across(samples, channels, length):
        size = channels * length
        fold = _samples_per_row(samples, size) if folds else 1
        shape.rows, shape.columns, shape.sample_size = samples // fold, fold * size, Divisor(size)
        columns = _columns_per_block(shape.columns, length, reduces)
        iterator = f"ColumnIterator<{4 if aligned and shape.columns % 4 == 0 else 1}, {columns}>"
        tiles, values = ceil_div(shape.columns, columns), shape.rows * columns
    else:
        iterator = f"PlaneIterator<{4 if aligned and length % 4 == 0 else 1}>"
        tiles, values = channels, samples * length
    # Short blocks keep to the order of memory best. But a block loads nothing while it reduces, so a reduction gets one
    # wave of long ones.
    parts = ceil_div(values, _FEWEST_PER_BLOCK)
    if reduces:
        one_wave = _BLOCKS_PER_MULTIPROCESSOR * multiprocessors // tiles
        parts = max(ceil_div(values, _MOST_PER_BLOCK), min(parts, one_wave))
    shape.parts = parts
    launch = launcher(_FOLDER + file, name.format(iterator), parts * tiles, _THREADS)
    return Plan(shape, taking_either_layout(launch), parts * (shape.columns // channels or 1))


def _reads_across(samples: int, channels: int, length: int) -> bool:
    """Whether a block keeps to some columns of every sample. Within one channel, short odd planes allow no vectors."""
    is_short = length <= _SHORT_PLANE and length % 4 != 0 and channels * length <= MOST_POSITIONS
    return length == 1 or (is_short and samples >= _MANY_SAMPLES)


def _columns_per_block(columns: int, length: int, reduces: bool) -> int:
    if length > 1 and columns % _WARP_WIDE == 0:  # the rows are long and few, so a narrow block would have little to do
        return _WARP_WIDE
    # Two blocks that write parts of one cache line are slow, so rows that are not whole lines are cut less often.
    return _WIDE if not reduces and columns % _LINE and columns > _WIDE else _LINE


def _samples_per_row(samples: int, sample_size: int) -> int:
    """As many small samples as make whole cache lines, if they divide the batch."""
    return math.gcd(samples, _LINE // math.gcd(_LINE, sample_size)) if sample_size < _WIDE <= samples else 1


def _sizes(x: Tensor) -> tuple[int, int, int]:
    """Each pixel of a channels-last tensor counts as a sample."""
    samples, channels, length = x.shape[0], x.shape[1], math.prod(x.shape[2:])
    return (samples * length, channels, 1) if is_channels_last(x) else (samples, channels, length)
