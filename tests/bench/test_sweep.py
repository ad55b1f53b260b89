import torch

from fusedlab.bench.plain import plain_twin
from fusedlab.bench.sweep import neighbours
from fusedlab.bench.workloads import NETWORKS, WORKLOADS


def test_the_sweep_is_seeded_new_and_awkward():
    sweep = neighbours()
    forwards, steps = sweep[::2], sweep[1::2]
    assert [each.work for each in sweep] == [each.work for each in neighbours()]
    assert len({each.work for each in forwards}) == 100
    assert [(each.shape, "step") for each in forwards] == [(each.shape, each.mode) for each in steps]
    assert not {each.shape for each in sweep} & {each.shape for each in (*WORKLOADS, *neighbours(seed=7))}
    assert {1, 3, 48, 200} <= {each.shape[1] for each in sweep}
    assert any(each.shape[0] == 1 for each in sweep)
    assert any(each.shape[-1] % 2 for each in sweep)
    for words in ("stride 2", "stride 3", "stride 4", "stem", "depthwise", "1×1,", "small images", "channels_last"):
        assert any(words in each.work for each in forwards), words


def test_every_layer_and_network_takes_its_input():
    with torch.device("meta"):
        for each in (*neighbours()[::2], *WORKLOADS, *NETWORKS):
            assert plain_twin(each.make())(torch.empty(each.shape)).shape[0] == each.shape[0], each.work
