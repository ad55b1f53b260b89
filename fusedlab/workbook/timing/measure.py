"""The measurements themselves, which run in the worker process."""

import contextlib
import functools
import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from fusedlab.bench.results import COMPILED
from fusedlab.bench.timing import median_microseconds
from fusedlab.runtime import context, gpu
from fusedlab.workbook import compare
from fusedlab.workbook.cases import Case
from fusedlab.workbook.courses import Course
from fusedlab.workbook.declaration import Exercise, Kernels
from fusedlab.workbook.poison import Poisoning
from fusedlab.workbook.reference import Reference
from fusedlab.workbook.timing.ladder import Ladder, Role, Rung, calling
from fusedlab.workbook.timing.results import Ceilings, Row

DEVICE = "cuda"

_SECONDS_PER_RUNG = 0.25
_REPEATS = range(3, 21)


def exercises_on(course: Course, ladder: Ladder) -> list[Exercise]:
    """Each has this ladder as its own."""
    found = (each for each in course.exercises if each.ladder is ladder or each.name in ladder.exercises)
    return [each if each.ladder is ladder else _moved(each, ladder) for each in found]


@functools.cache  # profiles are cached by the exercise's identity
def _moved(asked: Exercise, ladder: Ladder) -> Exercise:
    return replace(asked, ladder=ladder)


def rungs_of(course: Course, ladder: Ladder) -> list[Rung]:
    """The exercises' solutions and the rungs that the ladder declares, in the course's order, then `torch.compile`."""
    solutions = (_solutions_rung(each) for each in exercises_on(course, ladder))
    declared = sorted([*ladder.rungs, *solutions], key=lambda rung: (rung.lesson, rung.after_exercises))
    return [*declared, *_compiled_rungs(ladder)]


def shipped_rung(course: Course, ladder_name: str, label: str) -> Row:
    ladder = course.ladder(ladder_name)
    return _time(next(rung for rung in rungs_of(course, ladder) if rung.label == label), *_problem(ladder))


def learners_rung(course: Course, name: str, source: str, ladder_name: str) -> Row:
    asked = course.exercise(name)
    return _time(_rung(asked, source, learners_label(asked), "yours"), *_problem(course.ladder(ladder_name)))


def learners_label(asked: Exercise) -> str:
    return f"yours: {asked.rung}"


def own_kernel(pickled: bytes, tolerance: float) -> list[Row]:
    """A user's launch, and their reference in float32 as its peer."""
    launch, reference, case = pickle.loads(pickled)
    expected = _reference(case, reference)
    rungs = [Rung("yours", calling(launch), "yours"), Rung("PyTorch, FP32", calling(reference))]
    return [_time(rung, expected, tolerance) for rung in rungs]


def ceilings() -> Ceilings:
    """The most that PyTorch gets from this card, in a large copy and a large matrix product."""
    source = torch.randn(2**27, device=DEVICE)
    target = torch.empty_like(source)
    copy = 2 * source.nbytes / _microseconds(lambda: target.copy_(source)) * 1e6
    size = 8192
    left, right = source.view(2, size, size)

    def product(tf32: bool) -> float:
        _allow_tf32(tf32)
        return 2 * size**3 / _microseconds(lambda: left @ right.T) * 1e6

    return Ceilings(copy, product(False), None if lacks("sm_80") else product(True))


def lacks(arch: str) -> str | None:
    """Why this card cannot run a kernel written for `arch`."""
    card = gpu.card(0)
    if arch == "sm_90a" and card.arch != arch:
        return "it needs a Hopper card (compute capability 9.0), and this one has {}.{}".format(*card.capability)
    if arch in ("sm_80", "sm_86") and card.capability < (8, 0):
        return "it needs compute capability 8.0, and this card has {}.{}".format(*card.capability)
    return None


def cannot_compile(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"it does not work here: {first_line or type(error).__name__}"


def _solutions_rung(asked: Exercise) -> Rung:
    rung = _rung(asked, "" if asked.withheld else asked.solution, asked.rung, "step")
    return replace(rung, withheld=asked.withheld)


def _rung(asked: Exercise, source: str, label: str, role: Role) -> Rung:
    launch, kernels = asked.ladder_launch or asked.launch, Kernels(source)
    return Rung(label, calling(functools.partial(launch, kernels)), role, arch=asked.arch, lesson=asked.lesson)


def _compiled_rungs(ladder: Ladder) -> list[Rung]:
    """The reference under `torch.compile`, in each precision that an eager peer runs in."""
    precisions = sorted({rung.tf32 for rung in ladder.rungs if rung.role == "peer"}) or [False]
    names = {False: f"{COMPILED}, FP32", True: f"{COMPILED}, TF32"} if len(precisions) > 1 else {}
    prepare = functools.partial(_prepare_compiled, ladder.reference)
    return [Rung(names.get(tf32, COMPILED), prepare, tf32=tf32, compiled=True) for tf32 in precisions]


def _prepare_compiled(function: Callable[..., Any], /, **case: Any) -> Callable[[], Any]:
    torch.compiler.reset()  # ladders share references, and past a few shapes of one it would silently run eagerly
    call = functools.partial(torch.compile(function, dynamic=False), **case)
    call()  # which is when it compiles
    return call


@functools.lru_cache(maxsize=1)
def _problem(ladder: Ladder) -> tuple[Reference, float]:
    return _reference(Case.of(ladder.case), ladder.reference), ladder.tolerance


def _reference(case: Case, function: Callable[..., Any]) -> Reference:
    return Reference(function, case.drawn(DEVICE).copied(DEVICE))


@torch.no_grad()
def _time(rung: Rung, expected: Reference, tolerance: float) -> Row:
    if reason := lacks("sm_80" if rung.tf32 and rung.arch == "sm_75" else rung.arch):
        return Row(rung.label, rung.role, note=reason)
    _allow_tf32(rung.tf32)
    torch.backends.cudnn.benchmark = True
    try:
        call = expected.inputs.copied(DEVICE).call(rung.prepare)
    except Exception as error:  # it needs Triton and a C compiler, which many machines lack
        if not rung.compiled:
            raise
        return Row(rung.label, rung.role, note=cannot_compile(error))
    # `torch.compile` would trace the poisoning, and compile again.
    with context.record() as log, contextlib.nullcontext() if rung.compiled else Poisoning():
        got = compare.named(call(), rung.label)
    if log.fallbacks:
        return Row(rung.label, rung.role, note=f"it fell back to PyTorch ({log.fallbacks[0].reason})")
    torch.backends.cudnn.benchmark = False  # tuning the reference would take longer than its few calls
    with torch.enable_grad():
        found = expected.difference(got, compare.Tolerance(tolerance))
    torch.backends.cudnn.benchmark = True
    if found is not None:
        return Row(rung.label, rung.role, note=f"not timed, as it is wrong at full size. {found}", failed=True)
    return Row(rung.label, rung.role, _microseconds(call))


def _allow_tf32(allowed: bool) -> None:
    # The old switches, which set the new ones too: parts of `torch.compile` still read them, and raise after the new.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def _microseconds(call: Callable[[], Any]) -> float:
    """The median of 20 calls, or of fewer for a kernel so slow that 20 would hold up the lesson."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    affordable = int(_SECONDS_PER_RUNG / (time.perf_counter() - start))
    return median_microseconds({"call": call}, repeats=min(max(affordable, _REPEATS[0]), _REPEATS[-1]))["call"]
