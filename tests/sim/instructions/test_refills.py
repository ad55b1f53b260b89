"""A bulk copy into shared memory that ordinary loads or stores have used."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.simulating import both_builds, fault, run

from fusedlab.runtime.context import instrument
from fusedlab.sim import SCHEDULES

each_schedule = pytest.mark.parametrize("schedule", SCHEDULES, ids=["lockstep", "last", "first"])
FENCE = "publish_barriers();"
RING = """#include "common/async_copy.cuh"
__global__ void k(const float* x, float* y, int steps) {
  __shared__ __align__(16) float ring[STAGES][64];
  __shared__ Barrier full[STAGES], empty[STAGES];
  __shared__ int flag;
  if (threadIdx.x < STAGES) full[threadIdx.x].expect_arrivals(1), empty[threadIdx.x].expect_arrivals(64), flag = 0;
  publish_barriers();
  __syncthreads();
  float sum = 0;
  for (int step = 0; step < steps; ++step) {
    const int slot = step % STAGES, lap = step / STAGES % 2;
    if (threadIdx.x == 64) {
      /* before_wait */
      empty[slot].wait(lap ^ 1);
      /* before_copy */
      copy_bulk(ring[slot], x + 64 * step, full[slot]);
      full[slot].arrive();
      /* after_copy */
    } else if (threadIdx.x < 64) {
      full[slot].wait(lap);
      /* before_load */
      sum += ring[slot][threadIdx.x];
      /* before_arrival */
      empty[slot].arrive();
    }
    /* all */
  }
  if (threadIdx.x < 64) y[blockIdx.x * 64 + threadIdx.x] = sum;
}"""


def ring(stages=2, **gaps):
    return re.sub(r"/\* (\w+) \*/", lambda gap: gaps.get(gap[1], ""), RING.replace("STAGES", str(stages)))


def check_sums(source, steps=5, **options):
    x, y = torch.randint(100, (steps, 64)).float(), torch.zeros(2, 64)
    run(source, (2, 96), x, y, steps, arch="sm_90a", **options)
    assert torch.equal(y, x.sum(0).expand(2, 64))


def race_in(source, steps=5, **options):
    return str(
        fault("race", source, (2, 96), torch.randn(steps, 64), torch.zeros(2, 64), steps, arch="sm_90a", **options)
    )


@both_builds
def test_an_mbarrier_does_not_hold_the_copy_engine_back(debug):
    message = race_in(ring(), debug=debug)
    assert "line 16 has the copy engine fill the shared ring[0]" in message
    assert "may overtake the load at line 22" in message
    assert "fence.proxy.async" in message


@each_schedule
@pytest.mark.parametrize(
    "gaps",
    [
        {"before_copy": FENCE},
        {"before_arrival": FENCE},
        {"all": "__syncwarp(); __syncthreads();"},
        {"before_arrival": 'asm volatile("bar.sync 1, 64;" ::: "memory");'},
    ],
    ids=["the producer fences", "the consumers fence", "a block's barrier", "a named barrier"],
)
def test_what_does(gaps, schedule):
    with instrument(schedule=schedule):
        check_sums(ring(**gaps))


@each_schedule
@pytest.mark.parametrize("gap", ["before_wait", "after_copy", "before_load"])
def test_a_fence_anywhere_but_between_the_two_covers_nothing(gap, schedule):
    with instrument(schedule=schedule):
        assert "may overtake" in race_in(ring(**{gap: FENCE}))


def test_an_arrival_before_the_load_is_an_ordinary_race():
    source = ring(before_copy=FENCE).replace("empty[slot].arrive();", "")
    source = source.replace("sum +=", "empty[slot].arrive(); sum +=")
    assert "nothing orders the two" in race_in(source)


def test_a_fenced_flag_holds_it_back_too():
    raises = "__threadfence_block(); atomicAdd(&flag, 1);"
    polls = "while (atomicAdd(&flag, 0) < 64 * step) {} __threadfence_block();"
    source = ring(1, before_arrival=raises, before_copy=polls, after_copy="full[slot].wait(lap);")
    source = source.replace("empty[slot].wait(lap ^ 1);", "").replace("empty[slot].arrive();", "")
    check_sums(source)
    assert "nothing orders the two" in race_in(source.replace("__threadfence_block();", ""))


def test_an_overtaken_load_is_harmless_until_it_is_used():
    load = "float late = ((volatile float*)ring[slot])[63 - threadIdx.x];"
    check_sums(ring(before_arrival=f"{FENCE} {load} if (steps < 0) sum += late;"))
    assert "may overtake" in race_in(ring(before_arrival=f"{FENCE} {load} if (steps > 0) sum += late;"))


def test_an_ordinary_store_needs_the_fence_even_after_a_barrier():
    clears = {"before_arrival": "ring[slot][threadIdx.x] = 0;", "all": "__syncwarp(); __syncthreads();"}
    assert "the store at line 23 may land after the copy" in race_in(ring(**clears))
    check_sums(ring(**clears, before_copy=FENCE))


def test_a_bulk_store_that_was_waited_for_needs_none():
    source = """#include "common/async_copy.cuh"
    __global__ void k(const float* x, float* y) {
      __shared__ __align__(16) float stage[64];
      __shared__ Barrier landed;
      landed.expect_arrivals(1);
      publish_barriers();
      for (int step = 0; step < 3; ++step) {
        copy_bulk(stage, x + 64 * step, landed);
        landed.arrive();
        landed.wait(step % 2);
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
                     ::"l"(y + 64 * step), "r"(shared_address(stage)) : "memory");
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
      }
    }"""
    x, y = torch.randn(192), torch.zeros(192)
    run(source, (1, 1), x, y, arch="sm_90a")
    assert torch.equal(y, x)


@given(st.integers(1, 3), st.integers(1, 7), st.sampled_from(SCHEDULES))
def test_an_unfenced_ring_races_exactly_when_a_stage_is_filled_twice(stages, steps, schedule):
    with instrument(schedule=schedule):
        if steps > stages:
            assert "may overtake" in race_in(ring(stages), steps)
        else:
            check_sums(ring(stages), steps)
