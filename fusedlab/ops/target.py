"""Which machine a tensor's kernels run on, and which tier of kernels that machine gets."""

import functools
from contextlib import AbstractContextManager

import torch

from fusedlab.runtime import context, gpu
from fusedlab.runtime.gpu import Card
from fusedlab.runtime.torch_internals import fp32_precision

# The compute capabilities that run each tier, oldest and newest: `wgmma` exists on Hopper alone.
_TIERS = {"fp32": ((7, 5), None), "wmma": ((8, 0), None), "wgmma": ((9, 0), (9, 0))}

# Few multiprocessors, so that small inputs already give a persistent block several tiles.
SIMULATED = {
    "sm_75": Card((7, 5), multiprocessors=2, shared_bytes=64 * 1024),
    "sm_80": Card((8, 0), multiprocessors=2, shared_bytes=163 * 1024),
    "sm_86": Card((8, 6), multiprocessors=2, shared_bytes=99 * 1024),  # an RTX card
    "sm_90a": Card((9, 0), multiprocessors=2, shared_bytes=227 * 1024),
}

held_tier: context.Setting[str | None] = context.Setting(None)


def tier(name: str) -> AbstractContextManager[None]:
    """Holds every matrix product to one tier of kernels, whatever the shape and PyTorch's TF32 switches say."""
    if name not in _TIERS:
        raise ValueError(f"the tier must be one of {', '.join(_TIERS)}, not {name!r}")
    return held_tier.override(name)


def card_of(tensor: torch.Tensor) -> Card:
    if tensor.is_cuda:
        return gpu.card(tensor.get_device())
    return SIMULATED[context.simulator_target()]


def switches() -> tuple[str | None, ...]:
    """All that the choice of kernels depends on, outside a call's arguments."""
    conv, matmul = fp32_precision("cuda", "conv"), fp32_precision("cuda", "matmul")
    return held_tier.get(), context.simulated_arch.get(), conv, matmul


def choose_tier(card: Card, precision: str) -> str:
    """`precision` is "tf32x3", or the TF32 switch to follow: "conv" or "matmul". A split tier ends in "x3"."""
    switch = fp32_precision("cuda", "matmul" if precision == "matmul" else "conv")
    return _choose(card.capability, held_tier.get(), precision == "tf32x3", switch == "tf32")


def require_tier(capability: tuple[int, int], name: str) -> None:
    if not _runs(capability, name):
        needed, has = ("{}.{}".format(*version) for version in (_TIERS[name][0], capability))
        raise RuntimeError(f"tier {name!r} needs compute capability {needed}, and this target has {has}")


@functools.cache
def _choose(capability: tuple[int, int], held: str | None, split: bool, tf32: bool) -> str:
    if held:
        require_tier(capability, held)
    name = held or next(name for name in reversed(_TIERS) if _runs(capability, name))
    if split and name != "fp32":
        return f"{name}x3"
    return name if held or tf32 else "fp32"


def _runs(capability: tuple[int, int], name: str) -> bool:
    oldest, newest = _TIERS[name]
    return oldest <= capability <= (newest or capability)
