"""Random runs against float64. FUSEDLAB_RANDOM_ROUNDS sets how many times the GPU tries three on every tier."""

import os
from random import Random

import pytest
import torch
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from support.layers import Target
from support.runs import AddInput, AddOther, Line, assert_run_is_right
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

SMOOTH = [nn.GELU, lambda: nn.GELU("tanh"), nn.SiLU, nn.Mish, nn.Tanh, nn.Sigmoid, nn.ELU]
CORNERED = [nn.ReLU, nn.ReLU, lambda: nn.LeakyReLU(0.2), lambda: nn.ELU(0.5), nn.Hardswish]
KINDS = ["conv", "norm", "activation", "add"]


def a_conv(random, shape, widths):
    rank, channels = len(shape) - 2, shape[1]
    groups = random.choice([1, 1, 1, channels, *[count for count in (2, 3) if channels % count == 0]])
    out = random.choice([channels, channels, groups * -(-random.choice(widths) // groups)])
    taps, dilation = ([random.choice(options) for _ in range(rank)] for options in ([1, 2, 3, 3, 5], [1, 1, 2, 5]))
    stride = random.choice([1, 1, 1, 2, 3])
    spans = [spacing * (count - 1) for spacing, count in zip(dilation, taps, strict=True)]
    least = [max(0, span + 2 - size) // 2 for span, size in zip(spans, shape[2:], strict=True)]
    padding = "same" if stride == 1 and random.random() < 0.7 else [side + random.randrange(3) for side in least]
    conv = (nn.Conv1d, nn.Conv2d)[rank - 1](
        channels, out, taps, stride, padding, dilation, groups, random.random() < 0.6
    )
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return conv


def a_norm(random, shape):
    kind, momentum = nn.BatchNorm1d if len(shape) == 3 else nn.BatchNorm2d, random.choice([0.1, 0.5, None])
    # A large eps, as a channel that a ReLU has emptied would magnify every rounding error.
    return kind(shape[1], 0.05, momentum, random.random() < 0.8, random.random() < 0.85)


def a_run(random, widths, sizes, most_links, activations, pools=False):
    rank = random.choice([1, 2])
    x = torch.randn(random.randint(2, 5), random.choice(widths), *[random.choice(sizes[rank]) for _ in range(rank)])
    shape, layers, kind = x.shape, [], random.choice(KINDS[:3])
    for _ in range(random.randint(2, most_links)):
        if kind == "conv":
            layers.append(a_conv(random, shape, widths))
            shape = layers[-1](torch.empty(0, *shape[1:])).shape
            shape = (len(x), *shape[1:])
        elif kind == "norm":
            layers.append(a_norm(random, shape))
        elif kind == "activation" and pools and min(shape[2:]) > 3 and random.random() < 0.2:
            layers.append((nn.MaxPool1d, nn.MaxPool2d)[rank - 1](*random.choice([(2,), (3, 2, 1), (3, 1, 1)])))
            shape = layers[-1](torch.empty(shape)).shape
        elif kind == "activation":
            layers.append(random.choice(activations)())
        else:
            layers.append(AddInput() if shape == x.shape and random.random() < 0.7 else AddOther(shape))
        usual = {"conv": "norm", "norm": "activation", "activation": "conv", "add": "activation"}[kind]
        kind = random.choice([usual, usual, *KINDS])
    line = Line(*layers).train(random.random() < 0.6)
    for layer in layers:
        layer.training &= random.random() < 0.9  # a frozen BatchNorm
    for tensor in (x, *line.parameters()):
        tensor.requires_grad_(random.random() < 0.8)
    if rank == 2 and random.random() < 0.4:
        x = x.detach().to(memory_format=torch.channels_last).requires_grad_(x.requires_grad)
        line.to(memory_format=torch.channels_last if random.random() < 0.8 else torch.contiguous_format)
    return line, x, random.random() < 0.65


def check(random, target, *limits):
    torch.manual_seed(random.getrandbits(32))
    line, x, gradients = a_run(random, *limits)
    note(f"{line}\n{x.shape=} {x.stride()=} {gradients=} training: {[layer.training for layer in line.layers]}")
    assert_run_is_right(line, x, target, gradients)


@settings(max_examples=2, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_any_small_run(fp32, random):
    check(random, fp32, [2, 3, 6], {1: [7, 12], 2: [3, 4]}, 6, SMOOTH + CORNERED)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["wgmma", "wmma", "fp32", "chosen", "chosen in FP32"])
@pytest.mark.parametrize("round_", range(int(os.environ.get("FUSEDLAB_RANDOM_ROUNDS", "3"))))
@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers())
def test_any_run(round_, tier, seed):
    random = Random(f"{round_} {tier} {seed}")
    torch.backends.cudnn.conv.fp32_precision = "ieee" if tier == "chosen in FP32" else "tf32"
    # The reference cannot tell which layers the choice gives TF32, so then it cannot follow them round a corner.
    activations = SMOOTH if tier == "chosen" else SMOOTH + CORNERED
    target = Target("cuda", None if tier.startswith("chosen") else tier)
    check(
        random,
        target,
        [3, 8, 20, 32, 64, 136, 256],
        {1: [9, 250, 1024, 3001], 2: [5, 7, 28, 33]},
        8,
        activations,
        tier != "chosen",
    )
