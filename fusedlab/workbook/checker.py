"""`check`: any kernel against any PyTorch function."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from fusedlab import sim
from fusedlab.errors import KernelError, Kind
from fusedlab.runtime import context
from fusedlab.workbook import compare, verdict
from fusedlab.workbook.cases import Case
from fusedlab.workbook.poison import Poisoning
from fusedlab.workbook.reference import Reference
from fusedlab.workbook.technique import Countable, Technique
from fusedlab.workbook.verdict import Verdict

# The unoptimised build runs about eight times longer.
_MAX_ELEMENTS_FOR_DEBUG = 50_000  # of the first case's inputs
_INSTRUCTIONS_FOR_DEBUG = 6_000  # the budget for later cases, counted in their optimised runs

# By a case's identity, seed and zeros. Each holds on to its case, so that no other takes that identity.
References = dict[tuple[int, int, float], tuple[Case, Reference]]


@dataclass(frozen=True)
class Slip:
    """A usual mistake, with the hint for it, and one way to recognise it."""

    hint: str
    _: KW_ONLY
    like: Callable[..., Any] | None = None  # a reference that makes the same mistake
    kind: Kind | None = None  # the fault that it causes
    when: Callable[[compare.Mismatch], bool] | None = None  # recognises it by which elements are wrong


def check(
    launch: Callable[..., Any],
    reference: Callable[..., Any],
    cases: Iterable[Any],
    *,
    tolerance: float = compare.DEFAULT_TOLERANCE,
    absolute_tolerance: float = 0,
    slips: Sequence[Slip] = (),
    technique: Technique | None = None,
    device: str = "cpu",
) -> Verdict:
    """Calls `launch` and `reference` on each case, smallest first, and stops at the first that fails.

    A case is a dict of keywords or a tuple of arguments, in which `Random(*shape)` stands for a tensor. `launch` gets
    float32 copies, makes its outputs with `torch.empty`, and returns them: a tensor, a tuple or a dict. `reference`
    gets float64 copies. The kernels run on the simulator, unless `device` is "cuda". A `technique` is judged once the
    results are right, and always on the simulator.
    """
    if isinstance(cases, dict) or hasattr(cases, "shape"):
        raise TypeError("cases must be a list, with a dict or a tuple of arguments for each case")
    ordered = smallest_first(cases)
    if not ordered:
        raise ValueError("check needs at least one case")
    if technique and isinstance(technique.against, str):
        raise TypeError("in check, a technique's `against` is another launch, and not a file")
    checker = Checker(launch, reference, compare.Tolerance(tolerance, absolute_tolerance), slips, device)
    failure = checker.first_failure(ordered)
    if failure is None and technique:
        arch, against = context.simulator_target(), technique.against
        failure = technique.failure(
            Countable(launch, arch),
            replace(checker, device="cpu").judge,
            lambda: technique.measure(Countable(against, arch)) if callable(against) else 1,
        )
        if failure is not None and failure.measured:  # no `%%cuda` is there to show the counts
            failure = replace(failure, evidence=failure.measured)
    return checker.passed() if failure is None else failure


def every_block() -> AbstractContextManager[None]:
    """Inside this, a launch runs whole even in a `Sampled` case: for a kernel that prepares another's input."""
    return context.instrument(trace=context.instruments.get().trace)


def smallest_first(cases: Iterable[Any]) -> list[Case]:
    return sorted(map(Case.of, cases), key=lambda case: case.size)


@dataclass
class Attempt:
    """One call of the launch."""

    failure: Verdict | None = None
    outputs: compare.Outputs = field(default_factory=dict)
    runs: list[sim.Run] = field(default_factory=list)


@dataclass
class Checker:
    """Runs cases optimised and with `-G`, under several thread schedules, and counts what it has covered."""

    launch: Callable[..., Any]
    reference: Callable[..., Any]
    tolerance: compare.Tolerance
    slips: Sequence[Slip] = ()
    device: str = "cpu"
    references: References | None = None  # those of earlier checks on the same cases, to which this one adds
    _cases: int = 0
    _launched: bool = False
    _debug_budget: int = _INSTRUCTIONS_FOR_DEBUG
    _debug_skip_reason: str = ""
    _seconds: float = math.inf
    _left_out: Sequence[Case] = ()

    def first_failure(self, cases: Sequence[Case], seconds: float = math.inf) -> Verdict | None:
        """A launch that takes over `seconds` to simulate is given up, and so are the cases after it."""
        self._seconds = seconds
        for done, case in enumerate(cases):
            try:
                if (failure := self._failure(case)) is not None:
                    return failure
            except sim.OverBudget:
                self._left_out = cases[done:]
                break
            self._cases += 1
        return None

    def passed(self, coverage: str = "") -> Verdict:
        matched = "The one case matches" if self._cases == 1 else f"All {self._cases} cases match"
        if self._left_out:
            coverage = f"But it does too much work to simulate the larger cases, from {self._left_out[0]} on."
        sentences = [f"{matched} the float64 reference.", coverage]
        if not self._launched:
            sentences.append("But no fusedlab kernel was launched, so only PyTorch may have been checked.")
        elif self._debug_skip_reason:
            sentences.append(f"The unoptimised build, which shows more faults, did not run: {self._debug_skip_reason}")
        return Verdict("passed", "passed", advice=" ".join(filter(None, sentences)))

    def judge(self, case: Case, got: compare.Outputs, reference: Reference | None = None) -> Verdict | None:
        """The verdict on the outputs of `case`, if they are wrong."""
        reference = reference or Reference(self.reference, case.drawn())
        found = reference.difference(got, self.tolerance, only_written=case.sampled and self.device == "cpu")
        if found is None:
            return None
        if isinstance(found, str):
            return Verdict("wrong", "wrong shape", str(case), found)
        fitting = (slip.hint for slip in self.slips if self._explains(slip, found, got, reference.inputs.copied()))
        advice = next(fitting, None) or found.likely_cause() or ""
        return Verdict("wrong", "wrong result", str(case), str(found), advice, mismatch=found)

    def _reference_for(self, case: Case) -> Reference:
        kept = {} if self.references is None or self.device != "cpu" else self.references
        if (key := (id(case.arguments), case.seed, case.zeros)) not in kept:
            kept[key] = case, Reference(self.reference, case.drawn(self.device).copied(self.device))
        return kept[key][1]

    def _failure(self, case: Case) -> Verdict | None:
        reference = self._reference_for(case)
        if self.device != "cpu":
            return self._attempt(case, reference).failure
        if case.sampled:
            return self._attempt(case, reference, schedule=sim.LAST_BLOCKS).failure

        if not self._cases and case.size > _MAX_ELEMENTS_FOR_DEBUG:
            self._debug_skip_reason = f"it needs a case of at most {_MAX_ELEMENTS_FOR_DEBUG:,} elements."
        if not self._cases and (failure := self._unoptimised(case, reference)) is not None:
            return failure
        first = self._attempt(case, reference)
        if (failure := self._in_other_orders(case, reference, first)) is not None:
            return failure
        instructions = sum(run.counters.instructions for run in first.runs)
        if self._cases and 0 < instructions <= self._debug_budget:
            self._debug_budget -= instructions
            return self._unoptimised(case, reference)
        return None

    def _unoptimised(self, case: Case, reference: Reference) -> Verdict | None:
        """The optimiser deletes some faults, such as a stray load whose value is not used. `-G` keeps them."""
        if self._debug_skip_reason:
            return None
        attempt = self._attempt(case, reference, debug=True)
        if attempt.failure is not None and (error := attempt.failure.error) and error.kind == "unsupported":
            self._debug_skip_reason = error.message.partition("\n")[0]
            return None
        return None if attempt.failure is None else self._in_other_orders(case, reference, attempt, debug=True)

    def _in_other_orders(self, case: Case, reference: Reference, first: Attempt, debug: bool = False) -> Verdict | None:
        """The failure in any order of the threads, the first included. It says so if the order is to blame."""
        if not any(run.order_matters for run in first.runs):
            return first.failure
        for schedule in sim.SCHEDULES[1:]:
            other = self._attempt(case, reference, debug, schedule)
            failure = other.failure if first.failure is None else first.failure
            if failure is None or self._fail_alike(first, other):
                continue
            advice = (
                f"The result changes when {schedule.description}. A GPU may run blocks, warps and atomics in any "
                "order. `__syncthreads()` waits only for its own block, and an atomic returns whatever came before it."
            )
            return replace(failure, summary="the result depends on the order in which threads run", advice=advice)
        return first.failure

    def _fail_alike(self, one: Attempt, other: Attempt) -> bool:
        if one.failure is None or other.failure is None:
            return False
        return not other.outputs or compare.difference(other.outputs, one.outputs, self.tolerance) is None

    def _attempt(
        self, case: Case, reference: Reference, debug: bool = False, schedule: sim.Schedule = sim.SCHEDULES[0]
    ) -> Attempt:
        given = reference.inputs.copied(self.device)
        try:
            with (
                context.simulate(context.simulator_target()),
                context.instrument(debug=debug, schedule=replace(schedule, seconds=self._seconds)),
                context.record() as log,
                Poisoning(),
            ):
                got = compare.named(given.call(self.launch), "the launch")
        except KernelError as error:
            hint = next((slip.hint for slip in self.slips if slip.kind == error.kind), "")
            return Attempt(verdict.of_error(error, str(case), hint))
        except NotImplementedError as error:
            if not verdict.is_not_done(error):
                raise
            return Attempt(verdict.of_blank(error))

        self._launched |= bool(log.launches)
        if changed := reference.inputs.changed_in(given):
            advice = "Other code may still need it. If it is meant to change, launch on a clone and return that."
            return Attempt(Verdict("wrong", f"the kernel changed its input {changed}", str(case), advice=advice))
        if (wrong := self.judge(case, got, reference)) is not None and self.device == "cpu":
            call = verdict.Call(self.launch, reference.inputs.copied(), context.simulator_target(), schedule)
            wrong = replace(wrong, call=call)
        return Attempt(wrong, got, [each.run for each in log.launches if each.run])

    def _explains(self, slip: Slip, found: compare.Mismatch, got: compare.Outputs, inputs: Case) -> bool:
        """Only the output that is reported must fit, since another may hold a second mistake."""
        if slip.like is None:
            return slip.when is not None and slip.when(found)
        slipped = compare.paired(got, compare.named(inputs.for_reference().call(slip.like), "the slip"))
        return compare.difference({found.name: found.got}, {found.name: slipped[found.name]}, self.tolerance) is None
