"""The error messages for memory accesses: out of bounds, misaligned or racing."""

import math

import numpy as np

from fusedlab.errors import KernelError, Party
from fusedlab.sim.checks.footprint import Footprint
from fusedlab.sim.machine.frames import Site
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.memory.happens_before import (
    BLOCK_SCOPED,
    FIRST_COPY_AGENT,
    FIRST_WGMMA_AGENT,
    PENDING,
    STRONG,
    agent_of,
    block_of,
    time_of,
)
from fusedlab.sim.memory.regions import Region

_OTHER_BLOCK, _OTHER_THREAD, _OTHER_LANE = "another block", "another thread", "another thread of the same warp"

QUALIFIERS = {"shared": "the shared ", "const": "the constant "}


def element(access: Footprint, offset: int) -> str:
    region = access.region
    if region.space == "local":
        name = access.t.sources.local_array(access.t.place)
        index = (offset - region.start) // access.itemsize
        return f"{name}[{index}]" if name else f"element {index} of a local array"
    if region.space == "param":
        return f"byte {offset} of {region.name}"
    if access.is_placed and access.storage.pages:
        offset = int(access.storage.pages.offset(np.array(offset)))
    return QUALIFIERS.get(region.space, "") + region.element(offset, access.itemsize)


def out_of_bounds(access: Footprint, verb: str) -> KernelError:
    t, region, offsets = access.t, access.region, access.offsets
    if region.storage is None:
        who, _, _ = access.at(np.ones((1, 1), np.bool_))
        headline = f"{t.place} {verb} a local variable of a function that has returned."
        return t.error("out-of-bounds", headline, "A pointer to a local variable dies with its function.", who)
    who, offset = _stray(access, (offsets < region.start) | (offsets + access.width > region.end))
    if region.start <= offset < region.end:  # a vector that starts inside
        offset += (region.end - offset) // access.itemsize * access.itemsize
    headline = f"{t.place} {verb} {element(access, offset)}, {_extent(region, offset, access.itemsize)}."
    return t.error("out-of-bounds", headline, _bounds_cause(region, offset, access.itemsize), who)


def _stray(access: Footprint, wrong: Array) -> tuple[tuple[int, int], int]:
    """The first thread whose address is wrong, and its offset. A launch that goes on leaves out all of them."""
    t = access.t
    t.batch.strays = t.mask.bits & t.masks.bits(t.mask.lanes.unpack(wrong))
    return access.at(wrong)[:2]


def _extent(region: Region, offset: int, accessed_itemsize: int) -> str:
    if region.space == "param":
        return f"which has {region.size} bytes"
    side = "before the start" if offset < region.start else "past the end"
    if region.space == "local":
        return f"which is {side} of the {region.size} bytes that the thread has for it"
    _, shape = region.geometry(accessed_itemsize)
    count = math.prod(shape)
    size = f"{count} element{'s' * (count != 1)}" + (f" ({' × '.join(map(str, shape))})" if len(shape) > 1 else "")
    given = f" in the {region.size} bytes that the launch gave it" if region.is_dynamic else ""
    return f"{side} of {region.name}, which has {size}{given}"


def _bounds_cause(region: Region, offset: int, itemsize: int) -> str:
    if (offset - region.start) // itemsize >= 2**31 > region.size // itemsize:
        return "An index this large is usually a negative number in an unsigned type: threadIdx.x - 1 is unsigned."
    if offset < region.start - 2**24 and region.size > 2**31:  # further back than any padding
        return "The array is too large for an `int` offset, so this one has probably overflowed. Use `long long`."
    if offset < region.start:
        return "A negative index usually comes from an offset or a padding subtracted with no test for the left edge."
    if region.is_dynamic:
        return "An `extern __shared__` array is sized in bytes by the launch: kernel[grid, block, shared_bytes]."
    if region.space == "shared":
        return "Usually the array is smaller than the block that fills it, or has no room for its halo."
    if region.space == "global":
        return "Usually a guard such as `if (i < n)` is missing or off by one, or the index uses a wrong stride."
    return "Usually a loop runs one step too far, or the array is smaller than the size that it is used for."


def wild_pointer(t: Threads, addresses: Array, address: int, verb: str) -> KernelError:
    who = t.mask.first(addresses == address)
    if abs(address) < 2**32:
        headline = f"{t.place} {verb} through a null pointer."
        return t.error("out-of-bounds", headline, "Usually an optional argument is None or empty, and is used.", who)
    headline = f"{t.place} {verb} at the address {address % 2**64:#x}, which is in no array of this launch."
    cause = "Usually an index is garbage or has overflowed, or the pointer is to a tensor that is not an argument."
    return t.error("out-of-bounds", headline, cause, who)


def read_only(access: Footprint) -> KernelError:
    who, offset, _ = access.at(np.ones((1, 1), np.bool_))
    headline = f"{access.t.place} writes {element(access, offset)}, which is read-only."
    return access.t.error("out-of-bounds", headline, "Usually a cast has taken a pointer's `const` away.", who)


def misaligned(access: Footprint, verb: str, alignment: int, cause: str = "") -> KernelError:
    who, offset = _stray(access, access.offsets % alignment != 0)
    start = element(access, offset)
    headline = f"{access.t.place} {verb} from {start} onwards, and that address is not a multiple of {alignment} bytes."
    cause = cause or (
        f"An access of {alignment} bytes must start at a multiple of {alignment}: usually the index is not a multiple "
        "of the vector's length, the tensor is an offset view, or a shared array lacks __align__."
    )
    return access.t.error("misaligned", headline, cause, who)


def first_stamp(access: Footprint, wrong: Array, stamps: Array) -> Array:
    """The stamp of the first lane where `wrong` holds."""
    shape = np.broadcast_shapes(wrong.shape, access.pointer.signatures.shape, access.pointer.distances.shape)
    return np.asarray(np.broadcast_to(stamps, shape)[access.at(wrong)[2]])


def stale_read(access: Footprint, stamps: Array, is_load: bool) -> KernelError:
    """A load through the read-only cache and a write touch one cell. `stamps` are those of the earlier of the two."""
    t, launch = access.t, access.t.launch
    who, offset, index = access.at(stamps != 0)
    stamp = first_stamp(access, stamps != 0, stamps)
    site = launch.site_at[int(time_of(stamp))]
    assert site is not None
    load, write = (t.place, site.place) if is_load else (site.place, t.place)
    name = element(access, offset + (index[0] << access.storage.cell_shift))
    headline = f"{load} reads {name} through the "
    headline += f"read-only cache, and {write} writes it in the same launch."
    cause = (
        "`__ldg` and `const __restrict__` promise that nothing writes the memory while the kernel runs, and no barrier "
        "refreshes that cache. Use a plain pointer for an array that is updated in place, or passed twice."
    )
    other = f"{launch.describe(int(block_of(stamp)), int(agent_of(stamp)))} {'wrote' if is_load else 'read'} it"
    error = t.error("race", headline, cause, who, site.place, other, note=" reads it" if is_load else " writes it")
    verbs = ("reads", "wrote") if is_load else ("writes", "read")
    return _between(error, t, who, stamp, name, *verbs)


def _between(
    error: KernelError, t: Threads, who: tuple[int, int], stamp: Array, name: str, verb: str, their_verb: str
) -> KernelError:
    """Tells the stepper of a race's two accesses. An asynchronous copy or product is no thread, and is left out."""
    earlier = Party(int(time_of(stamp)), int(block_of(stamp)), int(agent_of(stamp)), f"{their_verb} {name}")
    later = Party(len(t.launch.site_at) - 1, t.batch.first_block + who[0], who[1], f"{verb} {name}")
    error.parties = (earlier, later) if earlier.thread < math.prod(t.launch.block) else (later,)
    return error


def is_bulk_copy(site: Site | None) -> bool:
    return site is not None and site.op.name.startswith("cp.async.bulk")


def race(access: Footprint, racing: Array, stamps: Array, verb: str, their_verb: str) -> KernelError:
    t, launch = access.t, access.t.launch
    who, offset, index = access.at(racing)
    stamp = first_stamp(access, racing, stamps)
    site = launch.site_at[int(time_of(stamp))]
    assert site is not None
    block, agent = int(block_of(stamp)), int(agent_of(stamp))
    name = element(access, offset + (index[0] << access.storage.cell_shift))

    if stamp & PENDING:
        headline = f"{t.place} {verb} {name} before the asynchronous copy of {site.place} is known to have filled it."
        if agent >= FIRST_COPY_AGENT:
            cause = (
                "Wait on the copy's mbarrier first, with the right parity: __syncthreads() does not wait for copies."
            )
        else:
            cause = "Commit the copy's group, wait for it, and then __syncthreads(): a barrier alone waits for no copy."
        error = t.error("race", headline, cause, who, site.place, "the copy starts here")
        return _between(error, t, who, stamp, name, verb, "started to copy")

    if agent >= FIRST_WGMMA_AGENT:
        headline = f"{t.place} {verb} {name} while the wgmma of {site.place} may still be reading it."
        cause = "Wait for the operation's group before its shared memory is released or filled again."
        return t.error("race", headline, cause, who, site.place, "the product starts here")

    note = f"{launch.describe(block, agent)} {their_verb} it"
    is_refill = is_bulk_copy(t.site) and their_verb == "read" and access.region.space == "shared"
    if is_refill and t.happens_before.ordered(stamp, access.pointer.signatures, were_reads=True).all():
        headline = f"{t.place} has the copy engine fill {name}, and it may overtake the load at {site.place}."
        cause = "A thread can go on before its load has returned. Put a fence.proxy.async just before the copy."
        error = t.error("race", headline, cause, who, site.place, note, note=" starts the copy")
        return _between(error, t, who, stamp, name, verb, their_verb)

    if block != who[0] + t.batch.first_block:
        other = _OTHER_BLOCK
    elif agent // WARP == who[1] // WARP and launch.warps > 1 and site.op is not t.op:
        other = _OTHER_LANE
    else:
        other = _OTHER_THREAD
    cause = _usual_cause(access, site, int(stamp), other, verb, their_verb)
    dynamic = [f"`{region.name}`" for region in launch.program.layout.shared if region.is_dynamic]
    if access.region.is_dynamic and len(dynamic) > 1:
        cause = (
            f"{' and '.join(dynamic)} overlap: every `extern __shared__` array starts at the same address. Declare "
            f"one, and point the others into it. If they are meant to overlap: {cause}"
        )
    headline = f"{t.place} {verb} {name}, which {other} {their_verb} at {site.place}, and nothing orders the two."
    error = t.error("race", headline, cause, who, site.place, note, note=f" {verb} it")
    return _between(error, t, who, stamp, name, verb, their_verb)


def _usual_cause(access: Footprint, site: Site, stamp: int, other: str, verb: str, their_verb: str) -> str:
    """Of a race with the `other` party's access at `site`. The more particular causes come first."""
    t = access.t
    if other == _OTHER_BLOCK and (stamp & BLOCK_SCOPED or "cta" in t.op.modifiers):
        return "An atomic whose name ends in `_block` is atomic only within its block: use the one without."
    if other != _OTHER_BLOCK and site.op.opcode.startswith("cp.async") and their_verb == "wrote":
        return "A thread waits only for its own copies, so a __syncthreads() must come after that wait."
    if site.op is t.op and verb == "writes" and their_verb == "wrote" and not stamp & STRONG:
        return "Usually the index does not depend on the thread and block as it should, or a sum needs atomicAdd."
    if other == _OTHER_BLOCK:
        return (
            "Blocks run in any order: usually two compute the same index, a sum needs atomicAdd, or one needs a "
            "result from another, which takes a second launch, or a __threadfence() and an atomic."
        )
    if other == _OTHER_THREAD and site.place == t.place:
        if their_verb == "read":
            return "Usually a sum needs atomicAdd, or an update in place needs a barrier between its read and write."
        if access.region.space == "global":
            return "Usually threads add to one element, which needs atomicAdd, or a __syncthreads() is missing."
    cause = "Usually a __syncthreads() is missing between the two."
    if other == _OTHER_LANE or t.launch.warps == 1:
        cause += " Even the lanes of one warp need __syncwarp()."
    if other == _OTHER_THREAD and their_verb == "read":
        cause += " A loop that refills an array needs one after the reads as well as before them."
    return cause
