"""Streams and CUDA graphs: the kernels go where PyTorch's would, and the host never waits for them."""

import copy

import pytest
import torch
from support.cases import EVERYTHING, buffers_of, case
from torch import nn

import fusedlab

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("name", [*EVERYTHING, "run"])]


def averaging_case(name):
    """With `momentum=None`, for which PyTorch's own BatchNorm reads a count on the host."""
    module, _, x = case(name, "cuda")
    for part in module.modules():
        if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            part.momentum = None
    return module, copy.deepcopy(module), x


def results(module, x):
    x = x.detach().requires_grad_()
    y = module(x)
    return [y.detach(), *torch.autograd.grad(y.sin().sum(), (x, *module.parameters()))]


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-5, atol=1e-5)


def test_a_side_stream(name):
    module, other, x = averaging_case(name)
    expected, late, side = results(other, x), torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)  # a kernel on any other stream would still see zeros
        got = results(module, late.copy_(x))
    torch.cuda.synchronize()
    assert_same(got, expected)
    assert buffers_of(module) == buffers_of(other)


def test_a_cuda_graph_replays_on_new_input(name):
    module, other, x = averaging_case(name)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    results(other, x)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        results(module, x)
    with fusedlab.record() as log, torch.cuda.graph(graph, stream=side):
        got = results(module, x)
    assert log.launches and not log.fallbacks
    for shift in range(3):
        x.normal_(mean=shift)
        graph.replay()
        assert_same(got, results(other, x))
        assert_same(list(module.buffers()), list(other.buffers()))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_the_host_never_waits(name):
    module, _, x = averaging_case(name)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with fusedlab.record() as log:
            results(module, x)
            results(module.eval(), x)
        with pytest.raises(RuntimeError, match="synchroniz"):
            x.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log.launches and not log.fallbacks
