import pytest
import torch

from fusedlab.bench.plain import plain_twin
from fusedlab.bench.results import EAGER, OURS, Row
from fusedlab.bench.sweep import at_equal_accuracy, neighbours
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


def measured(workload, error, kernel="conv_wgmma", fallbacks=()):
    times = {EAGER: 2.0, OURS: 1.0}
    errors = {EAGER: 1e-7, OURS: error}
    return Row(workload.id, workload.work, 0.8, None, times, times, errors, times, [kernel], [*fallbacks])


def test_a_row_that_only_tf32_made_void_is_measured_again_at_fp32s_accuracy():
    for workload in neighbours()[:18]:  # every kind that has a convolution, forward and as a step
        again = at_equal_accuracy(workload, measured(workload, 3e-4))
        assert (again.id, again.shape, again.mode) == (f"{workload.id}-x3", workload.shape, workload.mode)
        assert {module.precision for module in again.make().modules() if hasattr(module, "precision")} == {"tf32x3"}


@pytest.mark.parametrize(
    "outcome", [(1e-7,), (1e-3,), (float("nan"),), (3e-4, "batchnorm_normalize"), (3e-4, "conv_wgmma", ["conv: why"])]
)
def test_no_other_row_gets_a_second_chance(outcome):
    workload = neighbours()[0]
    assert at_equal_accuracy(workload, measured(workload, *outcome)) is None
