"""The rule for what pays, and that `fuse` and the backend follow it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.backend import compiled, no_kernels, reported  # noqa: F401
from torch import nn

import fusedlab
from fusedlab.nn import heuristics
from fusedlab.nn.heuristics import Setting, Work, pieces
from fusedlab.runtime import gpu

EAGER = Setting("wgmma", channels_last=False, backward=True, compiled=False)
INDUCTOR = EAGER._replace(channels_last=True, compiled=True)


def run_of(x, *layers):
    """A convolution is (output channels, taps, stride, groups)."""
    works = []
    for layer in layers:
        if isinstance(layer, str):
            works.append(Work(layer, x, x))
            continue
        channels, taps, stride, groups = layer
        y = (x[0], channels, *(size // stride for size in x[2:]))
        works.append(Work("conv", x, y, (channels, x[1] // groups, *[taps] * len(x[2:]))))
        x = y
    return tuple(works)


def taken(run, setting):
    return [reason is None for start, stop, reason in pieces(run, setting) for _ in range(start, stop)]


def test_the_card_the_layout_and_the_size_each_count():
    deep = run_of((256, 512, 7, 7), (512, 3, 1, 1))
    strided = run_of((256, 64, 56, 56), (128, 3, 2, 1))
    usual, tiny = (run_of((batch, 128, 28, 28), (128, 3, 1, 1)) for batch in (256, 1))
    assert taken(usual, EAGER) == taken(usual, INDUCTOR) == taken(strided, EAGER) == [True]
    assert taken(strided, INDUCTOR) == taken(tiny, EAGER) == taken(deep, EAGER._replace(tier="wmma")) == [False]


def test_a_convolution_that_is_left_costs_only_its_own_link():
    pooled = run_of((256, 64, 56, 56), (128, 3, 2, 1), "batch_stats", "activation", "pool")
    block = run_of((256, 64, 56, 56), (128, 3, 2, 1), "batch_stats", "activation", (128, 3, 1, 1))
    assert taken(pooled, INDUCTOR) == taken(block, INDUCTOR) == [False, True, True, True]


def test_a_batchnorm_alone_pays_only_against_eager_pytorch_and_only_if_large():
    large, small = (run_of((batch, 256, 8192), "batch_stats", "activation") for batch in (16, 1))
    assert all(taken(large, EAGER)) and not any(taken(small, EAGER) + taken(large, INDUCTOR))


CONVS = st.tuples(st.sampled_from([4, 64, 512]), st.sampled_from([1, 3, 7]), st.integers(1, 2), st.sampled_from([1, 4]))
LINKS = st.sampled_from(["batch_stats", "running_stats", "activation", "add", "skip", "pool", "cut", "none"])
SETTINGS = st.builds(Setting, st.sampled_from(["fp32", "wmma", "wgmma"]), st.booleans(), st.booleans(), st.booleans())


@given(st.sampled_from([0, 1, 64]), st.lists(CONVS | LINKS, min_size=1, max_size=6), SETTINGS)
def test_the_pieces_cover_any_run_once(batch, layers, setting):
    found = pieces(run_of((batch, 64, 64, 64), *layers), setting)
    assert [place for start, stop, _ in found for place in range(start, stop)] == list(range(len(layers)))


@pytest.mark.parametrize(("capability", "tier"), [((7, 5), "fp32"), ((8, 6), "wmma"), ((9, 0), "wgmma")])
def test_a_tensor_is_judged_by_its_gpu_unless_a_tier_is_held(capability, tier, monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

    monkeypatch.setattr(gpu, "card", lambda _: gpu.Card(capability, 1, 1))
    monkeypatch.setattr(gpu, "unavailable_reason", lambda _: None)
    assert heuristics.tier_of(x := torch.empty(1).as_subclass(OnGpu)) == tier
    with fusedlab.tier("fp32"):
        assert heuristics.tier_of(x) is None


@pytest.fixture
def on_hopper(monkeypatch):
    monkeypatch.setattr(heuristics, "tier_of", lambda _: "wgmma")


def strided_block():
    return nn.Sequential(nn.Conv2d(64, 128, 3, 2, 1, bias=False), nn.BatchNorm2d(128), nn.ReLU()).to("meta")


def test_a_fused_model_asks_at_each_call(on_hopper):
    def is_left(model, batch):
        with fusedlab.record() as log:
            model(torch.empty(batch, 64, 56, 56, device="meta"))
        return "choice" in [fallback.op for fallback in log.fallbacks]

    model = fusedlab.fuse(strided_block())
    assert not is_left(model, 256) and is_left(model.to(memory_format=torch.channels_last), 256)


def test_a_replaced_convolution_asks_at_each_call(on_hopper):
    conv, x = fusedlab.fuse(nn.Conv1d(4, 4, 3)), torch.randn(3, 4, 12)
    with fusedlab.simulate(), fusedlab.record() as log:
        assert torch.equal(conv(x), nn.functional.conv1d(x, conv.weight, conv.bias))
    assert not log.launches and "so small" in log.fallbacks[0].reason


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_fused_model_asks_when_it_is_traced(dynamic, on_hopper):
    torch.compiler.reset()
    model = fusedlab.fuse(nn.Sequential(nn.Conv2d(64, 4, 1), nn.ReLU(), nn.PReLU(), nn.Conv2d(4, 1, 1)))
    free = ({0: torch.export.Dim("batch", min=2)} if dynamic else None,)
    with fusedlab.simulate():
        program = torch.export.export(model, (torch.empty(2, 64, 6, 6),), dynamic_shapes=free, strict=True)
    code = program.graph_module.code
    assert "ops.fusedlab" in code and code.count("aten.conv2d") == 1  # the last is too small, and has nothing to fuse


@pytest.mark.usefixtures("on_hopper", "no_kernels")
def test_the_backend_asks_with_the_sizes_that_it_sees(capsys):
    model = nn.Sequential(*strided_block(), nn.Conv2d(128, 128, 3, padding=1, device="meta"))
    compiled(model)(torch.empty(256, 64, 56, 56, device="meta"))
    assert reported(capsys) == {
        "0": "left Conv2d: PyTorch's kernels are no slower for 256×64×56×56 with weights of 128×64×3×3",
        "1": "fused BatchNorm -> ReLU -> Conv2d",
    }


def test_a_batchnorm_in_training_decides_a_close_call_against_inductor():
    conv, x = (256, 1, 1, 1), (64, 1024, 14, 14)
    assert taken(run_of(x, conv, "batch_stats"), INDUCTOR) == [True, True]
    assert taken(run_of(x, conv), INDUCTOR) == [False]
