"""Hopper's copy engine (TMA): one thread moves a run of bytes, or a box of a tensor, to or from shared memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fusedlab.sim.checks import async_proxy, faults
from fusedlab.sim.checks.access import Access
from fusedlab.sim.instructions import mbarriers
from fusedlab.sim.instructions.loads import address_of
from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.async_groups import Groups
from fusedlab.sim.machine.decode import Op, Step, instruction
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import Array
from fusedlab.sim.memory import costs
from fusedlab.sim.memory.happens_before import PENDING
from fusedlab.sim.memory.regions import Region
from fusedlab.sim.ptx.syntax import Address, UnsupportedError

Who = tuple[int, int]
RUN_ALIGNMENT, BOX_ALIGNMENT = 16, 128
MAX_RUN = 2**20
SECTOR = 1 << costs.SECTOR_SHIFT


class BulkGroups(Groups):
    """The bulk stores, whose groups are counted apart from those of cp.async."""


@dataclass(frozen=True)
class Route:
    """The words of one copy, as offsets in their storages. `outside` marks those that lie outside the tensor."""

    shared: Region
    shared_offsets: Array
    tensor: Region
    tensor_offsets: Array
    outside: Array | None = None
    row: int = 0  # the words in each row of a box; a run is one row

    def inside(self, values: Array) -> Array:
        return values if self.outside is None else values[~self.outside]

    def sectors(self, fills: bool) -> int:
        """The engine moves each row by itself. A load that `fills` gets its zeros in sectors too, as ncu counts."""
        rows = self.tensor_offsets.reshape(-1, self.row or self.tensor_offsets.size)
        outside = np.zeros(rows.shape, bool) if self.outside is None else self.outside.reshape(rows.shape)
        inside = (~outside).sum(axis=1)
        before = np.where(inside, outside.argmin(axis=1), 0)
        first = rows[np.arange(len(rows)), before]
        moved = np.where(inside, (first + 4 * inside - 1) // SECTOR - first // SECTOR + 1, 0)
        zeros = sum(-(-4 * words // SECTOR) for words in (before, rows.shape[1] - before - inside))
        return int((moved + zeros * fills).sum())


Router = Callable[[Threads, Who], Route]


def _own(value: Array, who: Who) -> int:
    return int(value[who[0] % value.shape[0], who[1] % value.shape[1]])


def _locator(op: Op, which: int, space: str | None, alignment: int) -> Callable[[Threads, Who], tuple[Region, int]]:
    address, offset = address_of(op, which)
    verb = "reads" if which else "writes"

    def locate(t: Threads, who: Who) -> tuple[Region, int]:
        value = address(t)
        own = _own(value.view(np.int64 if value.itemsize == 8 else np.uint32), who)
        region, base = t.memory.find(space, own)
        if region is None:
            raise faults.wild_pointer(t, np.array([[own]]), own, verb)
        start = own - base + offset
        if start % alignment:
            access = async_proxy.words(t, region, np.array([start - start % 4]), *who, verb)
            access.start = start
            cause = f"The copy engine needs an address that is a multiple of {alignment} bytes here."
            raise faults.misaligned(access, verb, alignment, cause)
        return region, start

    return locate


def _run_router(op: Op, shared: int) -> Router:
    in_shared, in_tensor = _locator(op, shared, "shared", RUN_ALIGNMENT), _locator(op, 1 - shared, None, RUN_ALIGNMENT)
    length = op.read(2, "u32")
    op.need(2, "as the size of a copy")

    def route(t: Threads, who: Who) -> Route:
        size = _own(length(t), who)
        if size % RUN_ALIGNMENT:
            raise t.error("misaligned", f"{t.place} copies {size} bytes.", "A bulk copy moves a multiple of 16.", who)
        steps = np.arange(0, min(size, MAX_RUN), 4)  # which is already more than any shared memory
        (shared_region, shared_start), (tensor, start) = in_shared(t, who), in_tensor(t, who)
        return Route(shared_region, shared_start + steps, tensor, start + steps)

    return route


def _box_router(op: Op, shared: int) -> Router:
    op.has("tile")
    rank, operand = op.option("1d", "2d", "3d", "4d", "5d"), op.operands[1 - shared]
    if not isinstance(operand, Address) or operand.coordinates is None:
        raise UnsupportedError("no coordinates")
    in_shared, find_map = _locator(op, shared, "shared", BOX_ALIGNMENT), _locator(op, 1 - shared, None, 1)
    readers = [op.read(item, "s32") for item in operand.coordinates.items]

    def route(t: Threads, who: Who) -> Route:
        tensor_map = find_map(t, who)[0].tensor_map
        if tensor_map is None:
            cause = "Pass the address of a `const __grid_constant__` tensor map parameter, and never of a copy of it."
            raise t.error("launch", f"{t.place} copies through something that is not a tensor map.", cause, who)
        dims, box, span = tensor_map.dims, tensor_map.box, tensor_map.swizzle
        corner: Sequence[int] = [_own(read(t), who) for read in readers]
        if len(dims) != len(corner):
            raise t.error("launch", f"{t.place} is a {rank} copy.", f"Its tensor map has {len(dims)} dimensions.", who)
        itemsize = tensor_map.buffer.itemsize
        if corner[0] * itemsize % RUN_ALIGNMENT:
            cause = (
                "A box must start at a multiple of 16 bytes: start it a little earlier, and skip the extra elements."
            )
            raise t.error("misaligned", f"{t.place} starts a box at innermost coordinate {corner[0]}.", cause, who)
        if shared and min(corner) < 0:
            cause = "A store may run past the end of a tensor, but only a load may start before it."
            raise t.error("out-of-bounds", f"{t.place} stores a box at {tuple(corner)}.", cause, who)
        if dims[0] * itemsize % 4:
            cause = "The simulator moves whole 32-bit words, so it needs an even number."
            raise t.error("unsupported", f"{t.place} copies from rows of {dims[0]} 16-bit elements.", cause, who)
        corner, box, dims = ((sizes[0] * itemsize // 4, *sizes[1:]) for sizes in (corner, box, dims))  # in words
        if span and 4 * box[0] != span:
            cause = "The simulator needs the box's rows to be exactly as long as the swizzle."
            raise t.error("unsupported", f"{t.place} swizzles {span} bytes of a {4 * box[0]}-byte row.", cause, who)

        tensor = t.memory.region_of(tensor_map.buffer)
        offsets, outside = np.array(tensor.start), np.array(False)
        for first, side, dim, stride in reversed(list(zip(corner, box, dims, (4, *tensor_map.strides), strict=True))):
            index = first + np.arange(side)
            offsets, outside = offsets[..., None] + index * stride, outside[..., None] | (index < 0) | (index >= dim)
        region, start = in_shared(t, who)
        shared_offsets = async_proxy.swizzled(start + 4 * np.arange(offsets.size), span)
        return Route(region, shared_offsets, tensor, offsets.ravel(), outside.ravel(), box[0])

    return route


@instruction("cp.async.bulk", "cp.async.bulk.tensor", counter="async_copies")
def copy(op: Op) -> Step:
    op.has("global", "shared::cta", "shared::cluster", "L2::cache_hint")
    if "global" not in op.modifiers:
        raise UnsupportedError("shared memory at both ends")
    is_store = op.has("bulk_group")
    router = (_box_router if op.name.endswith("tensor") else _run_router)(op, int(is_store))
    if is_store:
        return lambda t: _store(t, router)
    op.has("mbarrier::complete_tx::bytes")
    barrier = mbarriers.Operand(op, 2 if op.name.endswith("tensor") else 3, "shared")
    return lambda t: _load(t, router, barrier.offsets(t))


def _load(t: Threads, router: Router, barrier_offsets: Array) -> None:
    for who in t.mask.members():
        route, barrier = router(t, who), mbarriers.find(t, *who, int(barrier_offsets[who]))
        values = np.zeros(route.shared_offsets.size, np.uint32)
        if not values.size:
            continue
        target = async_proxy.words(t, route.shared, route.shared_offsets, *who, "writes")
        async_proxy.check_stores_fenced(target, "the copy engine fill", "the store at {} may land after the copy")
        taint = None
        if (offsets := route.inside(route.tensor_offsets)).size:
            source = async_proxy.words(t, route.tensor, offsets, *who, "reads")
            inside = slice(None) if route.outside is None else ~route.outside
            loaded, loaded_taints = source.load(async_proxy.WORD)
            values[inside] = loaded.ravel()
            if loaded_taints is not None:
                taint = np.zeros((1, 1, values.size), np.int64)
                taint[0, 0, inside] = loaded_taints.ravel()
            _account(source, who, "load")
        t.count("global_load_sectors", route.sectors(fills=True))
        agent = t.happens_before.sign(target.pointer.block, mbarriers.copy_agent(np.array([[barrier.offset]])))
        target.store(values[None, None], taint, PENDING, agent)
        _account(target, who, "store")
        barrier.record_copies(t)
        barrier.count(t, bytes_due=-values.nbytes)


def _store(t: Threads, router: Router) -> None:
    for who in t.mask.members():
        route = router(t, who)
        if not (offsets := route.inside(route.tensor_offsets)).size:
            continue
        source = async_proxy.words(t, route.shared, route.inside(route.shared_offsets), *who, "reads")
        read = async_proxy.AsyncRead(source, is_wgmma=False)
        bit = 1 << who[0] * t.mask.shape[1] + who[1]
        if read.taints is not None:
            undefined.defer(t.only(bit), read.taints.max().reshape(1, 1), f"copies it to {route.tensor.name}")
        target = async_proxy.words(t, route.tensor, offsets, *who, "writes")
        target.store(read.values)
        _account(source, who, "load")
        _account(target, who, "store")
        t.count("global_store_sectors", route.sectors(fills=False))
        t.unit(BulkGroups).start(bit, read.finish)


def _account(access: Access, who: Who, kind: str) -> None:
    t, offsets = access.t, access.offsets
    if t.recorder:
        t.recorder.bulk(t, who, access.region, kind, offsets[0], 4)
    if access.region.space == "global":
        t.count(f"global_{kind}_bytes", 4 * offsets.size)


@instruction("cp.async.bulk.commit_group")
def commit(op: Op) -> Step:
    return lambda t: t.unit(BulkGroups).commit(t)


@instruction("cp.async.bulk.wait_group")
def wait(op: Op) -> Step:
    op.has("read")
    may_remain = op.constant(0)
    return lambda t: t.unit(BulkGroups).wait(t, may_remain)
