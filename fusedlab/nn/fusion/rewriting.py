"""Puts a fused call in the place of each run in a trace."""

from dataclasses import dataclass, field

from torch import nn

from fusedlab.nn._support import child_fallback_reason
from fusedlab.nn.fusion.layers import Layer
from fusedlab.nn.fusion.patterns import Finder, Member, Run, describe
from fusedlab.nn.fusion.steps import Name, Step, literal, names_in
from fusedlab.nn.fusion.tracing import Trace
from fusedlab.nn.run import MaxPool, pool_fallback_reason
from fusedlab.nn.run_layers import layer_fallback_reason


@dataclass
class Findings:
    """By layer."""

    fused: dict[nn.Module, str] = field(default_factory=dict)  # the run that it is the first to be named in, or ""
    left: dict[nn.Module, str] = field(default_factory=dict)  # the reason


def rewrite(trace: Trace) -> Findings:
    finder, findings = Finder(trace.steps, names_in(trace.returned), _refusal), Findings()
    findings.left = {step.module: reason for step, reason in finder.refused.items() if step.module is not None}
    for run in finder.runs():
        modules = [each.step.module for each in run.members if each.layer.kind in ("conv", "norm") and each.step.module]
        if run.kinds == ["conv"]:  # it needs no new `forward`: its class changes
            findings.left |= dict.fromkeys(modules, run.end) if run.end else {}
            continue
        for module in modules[1:]:
            findings.fused.setdefault(module, "")
        findings.fused[modules[0]] = describe(run.members) + (f", and no further: {run.end}" if run.end else "")
        for step in finder.passed(run.members):
            if step.module is not None:
                trace.guard(f"is_plain({step.target}, {trace.name(type(step.module))})")
                if hasattr(step.module, "inplace"):
                    trace.guard(f"not {step.target}.inplace")
        _replace(trace.steps, run, _linear_call(run) if run.is_linear else _call(run, finder))
    return findings


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    return child_fallback_reason(module, kind) is None


def _refusal(step: Step, layer: Layer) -> str | None:
    if step.module is not None:
        if layer.kind == "linear":
            return child_fallback_reason(step.module, nn.Linear)
        if getattr(step.module, "padding_mode", "zeros") != "zeros":
            return "the fused kernels pad with zeros"
        return layer_fallback_reason(step.module)
    if layer.kind == "pool":
        is_fixed = not names_in(layer.settings)
        return pool_fallback_reason(MaxPool(**layer.settings)) if is_fixed else "its window is known only at run time"
    if layer.kind in ("conv", "norm", "linear", "dropout"):
        return "fuse takes that layer only as a module"
    return None


def _call(run: Run, finder: Finder) -> list[Step]:
    steps: list[Step] = []
    layers: list[Name | str] = []
    exposed = []
    for member in run.members:
        if member.layer.kind == "add":
            steps.append(Step(Name(f"_add{member.step.result.text}"), "Add", (member.operand, member.layer.in_place)))
            layers.append(steps[-1].result)
            exposed += [] if _may_keep(member.operand, finder) else [len(layers)]
        elif member.layer.kind == "pool" and member.step.module is None:
            layers.append(Name(f"MaxPool(**{literal(member.layer.settings)})"))
        elif member.step.module is not None or member.layer.link:
            layers.append(member.layer.link or Name(member.step.target))
    cuts = tuple(place for place in exposed if place < len(layers))
    arguments = run.input, tuple(layers), _may_keep(run.input, finder), cuts
    return [*steps, Step(run.members[-1].step.result, "run_what_pays", arguments)]


def _may_keep(name: Name, finder: Finder) -> bool:
    """Whether a run may keep this value for the backward pass, and refuse no change in place that PyTorch allows.

    It may if PyTorch keeps the value too, or if nothing else can reach it.
    """
    if any(each.kind in ("conv", "norm") and each.arguments["input"] == name for each in finder.layers.values()):
        return True
    maker = next((layer for step, layer in finder.layers.items() if step.result == name), None)
    if maker is None or maker.kind == "dropout":
        return False
    if maker.kind == "identity":
        return finder.uses(name) == 1 and _may_keep(maker.arguments["input"], finder)
    return maker.label in ("ReLU", "Tanh", "Sigmoid") or (finder.uses(name) == 1 and not maker.in_place)


def _linear_call(run: Run) -> list[Step]:
    linear, scale, norm = run.members
    multiply = Name("operator.imul" if scale.layer.in_place else "operator.mul")
    arguments = run.input, Name(linear.step.target), scale.operand, Name(norm.step.target), None, multiply
    return [Step(norm.step.result, "linear_scale_norm", arguments)]


def _replace(steps: list[Step], run: Run, call: list[Step]) -> None:
    last: Member = run.members[-1]
    result, *aliases = last.results
    place = steps.index(last.step)
    steps[place : place + 1] = [*call, *(Step(alias, "", (result,)) for alias in aliases)]
    for member in run.members[:-1]:
        steps.remove(member.step)
