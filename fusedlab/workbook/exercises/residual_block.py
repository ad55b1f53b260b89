"""Lesson 06: fusing x + conv(relu(norm(x))) into one kernel, with BatchNorm's statistics given, as in eval mode."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.workbook.cases import Random
from fusedlab.workbook.checker import Slip
from fusedlab.workbook.declaration import Exercise, Kernels, Technique
from fusedlab.workbook.exercises.conv1d import conv1d, shape_of
from fusedlab.workbook.exercises.memory import CONV1D_REGISTER_BLOCKED, REGISTER_BLOCKING
from fusedlab.workbook.timing.ladder import Ladder, Rung, calling

_NO_EPS = 1e-30  # some versions of PyTorch refuse 0


def _same_padding(weight: Tensor, dilation: int) -> int:
    """Every case has an odd number of taps."""
    return dilation * (weight.shape[-1] - 1) // 2


def _conv(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    return conv1d(x, weight, dilation, _same_padding(weight, dilation))


def _norm(x: Tensor, mean: Tensor, variance: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> Tensor:
    return functional.batch_norm(x, mean, variance, gamma, beta, eps=eps)


def norm_relu_conv(x: Tensor, weight: Tensor, dilation: int, **norm: Any) -> Tensor:
    return _conv(_norm(x, **norm).relu(), weight, dilation)


def block(x: Tensor, weight: Tensor, bias: Tensor, dilation: int, **norm: Any) -> Tensor:
    activated = _norm(x, **norm).relu()
    return x + functional.conv1d(activated, weight, bias, padding=_same_padding(weight, dilation), dilation=dilation)


def _launch(
    kernels: Kernels, name: str, x: Tensor, norm: dict[str, Any], weight: Tensor, dilation: int, *bias: Tensor
) -> dict[str, Tensor]:
    shape = shape_of(x, weight, dilation, _same_padding(weight, dilation))
    y = x.new_empty(len(x), shape.out_channels, shape.out_length)
    in_order = (norm[key] for key in ("mean", "variance", "gamma", "beta", "eps"))
    REGISTER_BLOCKING.configure(kernels[name], len(x), shape)(x, *in_order, weight, *bias, y, shape)
    return {"y": y}


def launch_on_load(kernels: Kernels, x: Tensor, weight: Tensor, dilation: int, **norm: Any) -> dict[str, Tensor]:
    return _launch(kernels, "norm_relu_on_load", x, norm, weight, dilation)


def launch_on_store(
    kernels: Kernels, x: Tensor, weight: Tensor, bias: Tensor, dilation: int, **norm: Any
) -> dict[str, Tensor]:
    return _launch(kernels, "residual_on_store", x, norm, weight, dilation, bias)


def _launch_on_load_then_add(kernels: Kernels, x: Tensor, bias: Tensor, **rest: Any) -> Tensor:
    return x + (launch_on_load(kernels, x, **rest)["y"] + bias[:, None])


def _prepare_unfused(x: Tensor, weight: Tensor, bias: Tensor, dilation: int, **norm: Any) -> Callable[[], Tensor]:
    """The same convolution as the fused kernels', with PyTorch's kernels around it."""
    conv = functools.partial(CONV1D_REGISTER_BLOCKED.launch, Kernels(CONV1D_REGISTER_BLOCKED.solution))
    padding = _same_padding(weight, dilation)
    return lambda: x + (conv(_norm(x, **norm).relu(), weight, dilation, padding)["y"] + bias[:, None])


def _prepare_module(x: Tensor, weight: Tensor, bias: Tensor, dilation: int, **norm: Any) -> Callable[[], Tensor]:
    from fusedlab.nn import DilatedResidualBlock

    module = DilatedResidualBlock(len(weight), weight.shape[-1], dilation).to(x.device).eval()
    module.norm.eps = norm["eps"]
    names = {"running_mean": "mean", "running_var": "variance", "weight": "gamma", "bias": "beta"}
    module.norm.load_state_dict(module.norm.state_dict() | {theirs: norm[ours] for theirs, ours in names.items()})
    module.conv.load_state_dict({"weight": weight, "bias": bias})
    return lambda: module(x)


def _case(x: Random, taps: int, dilation: int, *, eps: float = 1e-5, bias: bool = False) -> dict[str, Any]:
    channels = x.shape[1]
    return {
        "x": x,
        "mean": Random(channels, mean=x.mean, std=0.5),
        "variance": Random(channels, std=0.5, then=torch.exp),
        "gamma": Random(channels),
        "beta": Random(channels, mean=0.7, std=0.5),  # mostly positive, so that normalised padding survives the ReLU
        "eps": eps,
        "weight": Random(channels, channels, taps),
        **({"bias": Random(channels)} if bias else {}),
        "dilation": dilation,
    }


def _with_a_nan(x: Tensor) -> Tensor:
    x[0, 0, 3] = torch.nan
    return x


def _padded_first(x: Tensor, weight: Tensor, dilation: int, **norm: Any) -> Tensor:
    padded = functional.pad(x, (_same_padding(weight, dilation),) * 2)
    return conv1d(_norm(padded, **norm).relu(), weight, dilation, 0)


def _activating(activated: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The convolution of `activated(x, **norm)`."""
    return lambda x, weight, dilation, **norm: _conv(activated(x, **norm), weight, dilation)


_BATCH, _CHANNELS, _LENGTH, _TAPS = 32, 32, 15000, 3

BLOCK_LADDER = Ladder(
    name="block",
    title=f"residual block, eval: batch {_BATCH}, {_CHANNELS} channels, length {_LENGTH}, {_TAPS} taps, dilation 4",
    case=_case(Random(_BATCH, _CHANNELS, _LENGTH), _TAPS, dilation=4, bias=True),
    reference=block,
    flops=2 * _BATCH * _CHANNELS * _LENGTH * _CHANNELS * _TAPS,
    bytes=4 * (2 * _BATCH * _CHANNELS * _LENGTH + _CHANNELS * _CHANNELS * _TAPS),
    rungs=[
        Rung("unfused", _prepare_unfused, "step", lesson="06"),
        Rung("fusedlab.nn, FP32", _prepare_module, "final"),
        Rung("fusedlab.nn, TF32", _prepare_module, "final", tf32=True),
        Rung("PyTorch with cuDNN, FP32", calling(block)),
        Rung("PyTorch with cuDNN, TF32", calling(block), tf32=True),
    ],
)

NORM_RELU_ON_LOAD = Exercise(
    name="norm_relu_on_load",
    lesson="06",
    title="BatchNorm and ReLU on load",
    file="conv1d/norm_relu_on_load.cu",
    launch=launch_on_load,
    reference=norm_relu_conv,
    cases=[
        _case(Random(1, 1, 7), taps=3, dilation=2),
        _case(Random(2, 2, 4), taps=3, dilation=9, eps=0.1),  # a dilation beyond the length, and an eps that shows
        _case(Random(2, 2, 8, then=_with_a_nan), taps=3, dilation=2),
        _case(Random(1, 3, 530, mean=3), taps=3, dilation=70),
    ],
    hints=[
        "Start from the plain `load_tile`. Only the value stored for an input inside the signal changes.",
        "Before the loop, work out `scale = norm.gamma * rsqrtf(norm.variance + norm.eps)`. An input then becomes "
        "`(signal[source] - norm.mean) * scale + norm.beta`.",
        "Start each slot's value at 0, and normalise only inside the `if` that tests `source`. For ReLU, write "
        "`value < 0.0f ? 0.0f : value`, which keeps a NaN.",
    ],
    slips=[
        Slip(
            "The padding went through BatchNorm, which turned its zeros into something else. PyTorch pads after "
            "BatchNorm and ReLU, so a slot outside the signal must hold exactly 0.",
            like=_padded_first,
        ),
        Slip("The ReLU is missing.", like=_activating(_norm)),
        Slip("The ReLU comes after BatchNorm, not before.", like=_activating(lambda x, **n: _norm(x.relu(), **n))),
        Slip("The tile holds the plain input. Apply BatchNorm and ReLU to it.", like=_activating(lambda x, **n: x)),
        Slip(
            "The ReLU turns NaN into 0, as `fmaxf` and `value > 0 ? value : 0` do. PyTorch keeps it, so that a broken "
            "run shows. Write `value < 0.0f ? 0.0f : value`.",
            like=_activating(lambda x, **n: _norm(x, **n).relu().nan_to_num()),
        ),
        Slip(
            "Divide by the square root of `variance + eps`, not by the variance itself.",
            like=_activating(
                lambda x, variance, eps, **n: _norm(x, variance=(variance + eps) ** 2, eps=_NO_EPS, **n).relu()
            ),
        ),
        Slip(
            "`rsqrtf` is already 1 over the root, so multiply by it.",
            like=_activating(
                lambda x, variance, eps, **n: _norm(x, variance=1 / (variance + eps), eps=_NO_EPS, **n).relu()
            ),
        ),
        Slip(
            "`eps` is missing. It is added to the variance, inside the square root.",
            like=_activating(lambda x, eps, **n: _norm(x, eps=_NO_EPS, **n).relu()),
        ),
        Slip(
            "`beta` is missing. It is added last, before the ReLU.",
            like=_activating(lambda x, beta, **n: _norm(x, beta=0 * beta, **n).relu()),
        ),
        Slip("Write every slot below `tile_length`, with 0 for the padding.", kind="uninitialized"),
        Slip("Test `source` before loading `signal[source]`, and stay below `tile_length`.", kind="out-of-bounds"),
    ],
    techniques=[
        Technique(
            missing="the threads do not share the tile's slots",
            advice="Each slot needs one thread, and each thread its share. Start at `threadIdx.x`, and step by "
            "`THREADS`, as the plain `load_tile` does.",
            counted="stores to shared memory, once for each warp",
            measure=lambda answer: answer.count(**_case(Random(1, 1, 7), taps=1, dilation=1)).shared_stores,
            at_most=4,
        )
    ],
    ladder=BLOCK_LADDER,
    rung="BatchNorm and ReLU on load",
    ladder_launch=_launch_on_load_then_add,
)


def _with_activated_residual(x: Tensor, weight: Tensor, bias: Tensor, dilation: int, **norm: Any) -> Tensor:
    return block(x, weight, bias, dilation, **norm) - x + _norm(x, **norm).relu()


RESIDUAL_ON_STORE = Exercise(
    name="residual_on_store",
    lesson="06",
    title="The residual on store",
    file="conv1d/residual_on_store.cu",
    launch=launch_on_store,
    reference=block,
    cases=[
        _case(Random(1, 2, 5), taps=1, dilation=1, bias=True),
        _case(Random(2, 2, 4), taps=3, dilation=9, bias=True),  # a dilation beyond the length
        _case(Random(1, 9, 530), taps=1, dilation=1, bias=True),
    ],
    hints=[
        "Keep the guard of the plain `store`. The new loads need it as much as the store does.",
        "`residual` has the shape of `y`, so one index serves both: "
        "`(sample * shape.out_channels + out_channel) * shape.out_length + position`.",
        "`bias` has one value for each output channel. Its index is `out_channel`, not `o`.",
    ],
    slips=[
        Slip("The residual is missing: add `residual` at the output's index.", like=lambda x, **c: block(x, **c) - x),
        Slip("The bias is missing: add `bias[out_channel]`.", like=lambda bias, **c: block(bias=0 * bias, **c)),
        Slip(
            "The second block of channels uses the first one's bias. Index it with `out_channel`, not `o`.",
            like=lambda bias, **c: block(bias=bias[torch.arange(len(bias)) % REGISTER_BLOCKING.out_channels], **c),
        ),
        Slip(
            "Only the first channel is right. `residual` has the shape of `y`, so it takes the same index. And this "
            "thread has more channels to store, so a spare position must not `return`.",
            when=lambda mismatch: not mismatch.wrong[0, 0].any() and bool(mismatch.wrong[0, 1].all()),
        ),
        Slip("The residual is `x` as it came in, before BatchNorm and ReLU.", like=_with_activated_residual),
        Slip(
            "A thread can have spare channels and spare positions. Test for both before loading `residual` or `bias`.",
            kind="out-of-bounds",
        ),
    ],
    ladder=BLOCK_LADDER,
    rung="fully fused",
)
