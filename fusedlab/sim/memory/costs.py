"""What a request costs the memory system. Offsets come as a row for each warp."""

from functools import lru_cache

import numpy as np

from fusedlab.sim.masks import WARP, Array, least

SECTOR_SHIFT = 5
BANKS = 32
BANK_WIDTH = 4
LARGEST_REMEMBERED = 1024


def sectors(offsets: Array) -> int:
    """The distinct 32-byte sectors of each warp, added up."""
    sector = offsets >> SECTOR_SHIFT
    if least(steps := _steps(sector)) < 0:
        steps = _steps(np.sort(sector.astype(np.int32), axis=1))
    return len(offsets) + int(np.count_nonzero(steps != 0))


def _steps(by_warp: Array) -> Array:
    """From each lane to the next of its warp. One long row is much quicker for numpy than many short ones."""
    lanes = by_warp.ravel()
    steps: Array = lanes[1:] - lanes[:-1]
    steps[WARP - 1 :: WARP] = 0
    return steps


def bank_conflicts(offsets: Array, active: Array, width: int) -> int:
    """The passes that each warp needs beyond the fewest possible, added up. Lanes that want one word share a pass."""
    slots = (offsets // max(width, BANK_WIDTH)).astype(np.int32)
    if slots.size <= LARGEST_REMEMBERED:
        return _remembered(slots.tobytes(), active.tobytes(), width)
    return _conflicts(slots, active, width)


@lru_cache(maxsize=1024)
def _remembered(slots: bytes, active: bytes, width: int) -> int:
    return _conflicts(np.frombuffer(slots, np.int32).reshape(-1, WARP), np.frombuffer(active, np.bool_), width)


def fewest_passes(offsets: Array, active: Array, width: int) -> int:
    """The passes that each warp needs with no conflicts, added up."""
    if width <= BANK_WIDTH:
        return len(offsets)
    return int((width // BANK_WIDTH >> _are_paired(offsets // width, active).astype(int)).sum())


def _are_paired(slots: Array, active: Array) -> Array:
    """A pass moves 128 bytes, so 8-byte accesses go by half warps and 16-byte ones by quarters. Twice as many lanes go
    together if, all through the warp, neighbours at a distance of one (or else of two) want the same address."""
    paired = np.zeros(len(slots), np.bool_)
    for distance in (1, 2):
        other = np.arange(WARP) ^ distance
        paired |= ((slots == slots[:, other]) | ~active | ~active[:, other]).all(axis=1)
    return paired


def _conflicts(slots: Array, active: Array, width: int) -> int:
    if width <= BANK_WIDTH:
        return extra_passes(slots, BANKS)
    group, active = BANKS * BANK_WIDTH // width, np.resize(active, slots.shape)
    paired = _are_paired(slots, active)
    slots = np.where(active, slots, -1)
    return sum(
        extra_passes(slots[chosen].reshape(-1, lanes), group)
        for chosen, lanes in ((paired, 2 * group), (~paired, group))
        if chosen.any()
    )


def extra_passes(slots: Array, banks: int) -> int:
    """Each row is served together. Slot `s` lies in bank `s % banks`, and -1 stands for an idle lane."""
    ordered = np.sort(slots, axis=1)
    distinct = ordered >= 0
    distinct[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    bank = (ordered & banks - 1) + np.arange(len(slots))[:, None] * banks
    passes = np.bincount(bank[distinct], minlength=len(slots) * banks).reshape(-1, banks).max(axis=1)
    return int(passes.sum()) - int(np.count_nonzero(passes))
