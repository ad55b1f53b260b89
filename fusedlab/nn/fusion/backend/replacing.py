"""Puts one call of our kernels in the place of a run's nodes."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from fusedlab.nn.fusion.backend.reading import Program, fix_settings
from fusedlab.nn.fusion.patterns import Member
from fusedlab.nn.fusion.steps import Name
from fusedlab.nn.run import Add, BatchNorm, Conv, Link, MaxPool, run

LINKS: dict[str, Callable[..., Link]] = {
    "conv": Conv,
    "norm": BatchNorm,
    "add": Add,
    "pool": MaxPool,
    "activation": str,
}


def link_arguments(program: Program, member: Member) -> dict[str, Any]:
    """Those of its class in `LINKS`, with names for tensors."""
    kind, settings = member.layer.kind, member.layer.settings
    if count := program.counts.get(program.node(member.step)):
        return settings | {"batches": Name(count.all_input_nodes[0].name)}
    if kind == "activation":
        return {"object": member.layer.link}
    return {"residual": member.operand} if kind == "add" else settings


def fused_run(x: Tensor, *recipes: tuple[str, dict[str, Any]]) -> Tensor:
    """A graph holds only plain values, so the links are made here. Inductor's tracer then sees our operators."""
    return run(x, [LINKS[kind](**arguments) for kind, arguments in recipes])


def replace(program: Program, members: Sequence[Member]) -> None:
    def as_node(value: Any) -> Any:
        return program.nodes[value] if isinstance(value, Name) else value

    old = [program.node(member.step) for member in members]
    for node in old:
        fix_settings(node)
    links = [
        (member.layer.kind, {key: as_node(value) for key, value in link_arguments(program, member).items()})
        for member in members
        if member.layer.kind in LINKS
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
