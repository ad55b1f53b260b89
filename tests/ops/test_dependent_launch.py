"""The ops' kernels may start before the previous kernel ends, so each must wait for it before it touches memory."""

import re

import pytest
import torch
from support.cases import EVERYTHING, case, step

import fusedlab
from fusedlab.nn import BatchNorm1d, Conv1d, Conv2d, DilatedResidualBlock, LinearScaleBatchNorm
from fusedlab.ops import replay
from fusedlab.ops.batchnorm.pooling import Pool
from fusedlab.ops.batchnorm.pooling_op import apply_chain_and_pool
from fusedlab.paths import KERNELS
from fusedlab.runtime import headers
from fusedlab.runtime.launcher import Launcher

# An instruction that reaches global memory, or that could take a thread past the wait.
UNSAFE = re.compile(r"^\s*(?:@\S+\s+)?(?:(?:ld|st)(?!\.(?:param|shared|local))|atom|red|cp|bra|call|ret)\b.*", re.M)


def faults(ptx):
    before, wait, _ = ptx.partition(".entry")[2].partition("griddepcontrol.wait")
    # The assembler may move a load through the read-only cache to before the wait.
    return UNSAFE.findall(before) + re.findall(r"ld\.global\.nc", ptx) if wait else ["it never waits"]


def call_every_kind_of_layer():
    for name in EVERYTHING:
        module, _, x = case(name, "cpu")
        with fusedlab.tier("wgmma"):
            step(module, x)
    for name in ("block", "conv1d"):
        module, _, x = case(name, "cpu")
        with fusedlab.tier("fp32"):
            step(module.eval(), x)
    with fusedlab.tier("wmma"):
        step(Conv1d(8, 8, 1), torch.empty(3, 8, 12))
    with fusedlab.tier("wgmma"):
        step(Conv1d(4096, 16, 1, stride=2), torch.empty(1, 4096, 9))  # so deep that blocks share a tile
        step(Conv2d(64, 4096, 1, stride=4), torch.empty(1, 64, 64, 64))  # most of its input gradient is zero
    step(Conv1d(4, 4, 3, groups=4), torch.empty(3, 4, 12))
    step(BatchNorm1d(4), torch.empty(3, 4, 12))
    apply_chain_and_pool(torch.empty(2, 3, 202, requires_grad=True), "silu", None, Pool(1, 2, 1, 3)).sum().backward()
    with torch.no_grad():
        with fusedlab.tier("wgmma"):
            case("block", "cpu")[0].eval()(torch.empty(3, 4, 12))
        LinearScaleBatchNorm(8, 7, 7, precision="tf32x3")(torch.empty(3, 8))
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        LinearScaleBatchNorm(32, 256, 256)(torch.empty(1024, 32))


def test_every_library_kernel_waits_first(monkeypatch):
    kernels = set()
    monkeypatch.setattr(Launcher, "__call__", lambda self, *_: kernels.add(self.kernel))
    monkeypatch.setattr(replay, "_aligned_addresses", lambda _: None)  # so that nothing is captured or replayed
    with fusedlab.simulate("sm_90a"):
        call_every_kind_of_layer()
    compiled = {KERNELS / file for kernel in kernels for file in headers.included_by(kernel.source)}
    assert {file.name for file in (KERNELS / "library").rglob("*.cu") if file not in compiled} == {"wgmma_example.cu"}
    assert {kernel.name: found for kernel in kernels if (found := faults(kernel.ptx("sm_90a")))} == {}


@pytest.mark.parametrize(
    "body",
    [
        "y[0] = x[0];",
        "y[0] = 1; wait_for_prior_grid();",
        "if (threadIdx.x) return; wait_for_prior_grid(); y[0] = x[0];",
        "wait_for_prior_grid(); y[0] = __ldg(x);",
    ],
)
def test_a_kernel_that_does_not_is_noticed(body):
    source = f'#include "common/dependent_launch.cuh"\n__global__ void k(const float* x, float* y) {{ {body} }}'
    assert faults(fusedlab.Kernel(source, "k").ptx("sm_90a"))


@pytest.mark.gpu
@pytest.mark.parametrize("training", [True, False])
def test_a_queue_of_calls_gives_the_same_bit_for_bit_as_one_at_a_time(training):
    layers = [DilatedResidualBlock(64, 3, 4), fusedlab.nn.BatchNorm1d(64), fusedlab.nn.Conv1d(64, 64, 1)] * 8
    model, x = torch.nn.Sequential(*layers).cuda().train(training), torch.randn(8, 64, 1024, device="cuda")
    with torch.no_grad():
        expected = x
        for layer in model:
            expected = layer(expected)
            torch.cuda.synchronize()
        for _ in range(10):
            model(torch.randn_like(x))  # leaves other values in the memory that the next call gets
            torch.cuda._sleep(20_000_000)  # until all of that call is queued
            assert torch.equal(model(x), expected)
