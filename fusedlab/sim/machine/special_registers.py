"""The read-only registers that tell a thread who it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fusedlab.errors import Triple
from fusedlab.sim.masks import WARP, Array, greatest, least


class Geometry(NamedTuple):
    grid: Triple
    block: Triple
    blocks: Array  # their linear indices in the grid
    shape: tuple[int, int]  # of the batch: blocks, and threads in each
    dynamic_shared: int
    static_shared: int


Special = Callable[[Geometry], Array | int]


def _threads(batch: Geometry) -> Array:
    return np.arange(batch.shape[1])[None, :]


def _lane_bit(batch: Geometry) -> Array:
    return np.asarray(1 << _threads(batch) % WARP)


def _coordinate(index: Array, dims: tuple[int, ...], axis: int) -> Array | int:
    """A plain 0 where it can be, so that what follows from it is computed once."""
    if dims[axis] == 1:
        return 0
    values = index // math.prod(dims[:axis]) % dims[axis]
    return least(values) if least(values) == greatest(values) else values


def _along(axis: int) -> dict[str, Special]:
    letter = "xyz"[axis]
    return {
        f"%tid.{letter}": lambda batch: _coordinate(_threads(batch), batch.block, axis),
        f"%ctaid.{letter}": lambda batch: _coordinate(batch.blocks[:, None], batch.grid, axis),
        f"%ntid.{letter}": lambda batch: batch.block[axis],
        f"%nctaid.{letter}": lambda batch: batch.grid[axis],
    }


SPECIAL_REGISTERS: dict[str, Special] = {
    **_along(0),
    **_along(1),
    **_along(2),
    "WARP_SZ": lambda batch: WARP,
    "%laneid": lambda batch: _threads(batch) % WARP,
    "%warpid": lambda batch: _threads(batch) // WARP,
    "%lanemask_eq": _lane_bit,
    "%lanemask_lt": lambda batch: _lane_bit(batch) - 1,
    "%lanemask_le": lambda batch: 2 * _lane_bit(batch) - 1,
    "%lanemask_gt": lambda batch: -2 * _lane_bit(batch),
    "%lanemask_ge": lambda batch: -_lane_bit(batch),
    **dict.fromkeys(["%envreg1", "%envreg2"], lambda batch: 0),  # the workspace of a cooperative launch: there is none
    "%dynamic_smem_size": lambda batch: batch.dynamic_shared,
    "%total_smem_size": lambda batch: batch.static_shared + batch.dynamic_shared,
}
