import pytest
import torch
from support.cases import kernels_in
from support.layers import EXACT, TF32, Target, assert_matches_pytorch, randomized

from fusedlab.nn import LinearScaleBatchNorm
from fusedlab.ops import recomputed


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


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(37, 21, 35), (20, 1, 3), (20, 8, 1), (5, 12, 37)])
def test_a_held_tier_runs_our_own_product(batch, inputs, outputs, target):
    layer = layer_of(inputs, outputs, outputs, momentum=None).train(inputs > 1)
    log = assert_matches_pytorch(layer, torch.randn(batch, inputs), target, 2 * target.tolerance)
    assert any(launch.kernel.startswith("conv") for launch in log.launches)


def test_three_split_products_reach_fp32(default):
    layer = layer_of(64, 16, (16,), precision="tf32x3")
    assert_matches_pytorch(layer, torch.randn(24, 64), default, 5e-6)


@pytest.mark.parametrize(
    ("training", "scale_shape", "momentum"), [(True, (260,), 0.1), (True, (), None), (False, (1, 260), 0.1)]
)
def test_a_shallow_product_with_no_gradient_is_never_stored(training, scale_shape, momentum, device, monkeypatch):
    monkeypatch.setattr(recomputed, "_CACHED_VALUES", 0)
    layer = layer_of(8, 260, scale_shape, momentum=momentum).train(training)
    x = torch.randn(1201, device=device)[1:].view(150, 8)  # not aligned
    with torch.no_grad():
        log = assert_matches_pytorch(layer, x, Target(device, "wgmma"), 2 * TF32, backward=False)
    assert kernels_in(log)[-1] == "linear_normalized" and ("linear_moments" in kernels_in(log)) == training


def test_recomputed_moments_survive_a_large_mean(device, monkeypatch):
    monkeypatch.setattr(recomputed, "_CACHED_VALUES", 0)
    layer, x = LinearScaleBatchNorm(8, 260, (260,), momentum=1.0).to(device), torch.zeros(150, 8, device=device)
    x[:, 0], x[::2, 1] = 8192, 2
    with torch.no_grad(), Target(device, "wgmma").running() as log:
        for parameter in (layer.gemm.weight, layer.gemm.bias, layer.scale):
            parameter.fill_(1)
        y = layer(x)
    assert "linear_moments" in kernels_in(log)
    assert layer.bn.running_mean.tolist() == pytest.approx([8194] * 260)
    assert layer.bn.running_var.tolist() == pytest.approx([150 / 149] * 260, rel=1e-5)
    torch.testing.assert_close(y, (x[:, 1:2] - 1).expand_as(y), rtol=0, atol=2e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(30_001, 100, 1000), (70_000, 256, 256)])
def test_large_products_are_recomputed(batch, inputs, outputs):
    layer, x = layer_of(inputs, outputs, outputs), torch.randn(batch, inputs)
    with torch.no_grad():
        log = assert_matches_pytorch(layer, x, Target("cuda", "wgmma"), 2 * TF32, backward=False)
    assert "linear_moments" in kernels_in(log)
