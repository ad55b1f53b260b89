"""The `torch.compile` backend: puts our kernels into Dynamo's graph where they pay, and hands it on to Inductor."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from fusedlab.nn.fusion.backend.choosing import AUTOCAST
from fusedlab.nn.fusion.backend.rewriting import rewrite
from fusedlab.ops import target
from fusedlab.runtime import context
from fusedlab.runtime.torch_internals import inductor, recompile_on_change


def backend(
    graph: fx.GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="fusedlab")` calls for each graph.

    The option `verbose` prints what was taken, and what was left and why. The others, and `mode`, are Inductor's.
    """
    settings = dict(options or {})
    verbose = settings.pop("verbose", False)
    recompile_on_change(context.__name__, "simulated_arch._value")
    recompile_on_change(target.__name__, "held_tier._value")
    outcome = rewrite(graph)
    if outcome.fixes_layout:  # Inductor would choose one from the convolutions that it has left, and not see ours
        settings.setdefault("layout_optimization", False)
    compiled = inductor(graph, inputs, mode, settings)

    # Only now, because Inductor may have Dynamo start again.
    if any(choice.reason == AUTOCAST for choice in outcome.choices):
        warnings.warn("under autocast, fusedlab leaves everything to Inductor: its kernels are float32", stacklevel=1)
    for choice in outcome.choices:
        if choice.reason:
            context.note_fallback("choice" if choice.is_for_speed else "backend", choice.reason)
        if verbose:
            print(choice)
    return compiled
