"""How an exercise is declared, and how an answer to it is run and checked."""

import contextlib
import functools
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusedlab.errors import KernelError
from fusedlab.runtime import compiler, context
from fusedlab.runtime.kernel import ExactKernel, Kernel
from fusedlab.runtime.source import Source
from fusedlab.workbook import cells, checker, compare, compile_hints, directives, from_scratch, verdict
from fusedlab.workbook.cases import Case
from fusedlab.workbook.medals import Medals, Standing
from fusedlab.workbook.poison import still_poisoned
from fusedlab.workbook.ranges import Range
from fusedlab.workbook.technique import Countable, Technique
from fusedlab.workbook.timing.ladder import Ladder
from fusedlab.workbook.verdict import Verdict

if TYPE_CHECKING:
    from fusedlab.workbook.report import Profile

_SMALL_CASE = 1_000  # input elements
_SECONDS_PER_LAUNCH = 1.5  # on a large case, by the simulator's estimate: several times any solution's

# Of the exercise that was checked last, since a learner tries it again, and a grader takes it for the whole class.
_references: dict["Exercise", checker.References] = {}


class Kernels:
    """The `__global__` functions of one source, as `kernels.relu` or `kernels["tile<64>"]`, and its launchers.

    An `exact` source is compiled as it is written, so it can hold no launcher.
    """

    def __init__(self, source: str, exact: bool = False) -> None:
        kind = Kernel if "<<<" in source and not exact else ExactKernel
        self._named = functools.cache(functools.partial(kind, source))
        self._compiles: dict[str, bool] = {}

    def __getitem__(self, name: str) -> Kernel:
        return self._named(name)

    def compiles(self, name: str) -> bool:
        if name not in self._compiles:
            self._compiles[name] = self._builds(name, debug=True) or self._builds(name, debug=False)
        return self._compiles[name]

    def _builds(self, name: str, debug: bool) -> bool:
        """A check needs the debug build anyway, and never the other's PTX alone."""
        with contextlib.suppress(KernelError):
            return bool(self[name]._build(compiler.virtual(context.simulator_target()), debug))
        return False

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Exercise:
    name: str  # learners' notebooks hold it, so it never changes
    title: str
    file: str  # the solution, in `folder`. The name of its own folder begins with its lesson's number
    folder: Path | None = None  # the course fills in its kernels' folder
    launch: Callable[..., Any]  # (kernels, **case) -> outputs
    launcher: str = ""  # the C++ function that `launch` calls, where the learner writes it and all its kernels
    reference: Callable[..., Any]  # (**case) -> outputs
    cases: Sequence[Mapping[str, Any]]  # small ones, on which each slip gives a wrong result
    range: Range | None = None  # the inputs that its text promises. Its cases run after those above
    hints: Sequence[str]
    slips: Sequence[checker.Slip] = ()
    techniques: Sequence[Technique] = ()
    medals: Medals | None = None
    tolerance: float = compare.DEFAULT_TOLERANCE
    absolute_tolerance: float = 0
    arch: str = "sm_75"  # the oldest architecture that has the instructions it needs
    ladder: Ladder | None = None
    rung: str = ""  # its label on the ladder, the table of times at full size
    ladder_launch: Callable[..., Any] | None = None  # where `launch` does not take the ladder's case
    withheld: bool = False  # in a handout that holds no solutions: `file` is then only the skeleton
    figures: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # there, `measures` by compiler

    def __repr__(self) -> str:
        return f"<Exercise {self.name}, of lesson {self.lesson}>"

    @property
    def lesson(self) -> str:
        return Path(self.file).parent.name.partition("_")[0]

    def read(self, file: str) -> str:
        if self.folder is None:
            raise LookupError(f"{self.name} is in no course, so {file} cannot be found")
        return (self.folder / file).read_text(encoding="utf-8-sig")

    @property
    def solution(self) -> str:
        if self.withheld:
            raise LookupError(f"This handout does not hold the solution of {self.name}.")
        return self.read(self.file)

    @property
    def skeleton(self) -> str:
        return cells.blank(self.read(self.file))

    @property
    def simulated_arch(self) -> str:
        return max(self.arch, context.DEFAULT_ARCH)

    @property
    def measures(self) -> dict[str, Callable[[], float]]:
        """How to find each number that a check takes from the solution or from another reference kernel."""

        def counted(technique: Technique) -> float:
            return technique.measure(Answer(self, self.read(str(technique.against or self.file))))

        counts = {f"technique {index}": functools.partial(counted, each) for index, each in enumerate(self.techniques)}
        return {**counts, **(self.medals.measures(lambda: Answer(self, self.solution)) if self.medals else {})}

    def figure(self, key: str) -> float:
        """One of `measures`, under the compiler in use."""
        if not self.figures:
            return _figure(self, key, compiler.name())
        if key not in self.figures[compiler.name()]:
            raise LookupError(f"{self.name} cannot be judged with {compiler.name()}, which its solution does not suit.")
        return self.figures[compiler.name()][key]

    def warnings(self, source: str) -> str:
        """The compiler's log on an answer's kernels. It is empty if they do not compile, or are refused."""
        if self.refusal(source):
            return ""
        if not self.launcher:
            return compiler.warnings(source, self.simulated_arch)
        try:
            return Source(source).build(None, [(compiler.virtual(self.simulated_arch), True)])[0].log
        except KernelError:
            return ""

    def refusal(self, source: str) -> KernelError | None:
        """Why `source` may not be given to the compiler."""
        refused = directives.refusal(source, self.skeleton)
        return refused or (directives.refusal_with_launcher(source) if self.launcher else None)

    def check(self, source: str, *, device: str = "cpu") -> Verdict:
        """The verdict on `source`: its results first, and then its technique."""
        if not isinstance(source, str):
            raise TypeError(f"check takes the kernel's source as a str, not {type(source).__name__}")
        return Answer(self, source).check(device)


class Answer(Countable):
    """One source for an exercise. Call it with the arguments of a case, to get the outputs."""

    def __init__(self, exercise: Exercise, source: str) -> None:
        self.exercise = exercise
        self.source = source
        self.kernels = Kernels(source, exact=not exercise.launcher)
        super().__init__(functools.partial(exercise.launch, self.kernels), exercise.simulated_arch)
        self._passed: bool | None = None  # on the simulator, once it has been checked
        self._standings: dict[tuple[str, bool], Standing] = {}  # by the compiler, and `whole`

    def __repr__(self) -> str:
        return f"<Answer to {self.exercise.name}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        names = list(self.exercise.cases[0])
        if len(arguments) > len(names):
            raise TypeError(f"{self.exercise.name} takes {', '.join(names)}, and got {len(arguments)} arguments")
        return self._launch(Case.of(dict(**dict(zip(names, arguments, strict=False)), **keywords)))

    def profile(self, card: str | Path | None = None) -> "Profile":
        """Its predicted time at its ladder's full size: by default, for the card of the recorded run.

        On no ladder, it is at its medals' size, and by default for their card.
        """
        if self.exercise.medals and not self.exercise.ladder:
            return self.exercise.medals.profile(self, card)
        from fusedlab.workbook.timing.predicted import profile_answer  # which needs the course, and so this module

        return profile_answer(self, card)

    def check(self, device: str = "cpu") -> Verdict:
        references = _references.pop(self.exercise, {})  # put back only if no interrupt has left one half made
        _references.clear()
        found = replace(self._judge(device, references), subject=self.exercise.name)
        _references[self.exercise] = references
        if device == "cpu":
            self._passed = found.passed
        return found

    def medals(self, *, whole: bool = False) -> Standing:
        """Checks it first, unless that is done. `whole` simulates every block at full size, which can take minutes."""
        if (medals := self.exercise.medals) is None:
            raise ValueError(f"{self.exercise.name} has no medals")
        passed = self.check().passed if self._passed is None else self._passed
        if (key := (compiler.name(), whole)) not in self._standings:
            self._standings[key] = medals.award(self, whole) if passed else Standing(self.exercise.name, medals)
        return self._standings[key]

    def _judge(self, device: str, references: checker.References) -> Verdict:
        exercise = self.exercise
        if refused := exercise.refusal(self.source):
            return verdict.of_error(refused)
        if cells.same_code(self.source, exercise.skeleton) or cells.same_code(self.source, ""):
            return verdict.of_blank()
        launcher = exercise.launcher
        if launcher and (uncallable := from_scratch.refusal(self.source, exercise.skeleton, launcher)) is not None:
            return uncallable
        printouts: list[io.StringIO] = []

        def launch(**case: Any) -> Any:
            printouts.append(io.StringIO())
            with contextlib.redirect_stdout(printouts[-1]):
                return exercise.launch(self.kernels, **case)

        tolerance = compare.Tolerance(exercise.tolerance, exercise.absolute_tolerance)
        judge = checker.Checker(launch, exercise.reference, tolerance, exercise.slips, device, references)
        drawn = exercise.range.cases if exercise.range else []
        small = [*checker.smallest_first(exercise.cases), *(case for case in drawn if case.size <= _SMALL_CASE)]
        with context.simulate(exercise.simulated_arch):
            # The technique comes before the large cases, which would take minutes with one thread doing all the work.
            found = judge.first_failure(small)
            if found is None and (lacking := self._judge_technique(judge)) is not None:
                return replace(lacking, printed="" if lacking.case else printouts[0].getvalue())
            if found is None:
                found = self._judge_large(judge, [case for case in drawn if case.size > _SMALL_CASE])
        if found is None and device == "cpu" and exercise.medals and (wrong := exercise.medals.failure(self)):
            return Verdict("wrong", "right on the smaller cases only", str(Case.of(exercise.medals.case)), wrong)
        if found is None:
            passed = judge.passed(f"They span {exercise.range}." if exercise.range else "")
            return replace(passed, printed=printouts[0].getvalue())
        if launcher:
            made = self.kernels[launcher]._latest
            found = from_scratch.explained(found, self.source, exercise.skeleton, launcher, made)
        if found.case and (habit := compile_hints.python_habit(self.source)):
            found = replace(found, advice=habit)
        if cells.has_empty_gap(self.source):
            found = replace(found, advice=f"{found.advice} A pair of YOUR CODE marks is still empty.".strip())
        return replace(found, printed=printouts[-1].getvalue())

    def _judge_large(self, judge: checker.Checker, cases: Sequence[Case]) -> Verdict | None:
        found = judge.first_failure(cases, _SECONDS_PER_LAUNCH)
        if found is None or not self.exercise.launcher:
            return found
        # A sample cannot convict a launcher whose kernels build on each other, or whose last blocks store nothing.
        failed = [str(case) for case in cases].index(found.case) if found.case else 0
        is_unwritten = found.mismatch is not None and bool(still_poisoned(found.mismatch.got).all())
        if cases[failed].sampled and (is_unwritten or len(self.kernels[self.exercise.launcher]._latest) > 1):
            return judge.first_failure([replace(case, sampled=False) for case in cases[failed:]], _SECONDS_PER_LAUNCH)
        return found

    def _judge_technique(self, judge: checker.Checker) -> Verdict | None:
        for index, technique in enumerate(self.exercise.techniques):
            reference = functools.partial(self.exercise.figure, f"technique {index}")
            if (lacking := technique.failure(self, judge.judge, reference)) is not None:
                return lacking
        return None


@functools.cache
def _figure(exercise: Exercise, key: str, compiler_name: str) -> float:
    """`compiler_name` only keys the cache, since each compiler gives counts of its own."""
    return exercise.measures[key]()
