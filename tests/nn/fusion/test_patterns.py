"""`fuse` and the backend find the same runs, and a model with its runs replaced is the same model.

PyTorch runs the links here, so no kernel is compiled.
"""

import copy
import itertools

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.backend import compiled, reported
from support.layers import randomized
from support.written import fuse_and_report
from torch import nn
from torch.nn import functional as F

import fusedlab
from fusedlab.nn import heuristics
from fusedlab.nn.fusion import calling
from fusedlab.nn.fusion.backend import layout

MODULES = {
    "ReLU": nn.ReLU(inplace=True),
    "LeakyReLU": nn.LeakyReLU(0.3),
    "GELU": nn.GELU("tanh"),
    "SiLU": nn.SiLU(),
    "ELU": nn.ELU(0.5, inplace=True),
    "Mish": nn.Mish(),
    "Tanh": nn.Tanh(),
    "Sigmoid": nn.Sigmoid(),
    "Hardswish": nn.Hardswish(),
}
CALLS = {
    "ReLU": ["F.relu(y)", "F.relu(y, True)", "torch.relu(input=y)", "y.relu()", "y.relu_()", "torch.relu_(y)"],
    "LeakyReLU": ["F.leaky_relu(y)", "F.leaky_relu(y, negative_slope=0.2, inplace=True)", "F.leaky_relu_(y, 3)"],
    "GELU": ["F.gelu(y)", "F.gelu(y, approximate='tanh')"],
    "SiLU": ["F.silu(y)", "F.silu(y, inplace=True)"],
    "ELU": ["F.elu(y)", "F.elu(y, 0.5)", "F.elu_(y, alpha=2.0)"],
    "Mish": ["F.mish(y)", "F.mish(y, True)"],
    "Tanh": ["torch.tanh(y)", "F.tanh(y)", "y.tanh()", "y.tanh_()"],
    "Sigmoid": ["torch.sigmoid(y)", "F.sigmoid(y)", "y.sigmoid()", "torch.sigmoid_(y)"],
    "Hardswish": ["F.hardswish(y)", "F.hardswish(y, inplace=True)"],
}


def written(lines, rank=1, **children):
    """A model whose `forward(self, x)` is these lines."""
    namespace = {"torch": torch, "F": F, "__name__": __name__}
    exec("def forward(self, x):\n" + "".join(f"    {line}\n" for line in lines), namespace)
    model = type("Model", (nn.Module,), {"forward": namespace["forward"]})()
    conv, norm = ((nn.Conv1d, nn.BatchNorm1d), (nn.Conv2d, nn.BatchNorm2d))[rank - 1]
    usual = {"conv": conv(2, 2, 3, padding=1), "conv2": conv(2, 2, 1), "norm": norm(2), "norm2": norm(2)}
    for name, child in (usual | children).items():
        model.add_module(name, child)
    return randomized(model).double()


def effects(model, call, x):
    """The results, what became of the input and the buffers, and the gradients unless PyTorch refuses to give them."""
    leaf = x.clone().requires_grad_()
    torch.manual_seed(0)
    results = call(x := leaf.clone())
    found = {"results": results, "x": x, "buffers": [*model.buffers()]}
    found["strides"] = [result.stride() for result in results]
    try:
        loss = sum(result.sin().sum() for result in results)
        return found | {"gradients": torch.autograd.grad(loss, [leaf, *model.parameters()], allow_unused=True)}
    except RuntimeError:
        return found


def assert_same(model, prepare, x):
    twin = copy.deepcopy(model)
    expected, got = effects(twin, twin, x), effects(model, prepare(model), x)
    torch.testing.assert_close({key: got[key] for key in expected}, expected)


def test_every_spelling_of_every_activation(no_kernels, capsys):
    calls = [(label, call) for label in CALLS for call in (*CALLS[label], f"self.{label}(y)")]
    lines = ["y = x", *(f"y = self.conv(y); y = {call}" for _, call in calls), "return (y,)"]
    expected = "fused " + " -> ".join(f"Conv1d -> {label}" for label, _ in calls)
    model, x = written(lines, **MODULES), torch.randn(2, 2, 5).double()
    assert_same(copy.deepcopy(model), compiled, x)
    assert reported(capsys) == {"conv": expected}
    assert fuse_and_report(copy.deepcopy(model), capsys)["conv"] == expected
    assert_same(model, fusedlab.fuse, x)


STATEMENTS = [
    *["{0} = self.conv({1})", "{0} = self.conv2({1})", "{0} = self.norm({1})", "{0} = self.norm2({1})"] * 2,
    *["{0} = {1}.relu()", "{0} = F.gelu({1})", "{1}.tanh_()", "{0} = F.elu({1}, inplace=True)", "{0} = self.act({1})"],
    *["{0} = {1} + {2}", "{0} = torch.add({2}, other={1})", "{1} += {2}", "{1}.add_({2})"],
    *["{0} = self.drop({1})", "{0} = self.same({1})", "self.act({1})", "{1}.mul_(2)", "{0} = {1}[:]", "{0} = {1}"],
    *["{0} = {1}.flatten(2).view({1}.shape)", "{0} = F.max_pool2d({1}, 3, 1, 1)", "{0} = F.max_pool2d({1}.relu(), 1)"],
]


@st.composite
def programs(draw):
    """Mostly a straight line, so that there are runs, with now and then an older value."""
    names, lines = ["x"], []
    for statement in draw(st.lists(st.sampled_from(STATEMENTS), min_size=5, max_size=12)):
        first = draw(st.sampled_from([names[-1]] * 3 * len(names) + names))
        lines.append(statement.format(new := f"v{len(names)}", first, draw(st.sampled_from(names))))
        names += [new] * statement.startswith("{0}")
    return [*lines, f"return {names[-1]}, {draw(st.sampled_from(['x', *names]))}"]


def assert_same_however_cut(lines, training, left, prepare):
    """The rule leaves the links at the places in `left`, and the backend chooses channels_last."""

    def pieces(run, _):
        stretches = itertools.groupby(range(len(run)), left.__contains__)
        return [((places := list(each))[0], places[-1] + 1, "left" * is_left or None) for is_left, each in stretches]

    children = {"act": nn.ReLU(inplace=True), "drop": nn.Dropout2d(0.5), "same": nn.Identity()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heuristics, "tier_of", lambda _: "wgmma")
        patch.setattr(heuristics, "pieces", pieces)
        patch.setattr(calling, "_cached_cut", calling._cut)
        patch.setattr(layout, "inductor_chooses_channels_last", layout.convolutions)
        assert_same(written(lines, 2, **children).train(training), prepare, torch.randn(2, 2, 3, 3).double())


PLACES = st.sets(st.integers(0, 5), max_size=2)


@settings(max_examples=100)
@given(programs(), st.booleans(), PLACES)
def test_any_program_does_the_same_after_fuse(lines, training, left):
    assert_same_however_cut(lines, training, left, fusedlab.fuse)


@settings(max_examples=20, phases=[Phase.generate])  # each is a compile, too slow to shrink
@given(lines=programs(), training=st.booleans(), left=PLACES)
def test_any_program_does_the_same_on_the_backend(lines, training, left, no_kernels):
    torch.compiler.reset()
    assert_same_however_cut(lines, training, left, compiled)


def test_an_activation_is_named_as_the_end_of_a_run_only_if_it_is(no_kernels, capsys):
    lines = ["y = self.conv(self.act(self.norm(x)))", "return (self.norm2(self.conv2(self.other(y))),)"]
    model = written(lines, act=nn.LeakyReLU(), other=nn.PReLU())
    compiled(model)(torch.randn(2, 2, 5).double())
    assert reported(capsys) == {"norm": "fused BatchNorm -> LeakyReLU -> Conv1d", "conv2": "fused Conv1d -> BatchNorm"}
    assert fuse_and_report(model, capsys) == {
        "norm": "fused BatchNorm1d -> LeakyReLU -> Conv1d",
        "conv2": "fused Conv1d -> BatchNorm1d",
    }


@pytest.mark.parametrize("first", ["x.relu()", "x.sigmoid()", "self.act(x)"])
def test_the_caller_may_change_the_input_of_an_activation_that_does_not_keep_it(first):
    model = fusedlab.fuse(written([f"return self.norm({first})"], act=nn.Tanh()).float())
    x = torch.randn(2, 2, 5, requires_grad=True).clone()
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        x += model(x)
        x.sum().backward()
    assert log.launches


def test_a_run_stops_moving_past_a_layer_that_gains_a_hook(capsys):
    model = written(["y = self.conv(x)", "return (self.norm(y + self.conv2(x)),)"])
    assert fuse_and_report(model, capsys)["conv"] == "fused Conv1d + residual -> BatchNorm1d"
    model.conv2.register_forward_pre_hook(lambda _, inputs: inputs[0].data.mul_(2))
    twin, x = fusedlab.unfuse(copy.deepcopy(model)), torch.randn(2, 2, 5).double()
    torch.testing.assert_close(model(x.clone()), twin(x.clone()))


@pytest.mark.parametrize("skip", ["2 * x", "self.same(2 * x)", "(2 * x)[:]", "self.norm2(x)"])
def test_a_residual_may_be_changed_afterwards(skip):
    lines = [f"skip = {skip}", "y = (self.norm(x) + skip).relu()", "skip += y", "return (skip,)"]
    model, x = written(lines, same=nn.Identity()).float(), torch.randn(2, 2, 5)
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        assert_same(model, fusedlab.fuse, x)
    assert log.launches
