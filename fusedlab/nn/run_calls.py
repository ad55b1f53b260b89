"""Starts a flat run, in the way that suits its caller: replayed as a whole, or through operators for a tracer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fusedlab.nn.run_checks import checked_links
from fusedlab.ops.layout import is_channels_last, layout
from fusedlab.ops.library import needs_dispatcher
from fusedlab.ops.replay import replayed
from fusedlab.ops.run.backward import saved_slots, with_gradient
from fusedlab.ops.run.forward import differentiable, launch
from fusedlab.ops.run.stages import ConvLink, Link, cut
from fusedlab.runtime.torch_internals import constant_when_compiled, is_jit_tracing, is_transformed

# A replay holds every stage's output until it ends, which wastes memory unless a backward pass needs them anyway.
_MOST_STAGES_IN_A_REPLAY = 3


def fused(tensors: list[Any], steps: tuple[Any, ...]) -> Tensor | str:
    """The output, or the reason to fall back."""
    outcome: Any
    if needs_dispatcher(tensors[0]) or is_transformed():
        outcome = checked_links(tensors, steps)
    else:
        outcome = _replayed(*tensors, steps, torch.is_grad_enabled())
    if type(outcome) is tuple:
        return with_gradient(list(outcome), *tensors)
    return _by_operators(outcome, tensors) if type(outcome) is list else outcome


def _by_operators(links: list[Link], tensors: list[Any]) -> Tensor:
    keeps = _needs_gradient(tensors)
    tensors = [tensors[0].contiguous(memory_format=_first_layout(links, tensors)), *tensors[1:]]
    # These programs keep only the operators. An exported one may be trained later, whatever it was exported for.
    if _is_exporting() or (keeps if torch.compiler.is_dynamo_compiling() else is_jit_tracing()):
        return differentiable(cut(links, True), tensors)
    stages = cut(links, keeps)
    if not keeps:
        y: Tensor = launch(stages, tensors, keeps, bare=False)[0]
        return y
    with torch.no_grad():
        launched = launch(stages, tensors, keeps, bare=False)
    return with_gradient([*launched, stages, saved_slots(stages)], *tensors)


def _first_layout(links: Sequence[Link], tensors: Sequence[Any]) -> torch.memory_format:
    """An input in another is copied once, outside the operators: they are never replayed if they have to copy."""
    weights = [tensors[link.slot] for link in links[:1] if isinstance(link, ConvLink)]
    return layout(is_channels_last(tensors[0], *weights))


@constant_when_compiled
def _is_exporting() -> bool:
    """Not traced, since torch 2.11's Dynamo would answer yes under `torch.compile` too."""
    return torch.compiler.is_exporting()


def _needs_gradient(tensors: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def _obstacle_to_replay(*arguments: Any) -> str | list[Link] | None:
    """A reason to fall back, or the links of a run that goes better stage by stage."""
    *tensors, steps, _ = arguments
    links = checked_links(tensors, steps)
    if isinstance(links, str) or not tensors[0].is_contiguous(memory_format=_first_layout(links, tensors)):
        return links
    return links if not _needs_gradient(tensors) and len(cut(links, False)) > _MOST_STAGES_IN_A_REPLAY else None


def _launch_whole(*arguments: Any) -> Tensor | tuple[Any, ...]:
    """The output alone, or all that `with_gradient` takes."""
    *tensors, steps, _ = arguments
    links, keeps = checked_links(tensors, steps), _needs_gradient(tensors)
    assert not isinstance(links, str)
    launched = launch(stages := cut(links, keeps), tensors, keeps, bare=True)
    return (*launched, stages, saved_slots(stages)) if keeps else launched[0]


_replayed = replayed(_launch_whole, tensor_count=-2, check=_obstacle_to_replay)
