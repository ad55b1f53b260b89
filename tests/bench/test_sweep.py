import torch

from fusedlab.bench.sweep import neighbours
from fusedlab.bench.workloads import WORKLOADS


def test_the_sweep_is_seeded_new_and_awkward():
    sweep = neighbours()
    assert [each.work for each in sweep] == [each.work for each in neighbours()]
    assert len({each.work for each in sweep}) == 100
    assert not {each.shape for each in sweep} & {each.shape for each in WORKLOADS}
    for kind, tenfold in (("residual block", {160, 320}), ("conv2d", {80, 160, 1280})):
        shapes = [each.shape for each in sweep if each.work.startswith(kind)]
        batches = {shape[0] for shape in shapes}
        assert {3, 48, 200} <= {shape[1] for shape in shapes}
        assert 1 in batches and batches & tenfold
        assert any(shape[-1] % 2 for shape in shapes)
    assert any("stride 2" in each.work for each in sweep)
    assert any(each.channels_last for each in sweep)


def test_every_layer_takes_its_input():
    with torch.device("meta"):
        for each in neighbours():
            assert each.make()(torch.empty(each.shape)).shape[0] == each.shape[0], each.work
