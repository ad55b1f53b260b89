import pytest
import torch
from support.layers import EXACT, assert_matches_pytorch, randomized

from fusedlab.nn import LinearScaleBatchNorm


def layer_of(*arguments, **keywords):
    layer = randomized(LinearScaleBatchNorm(*arguments, **keywords))
    layer.scale.data.add_(layer.scale.data.sign())  # a scale near 0 magnifies every rounding error
    return layer


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("scale_shape", [(), (1,), (12,), (1, 12), (10, 1), (10, 12)])
def test_every_scale_that_broadcasts(scale_shape, training, default):
    layer = layer_of(7, 12, scale_shape).train(training)
    log = assert_matches_pytorch(layer, torch.randn(10, 7), default, EXACT)
    assert not any("conv" in launch.kernel for launch in log.launches)


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(37, 21, 35), (20, 1, 3), (20, 8, 1)])
def test_a_held_tier_runs_our_own_product(batch, inputs, outputs, target):
    layer = layer_of(inputs, outputs, outputs, momentum=None).train(inputs > 1)
    log = assert_matches_pytorch(layer, torch.randn(batch, inputs), target, 2 * target.tolerance)
    assert any(launch.kernel.startswith("conv") for launch in log.launches)


def test_three_split_products_reach_fp32(default):
    layer = layer_of(64, 16, (16,), precision="tf32x3")
    assert_matches_pytorch(layer, torch.randn(24, 64), default, 5e-6)
