"""`torch.compile(model, backend="fusedlab")`."""

import copy
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import torch
from support.backend import compiled, reported
from support.cases import Unit, assert_same_step, exact_step, step
from support.layers import EXACT, Target
from support.written import Written
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import fusedlab
from fusedlab.bench.share import convolution_share

SIMULATOR = Target("cpu", "fp32")
UNIT = {"body.0": "fused BatchNorm -> ReLU -> Conv1d + residual"}


def assert_steps(model, call, target, batches):
    twin = copy.deepcopy(model)
    for training, x in batches:
        with target.running() as log:
            got = step(model.train(training), x, call)
        assert log.launches and not log.fallbacks
        assert_same_step(got, exact_step(twin.train(training), x), target.tolerance)


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    value = project["entry-points"]["torch_dynamo_backends"]["fusedlab"]
    assert EntryPoint("fusedlab", value, "torch_dynamo_backends").load() is fusedlab.backend


def test_a_model_trains_through_inductor(device, capsys):
    torch.compiler.reset()
    model, x = Unit().to(device), torch.randn(3, 4, 12, device=device)
    plain_loops = {"cpp.vec_isa_ok": False, "cpp.simdlen": 1, "cpp_cache_precompile_headers": False}  # quick to build
    call = torch.compile(model, backend=fusedlab.backend, fullgraph=True, options=plain_loops | {"verbose": True})
    assert_steps(model, call, Target(device, "fp32"), [(True, x), (True, 2 * x + 1)])
    assert reported(capsys) == UNIT


@pytest.mark.gpu
@pytest.mark.parametrize("arguments", [{"mode": "reduce-overhead"}, {"dynamic": True}], ids=str)
def test_inductor_takes_cuda_graphs_and_dynamic_shapes(arguments):
    torch.compiler.reset()
    model = Unit().cuda()
    twin, call = copy.deepcopy(model), torch.compile(model, backend=fusedlab.backend, **arguments)
    with Target("cuda", "fp32").running() as log:
        for length in (12, 12, 12, 12, 20):
            x = torch.randn(3, 4, length, device="cuda")
            model.zero_grad()
            assert_same_step(step(model, x, call), exact_step(twin, x), EXACT)
    assert log.launches and not log.fallbacks


def test_one_graph_serves_every_size(no_inductor, fp32, capsys):
    model = Unit().to(fp32.device)
    call = compiled(model, dynamic=True)
    batches = [torch.randn(size, 4, 3 * size, device=fp32.device) for size in (3, 2, 5)]
    assert_steps(model, call, fp32, [(True, batches[0]), (False, batches[0])])
    assert reported(capsys) == UNIT
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_steps(model, call, fp32, [(True, batches[1]), (False, batches[2])])
    model.body[0].momentum, model.body[0].eps = 0.5, 0.25
    assert_steps(model, call, fp32, [(True, batches[1])])


def test_a_compiled_model_follows_simulate(no_inductor, capsys):
    model, x = Unit().eval(), torch.randn(3, 4, 12)
    call = compiled(model)
    with torch.no_grad(), fusedlab.record() as log:
        call(x)
        assert "only inside fusedlab.simulate()" in reported(capsys)["body.2"] and not log.launches
        with fusedlab.simulate("sm_75"):
            call(x)
        launches = len(log.launches)
        call(x)
    assert 0 < launches == len(log.launches)


def in_autocast(self, x):
    with torch.autocast("cpu", torch.bfloat16):
        return self.branch(x)


@pytest.mark.parametrize("is_outside", [True, False])
def test_under_autocast_it_takes_nothing_and_says_so(is_outside, no_inductor, capsys):
    model, x = Written.with_forward(Written.branch if is_outside else in_autocast).eval(), torch.randn(3, 4, 12)
    with SIMULATOR.running() as log, torch.autocast("cpu", torch.bfloat16, enabled=is_outside), torch.no_grad():
        with pytest.warns(UserWarning, match="under autocast, fusedlab leaves everything to Inductor"):
            y = compiled(model)(x)
        assert torch.equal(y, model(x)) and y.dtype == torch.bfloat16
    assert not log.launches and "autocast" in reported(capsys)["conv"] and "autocast" in log.fallbacks[0].reason


def test_a_mode_and_options_reach_inductor(monkeypatch):
    given = []
    monkeypatch.setattr("torch._inductor.compile", lambda graph, _, options: given.append(options) or graph)
    for arguments in ({"mode": "reduce-overhead"}, {"options": {"verbose": False, "max-autotune": True}}):
        torch.compiler.reset()
        torch.compile(nn.Tanh(), backend=fusedlab.backend, **arguments)(torch.ones(2))
    assert given == [{"triton.cudagraphs": True}, {"max_autotune": True}]


def test_a_cumulative_average_stays_right(no_inductor):
    """PyTorch reads the count on the host, which ends the graph."""
    model, x = Unit(), torch.randn(3, 4, 12)
    model.body[0].momentum = None
    twin, call = copy.deepcopy(model), compiled(model)
    for batch in (x, x + 1):
        with SIMULATOR.running():
            assert_same_step(step(model, batch, call), exact_step(twin, batch), EXACT)


def awkward(self, x, mask=None):
    """All that `fuse` refuses."""
    assert x.dim() == 3
    y = F.dropout(self.norm(x).relu(), 0.5, self.training)
    y = F.conv1d(weight=self.conv.weight, input=y, padding=2, dilation=2)
    return y if mask is not None else self.linear(y[:, :, :6] + x[:1, :, :6])


def test_it_takes_what_fuse_cannot_trace(no_kernels, capsys):
    model, x = Written.with_forward(awkward), torch.randn(3, 4, 12)
    assert torch.equal(compiled(model.eval())(x), model(x))
    assert reported(capsys) == {"norm": "fused BatchNorm -> ReLU -> Dropout -> Conv1d"}
    compiled(model.train())(x)
    assert list(reported(capsys).values()) == [
        "fused BatchNorm -> ReLU, and no further: the next Dropout is left: it draws random numbers",
        "fused Conv1d",
    ]


@pytest.mark.parametrize(
    ("model", "shape", "reason"),
    [
        (nn.Conv1d(2, 2, 3).double(), (2, 2, 5), "float32"),
        (nn.Conv1d(2, 2, 3), (2, 5), "no batch dimension"),
        (Written.with_forward(lambda self, x: checkpoint(self.conv, x, use_reentrant=False)), (3, 4, 12), "checkpoint"),
        (nn.BatchNorm3d(2), (2, 2, 2, 2, 2), "one or two dimensions"),
        (Written.with_forward(lambda self, x: self.norm(self.linear(x) * self.scale)), (3, 6), "cuBLAS"),
    ],
)
def test_what_it_leaves_has_its_reason(model, shape, reason, no_inductor, capsys):
    with SIMULATOR.running() as log, torch.no_grad():
        compiled(nn.Sequential(model))(torch.randn(shape).to(next(model.parameters())))
    (outcome,) = reported(capsys).values()
    assert outcome.startswith("left") and reason in outcome and not log.launches


def test_the_share_counts_what_is_left(no_inductor):
    model = nn.Sequential(*Unit().body, nn.ConvTranspose1d(4, 12, 3))
    with SIMULATOR.running():
        assert convolution_share(model, torch.randn(3, 4, 12), backward=True) == 1 / 4
    assert model[0].num_batches_tracked == 0


def test_a_view_may_count_on_the_strides_of_a_sum(no_inductor):
    model, x = Written.with_forward(lambda self, x: (x.mT + self.branch(x.mT)).mT.view(3, -1)), torch.randn(3, 12, 4)
    twin = copy.deepcopy(model)
    with SIMULATOR.running() as log:
        assert_same_step(step(model, x, compiled(model)), exact_step(twin, x), EXACT)
    assert log.launches
