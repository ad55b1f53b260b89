"""What a run counts, and what it traces."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.simulating import both_builds, line_of, run

from fusedlab.sim import Counters
from fusedlab.sim.machine import recorder

GATHER = """
__global__ void k(const float* x, float* y, int start, int stride, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)  // guard
    y[i] = x[start + i * stride];  // copy
}"""


@given(start=st.integers(0, 9), stride=st.integers(-9, 9), n=st.integers(1, 128))
def test_sectors_are_counted_for_each_warp(start, stride, n):
    start += 1200
    counters = run(GATHER, (2, 64), torch.zeros(2400), torch.zeros(n), start, stride, n).counters
    assert counters.global_load_sectors == len({(i // 32, (start + i * stride) // 8) for i in range(n)})
    assert counters.global_store_sectors == math.ceil(n / 8)
    assert counters.global_load_bytes == counters.global_store_bytes == 4 * n
    assert counters.global_loads == math.ceil(n / 32)
    assert counters.divergent_branches == (n % 32 != 0)


@both_builds
def test_the_lines_add_up_to_the_total(debug):
    result = run(GATHER, (2, 64), torch.zeros(70), torch.zeros(70), 0, 1, 70, debug=debug)
    assert sum(result.lines.values()) == result.counters
    assert sum(result.opcodes.values()) == result.counters["instructions"]
    guard, copy = (result.lines[line_of(GATHER, mark)] for mark in ("guard", "copy"))
    assert (guard.comparisons, guard.divergent_branches, copy.global_stores) == (4, 1, 3)


@pytest.mark.parametrize(
    ("element", "index", "conflicts"),
    [
        ("float", "i", 0),
        ("float", "2 * i", 1),
        ("float", "32 * i", 31),
        ("float", "33 * i", 0),
        ("float", "i / 16 * 32", 1),
        ("float", "n", 0),
        ("char", "i", 0),
        ("double", "i", 0),
        ("double", "2 * i", 2),
        ("double", "i % 16", 0),
        ("double", "i / 2 * 2", 1),
        ("float4", "i", 0),
        ("float4", "2 * i", 4),
        ("float4", "8 * i", 28),
    ],
)
def test_bank_conflicts(element, index, conflicts):
    source = f"""
    __global__ void k(float* y, int n) {{
      __shared__ {element} s[1056];
      const int i = threadIdx.x;
      for (int j = i; j < 1056; j += 32) s[j] = reinterpret_cast<{element}*>(y)[i];
      __syncthreads();
      reinterpret_cast<{element}*>(y)[32 * (1 + blockIdx.x) + i] = s[{index}];
    }}"""
    counters = run(source, (3, 32), torch.zeros(512), 5).counters
    assert (counters.bank_conflicts, counters.shared_loads, counters.barriers) == (3 * conflicts, 3, 3)


def test_a_warp_runs_as_one_again_after_a_branch():
    source = """
    __global__ void k(float* y) {
      for (int turn = 0; turn < 4; ++turn) {
        if (threadIdx.x % 4 == turn) continue;
        for (int i = 0; i < threadIdx.x % 3; ++i) y[threadIdx.x] += 1;
        y[32 + threadIdx.x] = turn;  // inside
      }
      y[64 + threadIdx.x] = 1;  // after
    }"""
    lines = run(source, (1, 32), torch.zeros(96), debug=True).lines
    assert [lines[line_of(source, mark)].global_stores for mark in ("inside", "after")] == [4, 1]


def test_counters_read_well():
    assert repr(Counters(instructions=1200) + Counters(barriers=2)) == "Counters(instructions=1_200, barriers=2)"
    with pytest.raises(KeyError, match="bank_conflicts"):
        Counters()["conflicts"]


TRACED = """
__global__ void k(const float* x, float* y) {
  __shared__ float tile[2][16];
  tile[threadIdx.x / 16][threadIdx.x % 16] = x[32 * blockIdx.x + threadIdx.x];  // fill
  __syncthreads();
  const float value = __shfl_xor_sync(0xffffffff, tile[1][threadIdx.x / 2], 1);
  if (threadIdx.x < 3)
    y[3 * blockIdx.x + threadIdx.x] = value;  // store
}"""


@both_builds
def test_the_trace(debug):
    trace = run(TRACED, (2, 32), torch.zeros(2, 32), torch.zeros(6), debug=debug, trace=True).trace
    accesses = [access for access in trace.accesses if access.block == (1, 0, 0)]
    expected = [("x", "load", 0), ("tile", "store", 0), ("tile", "load", 1), ("y", "store", 1)]
    assert [(access.array, access.kind, access.epoch) for access in accesses] == expected
    assert accesses[2].offsets.tolist() == [64 + i // 2 * 4 for i in range(32)]
    assert (accesses[3].threads.tolist(), accesses[3].offsets.tolist()) == ([0, 1, 2], [12, 16, 20])
    assert trace.arrays["tile"].shape == (2, 16)
    assert trace.shuffles[0].sources.tolist() == [i ^ 1 for i in range(32)]
    assert {v.active.sum() for v in trace.visits if v.line == line_of(TRACED, "store")} == {3}


def test_the_trace_is_bounded_and_only_made_on_request(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_BYTES", 20_000)
    x, y = torch.arange(640.0), torch.zeros(60)
    assert run(TRACED, (20, 32), x, y.clone()).trace is None
    assert run(TRACED, (20, 32), x, y, trace=True).trace.truncated
    assert y[-1] == 19 * 32 + 17


def test_addresses_that_differ_only_between_the_first_lane_and_the_last():
    source = """
    __global__ void k(const int* x, const int* places, int* y) {
      for (int turn = 0; turn < 2; ++turn) y[32 * turn + threadIdx.x] = x[places[32 * turn + threadIdx.x]];
    }"""
    places = torch.tensor([0] * 31 + [248] + list(range(0, 256, 8)), dtype=torch.int32)
    y = torch.zeros(64, dtype=torch.int32)
    counters = run(source, (1, 32), torch.arange(256, dtype=torch.int32), places, y).counters
    assert y.equal(places) and counters.global_load_sectors == 2 * 4 + 2 + 32
