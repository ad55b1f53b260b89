"""`torch.library.opcheck` on every operator, with the arguments that the modules really pass."""

import pytest
import torch
from support.cases import case, step
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from fusedlab.nn import LinearScaleBatchNorm
from fusedlab.ops.batchnorm.op import Norm, chain_stats, pointwise
from fusedlab.ops.batchnorm.pooling_op import max_pool
from fusedlab.ops.conv.launches import Geometry
from fusedlab.ops.conv.op import convolve

WITH_GRADIENT = ("conv", "normalize", "pointwise", "max_pool", "transpose_and_add")
# For each operator, the cases that call it.
CALLERS = {
    "conv": ["prologue", "channels last"],
    "fused_pointwise": ["run"],
    "fused_conv": ["block"],
    "fused_conv_and_stats": ["run"],
    "conv_input_gradient": ["block", "channels last"],
    "conv_input_gradient_plus": ["run"],
    "conv_weight_gradient": ["block", "channels last"],
    "conv_bias_gradient": ["only the bias"],
    "batch_stats": ["linear"],
    "running_stats": ["eval"],
    "normalize": ["linear", "batchnorm"],
    "chain_stats": ["chain"],
    "pointwise": ["chain"],
    "max_pool": ["chain"],
    "max_pool_gradients": ["chain"],
    "pointwise_gradients": ["block", "linear", "eval", "chain"],
    "transpose_and_add": ["few samples"],
}


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.arguments = {}

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        if op.namespace == "fusedlab":
            self.arguments[op] = tree_map_only(torch.Tensor, torch.clone, arguments)
        return op(*arguments, **keywords or {})


class Chained(torch.nn.BatchNorm2d):
    def forward(self, x):
        table = chain_stats(x, None, self.weight, self.bias, *self.buffers(), 0.1, self.eps, "norm add relu")
        norm = table, self.weight, self.bias, True, self.eps
        x = pointwise(x, x.flip(0), *norm, "norm add relu")
        return max_pool(x, *norm, "norm relu", (3, 3, 2, 2, 1, 1), True)[0]


class WithPrologue(torch.nn.Conv1d):
    def forward(self, x):
        norm = Norm(chain_stats(x, *[None] * 6, 0.1, 1e-5, "norm relu"), None, None, True, 1e-5)
        return convolve(
            x, self.weight, self.bias, Geometry(dilation_x=2, left=2, right=2), "conv", "norm relu", norm, x
        )


def calls_of(caller, device):
    name = {"channels last": "conv2d", "only the bias": "conv1d", "eval": "batchnorm"}.get(caller, caller)
    if caller == "few samples":
        module = LinearScaleBatchNorm(8, 7, 7, precision="tf32x3").to(device)
        x = torch.randn(3, 8, device=device)
    elif caller == "prologue":
        module, x = WithPrologue(4, 4, 3).to(device), torch.randn(3, 4, 12, device=device)
    elif caller == "chain":
        module, x = Chained(4).to(device), torch.randn(3, 4, 5, 8, device=device)
    else:
        module, _, x = case(name, device)
    if caller == "only the bias":
        module.weight.requires_grad_(False)
    with Calls() as calls:
        step(module.train(caller != "eval"), x.to(memory_format=torch.channels_last) if x.dim() == 4 else x)
    return calls.arguments


def test_no_operator_is_left_out():
    registered = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("fusedlab::")}
    assert registered == {f"fusedlab::{name}" for name in CALLERS}


@pytest.mark.parametrize("name", CALLERS)
def test_no_operator_has_a_default(name):
    """Inductor would pass that argument by keyword, and such a call goes through the dispatcher."""
    assert not any(each.has_default_value() for each in getattr(torch.ops.fusedlab, name).default._schema.arguments)


@pytest.mark.parametrize(("name", "caller"), [(name, caller) for name in CALLERS for caller in CALLERS[name]])
def test_opcheck(name, caller, usual):
    op = getattr(torch.ops.fusedlab, name).default
    with usual.running():
        arguments = calls_of(caller, usual.device)[op]
        for declared, argument in zip(op._schema.arguments, arguments, strict=True):
            if isinstance(argument, torch.Tensor):
                argument.requires_grad_(name in WITH_GRADIENT and declared.name != "table")
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_a_compiled_graph_skips_the_dispatcher_only_with_plain_tensors(usual):
    op = torch.ops.fusedlab.fused_pointwise.default
    x, residual = torch.randn(2, 2, 4, 8, device=usual.device)

    def dispatched(*tensors):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True) as profile:
            y = op(*tensors, None, "add relu")
        return y, any(event.name.startswith("fusedlab::") for event in profile.events())

    with usual.running(), torch.no_grad():
        for _ in range(2):  # the second is replayed
            y, through = dispatched(x, residual)
            assert torch.equal(y, (x + residual).relu()) and not through
        y, through = dispatched(x, torch._neg_view(residual))
        assert torch.equal(y, (x - residual).relu()) and through
        y, through = dispatched(x.to("meta"), residual.to("meta"))
        assert y.is_meta and through
