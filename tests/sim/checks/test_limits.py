"""Launches that a real card would refuse, or that are too large to simulate."""

import pytest
from support.simulating import fault, ints, run

NOTHING = "__global__ void __launch_bounds__(512) k(int* y) {}"


@pytest.mark.parametrize(
    ("shape", "arch", "words"),
    [
        ((1, 1025), "sm_80", "1024"),
        ((1, (1, 1, 65)), "sm_80", "64"),
        (((1, 65536), 1), "sm_80", "65535"),
        ((1, 513), "sm_80", "__launch_bounds__"),
        ((1, 1, 65 * 1024), "sm_75", "65536"),
        ((1, 1, 100 * 1024), "sm_86", "101376"),
        ((1, 1, 200 * 1024), "sm_80", "166912"),
        ((2**20, 64), "sm_80", "the limit is 33,554,432"),
    ],
)
def test_refused_launches_state_the_limit(shape, arch, words):
    assert words in str(fault("launch", NOTHING, shape, ints(1), arch=arch))


def test_hopper_has_more_shared_memory():
    assert run(NOTHING, (1, 1, 200 * 1024), ints(1), arch="sm_90a").counters.instructions == 1
