"""What a fused `forward` calls for a run. Only a call shows the sizes and the card, so each call asks the rule."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fusedlab.nn import heuristics
from fusedlab.nn._support import fall_back
from fusedlab.nn.conv import Conv1d, Conv2d, read_conv, uncached_fit
from fusedlab.nn.heuristics import Kind, Piece, Setting, Work
from fusedlab.nn.run import Add, MaxPool
from fusedlab.nn.run_checks import pool_of
from fusedlab.nn.run_layers import Layer, activation_of, max_pool_of, run_layers
from fusedlab.ops import chain
from fusedlab.ops.layout import is_channels_last
from fusedlab.ops.library import PLAIN_TENSORS
from fusedlab.ops.shipped import PLANS
from fusedlab.runtime.torch_internals import constant_when_compiled, weight_and_bias

# For the backward pass these keep their output, so their caller may go on to change their input.
_FORGET_THEIR_INPUT = ("relu", "tanh", "sigmoid")
_CONVS, _NORMS = (nn.Conv1d, nn.Conv2d), (nn.BatchNorm1d, nn.BatchNorm2d)
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)
_PLAIN_CONVS = (*_CONVS, Conv1d, Conv2d)


def run_what_pays(x: Tensor, layers: Sequence[Layer], may_keep_input: bool, cuts: Sequence[int] = ()) -> Tensor:
    """Calls each layer in turn.

    For the backward pass a run keeps its input, and any residual that a layer follows. Where that is not safe, it is
    cut: after its first layer unless it `may_keep_input`, and at the places in `cuts`.
    """
    if cuts and torch.is_grad_enabled():
        return run_what_pays(run_what_pays(x, layers[: cuts[-1]], may_keep_input, cuts[:-1]), layers[cuts[-1] :], True)
    if not isinstance(layers[0], _CONVS + _NORMS) and _stays_apart(layers[0], may_keep_input):
        x, layers = _by_pytorch(x, layers[:1]), layers[1:]
        return run_what_pays(x, layers, False) if layers else x
    if not isinstance(x, Tensor) or (tier := heuristics.tier_of(x)) is None:
        return run_layers(x, layers)
    outline = tuple([_outline(layer, x) for layer in layers])
    setting = tier, is_channels_last(x), torch.is_grad_enabled()
    for start, stop, reason in _pieces(heuristics.known_sizes(x.shape), outline, setting):
        if reason:
            fall_back("choice", reason)
        x = (_by_pytorch if reason else run_layers)(x, layers[start:stop])
    return x


def _stays_apart(first: Layer, may_keep_input: bool) -> bool:
    """Whether a run would treat its input otherwise than this layer does."""
    if isinstance(first, nn.Module):
        if getattr(first, "inplace", False) or (link := activation_of(first)) is None:
            return True
        first = link
    return first in _FORGET_THEIR_INPUT and torch.is_grad_enabled() and not may_keep_input


def _by_pytorch(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    for layer in layers:
        x = chain.reference(layer, x) if isinstance(layer, str) else layer(x)
    return x


def _outline(layer: Layer, x: Tensor) -> tuple[Any, ...] | None:
    """All that the rule needs of a layer, as plain values: its kind of work, and then its settings."""
    if isinstance(layer, _CONVS):
        # A parametrization must run only once, and a tensor subclass may not tell its shape.
        weight, bias = weight_and_bias(layer) if type(layer) in _PLAIN_CONVS else (None, None)
        if weight is None or type(weight) not in PLAIN_TENSORS:
            return None
        return "conv", tuple(weight.shape), is_channels_last(weight), bias is not None, read_conv(layer)
    if isinstance(layer, _NORMS):
        return ("batch_stats" if layer.training or not layer.track_running_stats else "running_stats",)
    if isinstance(layer, _DROPOUTS):
        return ("cut" if layer.training and layer.p else "none",)
    if pool := layer if isinstance(layer, MaxPool) else max_pool_of(layer):
        return "pool", *pool
    if isinstance(layer, Add):
        return ("skip" if layer.residual is x else "add",)
    return ("none" if isinstance(layer, nn.Identity) else "activation",)


@constant_when_compiled
def _pieces(shape: tuple[int, ...], outline: tuple[Any, ...], setting: tuple[Any, ...]) -> tuple[Piece, ...]:
    try:
        return _cached_cut(shape, outline, setting)
    except TypeError:  # a list has no hash
        return _cut(shape, outline, setting)


def _cut(shape: tuple[int, ...], outline: tuple[Any, ...], plain_setting: tuple[Any, ...]) -> tuple[Piece, ...]:
    works, setting = [], Setting(*plain_setting)
    for layer in outline:
        if layer is None or (work := _work(shape, *layer)) is None:
            return ((0, len(outline), None),)  # the run will raise, or fall back for a reason of its own
        works.append(work)
        shape = work.y
        if work.kind == "conv" and layer[2]:
            setting = setting._replace(channels_last=True)
    return heuristics.pieces(tuple(works), setting)


def _work(x: tuple[int, ...], kind: Kind, *settings: Any) -> Work | None:
    try:
        if kind == "conv":
            weight, _, has_bias, of_conv = settings
            y = uncached_fit(of_conv, x, torch.empty(weight, device="meta"), None).out_shape
            return Work(kind, x, tuple(y), weight, has_bias)
        if kind == "pool":
            pool = pool_of(*settings) if len(x) == settings[-1] + 2 else None
            return None if pool is None else Work(kind, x, tuple(pool.output_shape(x)))
    except RuntimeError:
        return None
    return Work(kind, x, x)


_cached_cut = functools.lru_cache(PLANS)(_cut)
