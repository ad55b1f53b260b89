"""What `fuse` leaves alone, and the reasons that it gives."""

import copy
import random

import pytest
import torch
from support.cases import Unit, kernels_in
from support.written import Written, fuse_and_report
from torch import nn

import fusedlab

GAIN = 2.0
CALLS = []


def with_no_grad(self, x):
    with torch.no_grad():
        return self.branch(x)


def remembering(self, x):
    self.last = self.branch(x)
    return self.last


def changing_the_input(self, x):
    active = self.norm(x).relu()
    x.mul_(2)
    return self.conv(active)


def scaling_in_between(self, x):
    product = self.linear(x[:, 0, :6]) * self.scale
    self.scale.data.mul_(2)
    return self.norm(product)


FORWARDS = {
    "training": (lambda self, x: self.branch(x) if self.training else x, "self.training"),
    "a branch on data": (lambda self, x: self.branch(x) if x.sum() > 0 else -x, "only at run time"),
    "a loop over data": (lambda self, x: [row for row in self.branch(x)], "only at run time"),  # noqa: C416
    "an optional argument": (lambda self, x, gain=1: gain * self.branch(x), "optional"),
    "a name of ours": (lambda self, same: self.branch(same), "`same`"),
    "is None": (lambda self, x: x if x.grad is not None else self.branch(x), "`is`"),
    "isinstance": (lambda self, x: self.branch(x) if isinstance(x, torch.Tensor) else x, "isinstance"),
    "a global": (lambda self, x: GAIN * self.branch(x), "GAIN"),
    "a side effect": (lambda self, x: CALLS.append(1) or self.branch(x), "CALLS"),
    "a list of its own": (lambda self, x: self.seen.append(1) or self.branch(x), "a list"),
    "an attribute set": (remembering, "sets an attribute"),
    "print": (lambda self, x: print(end="") or self.branch(x), "print"),
    "Python's random": (lambda self, x: self.branch(x) * random.random(), "random.random"),
    "torch's random": (lambda self, x: self.branch(x) + torch.randn(12), "torch.randn"),
    "grad mode": (lambda self, x: self.branch(x) * torch.is_grad_enabled(), "is_grad_enabled"),
    "with": (with_no_grad, "torch.no_grad"),
    "a decorator": (torch.no_grad()(lambda self, x: self.branch(x)), "Model.forward"),
}


@pytest.mark.parametrize("spelling", FORWARDS)
def test_a_forward_that_cannot_be_replaced_exactly(spelling, capsys):
    forward, reason = FORWARDS[spelling]
    model = Written.with_forward(forward)
    del model.body
    attributes, calls, seed = set(vars(model)), len(CALLS), torch.get_rng_state()
    outcome = fuse_and_report(model, capsys)["norm"]
    assert outcome.startswith("left: ") and reason in outcome and 'backend="fusedlab"' in outcome
    assert set(vars(model)) == attributes and not model.seen and len(CALLS) == calls
    assert torch.equal(torch.get_rng_state(), seed) and model.norm.num_batches_tracked == 0


CUT_SHORT = {
    "a normalised value used twice": (lambda self, x: self.conv((y := self.norm(x)).relu()) + y, "ReLU is used twice"),
    "an activation used twice": (lambda self, x: self.conv(y := self.norm(x).relu()) + y, "Conv1d is used twice"),
    "an activation returned": (lambda self, x: (self.conv(y := self.norm(x).relu()), y)[1], "Conv1d is used twice"),
    "the input changed": (changing_the_input, "in place"),
    "the scale changed": (scaling_in_between, "fused BatchNorm1d"),
}


@pytest.mark.parametrize("spelling", CUT_SHORT)
def test_a_run_ends_where_the_result_could_differ(spelling, capsys):
    forward, reason = CUT_SHORT[spelling]
    model, x = Written.with_forward(forward), torch.randn(3, 4, 12)
    twin = copy.deepcopy(model)
    assert fuse_and_report(model, capsys)["norm"].endswith(reason)
    assert torch.equal(model(x.clone()), twin(x.clone()))


def test_the_children_of_such_a_model_are_still_fused(capsys):
    model = Written.with_forward(lambda self, x: self.unit(self.body(x)) if x.sum() > 0 else x)
    model.unit, x = Unit(), torch.rand(3, 4, 12)
    twin, report = copy.deepcopy(model), fuse_and_report(model, capsys)
    assert report["norm"].startswith("fused") and report["unit.body.0"].endswith("residual")
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        torch.testing.assert_close(model(x), twin(x))
    assert kernels_in(log).count("batchnorm_update") == 2


class Causal(nn.Conv1d):
    def forward(self, x):
        return super().forward(x)[..., :-1]


def hooked(module):
    module.register_forward_hook(lambda *_: None)
    return module


@pytest.mark.parametrize(
    ("relu", "conv", "reason"),
    [
        (hooked(nn.ReLU()), nn.Conv1d(4, 4, 3), "hook"),
        (nn.ReLU(), Causal(4, 4, 3), "Causal"),
        (nn.ReLU(), nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3)), "Parametrized"),
        (nn.ReLU(), nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"), "zeros"),
    ],
)
def test_layers_that_cannot_be_fused(relu, conv, reason, capsys):
    model = nn.Sequential(nn.BatchNorm1d(4), relu, conv)
    fused, _, why = fuse_and_report(model, capsys)["0"].partition(", and no further: ")
    assert "Conv" not in fused and reason in why


@pytest.mark.parametrize("conv", [Causal(16, 16, 3), nn.LazyConv1d(16, 3)])
def test_a_subclass_of_a_convolution_stays(conv, capsys):
    kind = type(conv)
    assert "subclass" in fuse_and_report(conv, capsys)["the model"] and type(conv) is kind


def test_a_forward_set_on_the_instance_stays(capsys):
    model = Unit().body
    model.forward = torch.sin
    assert "replaced on this instance" in fuse_and_report(model, capsys)["0"] and model.forward is torch.sin
