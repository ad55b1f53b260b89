"""Loads and stores as instructions make them: from registers to arrays, counted and traced."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fusedlab.sim.checks import faults, padding
from fusedlab.sim.checks.access import Access, LoadKind
from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import WARP, Array, Mask, least
from fusedlab.sim.memory import costs
from fusedlab.sim.memory.happens_before import STRONG
from fusedlab.sim.memory.pointer import Pointer
from fusedlab.sim.memory.regions import Region

POINTERS_KEPT = 24
ORIGIN = np.zeros((1, 1), np.int64)
GLOBAL_COUNTERS = {
    "load": ("global_loads", "global_load_bytes", "global_load_sectors"),
    "store": ("global_stores", "global_store_bytes", "global_store_sectors"),
}
Taints = Sequence[Array | None]


def pointers(t: Threads, space: str | None, address: Array, verb: str) -> Iterator[Pointer]:
    """One pointer for each array that the active threads' addresses came from, with `t.mask` narrowed to match."""
    cache, whole = t.batch.pointers, t.mask
    pointer = cache.get(id(address))
    if pointer and pointer.made_from and pointer.made_from[1] is whole and pointer.region.storage:
        yield pointer
        return
    memory = t.memory
    addresses = address.view(np.int64) if address.itemsize == 8 else address.view(np.uint32).astype(np.int64)
    remaining = whole.bits
    while remaining:
        t.mask = t.masks[remaining] if remaining != whole.bits else whole
        packed = t.mask.lanes.pack(addresses)
        lowest = least(packed)
        region, base = memory.find(space, lowest)
        if region is None:
            raise faults.wild_pointer(t, addresses, lowest, verb)
        pointer = _pointer(t, region, packed, lowest, base)
        passes_the_end = pointer.reach and pointer.lowest + pointer.reach >= region.end
        if passes_the_end and memory.find(space, lowest + pointer.reach)[0] is not region:
            near = addresses - base < (1 << 23 if region.space == "shared" else 1 << 39)
            t.mask = t.masks[remaining & t.masks.bits(near | (addresses == lowest))]
            pointer = _pointer(t, region, t.mask.lanes.pack(addresses), lowest, base)
        elif t.mask is whole:
            if len(cache) >= POINTERS_KEPT:
                del cache[next(iter(cache))]
            pointer.made_from = (address, whole)  # which also keeps the id from being reused
            cache[id(address)] = pointer
        remaining &= ~t.mask.bits
        yield pointer
    t.mask = whole


def _pointer(t: Threads, region: Region, packed: Array, lowest: int, base: int) -> Pointer:
    """A loop moves all its threads' addresses by one step, so the way they are spread has mostly been seen before."""
    lanes, spreads = t.mask.lanes, t.batch.spreads
    distances = packed - lowest if packed.size > 1 else ORIGIN
    key, exact = (region, lanes, distances.shape, distances.item(-1)), distances.tobytes()
    if (known := spreads.get(key)) and known[0] == exact:
        return known[1].moved_to(lowest - base)
    if lanes.signatures is None:
        lanes.signatures = t.happens_before.sign(lanes.block, lanes.thread)
    if len(spreads) >= POINTERS_KEPT:
        del spreads[next(iter(spreads))]
    pointer = Pointer(region, lowest - base, distances, lanes.block, lanes.thread, lanes.signatures)
    spreads[key] = exact, pointer
    return pointer


def load(
    t: Threads,
    space: str | None,
    address: Array,
    offset: int,
    dtype: np.dtype[Any],
    count: int,
    flags: int = 0,
    kind: LoadKind = "plain",
) -> tuple[list[Array], list[Array] | None]:
    """`count` registers, and their taints if they have any."""
    if space == "param" and (parameter := _parameter(t, address, offset, dtype, count)):
        return parameter, None
    values: list[Array] = []
    tainted: list[Array] | None = None
    for pointer in pointers(t, space, address, "reads"):
        access = Access(t, pointer, offset, dtype.itemsize, count, "reads")
        packed, packed_taints = access.load(dtype, flags, kind)
        account(access, "load")
        unpack = t.mask.lanes.unpack
        if packed_taints is not None:
            tainted = merge(t.mask, list(map(unpack, packed_taints)), tainted or [undefined.DEFINED] * count)
        part = [unpack(packed[0])] if count == 1 else list(map(unpack, packed))
        values = merge(t.mask, part, values) if values else part
    return values, tainted


def _parameter(t: Threads, address: Array, offset: int, dtype: np.dtype[Any], count: int) -> list[Array] | None:
    """A kernel's argument, which nothing writes and nothing counts. None if the load needs the usual checks."""
    if address.shape != (1, 1) or address.itemsize != 8 or t.recorder:
        return None
    region, base = t.memory.find("param", address.item())
    start, width = address.item() - base + offset, dtype.itemsize * count
    if not (region and region.storage and region.space == "param") or start % width:
        return None
    if not region.start <= start <= region.end - width:
        return None
    values = region.storage.data[start : start + width].view(dtype).reshape(count, 1, 1)
    return [values[index] for index in range(count)]


def store(
    t: Threads, space: str | None, address: Array, offset: int, values: list[Array], tainted: Taints, flags: int = 0
) -> list[tuple[Access, Mask, int]]:
    """Stores registers side by side. Returns each access that this took, with its threads and its time."""
    made = []
    for pointer in pointers(t, space, address, "writes"):
        access = Access(t, pointer, offset, values[0].itemsize, len(values), "writes")
        taint = None
        if tainted and any(d is not None for d in tainted):
            taint = _stack(t, [undefined.DEFINED if d is None else undefined.with_origin(t, d) for d in tainted])
            if pointer.region.space == "global":
                padding.check_store(access, taint)
        bits = _stack(t, values).view(f"u{access.itemsize}")  # compared as bits, so that a NaN equals itself
        made.append((access, t.mask, access.store(bits, taint if taint is not None and taint.any() else None, flags)))
        if flags & STRONG:
            access.propagate_releases(reads=False, writes=True)
        account(access, "store")
    return made


def _stack(t: Threads, registers: list[Array]) -> Array:
    packed = list(map(t.mask.lanes.pack, registers))
    return packed[0][None] if len(packed) == 1 else np.stack(np.broadcast_arrays(*packed))


def merge(mask: Mask, new: list[Array], old: list[Array]) -> list[Array]:
    return [np.where(mask.active, a, b) for a, b in zip(new, old, strict=True)]


def account(access: Access, kind: str) -> None:
    """Counts and traces a "load", a "store" or an "atomic"."""
    t, space = access.t, access.region.space
    if t.recorder:
        t.recorder.access(t, access.region, kind, access.offsets, access.itemsize, access.width)
    if kind == "atomic" or space not in ("global", "shared") or t.launch.sampled is not None:  # a meter counts there
        return
    counts = t.site.counts
    if space == "shared":
        counts[f"shared_{kind}s"] += t.mask.warps
        counts["bank_conflicts"] += _cost(access, max(access.width, costs.BANK_WIDTH))
    else:
        requests, size, sectors = GLOBAL_COUNTERS[kind]
        counts[requests] += t.mask.warps
        counts[size] += t.mask.count * access.width
        counts[sectors] += _cost(access, 1 << costs.SECTOR_SHIFT)


def _cost(access: Access, period: int) -> int:
    """Sectors or conflicts. Neither changes when all the addresses move by a multiple of `period`."""
    pointer, mask, is_global = access.pointer, access.t.mask, access.region.space == "global"
    if pointer.distances.shape[1] == 1:
        return mask.warps if is_global else 0
    key = (access.start % period, period)
    if key not in pointer.costs:
        rows = (pointer.distances + key[0] if key[0] else pointer.distances).reshape(-1, WARP)
        cost = costs.sectors(rows) if is_global else costs.bank_conflicts(rows, mask.lanes.active, access.width)
        pointer.costs[key] = cost * (mask.warps // len(rows))
    return pointer.costs[key]
