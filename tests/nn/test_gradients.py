"""What the backward pass computes, what it keeps, and what it leaves to PyTorch."""

import pytest
import torch
from support.cases import MODULES, assert_same_step, case, exact_step, kernels_in, step
from support.layers import assert_close

import fusedlab
from fusedlab.nn import DilatedResidualBlock
from fusedlab.ops.replay import ReplayCache
from fusedlab.runtime.launcher import Launcher


def parts_of(log):
    """Which of the backward pass's four jobs were launched."""
    jobs = {"weight": "_weight_gradient", "norm": "batchnorm_gradient_sums", "x": "batchnorm_input_gradient"}
    found = {job for job, mark in jobs.items() for kernel in kernels_in(log) if mark in kernel}
    return found | ({"activation"} if {"conv_tiled", "conv_mma", "conv_wgmma"} & set(kernels_in(log)) else set())


@pytest.mark.parametrize(
    ("name", "training", "wanted", "parts"),
    [
        ("block", True, "x", {"activation", "norm", "x"}),
        ("block", False, "x", {"activation", "x"}),
        ("block", True, "norm.bias", {"activation", "norm"}),
        ("block", True, "conv.weight", {"weight"}),
        ("block", True, "conv.bias", set()),
        ("conv2d", True, "x", {"activation"}),
        ("conv2d", True, "weight", {"weight"}),
        ("batchnorm", True, "weight", {"norm"}),
        ("batchnorm", False, "x", {"x"}),
        ("linear", True, "bn.weight", {"norm"}),
        ("linear", False, "scale", {"x"}),
    ],
)
def test_only_the_wanted_gradients_are_computed(name, training, wanted, parts, usual):
    module, twin, x = case(name, usual.device)
    module.train(training).requires_grad_(False)
    tensor = (x if wanted == "x" else module.get_parameter(wanted)).requires_grad_()
    with usual.running():
        y = module(x)
        with usual.running() as log:
            y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y))
    assert parts_of(log) == parts and not log.fallbacks
    assert_close(tensor.grad, exact_step(twin.train(training), x)[f"{wanted}.grad"], usual.tolerance, floor=6.0)


@pytest.mark.parametrize("name", ["block", "fused"])
def test_the_activation_is_never_saved(name, usual):
    module, twin, _ = case(name, usual.device)
    x = torch.randn(2, 4, 40, device=usual.device, requires_grad=True)

    def large_tensors_saved(layer):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda kept: kept):
            layer(x)
        return {tensor.data_ptr() for tensor in saved if tensor.numel() >= x.numel()}

    with usual.running():
        assert large_tensors_saved(module) == {x.data_ptr()} < large_tensors_saved(twin)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", [*MODULES, "run"])
def test_a_second_derivative_comes_from_pytorch(name, training, fp32):
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    module, twin, x = case(name, fp32.device)

    def slope(layer):
        return lambda x: torch.autograd.grad(layer(x).sin().sum(), x, create_graph=True)[0]

    with fp32.running() as log:
        got = step(module.train(training), x, slope(module))
    assert log.launches and {fallback.reason for fallback in log.fallbacks} == {"a second derivative is wanted"}
    assert_same_step(got, exact_step(twin.train(training), x, slope(twin)), 1e-4)


@pytest.mark.parametrize("name", ["block", "conv2d"])
def test_torch_func_falls_back(name, usual):
    module, twin, x = case(name, usual.device)
    with usual.running() as log:
        got = torch.func.grad(lambda x: module.eval()(x).square().sum())(x)
    assert_close(got, torch.func.grad(lambda x: twin.eval()(x).square().sum())(x), usual.tolerance)
    assert "torch.func" in log.fallbacks[0].reason


def test_a_saved_input_that_was_changed_is_noticed(usual):
    block, _, x = case("block", usual.device)
    with usual.running():
        y = block(x)
        x.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.parametrize("name", [*MODULES, "run"])
def test_the_output_may_be_changed_in_place(name, usual):
    module, twin, x = case(name, usual.device)
    with usual.running():
        got = step(module, x, lambda x: module(x).mul_(2))
    assert_same_step(got, exact_step(twin, x, lambda x: twin(x).mul_(2)), usual.tolerance)


def test_inputs_of_many_sizes_share_a_few_kernels(monkeypatch):
    block, kernels = DilatedResidualBlock(64, 3, 2), set()
    monkeypatch.setattr(Launcher, "__call__", lambda launcher, *_: kernels.add(launcher.kernel))
    monkeypatch.setattr(ReplayCache, "capture", lambda self, key, tensors, call: call())
    with fusedlab.simulate("sm_90a"):
        block(torch.empty(1, 64, 7)).sum().backward()
        first_call = len(kernels)
        for size in range(1, 60):
            block(torch.empty(size % 3 + 1, 64, 37 * size)).sum().backward()
    assert first_call < len(kernels) <= 3 * first_call
