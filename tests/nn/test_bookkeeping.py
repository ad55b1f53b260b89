"""BatchNorm's running statistics, alone and inside the fused layers."""

import pytest
import torch
from support.cases import WITH_NORM, assert_same_step, buffers_of, case, exact_step, kernels_in, step
from support.layers import assert_close
from torch import nn
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

from fusedlab.nn import BatchNorm1d


def norm_in(module):
    return next(part for part in module.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm))


@pytest.mark.parametrize("name", [*WITH_NORM, "run"])
def test_one_value_a_channel_is_refused(name, usual):
    module, _, x = case(name, usual.device)
    before = buffers_of(module)
    with usual.running() as log, pytest.raises(ValueError, match="more than 1 value per channel"):
        module(x[(slice(1), slice(None), slice(1), slice(1))[: x.dim()]])
    assert buffers_of(module) == before and not log.launches


@pytest.mark.parametrize("name", [*WITH_NORM, "run"])
def test_an_empty_batch_changes_no_statistics(name, usual):
    module, twin, x = case(name, usual.device)
    before = buffers_of(module)
    with usual.running():
        y = module(x[:0])
        y.sum().backward()
    assert y.shape == twin(x[:0]).shape and buffers_of(module) == buffers_of(twin)
    assert all(buffers_of(module)[key] == value for key, value in before.items() if "running" in key)
    assert not any(parameter.grad.any() for parameter in module.parameters())


def test_no_momentum_is_a_plain_average(usual, monkeypatch):
    norm = BatchNorm1d(1, momentum=None).to(usual.device)
    with usual.running() as log, monkeypatch.context() as patched:
        for reader in ("item", "__float__", "__int__"):
            patched.setattr(torch.Tensor, reader, lambda _: pytest.fail("the host read a tensor"))
        for batch in ([0.0, 2], [1.0, 3], [5.0, 7]):
            norm(torch.tensor(batch, device=usual.device)[:, None])
    assert not log.fallbacks and norm.num_batches_tracked == 3
    assert [norm.running_mean.item(), norm.running_var.item()] == pytest.approx([3, 2])


def test_with_nothing_tracked_eval_uses_the_batch(usual):
    norm = BatchNorm1d(1, affine=False, track_running_stats=False).eval()
    with usual.running() as log:
        y = norm(torch.tensor([[1.0], [3.0]], device=usual.device))
    assert log.launches and y.flatten().tolist() == pytest.approx([-0.999995, 0.999995], abs=2e-7)


@pytest.mark.parametrize("name", ["block", "linear", "fused", "run"])
def test_a_frozen_norm_uses_its_statistics_and_leaves_them(name, usual):
    module, twin, x = case(name, usual.device)
    norm_in(module).eval()
    norm_in(twin).eval()
    before = buffers_of(norm_in(module))
    with usual.running() as log:
        assert_same_step(step(module, x), exact_step(twin, x), usual.tolerance)
    assert buffers_of(norm_in(module)) == before and not log.fallbacks


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("name", ["block", "linear", "batchnorm2d", "conv2d", "fused", "run"])
def test_checkpointing_updates_twice_as_in_pytorch(name, reentrant, usual):
    module, twin, x = case(name, usual.device)
    with usual.running() as log:
        got = step(module, x, lambda x: checkpoint(module, x, use_reentrant=reentrant))
    assert_same_step(got, exact_step(twin, x, lambda x: checkpoint(twin, x, use_reentrant=reentrant)), usual.tolerance)
    assert not log.fallbacks and (name == "conv2d" or norm_in(module).num_batches_tracked == 2)


@pytest.mark.parametrize("name", [*WITH_NORM, "run"])
def test_two_forwards_then_one_backward(name, usual):
    module, twin, x = case(name, usual.device)
    with usual.running():
        got = step(module, x, lambda x: module(x) + module(2 * x.flip(0) + 1))
    assert_same_step(got, exact_step(twin, x, lambda x: twin(x) + twin(2 * x.flip(0) + 1)), usual.tolerance)


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


def leaves(module):
    return [part for part in module.modules() if not list(part.children())]


CHANGES = {
    "sync": nn.SyncBatchNorm.convert_sync_batchnorm,
    "hook": lambda module: leaves(module)[-1].register_forward_hook(lambda _, inputs, y: -y),
    "pre-hook": lambda module: leaves(module)[1].register_forward_pre_hook(lambda _, inputs: inputs[0].flip(0)),
    "backward hook": lambda module: leaves(module)[0].register_full_backward_hook(lambda _, dx, dy: (3 * dx[0],)),
    "parametrization": lambda module: parametrize.register_parametrization(leaves(module)[-1], "weight", Doubled()),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["block", "linear", "fused"])
def test_a_child_that_was_changed_really_runs(name, change, usual):
    module, twin, x = case(name, usual.device)
    CHANGES[change](module)
    CHANGES[change](twin)
    with usual.running() as log:
        got = step(module, x)
    if (name, change) == ("fused", "sync"):  # the run then starts after that child
        assert "batchnorm_update" not in kernels_in(log)
    else:
        assert log.fallbacks and not log.launches
    assert_same_step(got, step(twin, x), usual.tolerance)


@pytest.mark.parametrize("name", ["batchnorm", "batchnorm2d", "conv1d"])
def test_a_parametrized_weight_is_computed_once(name, usual):
    module, twin, x = case(name, usual.device)
    calls, doubled = [], Doubled()
    parametrize.register_parametrization(module, "weight", doubled)
    doubled.register_forward_hook(lambda *_: calls.append(1))
    twin.weight.data.mul_(2)
    with usual.running():
        assert_close(module(x), twin(x), usual.tolerance)
    assert len(calls) == 1
