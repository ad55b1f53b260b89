"""Cuts a run into stages. A stage is `after(conv(before(x)))`, `pool(before(x))`, or `before(x)` alone.

A run's tensors are in one flat list, with its input first, and a link names its own by their first slot there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fusedlab.ops import chain as chains
from fusedlab.ops.batchnorm.pooling import Pool
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.shipped import ceil_div

_FEWEST_COLUMNS, _TILE_COLUMNS = 8, 128  # output channels in a group: that get a matrix tile, and in a usual one
_PIECEWISE_LINEAR = ("norm", "relu", "leaky_relu")
# How often kernels can apply a cheap chain to an input in the time of one pointwise launch, on an H200: the forward
# kernel alone, or the weight gradient too. Any other chain costs twice as much.
_MOST_FORWARD_USES, _MOST_STEP_USES = 9, 4


class ConvLink(NamedTuple):
    slot: int  # of the weight, and then the bias
    geometry: Geometry
    precision: str
    weight_shape: tuple[int, ...]


class NormLink(NamedTuple):
    slot: int  # of the weight, and then the bias, the running mean and variance, and the count of batches
    from_batch: bool
    updates: bool  # whether the call moves the running statistics
    momentum: float | None
    eps: float


class AddLink(NamedTuple):
    slot: int  # of the residual


Link = ConvLink | Pool | NormLink | AddLink | str


class Chain(NamedTuple):
    """A chain as in ops/chain.py, and where its tensors are."""

    text: str = ""
    norm: NormLink | None = None
    residual: int | None = None

    def residual_in(self, tensors: Sequence[Any]) -> Any:
        return None if self.residual is None else tensors[self.residual]

    def first_batch_norm(self) -> NormLink | None:
        """The BatchNorm, if it takes the statistics of the chain's own input."""
        return self.norm if self.norm is not None and self.norm.from_batch and self.text.startswith("norm") else None


class Stage(NamedTuple):
    before: Chain
    conv: ConvLink | None = None
    after: Chain = Chain()
    pool: Pool | None = None

    def last_chain(self) -> Chain:
        return self.before if self.conv is None else self.after

    def slots(self) -> list[int]:
        """The first slot of each link, apart from an add of the run's input."""
        layers = [link.slot for link in (self.before.norm, self.conv, self.after.norm) if link is not None]
        return layers + [slot for slot in (self.before.residual, self.after.residual) if slot]


def cut(links: Sequence[Link], needs_gradient: bool) -> tuple[Stage, ...]:
    """A link joins the epilogue of the convolution before it if it can, and else waits for the next one's prologue."""
    stages: list[Stage] = []
    waiting = Chain()
    for link in links:
        if isinstance(link, ConvLink | Pool):
            if waiting.text and not _suits_prologue(waiting, link, needs_gradient):
                stages.append(Stage(waiting))
                waiting = Chain()
            stages.append(Stage(waiting, pool=link) if isinstance(link, Pool) else Stage(waiting, link))
            waiting = Chain()
        elif stages and not waiting.text and _suits_epilogue(stages[-1], link, needs_gradient):
            last = stages.pop()
            stages.append(Stage(last.before, last.conv, _extended(last.after, link)))
        elif _has_room(waiting, link):
            waiting = _extended(waiting, link)
        else:
            stages.append(Stage(waiting))
            waiting = _extended(Chain(), link)
    return (*stages, Stage(waiting)) if waiting.text else tuple(stages)


def _suits_epilogue(stage: Stage, link: NormLink | AddLink | str, needs_gradient: bool) -> bool:
    """The backward pass needs the input of every link but an add, and a batch's statistics need the whole output."""
    if stage.conv is None or (needs_gradient and not isinstance(link, AddLink)):
        return False
    return _has_room(stage.after, link) and not (isinstance(link, NormLink) and link.from_batch)


def _suits_prologue(chain: Chain, link: ConvLink | Pool, needs_gradient: bool) -> bool:
    """A matrix tile's kernels apply the chain to an input again for each tile of columns, and mostly for each tap.

    In one dimension the forward kernel can apply it once for all taps, and few stages need a mask for the padding. So
    there a cheap chain always pays, and saves memory too.
    """
    if chain.residual is not None:
        return False
    if isinstance(link, Pool):
        return True
    columns, taps = link.weight_shape[0] // link.geometry.groups, link.weight_shape[2:]
    is_cheap = all(each.name in _PIECEWISE_LINEAR for each in chains.links(chain.text))
    if columns < _FEWEST_COLUMNS or (is_cheap and len(taps) == 1):
        return True
    repeats = math.prod(taps) / (link.geometry.stride_y * link.geometry.stride_x)
    uses = (repeats if needs_gradient or len(taps) == 2 else 1) * ceil_div(columns, _TILE_COLUMNS)
    return uses * (1 if is_cheap else 2) <= (_MOST_STEP_USES if needs_gradient else _MOST_FORWARD_USES)


def _has_room(chain: Chain, link: NormLink | AddLink | str) -> bool:
    if isinstance(link, NormLink):
        return chain.norm is None
    return chain.residual is None or not isinstance(link, AddLink)


def _extended(chain: Chain, link: NormLink | AddLink | str) -> Chain:
    start = chain.text + " " if chain.text else ""
    if isinstance(link, NormLink):
        return Chain(start + "norm", link, chain.residual)
    if isinstance(link, AddLink):
        return Chain(start + "add", chain.norm, link.slot)
    return Chain(start + link, chain.norm, chain.residual)
