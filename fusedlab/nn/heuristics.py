"""The rule for what pays, which `fuse` and the backend share.

It estimates two times for each convolution with the links around it: ours, and PyTorch's. Each is a product's time
and some passes over memory. The rates are an H200's. On another card only their ratios count.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from fusedlab.ops.layout import is_channels_last
from fusedlab.ops.shipped import PLANS
from fusedlab.ops.target import choose_tier, held_tier
from fusedlab.runtime import gpu
from fusedlab.runtime.torch_internals import constant_when_compiled

# A BatchNorm is named for its statistics. "skip" adds the run's own input, "cut" is dropout in training, and "none" is
# a layer that does nothing.
Kind = Literal["conv", "batch_stats", "running_stats", "activation", "add", "skip", "pool", "cut", "none"]
Piece = tuple[int, int, str | None]  # of a run: where it starts and stops, and why it is left to PyTorch, if it is

_BANDWIDTH = 3.6e6  # bytes in a microsecond
# Operations in a microsecond, by tier: ours, and cuDNN's on a card of that tier.
_RATES = {"wgmma": (370e6, 370e6), "wmma": (200e6, 260e6), "fp32": (30e6, 45e6)}
_STEP = 3.3, 3.8  # a forward and a backward pass, in forward passes: ours, and cuDNN's
# The share of that time which ours add: for each step of the stride, with one tap, at most for a last wave that is
# partly idle, and for links to apply as they load.
_STRIDE, _ONE_TAP, _IDLE_WAVE, _PROLOGUE = 0.35, 0.2, 0.2, 0.1
_THEIR_STEM = 1.5  # how much longer cuDNN takes on a narrow input
_TAPS_IN_A_PASS = 3, 7  # that PyTorch's depthwise kernels get through: in the usual layout, and in channels_last
_NORM_PASSES = 5  # of an eager BatchNorm and its activation
_WAVE = 132 * 256 * 128  # outputs: a tile for each multiprocessor
_NARROW = 8  # channels
_LEAST_GAIN = 5.0  # microseconds for each product, against Inductor: the estimates are no closer than that
_NORM_LAUNCHES = 7.0  # likewise: Inductor takes more kernels than we do for a BatchNorm in training, however small
_EAGER_CALLS = 40.0  # microseconds of Python for each product of an eager convolution
_TOO_SMALL = "it is so small that the time to launch it counts for more than its kernels"
_TOO_LITTLE = "our kernels would save too little time to be sure of a gain"
_USUAL_SIZE = 256


class Work(NamedTuple):
    """One link of a run, by its sizes. The last two fields are a convolution's."""

    kind: Kind
    x: tuple[int, ...]
    y: tuple[int, ...]
    weight: tuple[int, ...] = ()
    has_bias: bool = False


class Setting(NamedTuple):
    tier: str
    channels_last: bool  # the layout that PyTorch would work in
    backward: bool
    compiled: bool = False  # whether the alternative is Inductor, or eager PyTorch


def tier_of(x: Tensor) -> str | None:
    """None if there is nothing to weigh: the simulator is not there for speed, and a held tier asks for our kernels."""
    return _tier_on(x.get_device()) if x.is_cuda and held_tier.get() is None else None


def known_sizes(shape: Sequence[int]) -> tuple[int, ...]:
    """A size that a tracer keeps symbolic counts as a usual one, since a look at it would fix it."""
    if not torch.compiler.is_compiling():
        return tuple(shape)
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return tuple([int(size) if has_static_value(size) else _USUAL_SIZE for size in shape])


def lone_conv_skip_reason(x: Tensor, weight: Tensor, bias: Tensor | None, y: Sequence[int]) -> str | None:
    if (tier := tier_of(x)) is None:
        return None
    conv = "conv", known_sizes(x.shape), known_sizes(y), tuple(weight.shape), bias is not None
    setting = tier, is_channels_last(x, weight), torch.is_grad_enabled()
    return _lone_skip_reason(conv, setting)


@functools.lru_cache(PLANS)
def pieces(run: tuple[Work, ...], setting: Setting) -> tuple[Piece, ...]:
    """Cuts the run into the stretches that pay on our kernels, and those that do not."""
    if any(0 in (*work.x, *work.y) for work in run):
        return ((0, len(run), None),)  # it falls back, and says why
    reasons: list[str | None] = []
    for is_cut, works in itertools.groupby(run, lambda work: work.kind == "cut"):
        part = list(works)
        reasons += [None] * len(part) if is_cut else _skip_reasons(part, setting)
    found, start = [], 0
    for reason, alike in itertools.groupby(reasons):
        found.append((start, start := start + len(list(alike)), reason))
    return tuple(found)


@constant_when_compiled
def _tier_on(index: int) -> str | None:
    return None if gpu.unavailable_reason(index) else choose_tier(gpu.card(index), "conv")


@constant_when_compiled
def _lone_skip_reason(conv: tuple[Any, ...], setting: tuple[Any, ...]) -> str | None:
    return pieces((Work(*conv),), Setting(*setting))[0][2]


def _skip_reasons(run: Sequence[Work], setting: Setting) -> list[str | None]:
    """For each link."""
    ends = [-1, *(place for place, work in enumerate(run) if work.kind == "conv"), len(run)]
    of_convs: dict[int, str | None] = {}
    for before, place, after in reversed(list(zip(ends, ends[1:], ends[2:], strict=False))):
        conv, prologue, epilogue = run[place], run[before + 1 : place], run[place + 1 : after]
        saved = _time_saved(prologue, conv, epilogue, setting)
        if place == 0 and setting.backward and "skip" in _kinds(run) and not any(of_convs.values()):
            saved += 2 * _pass_time(conv.x)  # in a run that stays whole, it adds the skip's gradient to its own
        of_convs[place] = _conv_skip_reason(conv, bool(_kinds([*prologue, *epilogue])), saved, setting)
    reasons = [of_convs.get(place) for place in range(len(run))]
    for before, after in itertools.pairwise(ends):  # the links between two convolutions go with either that is taken
        links, beside = run[before + 1 : after], [of_convs[place] for place in (before, after) if place in of_convs]
        if links and all(beside) and (reason := _links_skip_reason(links, setting)):
            reasons[before + 1 : after] = [beside[0] if beside else reason] * len(links)
    return reasons


def _conv_skip_reason(conv: Work, has_links: bool, saved: float, setting: Setting) -> str | None:
    """`saved` is the time that its links take less beside it."""
    theirs = _their_time(conv, setting) + saved
    if not setting.compiled and theirs < _EAGER_CALLS * _passes(setting)[1]:
        return None if has_links else _TOO_SMALL  # a run takes fewer calls than its layers do
    gain = theirs - _our_time(conv, setting)
    if gain <= 0:
        return f"PyTorch's kernels are no slower for {_sizes(conv.x)} with weights of {_sizes(conv.weight)}"
    return _TOO_LITTLE if setting.compiled and gain < _LEAST_GAIN * _passes(setting)[0] else None


def _our_time(conv: Work, setting: Setting) -> float:
    if _is_direct(conv):
        return _passes(setting)[0] * _traffic(conv)
    waves = math.prod(conv.y) / _WAVE
    idle = min((math.ceil(waves) - waves) / waves, _IDLE_WAVE)
    handicap = max(_STRIDE * (_stride(conv) - 1), 0 if _has_taps(conv) else _ONE_TAP, idle)
    return _passes(setting)[0] * (1 + handicap) * _product_time(conv, _RATES[setting.tier][0])


def _their_time(conv: Work, setting: Setting) -> float:
    """cuDNN works in channels_last. It transposes for each product, but with one tap only for the weight's gradient."""
    if _is_direct(conv):
        taps = math.prod(conv.weight[1:])
        return _passes(setting)[1] * _traffic(conv) * max(1, taps / _TAPS_IN_A_PASS[setting.channels_last])
    has_taps = _has_taps(conv)
    transposing = 0 if setting.channels_last else has_taps + setting.backward * (1 + has_taps)
    passes = _passes(setting)[1] * (_THEIR_STEM if has_taps and conv.x[1] < _NARROW and _stride(conv) <= 2 else 1)
    return passes * _product_time(conv, _RATES[setting.tier][1]) + 2 * transposing * _traffic(conv)


def _time_saved(before: Sequence[Work], conv: Work, after: Sequence[Work], setting: Setting) -> float:
    """Links that no convolution takes in are one kernel, ours or Inductor's, which reads a tensor and writes it."""
    if "batch_stats" in _kinds(after):
        passes = 1
    elif _kinds(after) - {"add", "skip"}:
        passes = 0 if setting.backward else 2
    else:
        passes = 2 if _kinds(after) or (conv.has_bias and setting.compiled) else 0
    if conv.has_bias and not setting.compiled:  # eager PyTorch adds it, and sums its gradient, in kernels of their own
        passes += 2 + setting.backward
    saved = passes * _pass_time(conv.y)
    if setting.compiled and "batch_stats" in _kinds(after):
        saved += _NORM_LAUNCHES * _passes(setting)[0]
    if _kinds(before) and not _kinds(before) & {"add", "skip", "pool"}:  # a prologue, if that pays
        saved += max(0, 2 * _pass_time(conv.x) - _PROLOGUE * _our_time(conv, setting))
    return saved


def _passes(setting: Setting) -> tuple[float, float]:
    return _STEP if setting.backward else (1, 1)


def _is_direct(conv: Work) -> bool:
    """Depthwise, or in groups too narrow for a matrix tile."""
    groups = conv.x[1] // conv.weight[1]
    return groups > 1 and conv.y[1] // groups < _NARROW


def _stride(conv: Work) -> int:
    return round(conv.x[-1] / conv.y[-1])


def _has_taps(conv: Work) -> bool:
    return math.prod(conv.weight[2:]) > 1


def _product_time(conv: Work, rate: float) -> float:
    """Arithmetic and memory overlap, but not fully."""
    return math.hypot(2 * math.prod(conv.y) * math.prod(conv.weight[1:]) / rate, _traffic(conv))


def _traffic(conv: Work) -> float:
    return _pass_time(conv.x) + _pass_time(conv.y)


def _links_skip_reason(links: Sequence[Work], setting: Setting) -> str | None:
    """For links with no convolution of ours beside them."""
    if setting.compiled and "pool" not in _kinds(links):
        return "it has no convolution of ours to join, and Inductor can fuse it with more than we can"
    if not _kinds(links) & {"batch_stats", "running_stats", "pool"}:
        return "it has no convolution or BatchNorm to join"
    return _TOO_SMALL if _NORM_PASSES * _pass_time(links[0].x) < _EAGER_CALLS else None


def _kinds(links: Sequence[Work]) -> set[Kind]:
    return {work.kind for work in links} - {"none"}


def _pass_time(shape: Sequence[int]) -> float:
    return 4 * math.prod(shape) / _BANDWIDTH


def _sizes(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
