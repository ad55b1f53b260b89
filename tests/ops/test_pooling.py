"""A chain that ends in a max pool, against PyTorch in float64."""

import pytest
import torch
from support.cases import kernels_in
from support.chains import CHANNELS_LAST, CONTIGUOUS, check, norm_for, on_gpu, plain, step, tensors_for

from fusedlab.ops.batchnorm.pooling import Pool, takes
from fusedlab.ops.batchnorm.pooling_op import apply_chain_and_pool, pool_reference

STEM, SHAPE = Pool(3, 3, 2, 2, 1, 1), (3, 4, 5, 8)
POOLS = [STEM, Pool(2, 2, 2, 2), Pool(3, 3, 1, 1, 1, 1), Pool(2, 3, 3, 1, 0, 1), Pool(2, 1, 2, 4), Pool(3, 3, 2, 2)]


def pooled(pool):
    """Our function, and its reference."""

    def ours(chain, training, x, *rest):
        return apply_chain_and_pool(x, chain, norm_for(chain, training, x, *rest), pool)

    return {"function": ours, "reference": lambda *arguments: pool_reference(plain(*arguments), pool)}


@pytest.mark.parametrize(
    ("device", "chain", "pool", "shape", "layout"),
    [
        ("cpu", "norm relu", STEM, SHAPE, CONTIGUOUS),
        ("cpu", "norm relu", STEM, (4, 12, 7, 6), CHANNELS_LAST),
        ("cpu", "silu", Pool(1, 2, 1, 3), (2, 3, 202), CONTIGUOUS),
        *on_gpu(*(("norm relu", pool, (3, 8, 21, 24), at) for pool in POOLS for at in (CONTIGUOUS, CHANNELS_LAST))),
        *on_gpu(*(("tanh norm", STEM, (5, 3, 19, 17), layout) for layout in (CONTIGUOUS, CHANNELS_LAST))),
        *on_gpu(("", Pool(1, 9, 1, 2, 0, 4), (4, 5, 1000), CONTIGUOUS)),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_a_chain_and_a_pool(chain, pool, shape, layout, training, fp32):
    tensors = tensors_for(shape, fp32.device, layout)
    tensors[2].data[0] *= -1  # there the smallest x wins
    for _ in range(2):  # the second call is replayed
        (y, dx, *_), log = check(chain, training, tensors, fp32, **pooled(pool))
    assert not log.fallbacks and "batchnorm_normalize" not in kernels_in(log)
    assert y.is_contiguous(memory_format=layout) and dx.is_contiguous(memory_format=layout)


def test_ties_and_nans_have_the_winners_that_pytorch_gives_them(fp32):
    tensors = tensors_for(SHAPE, fp32.device, wanted=(True, False, False, True))
    x = tensors[0].data.round_()
    x[0, 0], x[1, 1, 2, 2:4], x[2, 2, 0, :3] = 3, torch.nan, torch.inf
    check("norm relu", False, tensors, fp32, **pooled(STEM))


def test_second_derivatives(fp32):
    check("norm relu", True, tensors_for(SHAPE, fp32.device), fp32, twice=True, **pooled(STEM))


def test_a_graph_that_was_traced_without_gradients_still_has_them(fp32):
    def traced(chain, training, x, *rest):
        return torch.ops.fusedlab.max_pool(x, *norm_for(chain, training, x, *rest), chain, STEM, False)[0]

    check("norm relu", False, tensors_for(SHAPE, fp32.device), fp32, **pooled(STEM) | {"function": traced})


def test_what_the_kernels_cannot_run_is_refused(fp32):
    assert all(map(takes, POOLS))
    assert not any(map(takes, [Pool(2, 2, 2, 2, 1, 0), Pool(2, 2, 0, 2), Pool(2, 2, 2, 2, -1), Pool(4, 4, 2, 2)]))
    with fp32.running(), pytest.raises(RuntimeError, match="window is larger"):
        step(pooled(Pool(3, 3, 2, 2))["function"], "relu", False, tensors_for((2, 4, 2, 8), fp32.device))
