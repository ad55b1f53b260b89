"""A repeated call replays its launches, and whatever changed in between still counts."""

import contextlib
import types

import numpy as np
import pytest
import torch
from support.cases import EVERYTHING, assert_same_step, case, exact_step, kernels_in, step
from support.layers import assert_close

import fusedlab
from fusedlab.bench.plain import plain_twin
from fusedlab.ops import replay, shipped
from fusedlab.ops.batchnorm.launches import row_sums
from fusedlab.ops.replay import replayed
from fusedlab.runtime import launcher


@pytest.mark.parametrize("name", [*EVERYTHING, "run"])
def test_a_second_step_is_replayed_on_its_own_tensors(name, usual, monkeypatch):
    module, twin, x = case(name, usual.device)
    with usual.running() as first_log:
        first = step(module, x)
    kept = {key: value.clone() for key, value in first.items()}
    exact_step(twin, x)
    monkeypatch.delattr(replay.ReplayCache, "capture")
    with usual.running() as log:
        second = step(module, 1 - 2 * x)
    assert kernels_in(log) == kernels_in(first_log) and not log.fallbacks
    assert_same_step(second, exact_step(twin, 1 - 2 * x), usual.tolerance)
    assert all(torch.equal(first[key], kept[key]) for key in kept)


def assign(owner, **values):
    for name, value in values.items():
        setattr(owner, name, value)


def misaligned(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)


# Each changes the block, or returns another input.
CHANGES = {
    "eps": lambda block, x: assign(block.norm, eps=0.5),
    "momentum": lambda block, x: assign(block.norm, momentum=0.9),
    "eval": lambda block, x: assign(block.norm, training=False),
    "tracking": lambda block, x: assign(block.norm, track_running_stats=False),
    "dilation": lambda block, x: assign(block.conv, dilation=(1,), padding=(1,)),
    "padding": lambda block, x: assign(block.conv, dilation=3, padding="same"),
    "numpy sizes": lambda block, x: assign(block.conv, dilation=[np.array(1)], padding=[np.array(1)]),
    "groups": lambda block, x: assign(block.conv, groups=2, weight=torch.nn.Parameter(block.conv.weight[:, :2] + 0)),
    "padding mode": lambda block, x: assign(block.conv, padding_mode="reflect"),
    "no bias": lambda block, x: assign(block.conv, bias=None),
    "strided weight": lambda block, x: assign(block.conv.weight, data=block.conv.weight.data.transpose(0, 1)),
    "activation": lambda block, x: assign(block, activation=torch.nn.Tanh()),
    "strided input": lambda block, x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "misaligned input": lambda block, x: misaligned(x),
    "float64": lambda block, x: x.to(block.double().conv.weight),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_counts(change, usual):
    block, _, x = case("block", usual.device)
    with usual.running(), torch.no_grad():
        block(x)
        changed = CHANGES[change](block, x)
        x, twin = x if changed is None else changed, plain_twin(block).to("cpu", torch.float64)
        for _ in range(2):
            assert_close(block(x), twin(x.to("cpu", torch.float64)), usual.tolerance)
    for got, exact in zip(block.buffers(), twin.buffers(), strict=True):
        assert_close(got, exact, usual.tolerance)


def test_a_list_of_sizes_is_replayed_until_it_changes(usual, monkeypatch):
    block, twin, x = case("block", usual.device)
    block.conv.dilation = block.conv.padding = twin.conv.dilation = twin.conv.padding = sizes = [2]
    with usual.running(), torch.no_grad():
        block(x)
        with monkeypatch.context() as patch:
            patch.delattr(replay.ReplayCache, "capture")
            block(x)
        sizes[0] = 1
        assert_close(block(x), twin.to("cpu", torch.float64)(x.to("cpu", torch.float64)), usual.tolerance)


def test_a_check_runs_for_each_call_that_is_not_replayed(device):
    checked, x = [], torch.ones(2, 3, device=device)
    run = replayed(lambda x, mode: row_sums(x), 1, lambda x, mode: checked.append(mode) or (mode == "no" and "refused"))
    results = [run(x * number, mode) for number, mode in enumerate(["a", "a", "no", "no", "b", "a"])]
    assert checked == ["a", "no", "no", "b"]
    assert [each if isinstance(each, str) else each[0].item() for each in results] == [0, 3, *["refused"] * 2, 12, 15]


def test_a_change_of_switch_or_of_autocast_counts(device):
    block, _, x = case("block", device)
    with fusedlab.simulate(), torch.no_grad():
        for switch, fp32 in [("tf32", False), ("ieee", True)]:
            torch.backends.cudnn.conv.fp32_precision = switch
            with fusedlab.record() as log:
                block(x)
            assert ("Fp32" in log.launches[-1].kernel) == fp32
        with torch.autocast(device), fusedlab.record() as log:
            block(x)
    assert log.fallbacks and not log.launches


def test_a_call_that_had_one_tensor_twice_is_replayed_only_for_that(device, monkeypatch):
    def both(first: torch.Tensor, second: torch.Tensor):
        return row_sums(first), row_sums(second)

    run, x = replayed(both), torch.ones(1, 3, device=device)
    assert [sums.item() for sums in run(x, x)] == [3, 3]
    assert [sums.item() for sums in run(x, 2 * x)] == [3, 6]
    monkeypatch.delattr(replay.ReplayCache, "capture")
    assert [sums.item() for sums in run(*[3 * x] * 2)] == [9, 9]


def test_a_launch_with_one_pointer_is_replayed(device):
    def zeros_like(x: torch.Tensor):
        y = replay.empty(x, x.shape)
        shipped.launcher("library/conv/clear.cu", "clear", 1, 256)(y, y.numel())
        return y

    run, x = replayed(zeros_like), torch.ones(5, device=device)
    assert [run(x).tolist() for _ in range(2)] == [[0] * 5] * 2


def doubled_first(x: torch.Tensor):
    made = replay.empty(x, x.shape)
    torch.mul(x, 2, out=made)
    return row_sums(made)


def doubled_last(x: torch.Tensor):
    return row_sums(x).mul_(2)


def changing_an_argument(x: torch.Tensor):
    x *= 2
    return row_sums(x)


def deciding_by_a_value(x: torch.Tensor):
    return row_sums(x) if x[0, 0] < 0 else row_sums(2 * x)


@pytest.mark.parametrize("function", [doubled_first, doubled_last, changing_an_argument, deciding_by_a_value])
def test_work_by_pytorch_inside_an_operator_is_never_dropped(function, device):
    run = replayed(function)
    for first in (-1.0, 5.0, 7.0):
        x = torch.tensor([[first, 2.0], [3.0, 4.0]], device=device)
        factor = 1 if function is deciding_by_a_value and first < 0 else 2
        assert run(x).tolist() == [factor * (first + 2), factor * 7]


def test_a_replay_allocates_and_launches_on_its_own_gpu(monkeypatch):
    """On a stand-in for two GPUs, where the driver's context is already the second and torch's device the first."""
    current, seen = [0], []

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    def allocate(shape, strides, dtype):
        seen.append(f"allocated on {current[-1]}")
        return torch.empty_strided(shape, strides, dtype=dtype)

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(launcher, "current_device", lambda: current[-1])
    monkeypatch.setattr(launcher, "empty_on_current_gpu", allocate)
    monkeypatch.setattr(launcher, "current_stream", lambda index: f"the stream of {index}")
    monkeypatch.setattr(launcher.gpu, "is_current", lambda index: index == 1)
    launch = types.SimpleNamespace(index=1, start=lambda stream, _: seen.append(stream))
    launcher.CapturedLaunches([launch], results=[torch.empty(2)], scratch=[torch.empty(3)])([], [])
    assert seen == ["allocated on 1", "allocated on 1", "the stream of 1"] and current == [0]
