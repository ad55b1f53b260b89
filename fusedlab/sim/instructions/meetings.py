"""How the lanes of a warp wait for each other, at __syncwarp() and at every instruction that they run together."""

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.batch import Batch
from fusedlab.sim.decode import Gate, Op, Reader, Step, instruction
from fusedlab.sim.masks import WARP, Array
from fusedlab.sim.threads import Threads

ALL_LANES = 0xFFFFFFFF
WHOLE_WARP = np.full((1, 1), ALL_LANES, np.uint32)


def lane_numbers(t: Threads) -> Array:
    return t.batch.special("%laneid", np.dtype(np.int32))


def warp_words(t: Threads, bits: int) -> Array:
    """For each thread, which lanes of its warp are in a set."""
    return t.batch.masks[bits].words.repeat(WARP, axis=1)


class Meeting:
    """Waits for the lanes that a mask names, unless they have returned. With no mask it needs all 32, come what may."""

    def __init__(self, what: str, members: Reader | None = None) -> None:
        self._what = what
        self._has_mask = members is not None
        self.named: Reader = members or (lambda t: WHOLE_WARP)

    def gate(self) -> Gate:
        return Gate(self.passing, self._stuck, self._skipped)

    def passing(self, t: Threads) -> int:
        return self.complete(t, awaited=t.batch.alive & ~t.mask.bits)

    def complete(self, t: Threads, awaited: int) -> int:
        """The threads whose mask names none of those that are awaited."""
        batch, lanes = t.batch, self.named(t)
        if lanes.size > 1 or lanes.item() != ALL_LANES:
            left_out = lanes >> lane_numbers(t).view(np.uint32) & 1 == 0
            cause = "Each lane must name itself in the mask. 0xffffffff names them all."
            t.check(left_out, "barrier", "runs in a lane that its mask leaves out", cause)
        elif t.mask.has_whole_warps:
            return t.mask.bits
        bits = t.mask.bits & batch.masks.bits(lanes & warp_words(t, awaited) == 0)
        if bits and not self._has_mask:
            self._skipped(t.only(bits), batch.masks.everyone & ~bits)
        elif bits and not batch.launch.program.sources.may_return_early:
            self._skipped(t.only(bits), batch.launched & ~batch.alive)
        return bits

    def _explain(self, t: Threads, others: int) -> KernelError | None:
        absent = self.named(t) & warp_words(t, others)
        who = t.mask.first(absent != 0)
        if who is None:
            return None
        word = int(np.broadcast_to(absent, t.mask.shape)[who])
        first_absent = who[1] // WARP * WARP + (word & -word).bit_length() - 1
        needs = "it needs"
        cause = "All 32 lanes must run it together: a branch around it may depend on the warp, but not on the lane."
        if self._has_mask:
            needs = "its mask names"
            cause = "Usually it stands in a branch that depends on the thread: move it out, and give idle lanes a zero."
        headline = f"the {self._what} at {t.place} is never reached by {word.bit_count()} of the lanes that {needs}."
        return t.error("barrier", headline, cause, (who[0], first_absent), note=" never arrives")

    def _skipped(self, t: Threads, others: int) -> None:
        if others and (error := self._explain(t, others)):
            raise error

    def _stuck(self, t: Threads) -> KernelError:
        error = self._explain(t, t.batch.alive & ~t.mask.bits)
        assert error is not None
        return error


class MetElsewhere:
    """The threads that still wait at a __syncwarp() although their partners have met them, from another one."""

    def __init__(self, batch: Batch) -> None:
        self.bits = 0


class WarpSync(Meeting):
    """Unlike __syncthreads(), a __syncwarp() in one branch may meet a __syncwarp() in the other."""

    def passing(self, t: Threads) -> int:
        batch, met = t.batch, t.batch.unit(MetElsewhere)
        freed = met.bits & t.mask.bits
        met.bits ^= freed
        if freed == t.mask.bits:
            return freed
        waiters = () if t.mask.has_whole_warps and not freed else batch.scheduler.waiters()
        partners = sum(waiter.mask.bits for waiter in waiters if waiter.op.name == t.op.name) & ~met.bits
        arrivals = t.only(t.mask.bits ^ freed)
        passing = self.complete(arrivals, awaited=batch.alive & ~arrivals.mask.bits & ~partners)
        if passing and partners:
            named = np.broadcast_to(np.where(batch.masks[passing].active, self.named(t), 0), t.mask.shape)
            words = np.bitwise_or.reduce(named.reshape(len(named), -1, WARP), axis=2)
            met.bits |= partners & batch.masks.bits_of_words(words)
        return passing | freed


@instruction("bar.warp.sync", waits=True)
def sync_warp(op: Op) -> Step:
    op.gate = WarpSync("__syncwarp()", op.read(0, "u32")).gate()
    return lambda t: t.batch.clocks.sync_lanes(t.mask)
