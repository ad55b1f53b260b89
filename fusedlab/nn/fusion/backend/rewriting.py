"""Finds the runs in Dynamo's graph, asks which pay, and puts a call of our kernels in the place of each that does."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from fusedlab.nn import heuristics
from fusedlab.nn.fusion.backend import layout
from fusedlab.nn.fusion.backend.reading import Program, first_sizes, fix_settings, target_of
from fusedlab.nn.fusion.layers import Layer, layer_of
from fusedlab.nn.fusion.patterns import Finder, Member, Run, describe
from fusedlab.nn.fusion.steps import Name, Step, names_in
from fusedlab.nn.heuristics import Setting, Work
from fusedlab.nn.run import Add, BatchNorm, Conv, Link, MaxPool, fallback_reason, run
from fusedlab.ops.layout import is_channels_last
from fusedlab.ops.shipped import MOST_POSITIONS

AUTOCAST = "autocast is on, so Inductor gets everything"
_LINEAR = "cuBLAS makes the product, and Inductor fuses the scale into the BatchNorm as we would"
_LAYOUT = "Inductor would work in channels_last, and a step in place keeps us from doing the same"
_SUBGRAPH = "it is in a graph of its own, as under checkpointing or torch.cond"
_TENSORS = ("input", "weight", "bias", "running_mean", "running_var", "other")
_WORTH_A_LINE = ("conv", "norm")
_LINKS: dict[str, Callable[..., Link]] = {
    "conv": Conv,
    "norm": BatchNorm,
    "add": Add,
    "pool": MaxPool,
    "activation": str,
}


@dataclass
class Choice:
    """What became of a piece of a run."""

    place: str
    members: Sequence[Member]
    reason: str | None  # why it is left
    is_for_speed: bool = False
    end: str | None = None

    def __str__(self) -> str:
        if self.reason:
            return f"{self.place}: left {describe(self.members)}: {self.reason}"
        return f"{self.place}: fused {describe(self.members)}" + (f", and no further: {self.end}" if self.end else "")


class Outcome(NamedTuple):
    choices: list[Choice]  # in the graph's order
    fixes_layout: bool


def rewrite(module: fx.GraphModule) -> Outcome:
    """In place. A graph with nothing to take stays exactly as it was."""
    graph = module.graph
    channels_last = layout.inductor_chooses_channels_last(graph)
    choices = _all_choices(program := Program(graph), channels_last)
    if channels_last and _needs_channels_last(program, choices):
        if (copies := layout.copies_for_channels_last(program)) is not None:
            layout.insert(copies)
            choices = _all_choices(program := Program(graph), channels_last)
        else:
            for choice in _taken_images(program, choices):
                choice.reason = _LAYOUT
    fixes_layout = bool(_taken_images(program, choices))
    for choice in choices:
        if not choice.reason:
            _replace(program, choice.members)
    graph.lint()
    module.recompile()
    return Outcome([*choices, *_in_subgraphs(module)], fixes_layout)


def _in_subgraphs(module: fx.GraphModule) -> Iterator[Choice]:
    for child in module.modules():
        if child is not module and isinstance(child, fx.GraphModule):
            program = Program(child.graph)
            for step in program.steps:
                if (layer := layer_of(step)) and layer.kind in _WORTH_A_LINE:
                    yield Choice(program.place(step), [Member(step, layer)], _SUBGRAPH)


def _all_choices(program: Program, channels_last: bool) -> list[Choice]:
    finder = Finder(program.steps, program.returned, functools.partial(_refusal, program, _has_autocast(program.graph)))
    choices = [choice for found in finder.runs() for choice in _choices(program, found, channels_last)]
    for step, reason in finder.refused.items():
        choices.append(Choice(program.place(step), [Member(step, finder.layers[step])], reason))
    named = [each for each in choices if not each.reason or any(m.layer.kind in _WORTH_A_LINE for m in each.members)]
    return sorted(named, key=lambda choice: program.node(choice.members[0].step))


def _taken_images(program: Program, choices: Sequence[Choice]) -> list[Choice]:
    return [each for each in choices if not each.reason and program.example(each.members[-1].step.result).dim() == 4]


def _needs_channels_last(program: Program, choices: Sequence[Choice]) -> bool:
    """Not if cuDNN is left nothing and the result would have to be changed back: ours are nearly as fast either way."""
    taken = {program.node(member.step) for choice in _taken_images(program, choices) for member in choice.members}
    takes_all = taken.issuperset(layout.convolutions(program.graph))
    return bool(taken) and not (takes_all and layout.returns_an_image(program.graph))


def _has_autocast(graph: fx.Graph) -> bool:
    """Around the call, or switched on inside it."""
    tensors = [node.meta.get("example_value") for node in graph.find_nodes(op="placeholder")]
    devices = {tensor.device.type for tensor in tensors if isinstance(tensor, Tensor)} & {"cpu", "cuda"}
    inside = any(target_of(node) == "_enter_autocast" and node.args[2] is not False for node in graph.nodes)
    return inside or any(map(torch.is_autocast_enabled, devices))


def _refusal(program: Program, has_autocast: bool, step: Step, layer: Layer) -> str | None:
    if has_autocast:
        return AUTOCAST
    if layer.kind == "dropout":
        return "it draws random numbers"
    if names_in([value for key, value in layer.arguments.items() if key not in _TENSORS]):
        return "one of its settings is known only at run time"
    x, y = program.example(layer.arguments["input"]), program.example(step.result)
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        return "its input is no tensor"
    sizes = [first_sizes(tensor.shape) for tensor in (x, y)]
    if sizes[0] is None or sizes[1] is None:
        return "its sizes depend on the data"
    if y.layout != torch.strided or not (y.is_contiguous() or y.is_contiguous(memory_format=torch.channels_last)):
        return "its result has strides that our kernels do not write, and a later view may count on them"
    if layer.kind == "add":
        other = program.example(layer.arguments["other"])
        return None if isinstance(other, Tensor) and _form(other) == _form(x) else "its two sides are not alike"
    if layer.kind not in ("conv", "norm", "pool"):
        return None
    if x.dim() > 4:
        return "the kernels take one or two dimensions of positions"
    if max(math.prod(shape) // (shape[1] or 1) for shape in sizes if shape) > MOST_POSITIONS:
        return f"a channel holds more than {MOST_POSITIONS} values"
    arguments = {key: program.example(value) for key, value in _link_arguments(program, Member(step, layer)).items()}
    return fallback_reason(x, [_LINKS[layer.kind](**arguments)])


def _form(tensor: Tensor) -> tuple[object, ...]:
    return first_sizes(tensor.shape), tensor.dtype, tensor.device, is_channels_last(tensor)


def _choices(program: Program, found: Run, channels_last: bool) -> list[Choice]:
    def choice(members: Sequence[Member], reason: str | None) -> Choice:
        named = next((member for member in members if member.layer.kind in _WORTH_A_LINE), members[0])
        end = found.end if members[-1] is found.members[-1] else None
        return Choice(program.place(named.step), members, reason, True, end)

    if found.is_linear:
        return [choice(found.members, _LINEAR)]
    x, y = program.example(found.input), program.example(found.members[-1].step.result)
    if (tier := heuristics.tier_of(x)) is None:
        return [choice(found.members, None)]
    setting = Setting(tier, y.dim() == 4 and (channels_last or is_channels_last(y)), y.requires_grad, compiled=True)
    pieces = heuristics.pieces(tuple(_work(program, member, found.input) for member in found.members), setting)
    return [choice(found.members[start:stop], reason) for start, stop, reason in pieces]


def _work(program: Program, member: Member, start: Name) -> Work:
    def sizes(name: Name) -> tuple[int, ...]:
        return first_sizes(program.example(name).shape) or ()

    kind, given = member.layer.kind, member.layer.arguments
    x, y = sizes(member.source), sizes(member.step.result)
    if kind == "conv":
        return Work("conv", x, y, sizes(given["weight"]), given.get("bias") is not None)
    if kind == "norm":
        return Work("batch_stats" if given.get("training") else "running_stats", x, y)
    if kind == "add" and member.operand == start:
        return Work("skip", x, y)
    return Work(kind if kind in ("activation", "add", "pool") else "none", x, y)


def _link_arguments(program: Program, member: Member) -> dict[str, Any]:
    """Those of its class in `_LINKS`, with names for tensors."""
    kind, settings = member.layer.kind, member.layer.settings
    if count := program.counts.get(program.node(member.step)):
        return settings | {"batches": Name(count.all_input_nodes[0].name)}
    if kind == "activation":
        return {"object": member.layer.link}
    return {"residual": member.operand} if kind == "add" else settings


def fused_run(x: Tensor, *recipes: tuple[str, dict[str, Any]]) -> Tensor:
    """A graph holds only plain values, so the links are made here. Inductor's tracer then sees our operators."""
    return run(layout.dense(x), [_LINKS[kind](**arguments) for kind, arguments in recipes])


def _replace(program: Program, members: Sequence[Member]) -> None:
    def as_node(value: Any) -> Any:
        return program.nodes[value] if isinstance(value, Name) else value

    old = [program.node(member.step) for member in members]
    for node in old:
        fix_settings(node)
    links = [
        (member.layer.kind, {key: as_node(value) for key, value in _link_arguments(program, member).items()})
        for member in members
        if member.layer.kind in _LINKS
    ]
    graph = old[0].graph
    with graph.inserting_after(old[-1]):
        new = graph.call_function(fused_run, (as_node(members[0].source), *links))
    new.meta.update(old[-1].meta)
    # After a step in place, later steps may know the result by an earlier name.
    for name in members[-1].results:
        program.nodes[name].replace_all_uses_with(new, lambda user: user > new)
        program.nodes[name] = new
    for node in [*old[::-1], *filter(None, map(program.counts.get, old))]:
        graph.erase_node(node)
