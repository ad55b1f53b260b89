"""The launches of the backward pass through a chain: see library/batchnorm/backward.cu."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from fusedlab.ops.batchnorm.channel_iterator import NormShape, team_per_channel
from fusedlab.ops.batchnorm.launches import chain_plan, channel_sums, row_sums, scale_layout
from fusedlab.ops.chain import has, split
from fusedlab.ops.layout import empty_like, in_layout_of
from fusedlab.ops.library import dense
from fusedlab.ops.replay import empty


class Gradients(NamedTuple):
    x: Tensor | None = None
    scale: Tensor | None = None
    residual: Tensor | None = None
    weight: Tensor | None = None
    bias: Tensor | None = None


def gradients(
    dy: Tensor,
    x: Tensor,
    scale: Tensor | None,
    residual: Tensor | None,
    table: Tensor | None,
    bypass: Tensor | None,
    from_batch: bool,
    chain: str,
    needs: Sequence[bool],
) -> Gradients:
    """Of `chain(x * scale)`. `needs` is in the order of `Gradients`, and `bypass` is added to x's gradient."""
    for_x, for_scale, for_residual, for_weight, for_bias = needs
    (x, dy, residual, bypass), scale = in_layout_of(x, dy, residual, bypass), dense(scale)
    layout = scale_layout(scale)
    dx = dscale = dweight = dbias = None
    dresidual = unwritten = empty_like(x) if for_residual else None

    if has(chain, "norm") and (from_batch or for_weight or for_bias):
        early = dresidual if has(split(chain, "norm")[1], "add") else None
        plan = chain_plan("backward.cu", "batchnorm_gradient_sums", chain, scale, x, dy, residual, reduces=True)
        partials = empty(x, (x.shape[1], plan.partials, 2))
        plan.launch(dy, x, scale, residual, table, partials, early, plan.shape, layout)
        dweight, dbias = _parameter_gradients(partials)
        if early is not None:
            dy, chain, residual, unwritten = early, split(chain, "add")[0], None, None

    if for_x or for_scale or unwritten is not None:
        inputs, more = (x, dy, residual, bypass), ", false" if bypass is None else ", true"
        plan = chain_plan("backward.cu", "batchnorm_input_gradient", chain, scale, *inputs, reduces=False, more=more)
        dx, terms = empty_like(x), empty_like(x) if for_scale else None
        sums = (dweight, dbias) if from_batch else (None, None)
        plan.launch(dy, x, scale, residual, table, *sums, bypass, dx, terms, unwritten, plan.shape, layout)
        dscale = None if scale is None or terms is None else _sum_to(terms, scale)
    return only_needed((dx, dscale, dresidual, dweight, dbias), needs)


def only_needed(found: Sequence[Tensor | None], needs: Sequence[bool]) -> Gradients:
    return Gradients(*(gradient if need else None for gradient, need in zip(found, needs, strict=True)))


def or_empty(like: Tensor, *found: Tensor | None) -> Any:
    """An operator cannot return None, so a gradient that is not needed is empty."""
    return tuple(empty(like, [0]) if gradient is None else gradient for gradient in found)


def _parameter_gradients(partials: Tensor) -> tuple[Tensor, Tensor]:
    """The weight's and the bias's, from each channel's `GradientSums`, in parts."""
    channels, parts, _ = partials.shape
    dweight, dbias = empty(partials, [channels]), empty(partials, [channels])
    launch = team_per_channel("backward.cu", "batchnorm_parameter_gradients", channels, parts)
    launch(partials, dweight, dbias, NormShape(channels=channels, parts=parts))
    return dweight, dbias


def _sum_to(terms: Tensor, scale: Tensor) -> Tensor:
    layout = scale_layout(scale)
    if not layout.sample:
        terms = channel_sums(terms)[None]
    if not layout.channel:
        terms = row_sums(terms)
    return terms.reshape(scale.shape)
