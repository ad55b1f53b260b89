"""A chain and the max pool after it, as one operator. The chain has no `add`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.ops import chain as chains
from fusedlab.ops.batchnorm import pooling
from fusedlab.ops.batchnorm.op import NO_NORM, Norm
from fusedlab.ops.batchnorm.pooling import Pool
from fusedlab.ops.layout import empty_like
from fusedlab.ops.library import Gradient, differentiable_gradients, operator


def apply_chain_and_pool(x: Tensor, chain: str, norm: Norm | None, pool: Pool) -> Tensor:
    arguments: tuple[Any, ...] = x, *(norm or NO_NORM), chain, tuple(pool), torch.is_grad_enabled()
    return max_pool(*arguments)[0]


def pool_reference(x: Tensor, pool: Pool) -> Tensor:
    """The pool in PyTorch's ops."""
    if x.dim() == 3:
        return functional.max_pool1d(x, pool.kernel_x, pool.stride_x, pool.padding_x)
    return functional.max_pool2d(x, pool[:2], pool[2:4], pool[4:])


def _like_gradients(dy: Tensor, x: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    for_x, for_parameters = rest[-2:]
    channels = x.shape[1] if for_parameters else 0
    return empty_like(x) if for_x else x.new_empty(0), x.new_empty(channels), x.new_empty(channels)


gradients = operator(_like_gradients)(pooling.max_pool_gradients)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:4], *output[1:])
    ctx.settings = inputs[4:]


def _backward(ctx: Any, dy: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    x, table, weight, bias, winners, taps = ctx.saved_tensors
    from_batch, eps, chain, pool, notes_winners = ctx.settings
    for_x, _, for_weight, for_bias = ctx.needs_input_grad[:4]
    if dy is None:
        return (None,) * 9

    def plain(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        normalized = Norm(table, weight, bias, from_batch, eps).reference
        return pool_reference(chains.reference(chain, x, normalized), Pool(*pool))

    if torch.is_grad_enabled():
        dx, dweight, dbias = differentiable_gradients("max_pool", plain, (x, weight, bias), dy)
    else:
        if not notes_winners:  # a program that was exported with gradients off
            winners, taps = max_pool(x, table, weight, bias, from_batch, eps, chain, pool, True)[1:]
        needs = for_x, for_weight or for_bias
        dx, dweight, dbias = gradients(dy, x, winners, taps, table, from_batch, chain, pool, *needs)
    return dx if for_x else None, None, dweight if for_weight else None, dbias if for_bias else None, *(None,) * 5


@operator(lambda x, *rest: pooling.empty_results(x, *rest[-2:]), gradient=Gradient(_save, _backward))
def max_pool(
    x: Tensor,
    table: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    from_batch: bool,
    eps: float,
    chain: str,
    pool: Sequence[int],
    notes_winners: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, then what the backward pass needs. The arguments from `table` to `eps` are a `Norm`."""
    return pooling.forward(x, table, chain, pool, notes_winners)
