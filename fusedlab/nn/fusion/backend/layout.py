"""One layout for all of a graph's images.

Inductor runs most 2-D convolutions in channels_last, whatever the model says, and so spares cuDNN its transposes. It
cannot do that to our operators, and would transpose before and after each. So we make its choice for it, in the graph.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from fusedlab.nn.fusion.backend.reading import Program, example, target_of
from fusedlab.nn.fusion.layers import Layer, layer_of
from fusedlab.ops.layout import is_channels_last, layout
from fusedlab.runtime.torch_internals import version

_CONVS = ("conv2d", "conv_transpose2d")
# Beside the layers, these give a new tensor, in whichever layout they get.
_ANY_LAYOUT = {
    *("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "interpolate", "pad", "cat"),
    *("add", "sub", "mul", "truediv", "group_norm", "relu6", "hardtanh", "hardsigmoid", "prelu", *_CONVS),
}
_SMALL_CHANNELS = 64  # Inductor's own bound


class Copy(NamedTuple):
    """`reader` must get `source` in this layout."""

    reader: fx.Node
    source: fx.Node
    layout: torch.memory_format


def convolutions(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if _bare_name(node) in _CONVS and len(node.all_input_nodes) > 1]


def inductor_chooses_channels_last(graph: fx.Graph) -> bool:
    """As it would with none of our operators there. If this guess is wrong, only time is lost."""
    convs = convolutions(graph)
    pairs = [[example(each).shape for each in node.all_input_nodes[:2]] for node in convs]
    if not pairs or any(len(x) != 4 or not all(isinstance(size, int) for size in (*x, *weight)) for x, weight in pairs):
        return False
    for node, (x, weight) in zip(convs, pairs, strict=True):
        if _bare_name(node) == "conv2d" and 1 < weight[1] < x[1]:  # it has groups, and is not depthwise
            return False
    if not any(example(node).requires_grad for node in convs):
        return True
    narrows = any(2 * weight[0] <= weight[1] and weight[2] > 1 for _, weight in pairs)
    return not narrows and any(max(weight[:2]) > _SMALL_CHANNELS for _, weight in pairs)


def copies_for_channels_last(program: Program) -> list[Copy] | None:
    """What puts the convolutions in channels_last, and hides that from all that could tell. None if nothing can."""
    layers: dict[fx.Node, Layer | None] = {program.node(step): layer_of(step) for step in program.steps}
    writes: Counter[torch.UntypedStorage] = Counter()
    changed: set[fx.Node] = set()
    copies: list[Copy] = []
    for node in program.nodes.values():
        layer, images = layers.get(node), [each for each in node.all_input_nodes if _is_image(each)]
        accepts = _is_image(node) and (_bare_name(node) in _ANY_LAYOUT or (layer and layer.kind != "linear"))
        if accepts and _bare_name(node) in _CONVS:
            wanted = [Copy(node, x, torch.channels_last) for x in node.all_input_nodes[:1] if x not in changed]
            changed.add(node)
        elif accepts and changed.intersection(images):
            converted = {copy.source for copy in copies if copy.layout is torch.channels_last}
            wanted = [Copy(node, each, torch.channels_last) for each in images if each in converted]
            changed.add(node)
        else:
            wanted = [Copy(node, each, torch.contiguous_format) for each in images if each in changed]
        for copy in wanted:  # a copy must not miss a later write, nor take one that was meant for its source
            tensor = example(copy.source)
            if version(tensor) != writes[tensor.untyped_storage()]:
                return None
        copies += wanted
        if layer and layer.in_place and isinstance(example(node), Tensor):
            writes[example(node).untyped_storage()] += 1
    return copies


def insert(copies: list[Copy]) -> None:
    made: dict[tuple[fx.Node, torch.memory_format], fx.Node] = {}
    for reader, source, wanted in copies:
        if (source, wanted) not in made:
            with reader.graph.inserting_before(reader):
                made[source, wanted] = reader.graph.call_function(in_layout, (source, wanted))
            made[source, wanted].meta.update(source.meta)
        reader.replace_input_with(source, made[source, wanted])


class _ChangeLayout(torch.autograd.Function):
    """Unlike `contiguous`, it also changes the gradient back, so the backward pass keeps to one layout as well."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, wanted: torch.memory_format) -> Tensor:
        ctx.layout = layout(is_channels_last(x))
        return x.contiguous(memory_format=wanted)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        return dy.contiguous(memory_format=ctx.layout), None


def in_layout(x: Tensor, wanted: torch.memory_format) -> Tensor:
    change: Callable[..., Tensor] = _ChangeLayout.apply
    return x if x.is_contiguous(memory_format=wanted) else change(x, wanted)


def returns_an_image(graph: fx.Graph) -> bool:
    return any(map(_is_image, graph.output_node().all_input_nodes))


def _is_image(node: fx.Node) -> bool:
    """In the usual layout."""
    tensor = example(node)
    if not isinstance(tensor, Tensor) or tensor.dim() != 4 or tensor.layout != torch.strided:
        return False
    return all(isinstance(size, int) for size in (*tensor.shape, *tensor.stride())) and tensor.is_contiguous()


def _bare_name(node: fx.Node) -> str:
    owner, _, name = target_of(node).rpartition(".")
    return name if owner.startswith(("torch", "operator")) and not owner.startswith("torch.ops") else ""
