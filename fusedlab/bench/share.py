"""How much of a model's convolutions the backend puts on our kernels."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils.flop_counter import FlopCounterMode

from fusedlab.nn.fusion.backend.rewriting import rewrite


def convolution_share(model: nn.Module, x: Tensor, backward: bool) -> float:
    """Of a forward pass's operations, with the choices made for a step if `backward`. The model is not changed."""
    operations: Counter[bool] = Counter()

    def counting(graph: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            with FlopCounterMode(display=False) as counter:
                outputs = graph(*inputs)
            for op, count in counter.get_flop_counts().get("Global", {}).items():
                if "conv" in str(op):
                    operations[str(op).startswith("fusedlab")] += count
            return outputs

        rewrite(graph)
        return run

    with torch.set_grad_enabled(backward):
        torch.compile(copy.deepcopy(model), backend=counting, dynamic=False)(x)
    return operations[True] / (operations.total() or 1)
