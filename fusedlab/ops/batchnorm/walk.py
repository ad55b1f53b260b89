"""Cuts a tensor of (samples, channels, length) into the blocks of batchnorm/walk.cuh."""

import ctypes
import functools
import math
from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.shipped import PLANS, WARP, Divisor, Launch, ceil_div, countable, launcher
from fusedlab.ops.target import card_of

_THREADS = 256
_COLUMNS = 32
_BLOCKS_PER_MULTIPROCESSOR = 4
_FEWEST_PER_BLOCK = 4096  # values: one chunk of loads
_MOST_PER_BLOCK = 2**20  # values: a thread adds its own up one by one, which loses accuracy over a long run
_CHANNELS_PER_BLOCK = 4  # of the kernels that give each channel a warp


class NormShape(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("channels", "count", "parts", "width")),
        ("length", Divisor),
    )


class Walk(NamedTuple):
    shape: NormShape
    parts: int
    launch: Launch


def over_channels(file: str, name: str, channels: int) -> Launch:
    return launcher(file, name, ceil_div(channels, _CHANNELS_PER_BLOCK), _CHANNELS_PER_BLOCK * WARP)


def walk_of(file: str, name: str, x: Tensor, *alike: Tensor | None, reduces: bool) -> Walk:
    """A kernel's walk over a contiguous `x`, and any inputs that it reads at the same offsets."""
    addresses = x.data_ptr()
    for tensor in alike:
        addresses |= 0 if tensor is None else tensor.data_ptr()
    return _walk(file, name, x.shape, addresses % 16 == 0, reduces, card_of(x).multiprocessors)


@functools.lru_cache(PLANS)
def _walk(file: str, name: str, sizes: tuple[int, ...], aligned: bool, reduces: bool, multiprocessors: int) -> Walk:
    samples, channels, length = sizes[0], sizes[1], math.prod(sizes[2:])
    channels_per_block, run = (1, length) if length > 1 else (_COLUMNS, channels)
    strips, values = ceil_div(channels, channels_per_block), samples * length * channels_per_block
    # Short blocks keep to the order of memory best. But a block loads nothing while it reduces, so a reduction gets one
    # wave of long ones.
    parts = ceil_div(values, _FEWEST_PER_BLOCK)
    if reduces:
        one_wave = _BLOCKS_PER_MULTIPROCESSOR * multiprocessors // strips
        parts = max(ceil_div(values, _MOST_PER_BLOCK), min(parts, one_wave))
    shape = NormShape(
        channels, countable(samples * length), parts, 4 if aligned and run % 4 == 0 else 1, Divisor(length)
    )
    return Walk(shape, parts, launcher(file, name, parts * strips, _THREADS))
