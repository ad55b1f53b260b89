"""BatchNorm2d in both layouts. What all the modules must do is tested beside the others, as the case "batchnorm2d"."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layers import Target, assert_close, assert_matches_pytorch, randomized
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import fusedlab
from fusedlab.nn import BatchNorm2d


@pytest.fixture(params=[torch.contiguous_format, torch.channels_last], ids=["contiguous", "channels last"])
def layout(request):
    return request.param


def run(norm, x, layout, target):
    with target.running() as log, torch.no_grad():
        y = norm.to(target.device)(x.to(target.device, memory_format=layout))
    assert log.launches and not log.fallbacks
    return y.cpu()


@settings(max_examples=8)
@given(st.sampled_from([3, 32, 33, 64]), st.integers(1, 9), st.integers(1, 7), st.integers(1, 7), st.booleans())
def test_any_shape(fp32, layout, batch, channels, height, width, training):
    x = (3 * torch.randn(batch, channels, height, width) + 1).contiguous(memory_format=layout)
    assert_matches_pytorch(randomized(BatchNorm2d(channels, momentum=None)).train(training), x, fp32, tolerance=1e-4)


def test_a_channel_of_many_parts(fp32):
    x = torch.randn(32, 2, 11, 13)
    log = assert_matches_pytorch(randomized(BatchNorm2d(2, momentum=None)), x, fp32)
    assert "batchnorm_update<ChannelTeam<256>>" in [launch.kernel for launch in log.launches]


def test_the_layout_stays_and_nothing_is_copied(layout, fp32):
    class NoCopies(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
            assert op.namespace == "fusedlab" or op is torch.ops.aten.detach.default
            return op(*arguments, **keywords or {})

    norm = BatchNorm2d(4).to(fp32.device)
    x, dy = (torch.randn(3, 4, 2, 6).to(fp32.device, memory_format=layout) for _ in range(2))
    with fp32.running(), NoCopies():
        y = norm(x.requires_grad_())
        (dx,) = torch.autograd.grad(y, x, dy)
    assert y.stride() == dx.stride() == x.stride()


def test_a_small_variance_survives_a_large_mean(layout, fp32):
    norm, signs = BatchNorm2d(4), torch.tensor([-1.0, 1.0]).repeat(4, 4, 16, 8)
    torch.testing.assert_close(run(norm, 10_000 + signs, layout, fp32), signs, rtol=1e-5, atol=0)
    assert norm.running_var.tolist() == pytest.approx([0.9 + 0.1 * 1024 / 1023] * 4, abs=1e-6)


def test_a_constant_channel_gives_zeros(layout, fp32):
    assert not run(BatchNorm2d(4), torch.full((4, 4, 3, 3), 10_000.0), layout, fp32).any()


def test_nan_stays_in_its_channel(layout, fp32):
    norm, x = BatchNorm2d(4), torch.randn(2, 4, 2, 4)
    x[0, 1, 1, 3] = torch.nan
    assert torch.equal(run(norm.eval(), x, layout, fp32).isnan(), x.isnan())
    only = [False, True, False, False]
    assert torch.equal(run(norm.train(), x, layout, fp32).isnan(), torch.tensor(only)[:, None, None].expand_as(x))
    assert norm.running_mean.isnan().tolist() == norm.running_var.isnan().tolist() == only


def test_no_momentum_is_a_plain_average(layout, fp32):
    norm = BatchNorm2d(4, momentum=None)
    for batch in ([0.0, 2], [1.0, 3], [5.0, 7]):
        run(norm, torch.tensor(batch).repeat(1, 4, 1, 1), layout, fp32)
    assert norm.num_batches_tracked == 3
    assert [*norm.running_mean.tolist(), *norm.running_var.tolist()] == pytest.approx([3] * 4 + [2] * 4)


def test_with_nothing_tracked_eval_uses_the_batch(layout, fp32):
    norm = BatchNorm2d(4, affine=False, track_running_stats=False).eval()
    y = run(norm, torch.tensor([1.0, 3.0]).repeat(1, 4, 1, 1), layout, fp32)
    assert y.flatten().tolist() == pytest.approx([-0.999995, 0.999995] * 4, abs=2e-7)


def test_it_stands_in_for_torchs():
    model = nn.Sequential(randomized(BatchNorm2d(4)))
    nn.Sequential(nn.BatchNorm2d(4)).load_state_dict(model.state_dict())
    assert type(nn.SyncBatchNorm.convert_sync_batchnorm(model[0])) is nn.SyncBatchNorm
    assert type(fusedlab.unfuse(model)[0]) is nn.BatchNorm2d
    with pytest.raises(ValueError, match=r"expected 4D input \(got 3D input\)"):
        BatchNorm2d(4)(torch.randn(2, 4, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(65_540, 4, 1, 3), (4, 65_540, 2, 2), (64, 64, 56, 56), (256, 512, 7, 7)])
def test_large_shapes(shape, layout):
    x = torch.randn(shape).contiguous(memory_format=layout)
    assert_matches_pytorch(randomized(BatchNorm2d(shape[1])), x, Target("cuda", None), tolerance=1e-4)


@pytest.mark.gpu
def test_more_elements_than_an_int_counts(layout):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of free GPU memory")
    x = torch.empty(8193, 64, 64, 64, device="cuda", memory_format=layout).normal_()
    norm = randomized(BatchNorm2d(64)).cuda().eval()
    with fusedlab.record() as log, torch.no_grad():
        assert_close(norm(x)[-1:], norm(x[-1:]), 1e-6)
    assert not log.fallbacks
    del x
    torch.cuda.empty_cache()
