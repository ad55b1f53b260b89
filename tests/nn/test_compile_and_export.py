"""The modules under `torch.compile` and `torch.export`."""

import io

import pytest
import torch
from support.cases import EVERYTHING, assert_same_step, buffers_of, case, exact_step, kernels_in, step
from support.layers import EXACT, Target, assert_close
from support.written import Written

import fusedlab


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def assert_trains_compiled(name, target, **options):
    module, twin, x = case(name, target.device)
    compiled = torch.compile(module, fullgraph=True, **options)
    for training, batch in [(True, x), (True, 2 * x + 1), (False, x)]:
        with target.running() as log:
            got = step(module.train(training), batch, compiled)
        assert log.launches
        assert_same_step(got, exact_step(twin.train(training), batch), target.tolerance)


@pytest.mark.parametrize("name", EVERYTHING)
def test_compile(name, usual):
    assert_trains_compiled(name, usual, backend="aot_eager")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["block", "linear", "conv2d", "fused"])
def test_inductor(name):
    assert_trains_compiled(name, Target("cuda", None))


@torch.compiler.config.patch(force_disable_caches=True)
def test_inductor_knows_an_operator_before_it_meets_it(monkeypatch):
    """Otherwise torch 2.11 writes out the call's whole history, which takes minutes deep in a network."""
    from torch._inductor import lowering

    for op in [op for op in lowering.lowerings if getattr(op, "namespace", None) == "fusedlab"]:
        monkeypatch.delitem(lowering.lowerings, op)
    monkeypatch.setattr("torch._inductor.graph.MissingOperatorWithoutDecomp", None)
    conv, x = fusedlab.nn.Conv1d(2, 2, 3), torch.randn(1, 2, 8)
    with Target("cpu", "fp32").running() as log, torch.no_grad():
        y = torch.compile(conv, fullgraph=True)(x)
    assert log.launches
    assert_close(y, torch.conv1d(x, conv.weight, conv.bias), EXACT)


def test_one_compiled_graph_serves_every_length(usual):
    module, twin, _ = case("fused", usual.device)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape, stance in [((3, 4, 12), "default"), ((2, 4, 9), "fail_on_recompile")]:
        x = torch.randn(shape, device=usual.device)
        with usual.running(), torch.compiler.set_stance(stance):
            got = step(module, x, compiled)
        assert_same_step(got, exact_step(twin, x), usual.tolerance)


def test_all_that_a_fused_forward_checks_can_be_compiled():
    def forward(self, x):
        batch, _, _ = x.shape
        y = self.branch(x) if self.absent is None else x
        return self.norm(self.linear(y[:, 0, :6].view(batch, -1)) * self.factor)

    model, x = Written.with_forward(forward).eval(), torch.randn(3, 4, 12)
    expected = model(x)
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        y = torch.compile(fusedlab.fuse(model), fullgraph=True, backend="eager")(x)
    assert_close(y, expected, EXACT)
    assert kernels_in(log).count("batchnorm_eval_table") == 2


def test_a_replaced_convolution_with_sizes_set_later_can_be_compiled():
    conv, x = torch.nn.Conv1d(16, 16, 2, padding="same"), torch.randn(1, 16, 8)
    conv.dilation = 2
    expected = conv(x)
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        assert_close(torch.compile(fusedlab.fuse(conv), fullgraph=True, backend="eager")(x), expected, EXACT)
    assert log.launches


def test_a_compiled_module_follows_simulate():
    block, twin, x = case("block", "cpu")
    compiled = torch.compile(block, fullgraph=True, backend="eager")
    with fusedlab.record() as log:
        assert torch.equal(compiled(x), twin(x)) and not log.launches
        with fusedlab.simulate("sm_75"):
            compiled(x)
    assert log.launches


def test_autocast_falls_back_when_compiled(usual):
    module, twin, x = case("fused", usual.device)
    with usual.running() as log, torch.autocast(usual.device, torch.bfloat16):
        y, expected = torch.compile(module, fullgraph=True, backend="eager")(x), twin(x)
    assert y.dtype == expected.dtype and torch.equal(y, expected) and not log.launches


@pytest.mark.parametrize(("training", "strict"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("name", EVERYTHING)
def test_export_with_any_batch_and_length(name, training, strict, usual):
    module, twin, x = case(name, usual.device)
    free = {0: torch.export.Dim("batch", min=2)}
    free |= {axis: torch.export.Dim(f"size{axis}", min=2) for axis in range(2, x.dim())}
    other = torch.randn([size + 3 * (axis in free) for axis, size in enumerate(x.shape)], device=usual.device)
    before = buffers_of(module)
    with usual.running() as log:
        program = torch.export.export(module.train(training), (x,), dynamic_shapes=(free,), strict=strict)
        assert not log.launches and buffers_of(module) == before
        exported = program.module()
        y = exported(other)
    assert log.launches
    assert_close(y, twin.train(training)(other), 2 * usual.tolerance)
    for key, expected in twin.named_buffers() if training else ():
        assert_close(exported.get_buffer(key), expected, usual.tolerance, key)


def test_an_exported_program_is_saved_and_loaded(usual):
    module, twin, x = case("fused", usual.device)
    with usual.running() as log, io.BytesIO() as file:
        torch.export.save(torch.export.export(module.eval(), (x,)), file)
        file.seek(0)
        assert_close(torch.export.load(file).module()(x), twin.eval()(x), usual.tolerance)
    assert log.launches
