"""How much of a model's convolutions `fuse` or the backend puts on our kernels, by a forward pass's operations."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils.flop_counter import FlopCounterMode

from fusedlab.nn.fusion.backend.rewriting import rewrite


def convolution_share(model: nn.Module, x: Tensor, backward: bool, compiled: bool = True) -> float:
    """With the choices made for a step if `backward`. Unless `compiled`, the model runs as it is. It is not changed."""
    operations: Counter[bool] = Counter()

    def counting(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            with FlopCounterMode(display=False) as counter:
                outputs = function(*inputs)
            for op, count in counter.get_flop_counts().get("Global", {}).items():
                if "conv" in str(op):
                    operations[str(op).startswith("fusedlab")] += count
            return outputs

        return run

    def backend(graph: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        rewrite(graph)
        return counting(graph)

    model = copy.deepcopy(model)
    with torch.set_grad_enabled(backward):
        (torch.compile(model, backend=backend, dynamic=False) if compiled else counting(model))(x)
    return operations[True] / (operations.total() or 1)
