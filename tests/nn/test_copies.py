"""Copying, storing, the meta device and inference mode."""

import copy
import io
import pickle

import pytest
import torch
from support.cases import EVERYTHING, assert_same_step, buffers_of, case, exact_step, step
from support.layers import assert_close

import fusedlab

pytestmark = pytest.mark.parametrize("name", EVERYTHING)


def saved_and_loaded(module):
    with io.BytesIO() as file:
        torch.save(module, file)
        file.seek(0)
        return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module)), saved_and_loaded]
)
def test_a_copy_runs_our_kernels_on_its_own_tensors(name, duplicate, usual):
    module, twin, x = case(name, usual.device)
    before, copied = buffers_of(module), duplicate(duplicate(module))
    with usual.running() as log:
        assert_same_step(step(copied, x), exact_step(twin, x), usual.tolerance)
    assert log.launches and not log.fallbacks
    assert buffers_of(module) == before and all(parameter.grad is None for parameter in module.parameters())


def test_a_module_made_on_the_meta_device(name, usual):
    _, twin, x = case(name, usual.device)
    with torch.device("meta"):
        module, _, meta_x = case(name, "meta")
    with fusedlab.record() as log:
        y = module(meta_x)
    assert y.is_meta and "meta" in log.fallbacks[0].reason

    module.to_empty(device=usual.device).load_state_dict(twin.state_dict())
    with usual.running() as log:
        assert_close(module(x), expected := twin(x), usual.tolerance)
    assert y.shape == expected.shape and log.launches


@pytest.mark.parametrize("training", [True, False])
def test_inference_mode(name, training, usual):
    module, twin, x = case(name, usual.device)
    with usual.running() as log, torch.inference_mode():
        y = module.train(training)(x.clone())
        assert_close(y, twin.train(training)(x), usual.tolerance)
    assert y.is_inference() and log.launches and not log.fallbacks
    for got, expected in zip(module.buffers(), twin.buffers(), strict=True):
        assert_close(got, expected, usual.tolerance)
