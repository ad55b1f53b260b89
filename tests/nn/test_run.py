"""How a run is cut into launches, and the cases that only a run has. Other files have a "run" case too."""

import copy

import pytest
import torch
from support.cases import assert_same_step, buffers_of, case, exact_step, kernels_in, step
from support.layers import ARCH_OF_TIER, Target, assert_close
from support.runs import AddInput, AddOther, Line, assert_run_is_right, basic_block
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import fusedlab
from fusedlab.nn.run import Add, BatchNorm, Conv, fallback_reason, run
from fusedlab.nn.run_layers import layer_fallback_reason, run_layers
from fusedlab.ops.batchnorm.pooling import Pool
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.replay import ReplayCache
from fusedlab.ops.run.stages import AddLink, ConvLink, NormLink, cut

LINKS = {
    "conv": ConvLink(1, Geometry(), "conv", (128, 128, 1)),
    "3x3": ConvLink(1, Geometry(), "conv", (128, 128, 3, 3)),
    "depthwise": ConvLink(1, Geometry(groups=128), "conv", (128, 1, 3, 3)),
    "batch": NormLink(3, True, True, 0.1, 1e-5),
    "frozen": NormLink(3, False, False, 0.1, 1e-5),
    "add": AddLink(0),
    "pool": Pool(1, 2, 1, 2),
}


@pytest.mark.parametrize(
    ("line", "needs_gradient", "expected"),
    [
        ("conv frozen relu conv frozen add relu", False, ["conv norm relu", "conv norm add relu"]),
        ("conv frozen relu conv frozen add relu", True, ["conv", "norm relu conv", "norm add relu"]),
        ("conv gelu batch relu", False, ["conv gelu", "norm relu"]),
        ("batch relu conv add", True, ["norm relu conv add"]),
        ("batch gelu 3x3", False, ["norm gelu", "conv"]),
        ("batch relu 3x3", False, ["norm relu conv"]),
        ("batch relu 3x3", True, ["norm relu", "conv"]),
        ("batch gelu depthwise", True, ["norm gelu conv"]),
        ("conv frozen frozen conv", False, ["conv norm", "norm conv"]),
        ("conv batch add relu conv", True, ["conv", "norm add relu", "conv"]),
        ("conv batch relu pool relu add pool", True, ["conv", "norm relu pool", "relu add", "pool"]),
        ("batch add frozen add add tanh", False, ["norm add", "norm add", "add tanh"]),
    ],
)
def test_the_cut(line, needs_gradient, expected):
    stages = cut([LINKS.get(word, word) for word in line.split()], needs_gradient)
    words = [(before.text, conv and "conv", after.text, pool and "pool") for before, conv, after, pool in stages]
    assert [" ".join(filter(None, each)) for each in words] == expected


def test_a_basic_block_on_hopper_takes_no_pass_that_it_could_fuse(device):
    target, x = Target(device, "wgmma"), torch.randn(3, 4, 12, requires_grad=True)
    inference = kernels_in(assert_run_is_right(basic_block().eval(), x, target, gradients=False))
    assert inference.count("conv_wgmma") == 2 and len(inference) == 4
    training = kernels_in(assert_run_is_right(Line(*basic_block().layers[:3]), x, target, gradients=False))
    assert "batchnorm_moments" not in training and training.count("batchnorm_normalize") == 1


class Ops(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        self.names.append(op.name())
        return op(*arguments, **keywords or {})


def test_pytorch_adds_nothing_for_a_skip_connection(usual):
    block, twin, x = case("run", usual.device)
    dy = torch.randn_like(x.requires_grad_())
    for module, adds in [(block, False), (twin, True)]:
        with usual.running():
            y = module(x)
            with Ops() as ops:
                torch.autograd.grad(y, (x, *module.parameters()), dy)
        assert any(name.startswith("aten::add") for name in ops.names) == adds


def test_a_step_keeps_only_the_convolutions_outputs(usual):
    block, _, _ = case("run", usual.device)
    x, saved = torch.randn(2, 4, 40, device=usual.device), []
    with usual.running(), torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda kept: kept):
        block(x)
    assert len({tensor.data_ptr() for tensor in saved if tensor.numel() >= x.numel()} - {x.data_ptr()}) == 2


def test_flops_are_counted_as_pytorchs(usual):
    block, twin, x = case("run", usual.device)
    counts = []
    for module in (block, twin):
        with usual.running(), FlopCounterMode(display=False) as counter:
            step(module, x)
            with torch.no_grad():
                module.eval()(x)
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("gradients", [True, False])
def test_a_long_run(gradients, usual):
    layers = [layer for _ in range(2) for layer in basic_block().layers]
    assert_run_is_right(Line(*layers).train(gradients), torch.randn(3, 4, 12, requires_grad=True), usual, gradients)


@pytest.mark.parametrize("gradients", [True, False])
def test_a_max_pool_takes_the_links_before_it(gradients, fp32):
    stem = Line(*basic_block().layers[:3], nn.MaxPool1d(3, 2, 1))
    log = assert_run_is_right(stem, torch.randn(3, 4, 12, requires_grad=True), fp32, gradients)
    assert "max_pool" in kernels_in(log) and "batchnorm_normalize" not in kernels_in(log)


@pytest.mark.parametrize(
    "pool", [nn.MaxPool1d(5, ceil_mode=True), nn.MaxPool1d(2, dilation=2), nn.MaxPool2d(2)], ids=str
)
def test_a_pool_that_does_not_fit_costs_only_the_pool(pool, usual):
    block, twin, x = case("run", usual.device)
    with usual.running() as log:
        assert_close(
            run_layers(x, [*block.layers[:3], pool]), pool(nn.Sequential(*twin.layers[:3])(x)), 2 * usual.tolerance
        )
    assert log.launches and [fallback.op for fallback in log.fallbacks] == ["max_pool"]


def test_a_sliced_input_is_copied_once_and_its_launches_are_replayed(usual, monkeypatch):
    block, _, x = case("run", usual.device)
    with usual.running():
        first = step(block, x, lambda x: block(x.repeat(1, 2, 1)[:, :4]))
        monkeypatch.delattr(ReplayCache, "capture")
        second = step(block, x, lambda x: block(x.repeat(1, 2, 1)[:, :4]))
    assert torch.equal(first["x.grad"], second["x.grad"])


def test_frozen_first_layers_end_the_backward_pass(usual):
    block = basic_block()
    block.layers[:2].requires_grad_(False)
    log = assert_run_is_right(block, torch.randn(3, 4, 12), usual)
    assert kernels_in(log).count("batchnorm_gradient_sums") == 1


def test_a_residual_from_elsewhere_gets_its_gradient(usual):
    block = basic_block()
    block.layers[5] = AddOther((3, 4, 12))
    assert_run_is_right(block, torch.randn(3, 4, 12, requires_grad=True), usual)


@pytest.mark.parametrize("residual", [2.0, torch.ones(4, 1)], ids=["number", "broadcast"])
def test_a_residual_that_does_not_fit_costs_only_the_add(residual, usual):
    block, twin, x = case("run", usual.device)
    add = Add(residual.to(x) if isinstance(residual, torch.Tensor) else residual)
    with usual.running() as log:
        y = run_layers(x, [*block.layers[:3], add, *block.layers[3:5]])
    assert_close(y, nn.Sequential(*twin.layers[3:5])(add(nn.Sequential(*twin.layers[:3])(x))), 2 * usual.tolerance)
    assert log.launches and [fallback.op for fallback in log.fallbacks] == ["add"]


@pytest.mark.parametrize("training", [True, False])
def test_dropout_costs_only_its_own_link(training, usual):
    block, _, x = case("run", usual.device)
    block.layers.insert(3, nn.Dropout(0.3))
    twin = block.train(training).twin()
    with usual.running() as log:
        torch.manual_seed(1)
        got = step(block, x)
    torch.manual_seed(1)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    assert_same_step(got, step(twin, x), usual.tolerance)
    assert log.launches and not log.fallbacks


class Custom(nn.ReLU):
    def forward(self, x):
        return -x


def with_hook(layer):
    layer.register_forward_hook(lambda _, inputs, y: -y)
    return layer


@pytest.mark.parametrize(
    ("place", "change", "reason"),
    [
        (6, with_hook, "the GELU has a hook"),
        (4, nn.SyncBatchNorm.convert_sync_batchnorm, "no kernel for a SyncBatchNorm"),
        (3, nn.utils.parametrizations.weight_norm, "a ParametrizedConv1d stands in place of a plain Conv1d"),
        (2, lambda _: Custom(), "a Custom stands in place of a plain ReLU"),
        (6, lambda _: with_hook(nn.Dropout(0)), "the Dropout has a hook"),
    ],
)
def test_a_late_child_that_must_run_is_found_before_anything_changes(place, change, reason, usual):
    block, twin, x = case("run", usual.device)
    for each in (block, twin):
        each.layers[place] = change(each.layers[place])
    with usual.running() as log:
        assert_same_step(step(block, x), step(twin, x), usual.tolerance)
    assert not log.launches and [(each.op, reason in each.reason) for each in log.fallbacks] == [("run", True)]
    assert reason in layer_fallback_reason(block.layers[place])


@pytest.mark.parametrize(
    ("last", "error"),
    [(nn.Conv1d(5, 4, 1), RuntimeError), (nn.Conv1d(4, 4, 13), RuntimeError), (nn.BatchNorm2d(4), ValueError)],
)
@pytest.mark.parametrize("dropout", [0, 0.5])
def test_a_late_layer_that_refuses_does_so_before_anything_changes(last, error, dropout, usual):
    block, _, x = case("run", usual.device)
    block.layers.extend([nn.Dropout(dropout), copy.deepcopy(last).to(usual.device)])
    before = buffers_of(block)
    with usual.running() as log, pytest.raises(error):
        block(x)
    assert buffers_of(block) == before and not log.launches


def by_links(block):
    def call(x):
        links = []
        for conv, norm in (block.layers[:2], block.layers[3:5]):
            links += [Conv(conv.weight, conv.bias, padding=2, dilation=[2])]
            state = norm.running_mean, norm.running_var, norm.weight, norm.bias
            links += [BatchNorm(*state, norm.training, batches=norm.num_batches_tracked), "silu"]
        return run(x, [*links[:-1], Add(x), "gelu"])

    return call


@pytest.mark.parametrize("training", [True, False])
def test_links_of_tensors_and_settings(training, usual):
    block, twin, x = case("run", usual.device)
    with usual.running() as log:
        got = step(block.train(training), x, by_links(block))
    assert log.launches and not log.fallbacks
    assert_same_step(got, exact_step(twin.train(training), x), usual.tolerance)


def test_links_fall_back_to_pytorchs_functions():
    block, twin, x = case("run", "cpu")
    with fusedlab.record() as log:
        assert_same_step(step(block, x, by_links(block)), exact_step(twin, x), 2e-5)
    assert [each.reason for each in log.fallbacks] == [fallback_reason(x, ["relu"])]


def test_a_compiled_run_has_epilogues_at_any_size(usual):
    torch.compiler.reset()
    block, twin, _ = case("run", usual.device)
    compiled = torch.compile(block.eval(), fullgraph=True, dynamic=True, backend="aot_eager")
    for shape, stance in [((3, 4, 12), "default"), ((2, 4, 20), "fail_on_recompile")]:
        x = torch.randn(shape, device=usual.device)
        with usual.running() as log, torch.compiler.set_stance(stance), torch.no_grad():
            assert_close(compiled(x), twin.eval()(x), 2 * usual.tolerance)
        assert log.launches and "batchnorm_normalize" not in kernels_in(log)


@pytest.mark.parametrize("training", [True, False])
def test_a_run_compiles_and_exports_at_any_size(training, usual):
    torch.compiler.reset()
    block, twin, x = case("run", usual.device)
    other, free = torch.randn(2, 4, 20, device=usual.device), dict.fromkeys((0, 2), torch.export.Dim.DYNAMIC)
    with usual.running() as log:
        if training:
            program = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
            got = step(block, other, program)
        else:
            with torch.no_grad():  # and yet it has gradients
                program = torch.export.export(block.eval(), (x,), dynamic_shapes=(free,)).module()
            got = step(program, other)
    assert log.launches
    assert_same_step(got, exact_step(twin.train(training), other), usual.tolerance)


def identity(channels=1):
    conv = nn.Conv1d(channels, channels, 1, bias=False)
    nn.init.dirac_(conv.weight)
    return conv


def forward(line, x, target, gradients=False):
    with target.running() as log, torch.set_grad_enabled(gradients):
        y = line.to(target.device)(x.to(target.device))
    assert log.launches and not log.fallbacks
    return y.detach().cpu()


def test_moments_from_a_convolution_survive_a_large_mean(target):
    line, signs = Line(identity(), nn.BatchNorm1d(1, affine=False)), torch.tensor([-1.0, 1.0]).repeat(4, 1, 128)
    line.layers[0].bias = nn.Parameter(torch.tensor([10_000.0]))
    line.layers[1].reset_running_stats()
    torch.testing.assert_close(forward(line, signs, target), signs, rtol=1e-5, atol=0)
    assert line.layers[1].running_var.item() == pytest.approx(0.9 + 0.1 * 1024 / 1023, abs=1e-6)
    assert not forward(line, torch.zeros(4, 1, 12), target).any()


@pytest.mark.parametrize(
    "target",
    [Target("cpu", "fp32"), *[pytest.param(Target("cuda", tier), marks=pytest.mark.gpu) for tier in ARCH_OF_TIER]],
    ids=str,
)
def test_no_momentum_is_a_plain_average_after_a_convolution(target):
    line = Line(identity(), nn.BatchNorm1d(1, momentum=None, affine=False))
    line.layers[0].bias, norm = nn.Parameter(torch.zeros(1)), line.layers[1]
    for batch in ([0.0, 2], [1.0, 3], [5.0, 7]):
        forward(line, torch.tensor(batch).view(2, 1, 1), target)
    assert [norm.running_mean.item(), norm.running_var.item(), int(norm.num_batches_tracked)] == pytest.approx(
        [3, 2, 3]
    )


ACTIVATIONS = [nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh, nn.Sigmoid, nn.Hardswish]
# One activation on the simulator, for what a compile costs. A sigmoid makes something of the zeros that pad a tile.
EACH_ACTIVATION = [
    pytest.param("cpu", nn.Sigmoid),
    *[pytest.param("cuda", each, marks=pytest.mark.gpu) for each in ACTIVATIONS],
]


@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
@pytest.mark.parametrize(("where", "activation"), EACH_ACTIVATION)
def test_nan_and_padding_pass_a_prologue_and_an_epilogue_as_in_pytorch(where, activation, tier):
    conv = nn.Conv1d(2, 2, 3, padding=2, dilation=2)
    line = Line(activation(), nn.BatchNorm1d(2), conv, nn.BatchNorm1d(2), AddInput(), activation()).eval()
    x, target = torch.randn(2, 2, 8), Target(where, tier)
    x[0, 0, 3] = torch.nan
    expected = line.twin().double()(x.double())
    assert expected.isnan().nonzero().tolist() == [[0, channel, place] for channel in (0, 1) for place in (1, 3, 5)]
    assert_close(forward(line, x, target), expected, 2 * target.tolerance)


def test_nan_in_training_reaches_only_its_own_channels_statistics(usual):
    line, x = Line(nn.Conv1d(2, 2, 1, groups=2), nn.BatchNorm1d(2), nn.ReLU()), torch.randn(2, 2, 8)
    x[0, 0, 3] = torch.nan
    y, norm = forward(line, x, usual), line.layers[1]
    assert y[:, 0].isnan().all() and not y[:, 1].isnan().any()
    assert norm.running_mean.isnan().tolist() == norm.running_var.isnan().tolist() == [True, False]


@pytest.mark.gpu
@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("tier", ["fp32", "wmma", "wgmma"])
def test_channels_last_stays_channels_last(tier, gradients):
    block = basic_block(2, 24).to(memory_format=torch.channels_last).train(gradients)
    x = torch.randn(3, 24, 9, 14).to(memory_format=torch.channels_last).requires_grad_()
    assert_run_is_right(block, x, target := Target("cuda", tier), gradients)
    assert forward(block, x, target, gradients).stride() == x.stride()


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(65_540, 4, 2), (2, 65_540, 8)], ids=["batch", "channels"])
def test_sizes_beyond_the_grids_y_and_z(shape):
    channels = shape[1]
    first, second = (nn.Conv1d(channels, channels, 3, padding=1, groups=channels // 4) for _ in range(2))
    line = Line(first, nn.BatchNorm1d(channels, 0.05), nn.SiLU(), second, nn.BatchNorm1d(channels, 0.05), AddInput())
    assert_run_is_right(line, torch.randn(shape, requires_grad=True), Target("cuda", None), tolerance=1e-2, calls=1)


@pytest.mark.gpu
def test_more_elements_than_an_int_counts():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    block, x = basic_block(1, 64).cuda(), torch.randn(1, 64, 4096, device="cuda")
    many = x.repeat(8193, 1, 1)  # with the statistics of one
    with Target("cuda", None).running() as log, torch.no_grad():
        for training in (False, True):
            assert_close(block.train(training)(many)[-1:].clone(), block(x), 2e-3)
    assert not log.fallbacks
    del many
    torch.cuda.empty_cache()
