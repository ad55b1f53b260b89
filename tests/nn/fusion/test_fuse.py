"""What `fuse` finds, and that the model stays the same model."""

import copy
import pickle

import pytest
import torch
from support.cases import Unit, assert_same_step, case, exact_step, kernels_in, step
from support.layers import EXACT, Target
from support.written import Written, fuse_and_report
from torch import nn
from torch.nn import functional as F

import fusedlab
from fusedlab.bench.networks import ResNet, SpliceNet

CHAIN, RESIDUAL = "fused BatchNorm1d -> ReLU -> Conv1d", "fused BatchNorm1d -> ReLU -> Conv1d + residual"
LINEAR = "fused Linear -> scale -> BatchNorm1d"
IN_BETWEEN = ", and no further: a step before the next residual might change a tensor in place"
TWICE = ", and no further: the input of the next residual is used twice"
SIMULATOR = Target("cpu", "fp32")


def statement_by_statement(self, x):
    y = self.norm(x)
    y.relu_()
    y = self.conv(y)
    y += x
    return y


def in_place_on_the_input(self, x):
    y = 2 * x
    alias = y
    y += self.conv(F.relu(self.norm(x)))
    return alias


def with_other_work(self, x):
    batch, channels, _ = x.shape
    y = self.conv(self.relu(self.norm(x))) + x[:, :, : x.size(2)]
    if self.absent is not None:
        y = self.absent(y)
    return F.gelu(torch.cat([y, -x], dim=1).view(batch, 2 * channels, -1) / self.factor)


def in_a_loop(self, x):
    for norm, _, conv in [self.body, self.body]:
        x = x + conv(norm(x).relu())
    return x


def preactivated(norm, x):
    return torch.relu(norm(x))


def scaled_in_place(self, x):
    y = self.linear(x[:, 0, :6])
    y *= self.scale
    return self.norm(y)


FORWARDS = {
    "F.relu": (lambda self, x: self.conv(F.relu(self.norm(x))), CHAIN),
    "torch.relu and +": (lambda self, x: x + self.conv(torch.relu(self.norm(x))), RESIDUAL),
    ".relu() and torch.add": (lambda self, x: torch.add(self.conv(self.norm(x).relu()), x), RESIDUAL),
    "inplace=True and .add_": (lambda self, x: self.conv(F.relu(self.norm(x), inplace=True)).add_(x), RESIDUAL),
    "a ReLU module": (lambda self, x: self.conv(self.relu(self.norm(x))) + x.flip(0), CHAIN + IN_BETWEEN),
    "relu_ and +=": (statement_by_statement, RESIDUAL),
    "+= on the residual": (in_place_on_the_input, CHAIN),
    "a weighted add": (lambda self, x: torch.add(x, self.conv(self.norm(x).relu()), alpha=2), CHAIN),
    "an output used twice": (lambda self, x: ((y := self.conv(self.norm(x).relu())) + x) * y, CHAIN + TWICE),
    "a Sequential": (lambda self, x: x + self.body(x), RESIDUAL),
    "other work": (with_other_work, RESIDUAL),
    "a loop": (in_a_loop, RESIDUAL),
    "a function": (lambda self, x: x + self.conv(preactivated(self.norm, x)), RESIDUAL),
    "a method": (lambda self, x: x + self.branch(x), RESIDUAL),
    "scale": (lambda self, x: self.norm(self.linear(x[:, 0, :6]) * self.scale), LINEAR),
    "scale first": (lambda self, x: self.norm(torch.mul(self.scale, self.linear(x[:, 0, :6]))), LINEAR),
    "a number as scale": (lambda self, x: self.norm(self.linear(x[:, 0, :6]) * self.factor), LINEAR),
    "*=": (scaled_in_place, LINEAR),
}


@pytest.mark.parametrize("spelling", FORWARDS)
def test_every_spelling_is_found(spelling, capsys):
    forward, outcome = FORWARDS[spelling]
    model, x = Written.with_forward(forward), torch.randn(5, 4, 12)
    twin = copy.deepcopy(model)
    assert fuse_and_report(model, capsys)["norm"] == outcome
    with SIMULATOR.running() as log:
        assert_same_step(step(model, x), exact_step(twin, x), 5 * EXACT)
    assert "batchnorm_update" in kernels_in(log) and not log.fallbacks


@pytest.mark.parametrize("spelling", ["relu_ and +=", "torch.relu and +", "*=", "scale"])
def test_falling_back_keeps_the_dtype_of_an_operator_in_place(spelling):
    model, x = Written.with_forward(FORWARDS[spelling][0]), torch.randn(5, 4, 12)
    with torch.autocast("cpu", torch.bfloat16):
        expected, y = model(x), fusedlab.fuse(model)(x)
    assert y.dtype == expected.dtype and torch.equal(y, expected)


def test_a_residual_that_broadcasts_is_added_by_pytorch():
    model = Written.with_forward(lambda self, x: x[:1] + self.body(x) + self.body(x).add(x.size(0)))
    twin, x = copy.deepcopy(model), torch.randn(3, 4, 12)
    with SIMULATOR.running() as log:
        assert_same_step(step(fusedlab.fuse(model), x), exact_step(twin, x), EXACT)
    assert log.launches and [fallback.op for fallback in log.fallbacks] == ["add", "add"]


def test_runs_inside_a_longer_sequential(capsys):
    model = nn.Sequential(nn.Tanh(), *Unit().body, *Unit().body, nn.BatchNorm1d(4), nn.ReLU())
    twin, x = copy.deepcopy(model), torch.randn(3, 4, 12)
    report = fuse_and_report(model, capsys)
    assert report == {"1": "fused Tanh" + 2 * " -> BatchNorm1d -> ReLU -> Conv1d" + " -> BatchNorm1d -> ReLU"}
    with SIMULATOR.running():
        assert_same_step(step(model, x), exact_step(twin, x), 5 * EXACT)


def test_splicenet_has_every_unit_fused(capsys):
    unit = f"{CHAIN} -> BatchNorm1d -> ReLU -> Conv1d + residual"
    assert list(fuse_and_report(SpliceNet(), capsys).values()) == ["replaced", *[unit] * 16, "replaced"]


def test_resnet_has_every_layer_fused(capsys):
    first = "fused Conv2d -> BatchNorm2d"
    block = f"{first} -> ReLU -> Conv2d -> BatchNorm2d + residual -> ReLU"
    outcomes = list(fuse_and_report(ResNet(width=4), capsys).values())
    assert outcomes == [f"{first} -> ReLU -> MaxPool2d", block, block, *[block, first, block] * 3]


def test_a_replaced_convolution_keeps_its_identity_and_hooks(fp32):
    conv, x = nn.Conv1d(16, 16, 2).to(fp32.device), torch.randn(1, 16, 8, device=fp32.device)
    conv.register_forward_hook(lambda _, inputs, y: -y)
    twin = copy.deepcopy(conv)
    assert fusedlab.fuse(nn.ModuleDict({"a": conv.cpu()}))["a"] is conv
    with fp32.running() as log:
        assert_same_step(step(conv.to(fp32.device), x), exact_step(twin, x), fp32.tolerance)
    assert log.launches


def test_the_model_stays_the_same_model():
    model = Written.with_forward(statement_by_statement)
    kind, text, tensors = type(model), repr(model), model.state_dict(keep_vars=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    assert fusedlab.fuse(fusedlab.fuse(model)) is model
    assert type(model) is kind and repr(model) == text and model.factor == 1.5
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(tensors) and all(after[name] is tensor for name, tensor in tensors.items())

    before = model.conv.weight.clone()
    with SIMULATOR.running() as log:
        model(x=torch.randn(3, 4, 12)).square().mean().backward()
    optimizer.step()
    assert kernels_in(log).count("batchnorm_update") == 1 and not torch.equal(model.conv.weight, before)


LATER_CHANGES = {
    "a number": lambda model: setattr(model, "factor", 4.0),
    "a child where there was none": lambda model: setattr(model, "absent", nn.Tanh()),
    "another child": lambda model: setattr(model, "relu", nn.SiLU()),
    "a longer Sequential": lambda model: model.body.append(nn.Tanh()),
    "a hook on the Sequential": lambda model: model.body.register_forward_hook(lambda _, inputs, y: -y),
    "a hook on the model": lambda model: model.register_forward_hook(lambda _, inputs, y: -y),
    "another method": lambda model: setattr(model, "branch", torch.sin),
    "eval": nn.Module.eval,
}


@pytest.mark.parametrize("change", LATER_CHANGES)
def test_a_later_change_counts(change):
    model = Written.with_forward(lambda self, x: with_other_work(self, self.body(self.branch(x))))
    twin, x = copy.deepcopy(model), torch.randn(3, 4, 12)
    before = fusedlab.fuse(copy.deepcopy(model))(x)
    assert "forward" in vars(fusedlab.fuse(model))
    LATER_CHANGES[change](model)
    LATER_CHANGES[change](twin)
    y = model(x)
    assert torch.equal(y, twin(x)) and not torch.equal(y, before)


def test_a_pickle_follows_its_class_as_that_is_now(monkeypatch):
    model, twin, x = case("fused", "cpu")
    stored = pickle.dumps(model)
    monkeypatch.setattr(Unit, "forward", lambda self, x: x - self.body(x))
    assert torch.equal(pickle.loads(stored)(x), twin(x))
    monkeypatch.setattr(Unit, "forward", lambda self, x, gain=1: gain * self.body(x))
    assert torch.equal(pickle.loads(stored)(x, gain=2), twin(x, gain=2))


def test_only_a_module_can_be_fused():
    with pytest.raises(TypeError, match="not a function"):
        fusedlab.fuse(preactivated)


def test_dropout_costs_only_its_own_link_and_only_in_training(capsys):
    norm, relu, conv = Unit().body
    model, x = nn.Sequential(norm, relu, nn.Dropout(0.5), nn.Identity(), conv), torch.randn(3, 4, 12)
    twin = copy.deepcopy(model)
    assert fuse_and_report(model, capsys) == {"0": "fused BatchNorm1d -> ReLU -> Dropout -> Identity -> Conv1d"}
    for training in (True, False, True):
        with SIMULATOR.running() as log, torch.no_grad(), torch.random.fork_rng():
            y = model.train(training)(x)
        torch.testing.assert_close(y, twin.train(training)(x))
        assert "conv_tiled" in kernels_in(log) and not log.fallbacks
        assert any("Relu" in launch.kernel for launch in log.launches) == training  # else the convolution applies it
