"""Small versions of six well-known networks, against float64."""

import copy
from functools import partial

import pytest
import torch
from support.backend import compiled, reported
from support.cases import assert_same_step, exact_step, step
from support.layers import Target, randomized

import fusedlab
from fusedlab.bench import networks

NETWORKS = {
    "OpenSpliceAI": (partial(networks.OpenSpliceNet, 8, ((3, 1), (3, 2)), 1), (4, 4, 40)),
    "ECG": (partial(networks.EcgResNet, (8, 8, 8), 5, 0.0), (4, 12, 128)),
    "Enformer": (partial(networks.EnformerTower, (8, 8), 8), (4, 4, 32)),
    "ECAPA": (partial(networks.EcapaTdnn, 8, 16, (2,), 2), (16, 8, 12)),
    "U-Net": (partial(networks.UNet, (8, 16)), (2, 3, 8, 8)),
    "ResNet-50": (partial(networks.ResNet, networks.Bottleneck, (1, 1), 9, 4), (4, 3, 24, 24)),
}
DEVICES = [pytest.param("cpu", marks=pytest.mark.thorough), pytest.param("cuda", marks=pytest.mark.gpu)]
DEEP = 10  # rounding errors add up from layer to layer


def assert_matches(name, prepare, target):
    make, shape = NETWORKS[name]
    model, x = randomized(make()).to(target.device), torch.randn(shape, device=target.device)
    twin, call, logs = copy.deepcopy(model), prepare(model), []
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # for what is left to PyTorch
    for training in (True, False):
        with target.running() as log:
            assert_same_step(step(model.train(training), x, call), exact_step(twin.train(training), x), DEEP * 2e-5)
        logs.append(log)
    return logs


@pytest.mark.parametrize("name", NETWORKS)
def test_the_backend_finds_every_layer(name, no_kernels, capsys):
    make, shape = NETWORKS[name]
    model, x = randomized(make()).double(), torch.randn(shape).double()
    twin = copy.deepcopy(model)
    assert_same_step(step(model, x, compiled(model, fullgraph=True)), step(twin, x), 1e-9)
    outcomes = " ".join(outcome.partition(", and no further")[0] for outcome in reported(capsys).values())
    layers = [type(module).__name__ for module in model.modules()]
    assert "left" not in outcomes
    assert outcomes.count("Conv") == layers.count("Conv1d") + layers.count("Conv2d")
    assert outcomes.count("BatchNorm") == layers.count("BatchNorm1d") + layers.count("BatchNorm2d")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("route", ["fuse", "backend"])
@pytest.mark.parametrize("name", NETWORKS)
def test_on_our_kernels(name, route, device, request):
    """On a GPU, through Inductor. The tier is held, so every run is taken however small."""
    torch.compiler.reset()
    if device == "cpu":
        request.getfixturevalue("no_inductor")
    for log in assert_matches(name, fusedlab.fuse if route == "fuse" else compiled, Target(device, "fp32")):
        assert log.launches and not log.fallbacks
