"""A run: a straight line of convolutions, BatchNorms, activations, adds and max pools, as tensors and settings.

Calling a link does what PyTorch would. `run` does the same for a whole line of them, on our kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from fusedlab.nn._support import fall_back
from fusedlab.nn.run_calls import fused
from fusedlab.nn.run_checks import UNFIT_POOL, UNFIT_RESIDUAL, Flat, checked_links, pool_of
from fusedlab.ops import chain


class Conv(NamedTuple):
    """The arguments of `functional.conv1d` or `functional.conv2d`."""

    weight: Tensor
    bias: Tensor | None = None
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1

    def __call__(self, x: Tensor) -> Tensor:
        convolve: Callable[..., Tensor] = functional.conv1d if self.weight.dim() == 3 else functional.conv2d
        return convolve(x, *self)


class BatchNorm(NamedTuple):
    """The arguments of `functional.batch_norm`, and a count of batches to add one to."""

    running_mean: Tensor | None
    running_var: Tensor | None
    weight: Tensor | None = None
    bias: Tensor | None = None
    training: bool = False
    momentum: float = 0.1
    eps: float = 1e-5
    batches: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self.batches is not None and self.training:
            self.batches.add_(1)
        return functional.batch_norm(x, *self[:7])


@dataclass(slots=True)  # it is made on every call, and a NamedTuple takes twice as long
class Add:
    residual: Tensor
    in_place: bool = False  # as `+=`, which keeps the type of its left side

    def __call__(self, x: Tensor) -> Tensor:
        return x.add_(self.residual) if self.in_place else x + self.residual


class MaxPool(NamedTuple):
    """The arguments of `functional.max_pool1d` or `functional.max_pool2d`, and which of the two it is."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    ceil_mode: bool = False
    rank: int = 2

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = (functional.max_pool1d if self.rank == 1 else functional.max_pool2d)(x, *self[:5])
        return y


Link = Conv | BatchNorm | Add | MaxPool | str  # a string is one activation, as in ops/chain.py


def run(x: Tensor, links: Sequence[Link], precision: str | None = None) -> Tensor:
    """An input that a link would refuse raises before the first of them has changed a buffer."""
    outcome = fused(*_flattened(x, links, precision)) if links else x
    return by_pytorch(outcome, x, links, precision, run) if isinstance(outcome, str) else outcome


def fallback_reason(x: Tensor, links: Sequence[Link]) -> str | None:
    """Why `run` would leave this to PyTorch. Raises what the links would."""
    outcome = checked_links(*_flattened(x, links, None))
    return outcome if isinstance(outcome, str) else None


def pool_fallback_reason(link: MaxPool) -> str | None:
    """Why `run` would leave this one link to PyTorch, on any input."""
    return UNFIT_POOL if pool_of(*link) is None else None


def by_pytorch(
    reason: str, x: Tensor, links: Sequence[Any], precision: str | None, run_part: Callable[..., Tensor]
) -> Tensor:
    """Calls each link. An add or a pool that has no kernel costs only its own link: `run_part` gets the rest."""
    if reason in (UNFIT_RESIDUAL, UNFIT_POOL):
        op, kinds = ("add", (Add,)) if reason == UNFIT_RESIDUAL else ("max_pool", (MaxPool, nn.MaxPool1d, nn.MaxPool2d))
        fall_back(op, reason)
        place = [isinstance(link, kinds) for link in links].index(True)
        return run_part(links[place](run_part(x, links[:place], precision)), links[place + 1 :], precision)
    fall_back("run", reason)
    for link in links:
        x = chain.reference(link, x) if isinstance(link, str) else link(x)
    return x


def _flattened(x: Tensor, links: Sequence[Link], precision: str | None) -> Flat:
    tensors: list[Any] = [x]
    steps: list[Any] = []
    for link in links:
        if isinstance(link, Conv):
            tensors += [link.weight, link.bias]
            steps.append(("conv", (link.groups, link.stride, link.dilation, link.padding, ()), precision))
        elif isinstance(link, BatchNorm):
            batches = link.batches if link.training else None
            tensors += [link.weight, link.bias, link.running_mean, link.running_var, batches]
            steps.append(("norm", (link.training, link.training, link.momentum, link.eps), (2, 3, 4)))
        elif isinstance(link, Add):
            tensors += [] if link.residual is x else [link.residual]
            steps.append(("add", link.residual is x))
        elif isinstance(link, MaxPool):
            steps.append(("pool", tuple(link)))
        else:
            steps.append(link)
    return tensors, tuple(steps)
