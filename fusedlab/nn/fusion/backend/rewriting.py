"""Rewrites Dynamo's graph: chooses the runs to take and a layout, and replaces those runs."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import fx

from fusedlab.nn.fusion.backend import layout
from fusedlab.nn.fusion.backend.choosing import Choice, all_choices, in_subgraphs
from fusedlab.nn.fusion.backend.reading import Program
from fusedlab.nn.fusion.backend.replacing import replace

_LAYOUT = "Inductor would work in channels_last, and a step in place keeps us from doing the same"


class Outcome(NamedTuple):
    choices: list[Choice]  # in the graph's order
    fixes_layout: bool


def rewrite(module: fx.GraphModule) -> Outcome:
    """In place. A graph with nothing to take stays exactly as it was."""
    graph = module.graph
    channels_last = layout.inductor_chooses_channels_last(graph)
    choices = all_choices(program := Program(graph), channels_last)
    if channels_last and _needs_channels_last(program, choices):
        if (copies := layout.copies_for_channels_last(program)) is not None:
            layout.insert(copies)
            choices = all_choices(program := Program(graph), channels_last)
        else:
            for choice in _taken_images(program, choices):
                choice.reason = _LAYOUT
    fixes_layout = bool(_taken_images(program, choices))
    for choice in choices:
        if not choice.reason:
            replace(program, choice.members)
    graph.lint()
    module.recompile()
    return Outcome([*choices, *in_subgraphs(module)], fixes_layout)


def _taken_images(program: Program, choices: Sequence[Choice]) -> list[Choice]:
    return [each for each in choices if not each.reason and program.example(each.members[-1].step.result).dim() == 4]


def _needs_channels_last(program: Program, choices: Sequence[Choice]) -> bool:
    """Not if cuDNN is left nothing and the result would have to be changed back: ours are nearly as fast either way."""
    taken = {program.node(member.step) for choice in _taken_images(program, choices) for member in choice.members}
    takes_all = taken.issuperset(layout.convolutions(program.graph))
    return bool(taken) and not (takes_all and layout.returns_an_image(program.graph))
