"""`check`: any kernel against any PyTorch function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fusedlab.errors import KernelError, Kind
from fusedlab.runtime import context
from fusedlab.workbook import compare, verdict
from fusedlab.workbook.cases import Case
from fusedlab.workbook.poison import Poisoning
from fusedlab.workbook.verdict import Verdict

_MOST_FOR_DEBUG = 50_000  # input elements; the unoptimised build runs about eight times longer


@dataclass(frozen=True)
class Slip:
    """A usual mistake, with the hint for it, and one way to recognise it."""

    hint: str
    _: KW_ONLY
    like: Callable[..., Any] | None = None  # computes its result, as the reference would
    kind: Kind | None = None  # the fault that it causes
    when: Callable[[compare.Mismatch], bool] | None = None  # tells it by where the result is wrong


def check(
    launch: Callable[..., Any],
    reference: Callable[..., Any],
    cases: Iterable[Any],
    *,
    tolerance: float = 1e-4,
    absolute_tolerance: float = 0,
    slips: Sequence[Slip] = (),
    device: str = "cpu",
) -> Verdict:
    """Calls `launch` and `reference` on each case, smallest first, and stops at the first that fails.

    A case is a dict of keywords or a tuple of arguments, in which `Random(*shape)` stands for a tensor. `launch` gets
    float32 copies, makes its outputs with `torch.empty`, and returns them: a tensor, a tuple or a dict. `reference`
    gets float64 copies. The kernels run on the simulator, unless `device` is "cuda".
    """
    if isinstance(cases, dict) or hasattr(cases, "shape"):
        raise TypeError("cases must be a list, with a dict or a tuple of arguments for each case")
    ordered = sorted(map(Case.of, cases), key=lambda case: case.size)
    if not ordered:
        raise ValueError("check needs at least one case")
    trial = Trial(launch, reference, compare.Tolerance(tolerance, absolute_tolerance), slips, device)

    with context.record() as log:
        if (failure := _unoptimised(trial, ordered)) is not None:
            return failure
        for case in ordered:
            if (failure := trial.failure(case)) is not None:
                return failure
    matched = "The one case matches" if len(ordered) == 1 else f"All {len(ordered)} cases match"
    warning = "" if log.launches else " But no fusedlab kernel was launched, so only PyTorch may have been checked."
    return Verdict("passed", "passed", advice=f"{matched} the float64 reference.{warning}")


@dataclass(frozen=True)
class Trial:
    launch: Callable[..., Any]
    reference: Callable[..., Any]
    tolerance: compare.Tolerance
    slips: Sequence[Slip] = ()
    device: str = "cpu"

    def failure(self, case: Case) -> Verdict | None:
        inputs = case.drawn(self.device).copied(self.device)
        given = inputs.copied(self.device)
        try:
            with context.simulate(context.simulator_target()), Poisoning():
                got = compare.named(given.call(self.launch), "the launch")
        except KernelError as error:
            hint = next((slip.hint for slip in self.slips if slip.kind == error.kind), "")
            return verdict.of_error(error, str(case), hint)
        except NotImplementedError as error:
            if not verdict.is_not_done(error):
                raise
            return verdict.of_blank(error)

        if changed := inputs.changed_in(given):
            advice = "Other code may still need it. If it is meant to change, launch on a clone and return that."
            return Verdict("wrong", f"the kernel changed its input {changed}", str(case), advice=advice)
        found = self._difference(got, self.reference, inputs)
        if found is None:
            return None
        if isinstance(found, str):
            return Verdict("wrong", "wrong shape", str(case), found)
        fitting = (slip.hint for slip in self.slips if self._explains(slip, found, got, inputs))
        advice = next(fitting, None) or found.likely_cause() or ""
        return Verdict("wrong", "wrong result", str(case), str(found), advice, mismatch=found)

    def _explains(self, slip: Slip, found: compare.Mismatch, got: compare.Outputs, inputs: Case) -> bool:
        """Only the output that is reported must fit, since another may hold a second mistake."""
        if slip.like is None:
            return slip.when is not None and slip.when(found)
        slipped = compare.paired(got, compare.named(inputs.in_float64().call(slip.like), "the slip"))
        return (
            compare.difference({found.name: got[found.name]}, {found.name: slipped[found.name]}, self.tolerance) is None
        )

    def _difference(
        self, got: compare.Outputs, reference: Callable[..., Any], inputs: Case
    ) -> compare.Mismatch | str | None:
        expected = compare.named(inputs.in_float64().call(reference), "the reference")
        return compare.difference(got, expected, self.tolerance)


def _unoptimised(trial: Trial, ordered: Sequence[Case]) -> Verdict | None:
    """The optimiser deletes some faults, such as a stray load whose value is not used. The `-G` build keeps them."""
    if trial.device != "cpu" or ordered[0].size > _MOST_FOR_DEBUG:
        return None
    with context.instrument(debug=True):
        failure = trial.failure(ordered[0])
    only_this_build = failure is not None and failure.error is not None and failure.error.kind == "unsupported"
    return None if only_this_build else failure
