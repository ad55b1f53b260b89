"""`unfuse`, and the tools of PyTorch that look inside a model."""

import copy
import pickle

import pytest
import torch
from support.cases import EVERYTHING, case
from support.layers import EXACT, assert_close
from torch import nn
from torch.ao import quantization
from torch.nn.utils._per_sample_grad import call_for_per_sample_grads
from torch.utils.flop_counter import FlopCounterMode

import fusedlab
from fusedlab.nn import Conv1d

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)


@pytest.mark.parametrize("name", EVERYTHING)
def test_unfuse_is_the_way_to_torchscript(name):
    module, _, x = case(name, "cpu")
    expected, tensors = module.eval()(x), module.state_dict(keep_vars=True)
    with pytest.raises(RuntimeError, match=r"fusedlab\.unfuse"):
        torch.jit.script(nn.Sequential(module))
    with pytest.raises(torch.fx.proxy.TraceError, match=r"fusedlab\.unfuse"):
        torch.fx.symbolic_trace(nn.Sequential(module))

    assert fusedlab.unfuse(module) is module
    assert [*map(id, module.state_dict(keep_vars=True).values())] == [*map(id, tensors.values())]
    with fusedlab.simulate(), fusedlab.record() as log:
        assert torch.equal(module(x), expected) and torch.equal(torch.jit.script(module)(x), expected)
    assert not log.launches and not log.fallbacks


def test_unfuse_leaves_no_trace_of_fuse():
    model = nn.Sequential(nn.BatchNorm1d(16), nn.ReLU(), nn.Conv1d(16, 16, 3), nn.Conv1d(16, 16, 3))
    before = [(type(part), set(vars(part))) for part in model.modules()]
    assert b"fusedlab" in pickle.dumps(fusedlab.fuse(model))
    assert [(type(part), set(vars(part))) for part in fusedlab.unfuse(model).modules()] == before


def test_unfuse_keeps_a_parametrization_and_refuses_a_subclass():
    normed, x = nn.utils.parametrizations.weight_norm(Conv1d(4, 4, 3)), torch.randn(3, 4, 12)
    model, expected = nn.Sequential(normed, type("Causal", (Conv1d,), {})(4, 4, 3)), normed(x)
    with pytest.raises(TypeError, match="Causal"):
        fusedlab.unfuse(model)
    assert isinstance(normed, Conv1d)
    assert not isinstance(fusedlab.unfuse(normed), Conv1d) and torch.equal(normed(x), expected)
    assert type(nn.utils.parametrize.remove_parametrizations(normed, "weight")) is nn.Conv1d


@pytest.mark.parametrize("name", ["conv1d", "fused"])
def test_a_trace_runs_our_kernels_but_not_one_for_onnx(name, monkeypatch):
    module, twin, x = case(name, "cpu")
    with fusedlab.simulate("sm_75"):
        traced = torch.jit.trace(module.eval(), x, check_trace=False)
        assert "fusedlab::conv" in str(traced.inlined_graph)
        assert_close(traced(2 * x), twin.eval()(2 * x), EXACT)
        monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
        assert "fusedlab::" not in str(torch.jit.trace(module, x, check_trace=False).inlined_graph)
        assert "ops.fusedlab" not in torch.export.export(module, (x,)).graph_module.code


def test_quantization_works_after_unfuse_and_says_so_before():
    def quantized(model):
        model = quantization.QuantWrapper(copy.deepcopy(model)).eval()
        model.qconfig = quantization.default_qconfig
        observed = quantization.prepare(model)
        observed(x)
        return quantization.convert(observed)

    model, x = fusedlab.fuse(nn.Sequential(nn.Conv1d(16, 16, 3))), torch.randn(2, 16, 9)
    with pytest.raises(RuntimeError, match=r"fusedlab\.unfuse"):
        quantized(model)(x)
    assert_close(quantized(fusedlab.unfuse(model))(x), model(x), 0.1)


@pytest.mark.parametrize("name", EVERYTHING)
def test_flops_are_counted_as_for_pytorch(name, usual):
    def flops(module):
        with usual.running(), FlopCounterMode(display=False) as counter:
            module(x.clone().requires_grad_()).sum().backward()
        return counter.get_total_flops()

    module, twin, x = case(name, usual.device)
    assert flops(module) == flops(twin)


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "fused"])
def test_per_sample_gradients(name):
    module, twin, x = case(name, "cpu")

    def loss(parameters, sample):
        return torch.func.functional_call(module, parameters, sample[None]).square().sum()

    for model in (module.eval(), twin.eval()):
        for part in model.modules():
            if isinstance(part, nn.BatchNorm1d):
                part.weight = part.bias = None  # `call_for_per_sample_grads` has no rule for these
    each = [torch.autograd.grad(twin(sample[None]).square().sum(), [*twin.parameters()]) for sample in x]
    with fusedlab.simulate("sm_75"):
        mapped = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(module.named_parameters()), x)
        call_for_per_sample_grads(module)(x).square().sum().backward()
    for (key, parameter), expected in zip(module.named_parameters(), zip(*each, strict=True), strict=True):
        for got in (mapped[key], parameter.grad_sample):
            assert_close(got, torch.stack(expected), 5 * EXACT, key)
