"""Dynamo's graph as steps, so that the patterns which `fuse` finds are found here too."""

import operator
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, fx
from torch.overrides import resolve_name

from fusedlab.nn.fusion.layers import layer_of
from fusedlab.nn.fusion.steps import Name, Step, names_in

_SYMBOLS = (torch.SymInt, torch.SymFloat)
_ARITHMETIC = ("add", "scale")


class Program:
    """A graph's steps, and the way back from each name to its node."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.nodes: dict[Name, fx.Node] = {Name(node.name): node for node in graph.nodes}
        self.counts = {norm: count for count in graph.nodes if (norm := _counted_norm(count))}
        counting = set(self.counts.values())
        calls = [node for node in graph.nodes if node.op.startswith("call") and node not in counting]
        self.steps = [_step(node) for node in calls]
        self.returned = names_in(_named(graph.output_node().args))

    def node(self, step: Step) -> fx.Node:
        return self.nodes[step.result]

    def example(self, value: Any) -> Any:
        """A fake tensor for a name, or else the value itself."""
        return example(self.nodes[value]) if isinstance(value, Name) else value

    def place(self, step: Step) -> str:
        """The path of the innermost module that the step ran in, or else its name in the graph."""
        path, _ = [("", None), *self.node(step).meta.get("nn_module_stack", {}).values()][-1]
        words = re.findall(r"\w+", re.sub(r"^.*?[LG]\['\w+'\]", "", path))
        return ".".join(word for word in words if word != "_modules") or step.result.text


def example(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def target_of(node: fx.Node) -> str:
    """As in a `Step`."""
    if node.op == "call_method":
        return f".{node.target}"
    if node.op != "call_function":
        return ""
    name = getattr(node.target, "__name__", "")
    if getattr(operator, name, None) is node.target:
        return f"operator.{name}"
    return "getattr" if node.target is getattr else resolve_name(node.target) or name


def first_sizes(shape: Iterable[Any]) -> tuple[int, ...] | None:
    """A shape in the call that is being compiled, even if later calls may differ. None if the data decides it."""
    sizes = tuple(_first_value(size) for size in shape)
    return None if None in sizes else sizes


def fix_settings(node: fx.Node) -> None:
    """Dynamo compiles again if one of this layer's symbolic settings changes, as our kernels hold them as constants."""
    for value in map(example, node.all_input_nodes):
        if isinstance(value, _SYMBOLS):
            float(value) if isinstance(value, torch.SymFloat) else int(value)


def _step(node: fx.Node) -> Step:
    """A layer's symbolic settings get the values that they have in this call."""
    settled = Step(Name(node.name), target_of(node), _named(node.args, True), _named(dict(node.kwargs), True))
    if (layer := layer_of(settled)) and layer.kind not in _ARITHMETIC:
        return settled
    return Step(settled.result, settled.target, _named(node.args), _named(dict(node.kwargs)))


def _named(arguments: Any, settles: bool = False) -> Any:
    def name(node: fx.Node) -> Any:
        value = _first_value(example(node)) if settles and isinstance(example(node), _SYMBOLS) else None
        return Name(node.name) if value is None else value

    return fx.map_arg(arguments, name)


def _first_value(value: Any) -> Any:
    return value.node.hint if isinstance(value, _SYMBOLS) else value


def _counted_norm(node: fx.Node) -> fx.Node | None:
    """If the node is a BatchNorm's `num_batches_tracked.add_(1)`, the normalisation that follows it."""
    if target_of(node) != ".add_" or node.args[1:] != (1,) or node.kwargs or node.users:
        return None
    if not isinstance(count := example(node), Tensor) or count.dtype != torch.int64 or count.dim():
        return None
    norm: fx.Node = node.next
    while norm.op == "placeholder" or (target_of(norm) == ".item" and norm.args[0] is not node.args[0]):
        norm = norm.next
    layer = layer_of(_step(norm))
    is_counted = layer and layer.kind == "norm" and layer.arguments.get("training") is True
    return norm if is_counted and len(node.all_input_nodes[0].users) == 1 else None
