"""BatchNorm's operators through a chain, against the same chain in PyTorch's ops in float64."""

import pytest
import torch
from support.cases import kernels_in
from support.chains import CHANNELS_LAST, CONTIGUOUS, EPS, check, on_gpu, ours, step, tensors_for
from torch.nn import functional

from fusedlab.ops.batchnorm import op

SMALL = (3, 4, 3, 4)
CHAINS = ["norm", "norm add", "add", "add norm relu", "elu(0.5) norm silu add mish tanh", "add hardswish", "sigmoid"]
# Long planes, short ones read across the channels, rows of several samples, and columns that end in mid-block.
SHAPES = [
    (5, 3, 4500),
    (3, 5, 33, 35),
    (64, 40, 7, 7),
    (35, 128, 7, 7),
    (40, 6, 14, 14),
    (33, 3, 5, 5),
    (1024, 12),
    (999, 35),
    (70, 300),
]


@pytest.mark.parametrize(
    ("device", "chain", "shape", "layout"),
    [
        ("cpu", "norm add relu", SMALL, CONTIGUOUS),
        ("cpu", "norm add relu", (4, 12, 8, 8), CHANNELS_LAST),
        ("cpu", "add gelu norm leaky_relu(0.2)", (32, 3, 3, 3), CONTIGUOUS),
        ("cpu", "norm add", SMALL, CONTIGUOUS),
        ("cpu", "add", SMALL, CONTIGUOUS),
        *on_gpu(*((chain, (8, 24, 10, 12), CHANNELS_LAST) for chain in CHAINS)),
        *on_gpu(*(("norm add relu", shape, CONTIGUOUS) for shape in SHAPES)),
        *on_gpu(*(("gelu norm", shape, CHANNELS_LAST) for shape in [(64, 64, 28, 28), (16, 3, 32, 32), (3, 37, 5, 7)])),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_a_chain(chain, shape, layout, training, fp32):
    tensors = tensors_for(shape, fp32.device, layout)
    for _ in range(2):  # the second call is replayed
        (y, dx, *_), log = check(chain, training, tensors, fp32)
    assert not log.fallbacks and kernels_in(log).count("batchnorm_normalize") == 1
    assert y.is_contiguous(memory_format=layout) and (chain == "add" or dx.is_contiguous(memory_format=layout))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("only", range(4))
def test_any_one_gradient(only, training, fp32):
    check("norm add relu", training, tensors_for(SMALL, fp32.device, wanted=[n == only for n in range(4)]), fp32)


def test_a_residual_in_another_layout_or_the_input_itself(fp32):
    x, residual, *rest = tensors_for(SMALL, fp32.device)
    for other in (residual.detach().to(memory_format=CHANNELS_LAST), residual.detach()[:1].expand(SMALL)):
        check("norm add relu", True, [x, other.requires_grad_(), *rest], fp32)
    own = [x, residual.detach(), *rest]
    found, _ = check("norm add relu", True, [x, x.detach().clone().requires_grad_(), *rest], fp32)
    with fp32.running():
        y, dx, *_ = step(
            lambda chain, training, x, _, *rest: ours(chain, training, x, x, *rest), "norm add relu", 1, own
        )
    assert torch.equal(y, found[0]) and torch.equal(dx, found[1] + found[2])


def test_a_bypass_joins_the_input_gradient(fp32):
    x, bypass, weight, bias, mean, variance = (tensor.detach() for tensor in tensors_for(SMALL, fp32.device))
    with fp32.running():
        table, dy = op.running_stats(mean, variance, weight, bias, EPS), torch.randn_like(x)
        without, with_it = (
            op.chain_gradients(dy, x, None, table, given, False, "norm", (True, False, False, False)).x
            for given in (None, bypass)
        )
    torch.testing.assert_close(with_it, without + bypass)


@pytest.mark.parametrize("training", [True, False])
def test_nan_and_infinity_reach_what_they_reach_in_pytorch(training, fp32):
    tensors = tensors_for(SMALL, fp32.device)
    tensors[0].data[0, 0, 1, 1] = tensors[1].data[1, 1, 0, 0] = torch.nan
    tensors[1].data[2, 2, 0, 0] = -torch.inf
    check("norm add relu", training, tensors, fp32)


def test_a_constant_after_an_activation_normalizes_to_the_bias(fp32):
    x, *rest = tensors_for((32, 3, 3, 3), fp32.device)
    with fp32.running():
        y = ours("add gelu norm leaky_relu(0.2)", True, torch.full_like(x, 2.7), torch.zeros_like(x), *rest[1:])
    assert torch.equal(y, functional.leaky_relu(rest[2], 0.2)[:, None, None].expand_as(y))


@pytest.mark.parametrize("chain", ["norm add", "norm add relu"])
def test_second_derivatives(chain, fp32):
    _, log = check(chain, True, tensors_for(SMALL, fp32.device), fp32, twice=True)
    assert {fallback.reason for fallback in log.fallbacks} == {"a second derivative is wanted"}


def test_one_compiled_graph_takes_any_batch(fp32):
    torch.compiler.reset()
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    check("norm add relu", True, tensors_for((4, 12, 8, 8), fp32.device, CHANNELS_LAST), fp32, compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        (y, *_), log = check(
            "norm add relu", True, tensors_for((6, 12, 8, 8), fp32.device, CHANNELS_LAST), fp32, compiled
        )
    assert y.is_contiguous(memory_format=CHANNELS_LAST) and len(log.launches) == 6
