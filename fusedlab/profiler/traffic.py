"""What a sample's requests ask of L1, L2 and DRAM, by instruction. Every figure is for an average block."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from fusedlab import sim
from fusedlab.sim.masks import Array as Array
from fusedlab.sim.memory import costs
from fusedlab.sim.memory.regions import Region

SECTOR, LINE, WARP = 32, 128, 32

_PATTERNS_KEPT = 4096
_PAST_L1 = re.compile(r"\.(cg|volatile|bulk)")


@dataclass
class Traffic:
    """One instruction's requests to one array."""

    space: str
    kind: str
    array: Region
    width: int  # bytes for each lane
    example: tuple[Array, Array]  # one request's offsets and active lanes, with a row for each warp
    requests: float = 0
    bytes: float = 0
    passes: float = 0  # over the banks of L1 or shared memory
    fewest_passes: float = 0
    lines: float = 0
    sectors: float = 0
    turns: float = 0  # of an atomic: the lanes of a request that share an address go one by one
    missing_requests: float = 0  # this and the next two go on to L2
    missing_lines: float = 0
    missing_sectors: float = 0
    fresh_lines: float = 0  # this and the next go on to DRAM, unless another block has brought them
    fresh_sectors: float = 0


@dataclass(frozen=True)
class _Pattern:
    """What a request costs wherever in memory it lies. A loop makes the same few again and again."""

    requests: float
    sums: dict[str, float]
    blocks: Array  # of each lane
    sectors: Array  # the lanes, as flat indices, that are the first of their block in a sector
    sector_blocks: Array
    sector_of: Array  # each lane's, as an index into those
    lines: Array  # the same index, for the lanes that are the first of their block in a line
    by_warp: Array  # this and the next two hold the share of the grid that each row, line or sector stands for
    line_shares: Array
    sector_shares: Array


@dataclass
class _Cache:
    """Each block's share of a cache. A line stays until the block has brought in `capacity` others."""

    capacity: float
    blocks: int
    _clock: float = 1
    _used: dict[Region, Array] = field(default_factory=dict)  # when each block last used each sector

    def misses(self, request: sim.Request, pattern: _Pattern, index: Array) -> Array:
        """Which of the pattern's sectors miss. `index` numbers each by its place and its block."""
        if request.region not in self._used and request.region.storage:
            self._used[request.region] = np.zeros((request.region.storage.data.size // SECTOR + 1) * self.blocks)
        used = self._used[request.region]
        missed: Array = used.take(index) <= max(0, self._clock - self.capacity)
        if np.count_nonzero(missed):
            self._clock += request.weight * float(missed.take(pattern.lines) @ pattern.line_shares)
        used[index] = self._clock
        return missed


class Meter:
    """`shares` says how much of the grid each sampled block stands for. The capacities are one block's, in bytes.

    `merged` has the positions of the atomics that a warp makes as one.
    """

    def __init__(self, shares: Array, l1_capacity: float, l2_capacity: float, merged: Collection[int]) -> None:
        self.traffic: dict[int, dict[Region, Traffic]] = defaultdict(dict)  # by the PTX's position
        # For each array and line, the turns that atomics take there, and the sampled blocks that they come from.
        self.queues: dict[tuple[Region, int], dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.shares = shares
        self._merged = merged
        self._l1 = _Cache(l1_capacity / LINE, len(shares))
        self._l2, self._dirty = (_Cache(l2_capacity / LINE, len(shares)) for _ in range(2))
        self._patterns: dict[tuple[object, ...], _Pattern] = {}

    def __call__(self, request: sim.Request) -> None:
        pattern, weight = self._pattern(request), request.weight
        by_array = self.traffic[request.instruction.position]
        if request.region not in by_array:
            example = request.offsets, request.active
            by_array[request.region] = Traffic(
                request.region.space, request.kind, request.region, request.width, example
            )
        traffic = by_array[request.region]
        for name, amount in pattern.sums.items():
            vars(traffic)[name] += weight * amount
        if request.region.space != "global":
            return

        index = (request.places.take(pattern.sectors) >> 5) * len(self.shares) + pattern.sector_blocks
        if request.kind == "load" and not _PAST_L1.search(request.instruction.opcode):
            missed = self._l1.misses(request, pattern, index)
            if np.count_nonzero(missed):
                traffic.missing_requests += weight * float(missed.take(pattern.sector_of).any(axis=1) @ pattern.by_warp)
                traffic.missing_lines += weight * (missed.take(pattern.lines) @ pattern.line_shares)
                traffic.missing_sectors += weight * (missed @ pattern.sector_shares)
        else:
            traffic.missing_requests += weight * pattern.requests
            traffic.missing_lines += weight * pattern.sums["lines"]
            traffic.missing_sectors += weight * pattern.sums["sectors"]
        missed = (self._l2 if request.kind == "load" else self._dirty).misses(request, pattern, index)
        if np.count_nonzero(missed):
            traffic.fresh_lines += weight * (missed.take(pattern.lines) @ pattern.line_shares)
            traffic.fresh_sectors += weight * (missed @ pattern.sector_shares)
        if request.kind == "atomic":
            self._queue(request, pattern)

    def _queue(self, request: sim.Request, pattern: _Pattern) -> None:
        """A request takes as many turns at a line as it has lanes on one address there."""
        lines, warps = request.offsets // LINE, np.arange(len(request.offsets))[:, None]
        _, firsts, groups = np.unique(lines * len(warps) + warps, return_index=True, return_inverse=True)
        turns = np.zeros(len(firsts))
        np.maximum.at(turns, groups.ravel(), self._repeats(request).ravel())
        for line, block, count in zip(
            *(a.tolist() for a in (lines.take(firsts), pattern.blocks.take(firsts), turns)), strict=True
        ):
            self.queues[request.region, line][block] += request.weight * count

    def _repeats(self, request: sim.Request) -> Array:
        """For each lane, how many active lanes of its warp have its address."""
        offsets = request.offsets
        counts: Array = ((offsets[:, :, None] == offsets[:, None, :]) & request.active[:, None, :]).sum(axis=2)
        return np.ones_like(counts) if request.instruction.position in self._merged else counts

    def _pattern(self, request: sim.Request) -> _Pattern:
        shape = (
            (request.offsets - (request.offsets[0, 0] & -LINE)).tobytes(),
            request.active.tobytes(),
            request.blocks.tobytes(),
        )
        is_atomic = request.kind == "atomic"
        key = *shape, request.width, request.region.space, is_atomic and request.instruction.position
        if (pattern := self._patterns.get(key)) is None:
            if len(self._patterns) >= _PATTERNS_KEPT:
                self._patterns.clear()
            pattern = self._patterns[key] = self._new_pattern(request)
        return pattern

    def _new_pattern(self, request: sim.Request) -> _Pattern:
        offsets, active, blocks = (
            request.offsets,
            request.active,
            request.blocks[:, None].repeat(request.offsets.shape[1], axis=1),
        )
        by_warp = self.shares[blocks[:, 0]]
        requests = float(by_warp.sum())
        fewest, extra = passes(offsets, active, request.width)
        sums = {
            "requests": requests,
            "bytes": request.width * float(active.sum(axis=1) @ by_warp),
            "passes": requests * (fewest + extra),
            "fewest_passes": requests * fewest,
        }
        if request.kind == "atomic":
            sums["turns"] = float(self._repeats(request).max(axis=1) @ by_warp)
        if request.region.space != "global":
            none = np.zeros(0, np.int64)
            return _Pattern(requests, sums, blocks, none, none, none, none, by_warp, none, none)
        groups = []
        for name, shift in (("lines", 7), ("sectors", 5)):
            units = offsets >> shift
            sums[name] = float((1 + np.count_nonzero(np.diff(np.sort(units, axis=1), axis=1), axis=1)) @ by_warp)
            groups.append(np.unique(units * len(self.shares) + blocks, return_index=True, return_inverse=True)[1:])
        (lines, _), (sectors, sector_of) = groups
        shares = self.shares[blocks]
        return _Pattern(
            *(requests, sums, blocks),
            *(sectors, blocks.take(sectors), sector_of.reshape(offsets.shape), sector_of.take(lines)),
            *(by_warp, shares.take(lines), shares.take(sectors)),
        )


def passes(offsets: Array, active: Array, width: int) -> tuple[float, float]:
    """For an average warp: the fewest passes over the banks that its width allows, and those that conflicts add."""
    offsets = offsets % 2**30
    fewest = costs.fewest_passes(offsets, active, width)
    return fewest / len(offsets), costs.bank_conflicts(offsets, active, width) / len(offsets)
