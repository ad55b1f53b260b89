"""A run's backward pass: one node of autograd's graph, which goes through the stages in reverse.

Only each stage's input was kept, so the links are computed again. With the whole run in view, the gradient that a skip
connection carries back to the run's input can be added by the first stage's last kernel, which saves autograd's pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusedlab.ops import chain as chains
from fusedlab.ops.batchnorm import op as batchnorm
from fusedlab.ops.batchnorm import pooling_op
from fusedlab.ops.conv import op as convolution
from fusedlab.ops.layout import is_channels_last, layout
from fusedlab.ops.library import differentiable_gradients
from fusedlab.ops.run.forward import Kept, as_norm
from fusedlab.ops.run.stages import Stage
from fusedlab.runtime.torch_internals import bare_apply


def saved_slots(stages: Sequence[Stage]) -> tuple[int, ...]:
    """Never the running statistics, which a later call moves, nor a residual that nothing is computed from."""
    slots = [0]
    for before, conv, after, _ in stages:
        for link in (before.norm, conv):
            slots += [] if link is None else [link.slot, link.slot + 1]
        slots += [chain.residual for chain in (before, after) if chain.residual is not None]
    return tuple(slots[:-1] if stages[-1].last_chain().text.endswith("add") else slots)


class FusedlabRun(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launched: list[Any], *tensors: Any) -> Tensor:
        """`launched` holds what `launch` gave, the stages and their `saved_slots`. Autograd does not look in a list."""
        y: Tensor = launched[0]
        *kept, ctx.stages, ctx.slots = launched[1:]
        ctx.save_for_backward(*[tensors[slot] for slot in ctx.slots], *kept)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        saved, stages, needs = ctx.saved_tensors, ctx.stages, ctx.needs_input_grad[1:]
        tensors: list[Any] = [None] * len(needs)
        for slot, tensor in zip(ctx.slots, saved, strict=False):
            tensors[slot] = tensor
        kept = [Kept(*saved[start : start + 4]) for start in range(len(ctx.slots), len(saved), 4)]
        return None, *(_by_pytorch if torch.is_grad_enabled() else _by_kernels)(dy, stages, tensors, kept, needs)


with_gradient: Callable[..., Tensor] = bare_apply(FusedlabRun)  # under torch.func the modules have fallen back


def _by_kernels(
    dy: Any, stages: Sequence[Stage], tensors: Sequence[Any], kept: Sequence[Kept], needs: Sequence[bool]
) -> list[Tensor | None]:
    found: list[Any] = [None] * len(needs)
    earlier = len(needs)  # the slots before this one are the run's input and the earlier stages' tensors
    for place in reversed(range(len(stages))):
        stage, of_stage = stages[place], kept[place]
        earlier = min([earlier, *stage.slots()])
        for_x = any(needs[:earlier])
        _send(dy, stage.after.residual, found, needs)
        x, bypass = (of_stage.x, None) if place else (tensors[0], found[0])
        dy, by_slot = _through_stage(stage, dy, x, of_stage, bypass, tensors, for_x, needs)
        if place == 0 and for_x:
            found[0] = dy
        for gradient, slot in by_slot:
            _send(gradient, slot, found, needs)
        if not for_x:
            break
    return found


def _through_stage(
    stage: Stage,
    dy: Tensor,
    x: Tensor,
    kept: Kept,
    bypass: Tensor | None,
    tensors: Sequence[Any],
    for_x: bool,
    needs: Sequence[bool],
) -> tuple[Tensor | None, list[tuple[Tensor | None, int | None]]]:
    """x's gradient plus `bypass`, and the other gradients with their slots."""
    (chain, norm, residual), conv, _, pool = stage
    from_batch = norm is not None and norm.from_batch
    for_norm = (False, False) if norm is None else needs[norm.slot : norm.slot + 2]
    by_slot: list[tuple[Tensor | None, int | None]] = []
    if conv is None:  # here and not in the operator, so that a compiler can fuse the copy with what made dy
        dy = dy.contiguous(memory_format=layout(is_channels_last(x)))
    if conv is not None:
        settings = (
            from_batch,
            chain,
            conv.geometry,
            conv.precision,
            (for_x, *needs[conv.slot : conv.slot + 2], *for_norm),
        )
        dx, dweight, dbias, dgain, dshift = convolution.gradients(
            dy, x, tensors[conv.slot], kept.table, bypass, *settings
        )
        by_slot += [(dweight, conv.slot), (dbias, conv.slot + 1)]
    elif pool is not None:
        operands = dy, x, kept.winners, kept.taps, kept.table
        dx, dgain, dshift = pooling_op.gradients(*operands, from_batch, chain, tuple(pool), for_x, any(for_norm))
        dx = dx if bypass is None else dx + bypass
    else:
        wanted = for_x, residual is not None and needs[residual], *for_norm
        inputs = dy, x, stage.before.residual_in(tensors), kept.table, bypass
        dx, dresidual, dgain, dshift = batchnorm.chain_gradients(*inputs, from_batch, chain, wanted)
        by_slot += [(dresidual, residual)]
    return dx, by_slot if norm is None else [*by_slot, (dgain, norm.slot), (dshift, norm.slot + 1)]


def _send(gradient: Tensor | None, slot: int | None, found: list[Any], needs: Sequence[bool]) -> None:
    if slot is not None and needs[slot]:
        found[slot] = gradient if found[slot] is None else found[slot] + gradient


def _by_pytorch(
    dy: Tensor, stages: Sequence[Stage], saved: Sequence[Any], kept: Sequence[Kept], needs: Sequence[bool]
) -> list[Tensor | None]:
    def plain(*tensors: Any) -> Tensor:
        x: Tensor = tensors[0]
        for (before, conv, after, pool), (_, table, _, _) in zip(stages, kept, strict=True):
            norm = before.norm and as_norm(before.norm, table, tensors).reference
            x = chains.reference(before.text, x, norm, before.residual_in(tensors))
            if pool is not None:
                x = pooling_op.pool_reference(x, pool)
            if conv is not None:
                x = convolution.reference(x, tensors[conv.slot], tensors[conv.slot + 1], conv.geometry)
                x = chains.reference(after.text, x, None, after.residual_in(tensors))
        return x

    # Only a last residual was not saved, and no gradient depends on its values.
    last = stages[-1].last_chain().residual
    if last is not None and saved[last] is None:
        saved = [*saved[:last], torch.zeros_like(dy, requires_grad=needs[last]), *saved[last + 1 :]]
    return differentiable_gradients("run", plain, saved, dy)
