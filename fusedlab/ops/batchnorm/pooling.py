"""The launches of a chain that ends in a max pool: see library/pooling/max_pool.cu. `x` is 3-D or 4-D."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from torch import Tensor

from fusedlab.ops.batchnorm import backward
from fusedlab.ops.chain import cpp_type, has
from fusedlab.ops.layout import are_aligned, empty_like, in_layout_of, is_channels_last, layout, taking_either_layout
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import Divisor, Launch, c_fields, ceil_div, checked_count, constants, launcher

_THREADS = 256
_MOST_VALUES = 9  # of a window, and of a cell: a thread holds them in registers, for four channels


class Pool(NamedTuple):
    """A max pool with no dilation, whose output's size is rounded down. Over one dimension, the y's are 1, 1 and 0."""

    kernel_y: int
    kernel_x: int
    stride_y: int
    stride_x: int
    padding_y: int = 0
    padding_x: int = 0

    def output_shape(self, x: Sequence[int]) -> tuple[int, ...]:
        width = (x[-1] + 2 * self.padding_x - self.kernel_x) // self.stride_x + 1
        height = (x[2] + 2 * self.padding_y - self.kernel_y) // self.stride_y + 1 if len(x) == 4 else 1
        if height < 1 or width < 1:
            raise RuntimeError(f"the max pool's window is larger than its padded input, of shape {list(x)}")
        return (x[0], x[1], height, width) if len(x) == 4 else (x[0], x[1], width)


def takes(pool: Pool) -> bool:
    """Whether the kernels can run the pool. With half a window of padding, the last cell may lie outside the image."""
    kernel_y, kernel_x, stride_y, stride_x, padding_y, padding_x = pool
    allowed = min(pool[:4]) > 0 and 0 <= 2 * padding_y < kernel_y and 0 <= 2 * padding_x < kernel_x
    return allowed and max(kernel_y * kernel_x, stride_y * stride_x) <= _MOST_VALUES


class _Images(ctypes.Structure):
    _fields_ = c_fields(ctypes.c_int, "height", "width", "depth")


class _PoolShape(ctypes.Structure):
    _fields_ = (
        *c_fields(_Images, "input", "output"),
        *c_fields(ctypes.c_int, "threads", "planes"),
        *c_fields(Divisor, "rows", "columns", "lanes", "blocks"),
    )


def empty_results(x: Tensor, pool: Sequence[int], notes_winners: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The output, and each window's winning x and tap. A tap is a byte."""
    shape, wanted = Pool(*pool).output_shape(x.shape), layout(is_channels_last(x))
    if not notes_winners:
        return empty(x, shape, wanted), empty(x, [0]), empty(x, [0])
    return empty(x, shape, wanted), empty(x, shape, wanted), empty(x, [ceil_div(math.prod(shape), 4)])


def forward(
    x: Tensor, table: Tensor | None, chain: str, pool: Sequence[int], notes_winners: bool
) -> tuple[Tensor, Tensor, Tensor]:
    y, winners, taps = empty_results(x, pool, notes_winners)
    (x,) = in_layout_of(x)
    launch, shape = _plan("max_pool", x, y, chain, Pool(*pool))
    launch(x, table, y, *((winners, taps) if notes_winners else (None, None)), shape)
    return y, winners, taps


def max_pool_gradients(
    dy: Tensor,
    x: Tensor,
    winners: Tensor,
    taps: Tensor,
    table: Tensor | None,
    from_batch: bool,
    chain: str,
    pool: Sequence[int],
    for_x: bool,
    for_parameters: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Of x, and of the norm's weight and bias. One that is not needed may be empty."""
    dweight = dbias = None
    x, dy = in_layout_of(x, dy)
    if has(chain, "norm") and (from_batch or for_parameters):
        needs = False, False, False, True, True
        _, _, _, dweight, dbias = backward.gradients(dy, winners, None, None, table, None, from_batch, chain, needs)
    dx = empty_like(x) if for_x else None
    if for_x:
        launch, shape = _plan("max_pool_gradient", x, dy, chain, Pool(*pool))
        sums = (dweight, dbias) if from_batch else (None, None)
        launch(dy, x, taps, table, *sums, dx, shape, checked_count(x.numel() // x.shape[1]))
    found = (dx, dweight, dbias) if for_parameters else (dx, None, None)
    return cast(tuple[Tensor, Tensor, Tensor], backward.or_empty(x, *found))


def _plan(kernel: str, x: Tensor, y: Tensor, chain: str, pool: Pool) -> tuple[Launch, _PoolShape]:
    """The forward pass gives a cell to each output, and the backward pass covers the input with cells."""
    samples, channels = x.shape[:2]
    (height, width), (out_height, out_width) = ((1, *tensor.shape[2:])[-2:] for tensor in (x, y))
    planes, depth = (1, channels) if is_channels_last(x) else (channels, 1)
    lanes = cells = vector = 1
    if are_aligned(x, y):
        if depth % 4 == 0:
            lanes = vector = 4
        elif depth == 1 and width % 4 == 4 % pool.stride_x == 0 and out_width * pool.stride_x % 4 == 0:
            cells, vector = 4 // pool.stride_x, 4

    rows, columns = out_height, out_width // cells
    if kernel == "max_pool_gradient":
        rows, columns = ceil_div(height, pool.stride_y), ceil_div(width, pool.stride_x * cells)
    threads = checked_count(planes * rows * columns * depth // lanes)
    blocks = ceil_div(threads, _THREADS)
    images = _Images(height, width, depth), _Images(out_height, out_width, depth)
    shape = _PoolShape(*images, threads, planes, *map(Divisor, (rows, columns, depth // lanes, blocks)))
    types = constants("Pool", {**pool._asdict(), "lanes": lanes, "cells": cells, "vector": vector})
    name = f"{kernel}<Pool, {cpp_type(chain)}>"
    launch = launcher("library/pooling/max_pool.cu", name, samples * blocks, _THREADS, types=types)
    return taking_either_layout(launch), shape
