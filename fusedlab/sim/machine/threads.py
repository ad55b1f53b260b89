"""The threads that are running an instruction: what every step is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from fusedlab.errors import KernelError, Kind
from fusedlab.sim.machine.decode import Op
from fusedlab.sim.machine.frames import Frame, Site
from fusedlab.sim.masks import Array, Mask, Masks
from fusedlab.sim.memory.happens_before import HappensBefore
from fusedlab.sim.memory.space import AddressSpace
from fusedlab.sim.ptx.sources import Place, Sources

if TYPE_CHECKING:
    from fusedlab.sim.machine.batch import Batch, Launch
    from fusedlab.sim.machine.recorder import Observer
    from fusedlab.sim.machine.scheduler import Scheduler

Unit = TypeVar("Unit")


class Threads:
    """The active threads of a batch, with direct access to the parts of the machine that instructions use."""

    op: Op

    def __init__(self, batch: Batch, frame: Frame, mask: Mask, keep: int) -> None:
        self.batch = batch
        self.launch: Launch = batch.launch
        self.masks: Masks = batch.masks
        self.scheduler: Scheduler = batch.scheduler
        self.happens_before: HappensBefore = batch.happens_before
        self.recorder: Observer | None = batch.launch.recorder
        self.frame = frame
        self.registers = frame.registers
        self.taints = frame.taints
        self.mask = mask
        self.keep = keep  # the registers that threads elsewhere still need, as a bit for each slot

    @property
    def site(self) -> Site:
        return self.frame.sites.get(self.op) or self.frame.site(self.op)

    @property
    def place(self) -> Place:
        return self.site.place

    @property
    def memory(self) -> AddressSpace:
        return self.launch.memory

    @property
    def sources(self) -> Sources:
        return self.launch.program.sources

    @property
    def is_debug_build(self) -> bool:
        return self.launch.program.module.is_debug

    def only(self, bits: int) -> Threads:
        """Some of these threads, at the same instruction."""
        some = Threads(self.batch, self.frame, self.masks[bits], keep=-1)
        some.op = self.op
        return some

    def unit(self, make: Callable[[], Unit]) -> Unit:
        """The batch's state for some piece of hardware, such as the mbarriers, made when it is first needed."""
        units = self.batch.units
        if make not in units:
            units[make] = make()
        return cast(Unit, units[make])

    def converge(self) -> None:
        """The active lanes of each warp ran this instruction together, so their earlier loads are complete."""
        self.happens_before.converge_lanes(self.mask, self.batch.alive)

    def ask_debug_build(self, block: int, kind: Kind) -> None:
        """Raises the error that a block of this batch has in the -G build, if it is of this kind."""
        self.launch.ask_debug_build(self.batch.first_block + block, kind)

    def count(self, counter: str, amount: int) -> None:
        self.site.counts[counter] += amount

    def whereabouts(self) -> str:
        """One line on where the first of these threads is."""
        block, thread = self.mask.first() or (0, 0)
        who = self.launch.describe(self.batch.first_block + block, thread)
        where = "".join(f", at {self.place}: {text}" for _, text in self.sources.quote(self.place)[:1])
        return f"The kernel was in {who}{where}"

    def check(self, wrong: Array, kind: Kind, what: str, cause: str) -> None:
        """Raises if `wrong` holds for an active thread. `what` follows the line's name, as in "divides by zero"."""
        if wrong.any() and (who := self.mask.first(wrong)):
            error = self.error(kind, f"{self.place} {what}.", cause, who)
            if kind != "division-by-zero":
                raise error
            self.launch.faults.add(error)

    def error(
        self,
        kind: Kind,
        headline: str,
        cause: str,
        who: tuple[int, int] | None = None,
        other: Place | None = None,
        other_note: str = "",
        at: Place | None = None,
        note: str = "",
    ) -> KernelError:
        """A diagnosis: what happened, the source lines with who ran them, and the usual cause.

        `who` is a (block, thread) of this batch, by default the first active one. `at` is by default this line.
        """
        launch, sources = self.launch, self.sources
        block, thread = who or self.mask.first() or (0, 0)
        block += self.batch.first_block
        at = at or self.place
        notes = [(at, launch.describe(block, thread) + note)]
        if other is not None and (other != at or other_note):
            notes = sorted([(other, other_note), *notes], key=lambda pair: (*pair[0].calls[::-1], pair[0].line or 0))
        quoted = []
        for place, remark in notes:
            quoted.append((sources.quote(place), remark))
            quoted += [(sources.quote(Place(line)), "called from here") for line in place.calls]
        width = max((len(label) for lines, _ in quoted for label, _ in lines), default=0)
        listing = []
        for lines, remark in quoted:
            listing += [f"  {label:>{width}} | {text}" for label, text in lines]
            listing += [f"  {'':>{width}} | ^ {remark}"] if remark else []
        message = "\n\n".join([headline, "\n".join(listing), cause])
        other_line = other.line if other else None
        error = KernelError(kind, message, at.line, other_line, *launch.coordinates(block, thread))
        if self.recorder:
            self.recorder.fault(self, error)
        return error
