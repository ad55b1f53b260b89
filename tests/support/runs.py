"""Runs of layers, on our kernels and in float64."""

import copy

import torch
from support.layers import assert_close, exact_device
from torch import nn

from fusedlab.nn.run import Add
from fusedlab.nn.run_layers import run_layers

CORNERS = {nn.ReLU: [0], nn.LeakyReLU: [0], nn.ELU: [0], nn.Hardswish: [-3, 3]}


class AddInput(nn.Module):
    pass


class AddOther(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.residual = nn.Parameter(torch.randn(shape))


class Line(nn.Module):
    """Its layers in turn, by `run_layers` if it is `fused`."""

    def __init__(self, *layers):
        super().__init__()
        self.layers, self.fused = nn.ModuleList(layers), True
        with torch.no_grad():  # off the defaults, under which many slips cancel
            for name, tensor in self.state_dict().items():
                if tensor.dim() == 1:
                    tensor.uniform_(*((0.5, 2) if name.endswith(("weight", "var")) else (-1, 1)))

    def forward(self, x):
        links = [
            Add(x) if type(layer) is AddInput else Add(layer.residual) if type(layer) is AddOther else layer
            for layer in self.layers
        ]
        if self.fused:
            return run_layers(x, links)
        for link in links:
            x = link(x)
        return x

    def twin(self):
        plain = copy.deepcopy(self)
        plain.fused = False
        return plain


def basic_block(rank=1, channels=4):
    """ResNet's, without corners: a prologue, moments and a skip from its input, or in inference two epilogues."""
    conv, norm = (nn.Conv1d, nn.BatchNorm1d) if rank == 1 else (nn.Conv2d, nn.BatchNorm2d)
    first, second = (conv(channels, channels, 3, padding=2, dilation=2) for _ in range(2))
    return Line(first, norm(channels), nn.SiLU(), second, norm(channels), AddInput(), nn.GELU())


def _rounded(value):
    """To TF32, with the gradient of no rounding."""
    bits = (value.detach().float().view(torch.int32) + 0x1000) & ~0x1FFF
    return value + (bits.view(torch.float32).double() - value.detach())


def _exact_twin(line, device, rounds):
    """Also a list that gets the share of each activation's inputs that lie within rounding of a corner.

    If it `rounds`, its convolutions take TF32 operands, or it would often be on the other side of a corner.
    """
    twin, near = line.twin().to(device, torch.float64), []

    def count(layer, inputs):
        for corner in CORNERS[type(layer)]:
            distance = (inputs[0].detach() - corner).abs()
            near.append(((distance > 0) & (distance < (1e-4 if rounds else 1e-5))).double().mean().item())

    def count_ties(layer, inputs, y):
        """A pool's corners are its near ties, where a little noise changes the winner."""
        noise = 1 + (1e-4 if rounds else 1e-5) * torch.randn_like(x := inputs[0].detach())
        pool = torch.nn.functional.max_pool1d if x.dim() == 3 else torch.nn.functional.max_pool2d
        winners = [
            pool(each, layer.kernel_size, layer.stride, layer.padding, return_indices=True)[1]
            for each in (x, x * noise)
        ]
        near.append(2 * (winners[0] != winners[1]).double().mean().item())

    for layer in twin.layers:
        if isinstance(layer, nn.MaxPool1d | nn.MaxPool2d):
            layer.register_forward_hook(count_ties)
        elif type(layer) in CORNERS:
            layer.register_forward_pre_hook(count)
        elif rounds and isinstance(layer, nn.Conv1d | nn.Conv2d):
            layer.forward = lambda x, conv=layer: conv._conv_forward(_rounded(x), _rounded(conv.weight), conv.bias)
    return twin, near


def assert_run_is_right(line, x, target, gradients=True, tolerance=None, calls=2):
    """Outputs, buffers and gradients, with no fallback. A second call, on another input, is replayed. Gives its log."""
    tolerance, place = tolerance or 2 * target.tolerance, exact_device(target.device, x)
    twin, near = _exact_twin(line, place, target.tier in ("wmma", "wgmma"))
    line.to(target.device)
    for number in range(calls):
        given = (x.detach() * (1 - 2 * number) + number).to(target.device).requires_grad_(x.requires_grad)
        exact_x = given.detach().to(place, torch.float64).requires_grad_(x.requires_grad)
        line.zero_grad(), twin.zero_grad(), near.clear()
        with torch.set_grad_enabled(gradients):
            expected = twin(exact_x)
            dy = torch.randn(expected.shape, device=target.device)
            with target.running() as log:
                y = line(given)
                assert y.requires_grad == expected.requires_grad
                if y.requires_grad:
                    y.backward(dy)
        assert log.launches and not log.fallbacks, log
        assert torch.equal(given.to(exact_x), exact_x)
        assert_close(y, expected, tolerance)
        for (name, buffer), exact in zip(line.named_buffers(), twin.buffers(), strict=True):
            assert_close(buffer, exact, tolerance, name)
        if expected.requires_grad:
            expected.backward(dy.to(expected))
            terms = (dy.numel() / dy.shape[1]) ** 0.5  # BatchNorm cancels some sums to nothing: judge by their terms
            pairs = zip([("x", given), *line.named_parameters()], [exact_x, *twin.parameters()], strict=True)
            for (name, tensor), exact in pairs:
                floor = 0.1 if name == "x" or name.endswith("residual") else terms
                _assert_gradient(tensor.grad, exact.grad, tolerance, f"{name}.grad", floor, sum(near))
    return log


def _assert_gradient(got, exact, tolerance, name, floor, near):
    """At a corner the gradient jumps. If a share of the values is `near` one, only the whole tensor can be judged."""
    assert (got is None) == (exact is None), name
    if exact is not None and not near:
        # Strides and lone weights leave a gradient mostly zeros or small, so its largest values set the scale too.
        assert_close(got, exact, tolerance, name, max(floor, exact.abs().max().item() / 4))
    elif exact is not None:
        error, size = (tensor.square().mean().sqrt().item() for tensor in (got.to(exact) - exact, exact))
        assert error <= (tolerance + 3 * near**0.5) * max(size, floor), name
