"""Races, and the correct code that resembles them."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulating import both_builds, fault, ints, run

from fusedlab import Kernel, KernelError

ROTATE = """
__global__ void k(const float* x, float* y, int turns) {
  __shared__ float tile[64];
  const int i = threadIdx.x;
  float value = x[i];
  #pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    tile[i] = value;  // write
    FILLED;
    value = tile[(i + 1) % blockDim.x];  // read
    USED;
  }
  y[i] = value;
}"""


def rotate(filled, used, here="read", there="write"):
    source = ROTATE.replace("FILLED", filled).replace("USED", used)
    return source.replace(f"// {here}", "// here").replace(f"// {there}", "// there")


@both_builds
@pytest.mark.parametrize(("barrier", "threads"), [("__syncthreads()", 64), ("__syncwarp()", 32)])
def test_both_barriers_of_a_loop_are_needed(barrier, threads, debug):
    x, y = torch.randn(threads), torch.zeros(threads)
    run(rotate(barrier, barrier), (1, threads), x, y, 3, debug=debug)
    assert torch.equal(y, x.roll(-3))
    assert "tile[1]" in str(fault("race", rotate("", barrier), (1, threads), x, y, 3, debug=debug))
    fault("race", rotate(barrier, "", "write", "read"), (1, threads), x, y, 3, debug=debug)


def test_syncwarp_does_not_order_two_warps():
    error = fault("race", rotate("__syncwarp()", "__syncthreads()"), (1, 64), torch.randn(64), torch.zeros(64), 1)
    assert error.thread == (31, 0, 0)


def test_volatile_is_no_barrier():
    source = rotate("", "").replace("__shared__", "volatile __shared__")
    fault("race", source, (1, 32), torch.randn(32), torch.zeros(32), 1)


def test_a_read_that_runs_before_the_write_is_a_race_and_not_uninitialized():
    source = """
    __global__ void k(float* y) {
      __shared__ float s[32];
      y[threadIdx.x] = s[31 - threadIdx.x];  // there
      s[threadIdx.x] = 1;  // here
    }"""
    fault("race", source, (1, 32), torch.zeros(32), debug=True)


def test_a_thread_rereading_its_own_cell_does_not_hide_another_reader():
    source = """
    __global__ void k(float* y) {
      const float next = y[(threadIdx.x + 1) % 64];  // there
      const float own = y[threadIdx.x];
      y[threadIdx.x] = own + next;  // here
    }"""
    fault("race", source, (1, 64), torch.randn(64), debug=True)


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (40, 1024)])
def test_two_writers_of_one_element(shape):
    source = "__global__ void k(int* y) { y[0] = blockIdx.x + threadIdx.x; }  // here // there"
    fault("race", source, shape, ints(1))


def test_blocks_of_different_batches_race_too():
    source = "__global__ void k(int* y) { if (threadIdx.x == 0 && blockIdx.x % 39 == 0) y[0] += 1; }"
    assert fault("race", source, (40, 1024), ints(1)).block == (39, 0, 0)


def test_overlapping_arguments():
    source = "__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] + 1; }"
    values = torch.arange(33.0)
    run(source, (1, 33), values, values)
    assert torch.equal(values, torch.arange(1.0, 34))
    fault("race", source, (1, 32), values[:-1], values[1:])


@both_builds
def test_threads_may_store_the_same_value_and_read_it_back(debug):
    source = """
    __global__ void k(int* flag, int* y, int n) {
      __shared__ int size;
      size = n;
      *flag = 1;
      y[blockIdx.x * 64 + threadIdx.x] = size + *flag;
    }"""
    y = ints(128)
    run(source, (2, 64), ints(1), y, 6, debug=debug)
    assert y.eq(7).all()


def test_threads_may_store_the_same_value_again_and_again():
    source = "__global__ void k(int* y, int n) { for (int i = 0; i < n; ++i) y[0] = n; }"
    y = ints(1)
    run(source, (2, 64), y, 3, debug=True)
    assert y.item() == 3


def test_a_flag_that_only_some_threads_set_needs_a_barrier():
    source = """
    __global__ void k(int* flag, int* y) {
      if (threadIdx.x < 40) *flag = 1;  // there
      y[threadIdx.x] = *flag;  // here
    }"""
    assert fault("race", source, (1, 64), ints(1), ints(64), debug=True).thread == (40, 0, 0)


def test_neighbouring_bytes_do_not_race():
    source = """
    __global__ void k(unsigned char* y) {
      __shared__ unsigned words[8];
      if (threadIdx.x < 8) words[threadIdx.x] = 0x01010101 * y[4 * threadIdx.x];
      __syncthreads();
      unsigned char* bytes = reinterpret_cast<unsigned char*>(words);
      bytes[threadIdx.x] += threadIdx.x;
      __syncthreads();
      y[threadIdx.x] = bytes[31 - threadIdx.x];
    }"""
    y = torch.ones(32, dtype=torch.uint8)
    run(source, (1, 32), y)
    assert y.tolist() == list(range(32, 0, -1))


SCRIPTED = """
__global__ void k(const int* script, int steps, int* y) {
  __shared__ int cells[3];
  if (threadIdx.x < 3) cells[threadIdx.x] = -1;
  __syncthreads();
  for (int step = 0; step < steps; ++step) {
    const int action = script[3 * step], thread = script[3 * step + 1], cell = script[3 * step + 2];
    if (action == 0) __syncthreads();
    if (action == 1 && threadIdx.x / 32 == thread / 32) __syncwarp();
    if (action == 2 && threadIdx.x == thread) y[step] = cells[cell];
    if (action == 3 && threadIdx.x == thread) cells[cell] = step;
  }
}"""
SYNC_BLOCK, SYNC_WARP, READ, WRITE = range(4)


def has_race(script):
    """Tries every pair of accesses."""
    for last, (action, thread, cell) in enumerate(script):
        for first, (earlier, other, other_cell) in enumerate(script[:last]):
            clash = min(action, earlier) >= READ and WRITE in (action, earlier) and cell == other_cell
            ordered = thread == other or any(
                kind == SYNC_BLOCK or (kind == SYNC_WARP and lane // 32 == thread // 32 == other // 32)
                for kind, lane, _ in script[first:last]
            )
            if clash and not ordered:
                return True
    return False


actions = st.sampled_from([SYNC_BLOCK, SYNC_WARP, SYNC_WARP, READ, READ, WRITE, WRITE])


@settings(max_examples=100)
@given(st.lists(st.tuples(actions, st.sampled_from([0, 1, 40]), st.integers(0, 1)), min_size=3, max_size=9))
def test_the_detector_agrees_with_trying_every_pair(script):
    launch = SCRIPTED, (1, 64), torch.tensor(script).int(), len(script), ints(len(script))
    if has_race(script):
        fault("race", *launch)
    else:
        run(*launch)


HISTOGRAM = """
__global__ void k(const int* x, int* counts) {
  __shared__ int bins[8];
  if (threadIdx.x < 8) bins[threadIdx.x] = 0;
  __syncthreads(); /* cleared */
  atomicAdd(&bins[x[blockIdx.x * blockDim.x + threadIdx.x]], 1);
  __syncthreads(); /* counted */
  if (threadIdx.x < 8) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}"""


@both_builds
def test_atomics_race_with_plain_accesses_only(debug):
    x, counts = torch.randint(8, (300,), dtype=torch.int32), ints(8)
    run(HISTOGRAM, (3, 100), x, counts, debug=debug)
    assert torch.equal(counts, x.bincount().int())
    for barrier in ("cleared", "counted"):
        fault("race", HISTOGRAM.replace(f"__syncthreads(); /* {barrier} */", ""), (3, 100), x, counts, debug=debug)


@both_builds
def test_a_compare_and_swap_loop_may_start_from_a_plain_read(debug):
    source = """
    __global__ void k(const float* x, float* y) {
      const float own = x[blockIdx.x * blockDim.x + threadIdx.x];
      int* bits = reinterpret_cast<int*>(y);
      int old = *bits, assumed;
      do {
        assumed = old;
        old = atomicCAS(bits, assumed, __float_as_int(fmaxf(own, __int_as_float(assumed))));
      } while (old != assumed);
      /* too soon */
    }"""
    x, y = torch.rand(80), torch.zeros(81)
    run(source, (2, 40), x, y, debug=debug)
    assert y[0] == x.max()
    fault("race", source.replace("/* too soon */", "y[1 + threadIdx.x] = y[0];"), (1, 40), x, y, debug=debug)


LAST_BLOCK = """
__device__ unsigned finished;
__global__ void k(int* partial, int* total) {
  __shared__ bool is_last;
  if (threadIdx.x == 40) partial[blockIdx.x] = blockIdx.x;  // there
  PUBLISH
  __syncthreads();
  if (is_last) {
    for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) atomicAdd(total, partial[i]);  // here
    if (threadIdx.x == 0) finished = 0;
  }
}"""
TICKET = "if (threadIdx.x == 0) is_last = atomicAdd(&finished, 1) == gridDim.x - 1;"


@both_builds
@pytest.mark.parametrize(
    "before", ["__threadfence(); __syncthreads();", "__syncthreads(); if (!threadIdx.x) __threadfence();"]
)
def test_the_last_block_may_finish_the_job(before, debug):
    total = ints(1)
    run(LAST_BLOCK.replace("PUBLISH", before + TICKET), (70, 512), ints(70), total, debug=debug)
    assert total.item() == sum(range(70))


@pytest.mark.parametrize("before", ["__syncthreads();", "__threadfence();", "__threadfence_block(); __syncthreads();"])
def test_the_last_block_needs_the_fence_and_the_barrier(before):
    fault("race", LAST_BLOCK.replace("PUBLISH", before + TICKET), (5, 64), ints(5), ints(1))


@both_builds
def test_a_lock_orders_what_it_guards(debug):
    source = """
    __global__ void k(int* lock, int* total) {
      while (atomicCAS(lock, 0, 1) != 0) {}
      __threadfence();
      *total += 1;
      __threadfence();
      atomicExch(lock, 0);
    }"""
    total = ints(1)
    run(source, (2, 33), ints(1), total, debug=debug)
    assert total.item() == 66


@both_builds
def test_a_block_may_spin_on_another_ones_flag(debug):
    source = """
    __global__ void k(volatile int* ready, int* sums) {
      const int b = gridDim.x - 1 - blockIdx.x;
      if (threadIdx.x == 0 && b > 0) while (!ready[b - 1]) {}
      __syncthreads();
      if (threadIdx.x == 33) sums[b] = b + (b ? sums[b - 1] : 0), __threadfence(), ready[b] = 1;
    }"""
    sums = ints(5)
    run(source, (5, 64), ints(5), sums, debug=debug)
    assert sums.tolist() == [0, 1, 3, 6, 10]


TREE = """
__global__ void k(const float* x, float* y, int users) {
  __shared__ float slots[64];
  slots[threadIdx.x] = x[threadIdx.x];
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) slots[threadIdx.x] += slots[threadIdx.x + step];  // there
  }
  const float total = slots[0];  // here
  if (threadIdx.x < users) y[threadIdx.x] = total;
}"""


@both_builds
@pytest.mark.both_compilers
def test_a_racing_read_matters_only_to_the_threads_that_use_it(debug):
    y = torch.zeros(2)
    run(TREE, (1, 64), torch.ones(64), y, 1, debug=debug)
    assert y.tolist() == [64, 0]
    fault("race", TREE, (1, 64), torch.ones(64), y, 2, debug=debug)


EARLY_READ = """
__global__ void k(int* cell, int* y, int writer, int user) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int old = *cell;  // there
  if (i == user) { USE; }
  if (i == writer) *cell = 9;  // here
}"""


@settings(max_examples=25)
@given(st.integers(0, 127), st.integers(0, 127))
def test_any_reader_of_a_later_write_may_be_the_one_that_uses_it(writer, user):
    source, y = EARLY_READ.replace("USE", "*y = old + 1"), ints(1)
    run(source, (2, 64), ints(1), y, writer, writer, debug=True)
    assert y.item() == 1
    if user != writer:
        fault("race", source, (2, 64), ints(1), y, writer, user, debug=True)


@pytest.mark.parametrize(
    "use",
    [
        "if (old) *y = 1",
        "y[old] = 1",
        "atomicAdd(y, old)",
        'printf("%d", old)',
        "*y = __byte_perm(old, 0, 0x4440)",
        "__shared__ volatile int kept; kept = old; *y = kept",
        "char parts[4] = {}; parts[1] = old; *y = *(int*)parts",
    ],
)
def test_every_use_of_a_racing_read(use):
    source = EARLY_READ.replace("USE", use)
    run(source, (1, 2), ints(1), ints(1), 0, 0, debug=True)
    fault("race", source, (1, 2), ints(1), ints(1), 0, 1, debug=True)


@pytest.mark.parametrize("used", [0, 1, 2])
def test_a_harmless_race_does_not_hide_a_later_one(used):
    source = """
    __global__ void k(int* cells, int* y, int used) {
      for (int i = 0; i < 3; ++i) {
        const int old = cells[i];  // there
        if (threadIdx.x == 0) cells[i] = 9;  // here
        if (threadIdx.x == 33 && i == used) *y = old;
      }
    }"""
    cells = ints(3)
    run(source, (1, 64), cells, ints(1), 3, debug=True)
    assert cells.eq(9).all()
    assert f"cells[{used}]" in str(fault("race", source, (1, 64), ints(3), ints(1), used, debug=True))


def test_readers_in_the_same_warp_do_not_hide_one_in_another():
    script = [(READ, 40, 0), (READ, 0, 0), (READ, 1, 0), (SYNC_WARP, 0, 0), (WRITE, 0, 0)]
    fault("race", SCRIPTED, (1, 64), torch.tensor(script).int(), len(script), ints(len(script)))


def test_a_write_long_after_the_reads_of_an_array():
    source = """
    __global__ void k(int* x, int* y, int target) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      y[i] = x[i];  // there
      if (i == gridDim.x * blockDim.x - 1) x[target] = 1;  // here
    }"""
    size = 2**20 + 2**16
    x, y = ints(size), ints(size)
    run(source, (size // 256, 256), x, y, size - 1)
    assert x.sum() == 1
    fault("race", source, (size // 256, 256), x, y, size - 2**15)


def test_a_write_to_an_array_that_earlier_launches_only_read():
    source = """
    __global__ void k(int* x, int* y, int target) {
      y[threadIdx.x] = x[threadIdx.x];
      if (threadIdx.x == 63 && target >= 0) x[target] = 1;
    }"""
    launch, x, y = Kernel(source, "k")[1, 64], ints(64), ints(64)
    launch(x, y, -1)
    with pytest.raises(KernelError) as caught:
        launch(x, y, 5)
    assert (caught.value.kind, caught.value.line, caught.value.other_line) == ("race", 4, 3)
    launch(x, y, 63)
    assert x.sum() == 1 and not y.any()


@pytest.mark.parametrize("array", ["y", "tile"])
def test_only_a_sum_in_global_memory_is_told_of_atomics(array):
    source = """__global__ void k(float* y, int half) {
      __shared__ float tile[32];
      const int i = threadIdx.x;
      tile[i] = i;
      __syncthreads();
      for (; half > 0; half /= 2) if (i < half) ARRAY[i] += ARRAY[i + half];  // here, there
      __syncthreads();
      y[32 + i] = tile[i];
    }"""
    advice = str(fault("race", source.replace("ARRAY", array), (1, 32), torch.zeros(64), 16))
    assert "__syncthreads() is missing" in advice and ("atomicAdd" in advice) == (array == "y")
