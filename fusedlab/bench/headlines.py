"""A quick look at the three headline modules, on a GPU or the simulator."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from fusedlab.bench.plain import plain_twin, relative_error
from fusedlab.bench.timing import median_microseconds
from fusedlab.nn import Conv2d, DilatedResidualBlock, LinearScaleBatchNorm
from fusedlab.runtime.context import Log, record, simulate

# TF32 keeps 10 bits of each operand, which leaves a relative error near 3e-4.
TOLERANCE = 1e-3

# The arguments and the input's shape: on a GPU, and small enough for the simulator.
_CASES = (
    (DilatedResidualBlock, ((256, 3, 128), (16, 256, 8192)), ((32, 3, 8), (2, 32, 250))),
    (LinearScaleBatchNorm, ((256, 1024, (1024,)), (65536, 256)), ((48, 64, (64,)), (100, 48))),
    (Conv2d, ((64, 128, (5, 7)), (8, 64, 512, 256)), ((16, 32, (3, 3)), (2, 16, 14, 20))),
)


@dataclass(frozen=True)
class Headline:
    call: str
    error: float
    log: Log
    microseconds: dict[str, float] | None  # None on the simulator


def run_headlines(device: str) -> Iterator[Headline]:
    torch.manual_seed(0)
    for kind, large, small in _CASES:
        arguments, shape = large if device == "cuda" else small
        module: nn.Module = kind(*arguments).to(device)
        x, twin = torch.randn(shape, device=device), plain_twin(module)
        with torch.no_grad(), simulate():
            with record() as log:
                error = relative_error(module(x), plain_twin(twin).double()(x.double()))
            calls = {"fusedlab": partial(module, x), "PyTorch eager": partial(twin, x)}
            times = median_microseconds(calls) if device == "cuda" else None
        yield Headline(f"{kind.__name__}{arguments} in training, on {'×'.join(map(str, shape))}", error, log, times)
