"""The final kernels of each tier, compiled by clang."""

import copy

import pytest
import torch

import fusedlab

pytestmark = pytest.mark.clang


def results(layer, x):
    x = x.clone().requires_grad_()
    y = layer(x)
    y.square().sum().backward()
    return [y, x.grad, *(parameter.grad for parameter in layer.parameters())]


@pytest.mark.parametrize(("arch", "product"), [("sm_75", None), ("sm_80", "mma.sync"), ("sm_90a", "wgmma.mma_async")])
def test_a_training_step_of_the_residual_block(arch, product):
    layer, x = fusedlab.nn.DilatedResidualBlock(32, 3, 2), torch.randn(1, 32, 64)
    expected = results(copy.deepcopy(layer), x)
    with fusedlab.simulate(arch), fusedlab.record() as log:
        got = results(layer, x)
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours - theirs).norm() <= (2e-3 if product else 1e-5) * theirs.norm()
    opcodes = {opcode for launch in log.launches for opcode in launch.run.opcodes}
    assert not log.fallbacks
    assert product is None or any(opcode.startswith(product) for opcode in opcodes)
