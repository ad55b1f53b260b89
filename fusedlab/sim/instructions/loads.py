"""Loads, stores and fences."""

from fusedlab.sim.checks.access import LoadKind
from fusedlab.sim.instructions import transfer
from fusedlab.sim.instructions.moves import space_of
from fusedlab.sim.machine import undefined
from fusedlab.sim.machine.decode import Op, Reader, Step, instruction
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.memory.happens_before import BLOCK_SCOPED, STRONG
from fusedlab.sim.ptx.syntax import DTYPES, Address, UnsupportedError

CACHE_HINTS = ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak", "L2::64B", "L2::128B", "L2::256B"]
CACHE_HINTS += ["L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"]
SCOPES = ("cta", "cluster", "gpu", "sys")


def address_of(op: Op, which: int) -> tuple[Reader, int]:
    """The reader of an address operand's base, at whatever width it has, and the constant to add."""
    address = op.operands[which]
    if not isinstance(address, Address):
        raise UnsupportedError("an address that is not in brackets")
    op.need(address, "in an address")
    slot = op.slot(address.base)
    if slot is None:
        return op.read(address.base, "s64"), address.offset
    # The array itself and no view of it, since what is known about a pointer is found by the array's identity.
    return (lambda t: t.registers[slot]), address.offset


def reaches_whole_gpu(op: Op) -> bool:
    return op.option(*SCOPES) not in ("cta", "cluster")


def strong_flags(op: Op) -> int:
    return STRONG if reaches_whole_gpu(op) else STRONG | BLOCK_SCOPED


def _flags(op: Op) -> int:
    op.has(*CACHE_HINTS, *SCOPES, "v2", "v4")
    is_strong = op.has("relaxed", "acquire", "release") or (op.has("volatile") and op.routine.program.spins)
    return strong_flags(op) * is_strong


@instruction("ld", "ldu")
def load(op: Op) -> Step:
    space, flags, dtype = space_of(op), _flags(op), DTYPES[op.type]
    kind: LoadKind = "poll" if flags else "read-only" if op.has("nc") else "plain"
    flags |= STRONG * (op.source in op.routine.cas_expected_loads)
    address, offset = address_of(op, 1)
    results = [(op.write(item), op.slot(item)) for item in op.items(0)]

    def step(t: Threads) -> None:
        values, tainted = transfer.load(t, space, address(t), offset, dtype, len(results), flags, kind)
        for index, (write, slot) in enumerate(results):
            write(t, values[index])
            if tainted and slot is not None:
                undefined.assign(t, slot, tainted[index])
        if kind == "poll":
            t.happens_before.observe(t.mask)
            t.batch.polled = True

    op.taint_rule = lambda t: [None] * len(op.writes)
    return step


@instruction("st")
def store(op: Op) -> Step:
    space, own_flags, is_volatile = space_of(op), _flags(op), op.has("volatile")
    releases, whole_gpu = op.has("release"), reaches_whole_gpu(op)
    address, offset = address_of(op, 0)
    readers, slots = [op.read(item) for item in op.items(1)], [op.slot(item) for item in op.items(1)]

    def step(t: Threads) -> None:
        happens_before = t.happens_before
        if releases:
            happens_before.fence(t.mask, whole_gpu)
        # A fence and then a volatile store is how a lock is freed or a flag raised.
        flags = STRONG if is_volatile and happens_before.has_fenced(t.mask) else own_flags
        tainted = [undefined.of(t, slot) for slot in slots] if t.taints else ()
        transfer.store(t, space, address(t), offset, [read(t) for read in readers], tainted, flags)
        if flags:
            happens_before.publish(t.mask)

    return step


@instruction("membar", "fence")
def fence(op: Op) -> Step:
    op.has("sc", "acq_rel", "release", "gl")
    whole_gpu = reaches_whole_gpu(op)
    if op.has("acquire"):  # it releases nothing, and the strong read before it already counts as acquiring
        return lambda t: None
    return lambda t: t.happens_before.fence(t.mask, whole_gpu)


@instruction("fence.proxy", "fence.mbarrier_init")
def proxy_fence(op: Op) -> Step:
    """Puts earlier loads and stores before the accesses of the async proxy, through which TMA and wgmma go."""
    op.has(*op.modifiers)

    def step(t: Threads) -> None:
        if "async" in op.modifiers:
            t.happens_before.fence_proxy(t.mask)

    return step
