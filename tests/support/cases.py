"""One small case of each module. The tests share these sizes, so that few kernels are compiled."""

import torch
from support.layers import assert_close, randomized
from support.runs import Line, basic_block
from torch import nn

import fusedlab
from fusedlab.bench.plain import plain_twin
from fusedlab.nn import BatchNorm1d, BatchNorm2d, Conv1d, Conv2d, DilatedResidualBlock, LinearScaleBatchNorm
from fusedlab.ops.layout import is_channels_last, layout


def small_block():
    return randomized(DilatedResidualBlock(4, 3, 2))


def small_linear():
    layer = randomized(LinearScaleBatchNorm(6, 4, 4))
    layer.scale.data.add_(layer.scale.data.sign())  # a scale near 0 magnifies every rounding error
    return layer


class Unit(nn.Module):
    """The small block as a user would write it."""

    def __init__(self):
        super().__init__()
        self.body = randomized(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(), nn.Conv1d(4, 4, 3, padding=2, dilation=2)))

    def forward(self, x):
        return x + self.body(x)


_CASES = {
    "block": (small_block, (3, 4, 12)),
    "linear": (small_linear, (8, 6)),
    "batchnorm": (lambda: randomized(BatchNorm1d(4)), (3, 4, 12)),
    "batchnorm2d": (lambda: randomized(BatchNorm2d(4)), (3, 4, 2, 3)),
    "conv1d": (lambda: Conv1d(4, 4, 3, padding=2, dilation=2), (3, 4, 12)),
    "conv2d": (lambda: Conv2d(4, 4, 3, padding=1), (2, 4, 5, 8)),
    "fused": (Unit, (3, 4, 12)),
    "run": (basic_block, (3, 4, 12)),
}
EVERYTHING = list(_CASES)[:-1]  # that `unfuse` knows
MODULES = EVERYTHING[:-1]
WITH_NORM = ["block", "linear", "batchnorm", "batchnorm2d"]


def case(name, device):
    """The module, its twin in plain PyTorch, and an input."""
    build, shape = _CASES[name]
    module = build().to(device)
    if isinstance(module, Line):
        return module, module.twin(), torch.randn(shape, device=device)
    twin = plain_twin(module)
    x = torch.randn(shape, device=device).contiguous(memory_format=layout(name == "batchnorm2d"))
    return fusedlab.fuse(module), twin, x


def step(module, x, call=None):
    """By name, all that one forward and backward pass gives or changes."""
    x = x.detach().clone().requires_grad_()
    y = module(x) if call is None else call(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    dy = dy.to(y, memory_format=layout(is_channels_last(y)))
    module.zero_grad()
    y.backward(dy)
    gradients = {f"{name}.grad": value.grad for name, value in module.named_parameters() if value.grad is not None}
    return {"y": y, "x.grad": x.grad, **gradients, **{name: value.clone() for name, value in module.named_buffers()}}


def exact_step(twin, x, call=None):
    """On the CPU, as cuDNN takes longer to start than a small case."""
    return step(twin.to("cpu", torch.float64), x.to("cpu", torch.float64), call)


def assert_same_step(got, expected, tolerance):
    assert list(got) == list(expected)
    for name, value in got.items():
        # BatchNorm cancels some gradients to nothing: judge a parameter's by the terms of its sum.
        summed = name.endswith(".grad") and name != "x.grad"
        terms = (expected["y"].numel() / expected["y"].shape[1]) ** 0.5 if summed else 0.0
        assert_close(value, expected[name], 2 * tolerance, name, floor=terms)


def buffers_of(module):
    return {name: buffer.tolist() for name, buffer in module.named_buffers()}


def kernels_in(log):
    return [launch.kernel.partition("<")[0] for launch in log.launches]
