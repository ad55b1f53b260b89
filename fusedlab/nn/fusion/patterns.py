"""The patterns, for `fuse` and the backend alike.

A run is a straight line of layers, each of which is the only reader of the one before. It is replaced by one call,
which stands where its last step stood. There are two kinds:

- convolutions, BatchNorms, activations and residual additions, in any order, with any dropout or identity in between,
  and a max pool after any BatchNorm or activation;
- a linear layer, a scale and a BatchNorm.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fusedlab.nn.fusion.layers import Layer, layer_of
from fusedlab.nn.fusion.steps import Name, Step

_FIRST = ("conv", "norm", "activation")
_IDLE = ("identity", "dropout")
_LINEAR = ["linear", "scale", "norm"]
# A run may move past these, and past layers that change nothing in place.
_NO_SIDE_EFFECTS = (
    *("getattr", "operator.getitem", "operator.neg", "operator.add", "operator.sub", "operator.mul"),
    *("operator.truediv", ".size", ".item", ".view", ".reshape", ".unsqueeze", ".flatten", ".mean", ".exp"),
    *("in_layout", "torch.exp", "torch.cat", "torch.nn.functional.pad", "torch.nn.functional.interpolate"),
    *("torch.nn.functional.avg_pool1d", "torch.nn.functional.avg_pool2d"),
)


@dataclass
class Member:
    step: Step
    layer: Layer
    source: Any = None  # the value that the run hands it
    operand: Any = None  # the residual, or the scale
    # The names of its result: after a step in place, those of the step's input too.
    results: list[Name] = field(default_factory=list)


@dataclass
class Run:
    members: list[Member]
    end: str | None = None  # why the layer after it is not part of it

    @property
    def input(self) -> Any:
        return self.members[0].source

    @property
    def kinds(self) -> list[str]:
        return [member.layer.kind for member in self.members]

    @property
    def has_work(self) -> bool:
        """Activations alone are not worth a launch of ours."""
        return "conv" in self.kinds or "norm" in self.kinds

    @property
    def is_linear(self) -> bool:
        return self.kinds == _LINEAR


def describe(members: Sequence[Member]) -> str:
    """Such as "Conv2d -> BatchNorm2d + residual -> ReLU"."""
    joints = [" + " if member.layer.kind == "add" else " -> " for member in members]
    return "".join(joint + member.layer.label for joint, member in zip(joints, members, strict=True)).lstrip(" +->")


class Finder:
    """`refusal` gives the reason that a layer cannot be part of any run, or None."""

    def __init__(
        self, steps: Sequence[Step], returned: Sequence[Name], refusal: Callable[[Step, Layer], str | None]
    ) -> None:
        self._steps, self._returned = list(steps), returned
        self._places = {step: place for place, step in enumerate(steps)}
        self.layers = {step: layer for step in steps if (layer := layer_of(step))}
        self.refused = {step: why for step, layer in self.layers.items() if (why := refusal(step, layer))}
        self._claimed: set[Step] = set()
        self._readers: dict[Name, list[Step]] = defaultdict(list)
        for step in steps:
            for name in step.reads:
                self._readers[name].append(step)

    def runs(self) -> list[Run]:
        """Each as long as it can be. If two meet in an addition, the one that began first goes on."""
        found = []
        for step, layer in self.layers.items():
            if step in self._claimed or step in self.refused or layer.in_place:  # its input is not the run's to change
                continue
            first = Member(step, layer, layer.arguments["input"], None, [step.result])
            if layer.kind in (*_FIRST, "linear") and (run := self._run_from(first)):
                self._claimed.update(member.step for member in run.members)
                found.append(run)
        return found

    def uses(self, name: Name) -> int:
        return len(self._readers[name]) + self._returned.count(name)

    def passed(self, members: Sequence[Member]) -> list[Step]:
        """The steps that these move past."""
        own = [member.step for member in members]
        return [step for step in self._steps[self._places[own[0]] : self._places[own[-1]]] if step not in own]

    def _run_from(self, first: Member) -> Run | None:
        run = Run([first])
        while not run.is_linear and (member := self._next(run)):
            run.members.append(member)
        if first.layer.kind == "linear":
            return run if run.is_linear else None
        while run.kinds[-1] in _IDLE:
            run.members.pop()
        return run if run.has_work else None

    def _next(self, run: Run) -> Member | None:
        last = run.members[-1]
        later = (step for name in last.results for step in self._readers[name])
        readers = sorted((s for s in later if self._places[s] > self._places[last.step]), key=self._places.__getitem__)
        if not readers or not (member := self._as_member(readers[0], run)):
            return None
        step, layer = member.step, member.layer
        if layer.in_place and step.module is None and readers.count(step) == 1:  # a module may stop being in place
            member.results += last.results
        elif len(readers) > 1 or any(name in self._returned for name in last.results):
            run.end = f"the input of the next {layer.label} is used twice"
        if not run.end and (reason := self.refused.get(step)):
            run.end = f"the next {layer.label} is left: {reason}"
        run.end = run.end or self._crossing_reason([*run.members, member])
        return None if run.end else member

    def _as_member(self, step: Step, run: Run) -> Member | None:
        if (layer := self.layers.get(step)) is None or step in self._claimed:
            return None
        if run.kinds[0] == "linear":
            fits = layer.kind == _LINEAR[len(run.members)]
        elif layer.kind == "add":  # otherwise a run on its other side may do more with it
            fits = run.has_work and run.kinds[-1] != "add"
        elif layer.kind == "pool":  # its kernel applies the links before it, unless one is an addition
            waiting = set(itertools.takewhile(lambda kind: kind not in ("conv", "pool"), reversed(run.kinds)))
            fits = run.has_work and bool(waiting & {"norm", "activation"}) and "add" not in waiting
        else:
            fits = layer.kind in (*_FIRST, *_IDLE)
        names, first, second = run.members[-1].results, layer.arguments["input"], layer.arguments.get("other")
        if fits and first in names:
            return Member(step, layer, first, second, [step.result])
        if fits and second in names and not layer.in_place:
            return Member(step, layer, second, first, [step.result])
        return None

    def _crossing_reason(self, members: Sequence[Member]) -> str | None:
        statistics = [_statistics(member.step, member.layer) for member in members if member.layer.kind == "norm"]
        for step in self.passed(members):
            layer = self.layers.get(step)
            if layer is None:
                harmless = step.target in _NO_SIDE_EFFECTS and "out" not in step.keywords
            elif layer.kind == "norm":
                harmless = _statistics(step, layer) not in statistics
            else:  # two dropouts must draw their random numbers in the same order
                harmless = not layer.in_place and layer.kind != "dropout"
            if not harmless or (step.module is not None and step in self.refused):
                return f"a step before the next {members[-1].layer.label} might change a tensor in place"
        return None


def _statistics(step: Step, norm: Layer) -> object:
    """What stands for the running statistics, which two calls must update in order."""
    return step.module or norm.arguments.get("running_mean") or step
