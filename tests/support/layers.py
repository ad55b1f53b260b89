"""Runs a fusedlab module beside its plain PyTorch twin in float64."""

import contextlib
import copy
import os
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import fusedlab
from fusedlab.bench.plain import plain_twin
from fusedlab.ops.target import card_of, require_tier

ARCH_OF_TIER = {"fp32": "sm_75", "wmma": "sm_86", "wgmma": "sm_90a"}
EXACT, TF32 = 2e-5, 2e-3


@dataclass(frozen=True)
class Target:
    device: str
    tier: str | None

    @property
    def tolerance(self):
        return EXACT if self.tier == "fp32" else TF32

    @contextlib.contextmanager
    def running(self):
        """Our kernels on this device and tier. Yields the log."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(fusedlab.simulate(ARCH_OF_TIER.get(self.tier, "sm_80")))
            if self.tier:
                try:
                    require_tier(card_of(torch.empty(0, device=self.device)).capability, self.tier)
                except RuntimeError as lacking:
                    pytest.skip(str(lacking))
                stack.enter_context(fusedlab.tier(self.tier))
            yield stack.enter_context(fusedlab.record())


def exact_device(device, x):
    """Where the reference for `x` is computed. cuDNN takes longer to start than a small case, and compute-sanitizer
    reports errors in some of PyTorch's float64 kernels."""
    return "cpu" if x.numel() <= 100_000 or "FUSEDLAB_SANITIZING" in os.environ else device


def randomized(module):
    """Moves BatchNorm's parameters and statistics off their defaults, under which many slips cancel."""
    with torch.no_grad():
        for norm in module.modules():
            if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
                for name, tensor in norm.state_dict().items():
                    if name != "num_batches_tracked":
                        tensor.uniform_(*((0.5, 2) if name in ("weight", "running_var") else (-1, 1)))
    return module


def assert_close(got, expected, tolerance, name="output", floor=0.0):
    """Every element, against the tensor's own size. NaN must be where the reference has it."""
    assert got.shape == expected.shape, name
    got, expected = got.detach().cpu(), expected.detach().cpu()
    finite = expected[expected.isfinite()].double()
    size = max(finite.square().mean().sqrt().item() if finite.numel() else 0.0, floor)
    torch.testing.assert_close(
        got.double(),
        expected.double(),
        rtol=tolerance,
        atol=tolerance * size,
        equal_nan=True,
        msg=lambda message: f"{name}: {message}",
    )


def assert_matches_pytorch(module, x, target, tolerance=None, backward=True, dy=None):
    """Output, buffers and gradients, all from our kernels. Returns the log."""
    tolerance = tolerance or target.tolerance
    exact_x = x.detach().to(exact_device(target.device, x), torch.float64).requires_grad_(backward)
    twin = plain_twin(module).to(exact_x.device, torch.float64)
    module, x = module.to(target.device), x.to(target.device).detach().requires_grad_(backward)
    untouched = copy.deepcopy(x.detach())
    expected = twin(exact_x)
    dy = torch.randn(expected.shape, device=x.device) if dy is None else dy
    with target.running() as log:
        y = module(x)
        if backward:
            y.backward(dy)
    assert log.launches and not log.fallbacks, log
    assert torch.equal(x.nan_to_num(), untouched.nan_to_num())

    assert_close(y, expected, tolerance)
    for (name, buffer), exact in zip(module.named_buffers(), twin.buffers(), strict=True):
        assert_close(buffer, exact, tolerance, name)
    if backward:
        expected.backward(dy.to(expected))
        assert_close(x.grad, exact_x.grad, tolerance, "x.grad")
        # BatchNorm cancels some gradients to nothing, and a lone sum may cancel by chance: judge those by their terms.
        terms = (dy.numel() / dy.shape[1]) ** 0.5
        for (name, parameter), exact in zip(module.named_parameters(), twin.parameters(), strict=True):
            assert (parameter.grad is None) == (exact.grad is None), name
            if exact.grad is not None:
                assert_close(parameter.grad, exact.grad, tolerance, f"{name}.grad", floor=terms)
    return log
