"""Layouts, sizes, dtypes and devices."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.cases import EVERYTHING, MODULES, assert_same_step, buffers_of, case, exact_step, small_block, step
from support.layers import Target, assert_close, assert_matches_pytorch, randomized
from torch import nn

import fusedlab
from fusedlab.nn import BatchNorm1d, Conv1d, Conv2d, DilatedResidualBlock, LinearScaleBatchNorm


def shifted(tensor):
    """Contiguous, but 4 bytes into its storage."""
    return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


LAYOUTS = {
    "transposed": lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1),
    "sliced": lambda tensor: tensor.repeat_interleave(2, -1)[..., ::2],
    "stride 0": lambda tensor: tensor[..., :1].expand(tensor.shape),
    "shifted": shifted,
}


def pass_through(module, x, dy):
    x = x.detach().requires_grad_()
    y = module(x)
    return y, *torch.autograd.grad(y, (x, *module.parameters()), dy)


def assert_layout_is_ignored(name, layout, target):
    module, twin, x = case(name, target.device)
    x, dy = LAYOUTS[layout](x), LAYOUTS[layout](torch.randn_like(twin(x)))
    moved = copy.deepcopy(module)
    for tensor in moved.parameters():
        tensor.data = tensor.data if layout == "stride 0" else LAYOUTS[layout](tensor.data)
    dense = (tensor.clone(memory_format=torch.contiguous_format) for tensor in (x, dy))
    with target.running() as log:
        results = zip(pass_through(moved, x, dy), pass_through(module, *dense), strict=True)
    assert not log.fallbacks
    for got, expected in results:
        assert_close(got, expected, target.tolerance, floor=1.0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", [*MODULES, "run"])
def test_any_layout_gives_what_a_contiguous_one_does(name, layout, usual):
    assert_layout_is_ignored(name, layout, usual)


@pytest.mark.parametrize("tier", ["wmma", "wgmma"])
def test_the_tensor_core_tiers_check_alignment(tier, device):
    assert_layout_is_ignored("block", "shifted", Target(device, tier))


def test_channels_last_stays_channels_last(usual):
    conv, twin, x = case("conv2d", usual.device)
    x = x.to(memory_format=torch.channels_last)
    with usual.running():
        y, dx, *_ = pass_through(conv, x, torch.randn(x.shape, device=usual.device))
    assert y.stride() == dx.stride() == x.stride()
    assert_close(y, twin(x), usual.tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
def test_more_elements_than_an_int_counts(tier):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of free GPU memory")
    block, x = randomized(DilatedResidualBlock(64, 3, 8)).cuda().eval(), torch.randn(8193, 64, 4096, device="cuda")
    with Target("cuda", tier).running() as log, torch.no_grad():
        for module in (block, randomized(BatchNorm1d(64)).cuda().eval()):
            assert_close(
                module(x)[-1:], module(x[-1:]), 5e-6
            )  # one sample gets other tiles, and so another order of sums
    assert not log.fallbacks
    del x
    torch.cuda.empty_cache()


MANY = 65_540
BEYOND_THE_GRID = {
    "block's batch": (small_block, (MANY, 4, 2)),
    "conv2d's batch": (lambda: Conv2d(4, 4, 3, padding=1), (MANY, 4, 1, 2)),
    "channels out": (lambda: Conv1d(4, MANY, 1), (2, 4, 8)),
    "channels in": (lambda: Conv1d(MANY, 4, 1), (2, MANY, 8)),
    "groups": (lambda: Conv1d(MANY, MANY, 3, groups=MANY), (2, MANY, 8)),
    "batchnorm's channels": (lambda: BatchNorm1d(MANY), (4, MANY, 4)),
    "batchnorm's columns": (lambda: BatchNorm1d(MANY), (16, MANY)),
    "linear's batch": (lambda: LinearScaleBatchNorm(6, 4, 1), (MANY, 6)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", BEYOND_THE_GRID)
def test_sizes_beyond_the_grids_y_and_z(name):
    build, shape = BEYOND_THE_GRID[name]
    x = torch.randn(shape).sign() * (1 + torch.rand(shape))  # off the ReLU's corner, where the gradient jumps
    module = build()
    if name == "block's batch":
        module.norm.bias.data.mul_(0.2)
    assert_matches_pytorch(module, x, Target("cuda", None), tolerance=5e-3)


def test_a_batch_beyond_the_grids_y_and_z_on_the_simulator():
    assert_matches_pytorch(BatchNorm1d(1), torch.randn(MANY, 1, 2), Target("cpu", "fp32"), backward=False)


@pytest.mark.parametrize("name", [*MODULES, "run"])
def test_weights_that_change_unseen_still_count(name, usual):
    module, twin, x = case(name, usual.device)
    with usual.running():
        step(module.eval(), x)
        for parameter in module.parameters():
            parameter.data.mul_(2)
        twin.eval().load_state_dict(module.state_dict())
        assert_close(module(x), twin(x), usual.tolerance)

        torch.optim.SGD(module.parameters(), lr=0.1, fused=True).step()
        twin.load_state_dict(module.state_dict())
        assert_close(module(x), twin(x), usual.tolerance)


def test_a_call_from_another_thread(usual):
    block, twin, x = case("block", usual.device)
    with usual.running() as log, ThreadPoolExecutor(1) as pool:
        got = pool.submit(step, block, x).result()
    assert log.launches and not log.fallbacks
    assert_same_step(got, exact_step(twin, x), usual.tolerance)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_gpu_that_is_not_the_current_one():
    block, twin, x = case("block", "cuda:1")
    with torch.cuda.device(0), fusedlab.record() as log:
        assert_same_step(step(block, x), exact_step(twin, x), 2e-3)
        assert torch.cuda.current_device() == 0
    assert log.launches and not log.fallbacks


def assert_falls_back(module, twin, x, log, reason):
    y, expected = module(x), twin(x)
    assert y.dtype == expected.dtype and torch.equal(y, expected) and buffers_of(module) == buffers_of(twin)
    assert not log.launches and reason in log.fallbacks[0].reason


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", [*EVERYTHING, "run"])
def test_other_dtypes_fall_back(name, dtype, usual):
    module, twin, x = case(name, usual.device)
    with usual.running() as log:
        assert_falls_back(module.to(dtype), twin.to(dtype), x.to(dtype), log, str(dtype))


@pytest.mark.parametrize("name", [*EVERYTHING, "run"])
def test_autocast_falls_back(name, usual):
    with usual.running() as log, torch.autocast(usual.device, torch.bfloat16):
        assert_falls_back(*case(name, usual.device), log, "autocast")


@pytest.mark.parametrize("name", [*EVERYTHING, "run"])
def test_cpu_tensors_fall_back_outside_simulate(name):
    with fusedlab.record() as log:
        assert_falls_back(*case(name, "cpu"), log, "simulate")


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_other_padding_is_added_by_pytorch(mode, usual):
    conv, x = Conv2d(4, 4, 3, padding=(2, 1), padding_mode=mode).to(usual.device), torch.randn(4, 5, 8)
    with usual.running() as log:
        y = conv(x.to(usual.device))
    assert_close(y, nn.Conv2d.forward(conv.cpu(), x), usual.tolerance)
    assert log.launches and [fallback.op for fallback in log.fallbacks] == ["pad"]


MISTAKES = {
    "channels": lambda x: torch.cat([x, x], dim=1),
    "rank": lambda x: x[None, None],
    "device": lambda x: x.cpu() if x.is_cuda else x.to("meta"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("name", [*EVERYTHING, "run"])
def test_a_wrong_input_is_refused_before_anything_changes(name, mistake, usual):
    module, twin, x = case(name, usual.device)
    wrong, before, kind = MISTAKES[mistake](x), buffers_of(module), RuntimeError
    if not wrong.is_meta:  # which PyTorch lets through
        with pytest.raises((RuntimeError, ValueError)) as refusal:
            twin(wrong)
        kind = refusal.type
    with usual.running() as log, pytest.raises(kind, match=r"channels|features|\dD|is on"):
        module(wrong)
    assert buffers_of(module) == before and not log.launches


@pytest.mark.parametrize(
    "damage", [lambda tensor: tensor[:2], lambda tensor: tensor.to("meta")], ids=["size", "device"]
)
@pytest.mark.parametrize("path", ["norm.weight", "norm.bias", "norm.running_var", "conv.bias"])
def test_a_damaged_layer_never_reaches_a_kernel(path, damage, usual):
    block, _, x = case("block", usual.device)
    with usual.running() as log, pytest.raises(RuntimeError, match=r"channels|is on"):
        torch.func.functional_call(block, {path: damage(block.state_dict()[path])}, x)
    assert not log.launches
