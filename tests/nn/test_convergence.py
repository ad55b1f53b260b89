"""Whole networks, after `fuse`, train as PyTorch's do.

Training amplifies any rounding, so the yardstick is how far PyTorch's own TF32 run strays from its FP32 run. A run
with gradients a fifth too small must fall outside the bound, or the comparison would show nothing. The optimiser is
SGD, because Adam would hide such a fault.
"""

import copy

import pytest
import torch
from support.cases import kernels_in
from support.resnet import resnet18
from torch.nn import functional

import fusedlab
from fusedlab.bench.networks import SpliceNet

STEPS, WARM_UP, SMOOTHING = 200, 3, 10
FACTOR = 3  # between two runs that both round to TF32
FLOOR = 1e-3  # of the loss, as cuDNN may not use TF32 at all


def sequences(steps, batch, length, device):
    """Random bases. A position's class is a fixed function of the five around it."""
    bases = functional.one_hot(torch.randint(4, (steps * batch, length)), 4).transpose(1, 2).float()
    teacher = torch.randn(3, 4, 5)
    classes = functional.conv1d(bases, teacher - teacher.mean(1, keepdim=True), padding=2).argmax(1)
    return bases.reshape(steps, batch, 4, length).contiguous().to(device), classes.view(steps, batch, -1).to(device)


def images(steps, batch, size, device):
    """Noise over one of ten coarse patterns."""
    patterns = functional.interpolate(torch.randn(10, 3, 2, 2), size, mode="bilinear").to(device)
    classes = torch.randint(10, (steps, batch)).to(device)
    return 0.25 * patterns[classes] + torch.randn(steps, batch, 3, size, size, device=device), classes


def losses(model, data, rate, precision):
    torch.backends.cudnn.conv.fp32_precision = precision
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, momentum=0.9)
    x, classes = (tensor[0].clone() for tensor in data)
    loss, curve = x.new_zeros(()), []

    def step():
        optimizer.zero_grad()
        error = functional.cross_entropy(model(x), classes)
        error.backward()
        optimizer.step()
        loss.copy_(error.detach())

    for index, (inputs, answers) in enumerate(zip(*data, strict=True)):
        if x.is_cuda and index == WARM_UP:  # these sizes are bound by the host, so replay the rest
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
                step()
        x.copy_(inputs)
        classes.copy_(answers)
        graph.replay() if x.is_cuda and index >= WARM_UP else step()
        curve.append(loss.clone())
    return torch.stack(curve).double().cpu()


def compare(model, data, rate):
    """Returns the FP32 curve, the bound, how far our run and the faulty one stray, and the log of ours."""
    exact = losses(copy.deepcopy(model), data, rate, "ieee")

    def distance(curve):
        window = min(SMOOTHING, len(curve))
        return (curve / exact).log().unfold(0, window, 1).mean(1).square().mean().sqrt().item()

    tf32 = distance(losses(copy.deepcopy(model), data, rate, "tf32"))
    faulty = distance(losses(copy.deepcopy(model), data, 0.8 * rate, "tf32"))
    with fusedlab.record() as log:
        ours = distance(losses(fusedlab.fuse(model), data, rate, "tf32"))
    print(
        f"\nloss {exact[0]:.3f} to {exact[-SMOOTHING:].mean():.3f} in {len(exact)} steps. "
        f"From FP32's curve: PyTorch's TF32 {tf32:.2e}, ours {ours:.2e}, gradients a fifth too small {faulty:.2e}"
    )
    return exact, max(FACTOR * tf32, FLOOR), ours, faulty, log


def weight_gradients_in(log):
    assert {fallback.op for fallback in log.fallbacks} <= {"choice"}
    return sum(kernel.endswith("weight_gradient") for kernel in kernels_in(log))


@pytest.mark.gpu
@pytest.mark.parametrize("network", ["SpliceNet", "ResNet-18"])
def test_training_follows_pytorch(network):
    if network == "ResNet-18" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("fuse takes most of its convolutions only on Hopper")
    with torch.cuda.stream(torch.cuda.Stream()):  # the default stream cannot be captured
        if network == "SpliceNet":
            model, data, rate, fewest = SpliceNet(), sequences(STEPS, 4, 1024, "cuda"), 2e-3, 32
        else:
            model, data, rate, fewest = resnet18(), images(STEPS, 64, 32, "cuda"), 3e-4, 10
        exact, bound, ours, faulty, log = compare(model.cuda(), data, rate)
    print(f"{(ours_each_step := weight_gradients_in(log) // (WARM_UP + 1))} convolutions on our kernels")
    assert ours_each_step >= fewest
    assert exact[-SMOOTHING:].mean() < 0.8 * exact[:SMOOTHING].mean()
    assert ours < bound < faulty


def test_a_few_steps_on_the_simulator():
    with fusedlab.simulate("sm_75"):
        _, bound, ours, faulty, log = compare(SpliceNet(4, [(3, 2)], units=1), sequences(4, 2, 16, "cpu"), 0.1)
    assert weight_gradients_in(log) == 4 * 4
    assert ours < bound < faulty
