"""A fused `forward` behaves as a method of the class would: under copies, reloads and the loss of its module."""

import copy
import functools
import gc
import inspect
import pickle
import sys
import weakref
from pathlib import Path
from types import MethodType

import pytest
import torch
from support.cases import Unit, case, kernels_in
from support.layers import EXACT, Target, assert_close
from support.written import Written

import fusedlab

SIMULATOR = Target("cpu", "fp32")
COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "DataParallel": lambda model: model._replicate_for_data_parallel(),
}


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


def is_fused(model, x):
    """On the CPU, only a fused `forward` has a fallback to report."""
    with fusedlab.record() as log:
        model(x)
    return [fallback.op for fallback in log.fallbacks] == ["run"]


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_runs_its_own_children_and_outlives_the_original(how, no_collections):
    model, twin, x = case("fused", "cpu")
    copied = COPIES[how](COPIES[how](model.eval()))
    copied._modules = {"body": (body := Unit().body.eval())}
    assert torch.equal(model(x), twin.eval()(x))
    original = weakref.ref(model)
    del model
    assert original() is None
    assert torch.equal(copied(x), x + body(x)) and is_fused(copied, x)


@pytest.mark.parametrize("how", [None, *COPIES])
def test_a_dropped_model_frees_its_weights_at_once(how, no_collections):
    model = fusedlab.fuse(fusedlab.fuse(Unit()))
    with SIMULATOR.running():
        model(torch.randn(3, 4, 12))
    model = COPIES[how](model) if how else model
    weight = weakref.ref(model.body[2].weight)
    del model
    assert weight() is None


def test_a_method_that_is_kept_outlives_its_module(no_collections):
    model, x = Written.with_forward(lambda self, x: self.branch(x) * self.factor).eval(), torch.randn(3, 4, 12)
    expected, forward = 2 * model(x).detach(), fusedlab.fuse(model).forward
    model.factor, weight = 3.0, weakref.ref(model.conv.weight)
    del model
    assert_close(forward(x), expected, EXACT)
    del forward
    assert weight() is None


def activate(x):
    return x.relu()


def reloaded(function, new):
    """As `%autoreload` does it."""
    function.__code__ = new.__code__


RELOADS = {
    "a new forward": lambda kind, _: setattr(kind, "forward", lambda self, x: x - self.part(x)),
    "new code in forward": lambda kind, _: reloaded(kind.forward, lambda self, x: x - self.part(x)),
    "a new method": lambda kind, _: setattr(kind, "part", lambda self, x: x.sin()),
    "new code in a method": lambda kind, _: reloaded(kind.part, lambda self, x: x.sin()),
    "a new function": lambda _, patch: patch.setattr(sys.modules[__name__], "activate", torch.tanh),
    "new code in a function": lambda _, patch: patch.setattr(activate, "__code__", (lambda x: x.tanh()).__code__),
}


def reloadable():
    class Model(Written):
        def part(self, x):
            return self.conv(activate(self.norm(x)))

        def forward(self, x):
            return x + self.part(x)

    return Model().eval()


@pytest.mark.parametrize("change", RELOADS)
def test_new_code_takes_effect(change, monkeypatch):
    model, x = reloadable(), torch.randn(3, 4, 12)
    twin, before = copy.deepcopy(model), fusedlab.fuse(model)(x)
    assert is_fused(model, x)
    RELOADS[change](type(model), monkeypatch)
    with fusedlab.record() as log:
        y = model(x)
    assert torch.equal(y, twin(x)) and not torch.equal(y, before) and log.fallbacks[0].op == "fuse"


def test_new_code_takes_effect_when_compiled():
    model, x = reloadable(), torch.randn(3, 4, 12)
    twin, compiled = copy.deepcopy(model), torch.compile(fusedlab.fuse(model), fullgraph=True, backend="eager")
    before = compiled(x)
    RELOADS["new code in a method"](type(model), None)
    assert torch.equal(compiled(x), twin(x)) and not torch.equal(before, twin(x))


def test_another_class_with_other_arguments_takes_effect():
    class Louder(Unit):
        def forward(self, x, gain=1):
            return gain * x

    model, _, x = case("fused", "cpu")
    assert list(inspect.signature(model.forward).parameters) == ["x"]
    model.__class__ = Louder
    assert torch.equal(model(x, gain=3), 3 * x)


def test_a_wrapper_around_the_fused_forward_is_kept_by_a_copy():
    model, twin, x = case("fused", "cpu")
    inner = model.forward.__func__  # as Accelerate wraps it for autocast
    model.forward = MethodType(functools.wraps(inner)(lambda self, x: -inner(self, x)), model)
    assert torch.equal(copy.deepcopy(model)(x), -twin(x))


def test_a_class_that_copies_itself_is_left():
    class Copying(Unit):
        def __copy__(self):
            raise NotImplementedError

    assert "forward" not in vars(fusedlab.fuse(Copying()))


def test_a_model_stored_by_the_first_release(no_collections):
    stored = torch.load(Path(__file__).with_name("fused_by_6f527b7.pt"), weights_only=False)
    model = stored.pop("model")
    for each in (model, copy.deepcopy(model)):
        with SIMULATOR.running() as log, torch.no_grad():
            assert_close(each(stored["x"]), stored["y"], 5 * EXACT)
        assert kernels_in(log).count("conv_tiled") == 5 and not log.fallbacks
    unit = weakref.ref(model[0])
    del model
    assert unit() is None
