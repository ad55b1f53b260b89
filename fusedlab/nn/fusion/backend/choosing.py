"""Decides what becomes of each layer in Dynamo's graph, and why."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, fx

from fusedlab.nn import heuristics
from fusedlab.nn.fusion.backend.reading import Program, first_sizes, target_of
from fusedlab.nn.fusion.backend.replacing import LINKS, link_arguments
from fusedlab.nn.fusion.layers import Layer, layer_of
from fusedlab.nn.fusion.patterns import Finder, Member, Run, describe
from fusedlab.nn.fusion.steps import Name, Step, names_in
from fusedlab.nn.heuristics import Setting, Work
from fusedlab.nn.run import fallback_reason
from fusedlab.ops.layout import is_channels_last
from fusedlab.ops.shipped import MOST_POSITIONS

AUTOCAST = "autocast is on, so Inductor gets everything"
_LINEAR = "cuBLAS makes the product, and Inductor fuses the scale into the BatchNorm as we would"
_SUBGRAPH = "it is in a graph of its own, as under checkpointing or torch.cond"
_TENSORS = ("input", "weight", "bias", "running_mean", "running_var", "other")
_WORTH_A_LINE = ("conv", "norm")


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


def all_choices(program: Program, channels_last: bool) -> list[Choice]:
    finder = Finder(program.steps, program.returned, functools.partial(_refusal, program, _has_autocast(program.graph)))
    choices = [choice for found in finder.runs() for choice in _choices(program, found, channels_last)]
    for step, reason in finder.refused.items():
        choices.append(Choice(program.place(step), [Member(step, finder.layers[step])], reason))
    named = [each for each in choices if not each.reason or any(m.layer.kind in _WORTH_A_LINE for m in each.members)]
    return sorted(named, key=lambda choice: program.node(choice.members[0].step))


def in_subgraphs(module: fx.GraphModule) -> Iterator[Choice]:
    for child in module.modules():
        if child is not module and isinstance(child, fx.GraphModule):
            program = Program(child.graph)
            for step in program.steps:
                if (layer := layer_of(step)) and layer.kind in _WORTH_A_LINE:
                    yield Choice(program.place(step), [Member(step, layer)], _SUBGRAPH)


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
    arguments = {key: program.example(value) for key, value in link_arguments(program, Member(step, layer)).items()}
    return fallback_reason(x, [LINKS[layer.kind](**arguments)])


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
