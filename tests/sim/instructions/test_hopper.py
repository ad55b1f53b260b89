"""Asynchronous copies, mbarriers and wgmma."""

import contextlib

import pytest
import torch
from support.simulating import both_builds, fault, run

import fusedlab
from fusedlab.runtime.context import instrument
from fusedlab.sim import SCHEDULES

HOPPER = {"arch": "sm_90a"}
HELPERS = r"""
__device__ unsigned at(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void init(void* bar, int n) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(bar)), "r"(n) : "memory");
}
__device__ void arrive(void* bar) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(bar)) : "memory"); }
__device__ void expect(void* bar, int n) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at(bar)), "r"(n) : "memory");
}
#define wait(bar, parity) asm volatile( \
  "{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}" \
  ::"r"(at(bar)), "r"(parity) : "memory")
#define copy(to, from, n, bar) asm volatile( \
  "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \
  ::"r"(at(to)), "l"(from), "r"(n), "r"(at(bar)) : "memory")
#define ptx(text) asm volatile(text ::: "memory")
struct alignas(64) TensorMap { unsigned long long words[16]; };
"""

ASYNC = """#include <cuda_pipeline.h>
__global__ void k(const float* x, float* y, int n) {
  __shared__ __align__(16) float s[2][256];
  const int i = 4 * threadIdx.x;
  for (int half = 0; half < 2; ++half) {
    __pipeline_memcpy_async(&s[half][i], x + 256 * half + i, 16, i < n ? 0 : 8);  // there
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  __syncthreads();
  for (int j = threadIdx.x; j < 256; j += 64) y[j] = s[0][255 - j];  // here
}"""


@both_builds
def test_cp_async_copies_and_fills_with_zeros(debug):
    x, y = torch.randn(512), torch.zeros(256)
    counters = run(ASYNC, (1, 64), x, y, 200, debug=debug).counters
    x[200:].view(-1, 4)[:, 2:] = 0
    assert torch.equal(y, x[:256].flip(0))
    assert counters.global_load_bytes == 2 * (50 * 16 + 14 * 8)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("s[0][255", "s[1][255", "asynchronous copy"),
        ("wait_prior(1)", "wait_prior(2)", "asynchronous copy"),
        ("__pipeline_commit();", "", "asynchronous copy"),
        ("__syncthreads();", "", "__syncthreads() must come after that wait"),
        (
            "  __pipeline_wait_prior(1);\n  __syncthreads();",
            "__syncthreads(); __pipeline_wait_prior(1);",
            "after that wait",
        ),
    ],
)
def test_cp_async_used_too_soon(right, wrong, words):
    assert words in str(fault("race", ASYNC.replace(right, wrong), (1, 64), torch.randn(512), torch.zeros(256), 256))


def test_cp_async_may_report_to_an_mbarrier_and_be_waited_for_as_well():
    source = """
    __global__ void k(const float* x, float* y) {
      __shared__ float s[32];
      __shared__ unsigned long long bar;
      if (threadIdx.x == 0) init(&bar, 32);
      __syncthreads();
      if (threadIdx.x < 32) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(at(s + threadIdx.x)), "l"(x + threadIdx.x));
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at(&bar)) : "memory");
        ptx("cp.async.wait_all;");
      } else {
        wait(&bar, 0);
      }
      y[threadIdx.x] = s[threadIdx.x % 32];
    }"""
    x, y = torch.randn(32), torch.zeros(64)
    run(HELPERS + source, (1, 64), x, y, **HOPPER)
    assert torch.equal(y, x.repeat(2))
    fault("race", HELPERS + source.replace("wait(&bar, 0);", ""), (1, 64), x, y, **HOPPER)


RING = (
    HELPERS
    + """
__global__ void k(const float* x, float* y, int steps) {
  __shared__ __align__(16) float ring[2][64];
  __shared__ unsigned long long full[2], empty[2];
  if (threadIdx.x < 2) init(&full[threadIdx.x], 1), init(&empty[threadIdx.x], 2);
  __syncthreads();
  float sum = 0;
  for (int step = 0; step < steps + blockIdx.x; ++step) {
    const int slot = step % 2, lap = step / 2 % 2;
    if (threadIdx.x == 64) {
      wait(&empty[slot], lap ^ 1);
      ptx("fence.proxy.async;");
      expect(&full[slot], 256);
      copy(ring[slot], x + 64 * step, 256, &full[slot]);
    } else if (threadIdx.x < 64) {
      wait(&full[slot], lap);
      sum += ring[slot][63 - threadIdx.x];
      __syncwarp();
      if (threadIdx.x % 32 == 0) arrive(&empty[slot]);
    }
  }
  if (threadIdx.x < 64) y[blockIdx.x * 64 + threadIdx.x] = sum;
}"""
)


@both_builds
def test_producer_and_consumers_advance_apart(debug):
    x, y = torch.randint(100, (9, 64)).float(), torch.zeros(3, 64)
    counters = run(RING, (3, 96), x, y, 7, debug=debug, **HOPPER).counters
    assert torch.equal(y, x.cumsum(0)[6:].flip(1))
    assert (counters.async_copies, counters.global_load_sectors) == (24, 24 * 8)


@pytest.mark.parametrize(
    ("right", "wrong", "kinds", "words"),
    [
        # NVRTC lays out the consumers first, so they read before the copy starts. Under clang they read after.
        pytest.param("wait(&full[slot], lap);", "", "uninitialized", "not wait for the copy", marks=pytest.mark.nvrtc),
        pytest.param("wait(&full[slot], lap);", "", "race", "Wait on the copy's mbarrier", marks=pytest.mark.clang),
        ("wait(&full[slot], lap);", "wait(&full[slot], lap ^ 1);", "barrier", "parity"),
        ("wait(&empty[slot], lap ^ 1);", "", "race", "ring["),
        ("__syncthreads();", "", "race", "nothing orders"),
        ("expect(&full[slot], 256)", "expect(&full[slot], 272)", "barrier", "16 bytes that were announced"),
        ("init(&empty[threadIdx.x], 2)", "init(&empty[threadIdx.x], 3)", "barrier", "wait(&empty[slot]"),
        ("init(&empty[threadIdx.x], 2)", "init(&empty[threadIdx.x], 1)", "race barrier", ""),
        ("if (threadIdx.x % 32 == 0) arrive", "arrive", "barrier", "more arrivals"),
        ("x + 64 * step,", "x + 64 * step + 1,", "misaligned", "x[1]"),
        ("x + 64 * step,", "x + 128 * step,", "out-of-bounds", "x[640]"),
    ],
)
def test_faults_in_a_pipeline(right, wrong, kinds, words):
    with pytest.raises(fusedlab.KernelError) as caught:
        run(RING.replace(right, wrong), (1, 96), torch.randn(9, 64), torch.zeros(64), 7, **HOPPER)
    assert caught.value.kind in kinds.split(), str(caught.value)
    assert words in str(caught.value)


BOX = (
    HELPERS
    + """
__global__ void k(const __grid_constant__ TensorMap in, const __grid_constant__ TensorMap out,
                  float* raw, int x, int y) {
  __shared__ __align__(1024) float box[16 * WIDTH];
  __shared__ unsigned long long bar;
  if (threadIdx.x == 0) {
    init(&bar, 1);
    expect(&bar, sizeof(box));
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, 1}], [%4];"
                 ::"r"(at(box)), "l"(&in), "r"(x), "r"(y), "r"(at(&bar)) : "memory");
  }
  __syncthreads();
  wait(&bar, 0);
  for (int i = threadIdx.x; i < 16 * WIDTH; i += 32) raw[i] = box[i], box[i] += 1;
  ptx("fence.proxy.async;");
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
                 ::"l"(&out), "r"(at(box)) : "memory");
    ptx("cp.async.bulk.commit_group;");
    /* too soon */
    ptx("cp.async.bulk.wait_group.read 0;");
  }
}"""
)


def box_arguments(width, swizzle, left=-4):
    x, y, raw = torch.randn(2, 12, 20), torch.zeros(14, width), torch.zeros(16, width)
    maps = fusedlab.TensorMap(x, (1, 16, width), swizzle), fusedlab.TensorMap(y, (16, width), swizzle)
    return *maps, raw, left, -2


@pytest.mark.parametrize(("width", "swizzle"), [(12, 0), (8, 32), (16, 64), (32, 128)])
def test_boxes_are_padded_swizzled_and_clipped(width, swizzle):
    source, target, raw, *_ = arguments = box_arguments(width, swizzle)
    run(BOX.replace("WIDTH", str(width)), (1, 32), *arguments, **HOPPER)
    box = torch.nn.functional.pad(source.tensor[1], (4, 32, 2, 2))[:, :width]
    assert torch.equal(target.tensor, box[:14] + 1)
    pieces = torch.arange(4 * width)
    if swizzle:
        pieces = pieces ^ (pieces // 8 % (swizzle // 16))
    assert torch.equal(raw.view(-1, 4)[pieces], box.reshape(-1, 4))


@pytest.mark.parametrize(
    ("right", "wrong", "left", "kind", "words"),
    [
        ("", "", 3, "misaligned", "innermost coordinate 3"),
        ('ptx("fence.proxy.async;");', "", 0, "race", "fence.proxy.async"),
        ("/* too soon */", "box[5] = 0;", 0, "race", "may still be reading"),
        ("box[16 * WIDTH]", "box[15 * WIDTH]", 0, "out-of-bounds", "box[120]"),
    ],
)
def test_faults_with_boxes(right, wrong, left, kind, words):
    source = BOX.replace(right, wrong).replace("WIDTH", "8")
    assert words in str(fault(kind, source, (1, 32), *box_arguments(8, 0, left), **HOPPER))


WGMMA = (
    HELPERS
    + """
__device__ int place(int row, int term) {
  const int byte = SPAN ? row * SPAN + term * 4 : row / 8 * 256 + term / 4 * 128 + row % 8 * 16 + term % 4 * 4;
  return (SPAN ? byte ^ (byte / 128 % (SPAN / 16) * 16) : byte) / 4;
}
__device__ unsigned long long describe(const float* tile) {
  const unsigned long long mode = SPAN == 128 ? 1 : SPAN == 64 ? 2 : SPAN == 32 ? 3 : 0, rows = SPAN ? SPAN / 2 : 16;
  return (at(tile) & 0x3ffff) >> 4 | 8 << 16 | rows << 32 | mode << 62;
}
__global__ void k(const float* a, const float* b, float* c) {
  __shared__ __align__(1024) float left[64 * 32], right[16 * 32];
  const int t = threadIdx.x, row = t / 32 * 16 + t % 32 / 4;
  for (int i = t; i < 64 * 8; i += 128) left[place(i / 8, i % 8)] = a[i];
  right[place(t % 16, t / 16)] = b[t];
  ptx("fence.proxy.async;");
  __syncthreads();
  float d[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  unsigned held[4];
  for (int i = 0; i < 4; ++i) held[i] = __float_as_uint(a[(row + i % 2 * 8) * 8 + t % 4 + i / 2 * 4]);
#define D "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
#define MMA "wgmma.mma_async.sync.aligned.m64n16k8.f32.tf32.tf32 {%0, %1, %2, %3, %4, %5, %6, %7}, "
  ptx("wgmma.fence.sync.aligned;");
  asm volatile(MMA "%8, %9, 0, 1, 1;" : D : "l"(describe(left)), "l"(describe(right)));
  asm volatile(MMA "{%8, %9, %10, %11}, %12, 1, 1, 1;" : D
               : "r"(held[0]), "r"(held[1]), "r"(held[2]), "r"(held[3]), "l"(describe(right)));
  ptx("wgmma.commit_group.sync.aligned;");
  /* too soon */
  asm volatile("wgmma.wait_group.sync.aligned 0;" : D :: "memory");
  for (int i = 0; i < 8; ++i) c[(row + i / 2 % 2 * 8) * 16 + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
}"""
)


def matrices():
    return torch.randint(-9, 9, (64, 8)).float(), torch.randint(-9, 9, (8, 16)).float(), torch.zeros(64, 16)


@pytest.mark.parametrize(("span", "debug"), [(0, False), (0, True), (32, False), (64, False), (128, False)])
def test_wgmma_from_registers_and_shared_memory(span, debug):
    a, b, c = matrices()
    counters = run(f"constexpr int SPAN = {span};" + WGMMA, (1, 128), a, b, c, debug=debug, **HOPPER).counters
    assert torch.equal(c, 2 * a @ b)
    assert counters.tensor_core_instructions == 8


@pytest.mark.parametrize(
    ("right", "wrong", "kind", "words"),
    [
        ("aligned 0;", "aligned 1;", "race", "may not have finished"),
        ('ptx("wgmma.commit_group.sync.aligned;");', "", "race", "may not have finished"),
        ("/* too soon */", "__syncthreads(); right[t] = 0;", "race", "may still be reading"),
        ('ptx("fence.proxy.async;");', "", "race", "fence.proxy.async"),
        ("__syncthreads();", "", "race", "nothing orders"),
        ("  right[place(t % 16", "  if (t) right[place(t % 16", "uninitialized", "right[0]"),
    ],
)
def test_faults_with_wgmma(right, wrong, kind, words):
    source = "constexpr int SPAN = 0;" + WGMMA.replace(right, wrong)
    assert words in str(fault(kind, source, (1, 128), *matrices(), **HOPPER))


def released_by_thread_0(before_wait="", after_wait=""):
    """A fifth warp overwrites both operands once an mbarrier has had one arrival."""
    producer = """__shared__ unsigned long long empty;
  if (t == 0) init(&empty, 1);
  __syncthreads();
  if (t >= 128) {
    wait(&empty, 0);
    left[t] = right[t - 128] = 0;
    return;
  }
  float d[8]"""
    source = "constexpr int SPAN = 0;" + WGMMA.replace("float d[8]", producer)
    source = source.replace("  right[place", "  if (t < 128) right[place").replace(
        "i = t; i < 64 * 8", "i = t; t < 128 && i < 64 * 8"
    )
    source = source.replace("held[i] = __float_as_uint(", "held[i] = __float_as_uint(0 * left[128] + ")
    return source.replace("/* too soon */", before_wait).replace(
        "  for (int i = 0; i < 8; ++i) c", after_wait + " for (int i = 0; i < 8; ++i) c"
    )


@pytest.mark.parametrize("schedule", SCHEDULES, ids=["lockstep", "last", "first"])
def test_one_thread_may_release_a_stage_for_its_warpgroup_after_the_wait(schedule):
    arrive, (a, b, c) = "if (t == 0) arrive(&empty);", matrices()
    with instrument(schedule=schedule):
        kernel = fusedlab.Kernel(released_by_thread_0(after_wait=arrive), "k")
        with fusedlab.simulate("sm_90a"):
            kernel[1, 160](a, b, c)
    assert torch.equal(c, 2 * a @ b)


def test_that_arrival_covers_nothing_that_comes_later():
    arrive = "if (t == 0) arrive(&empty);"
    error = fault("race", released_by_thread_0(before_wait=arrive), (1, 160), *matrices(), **HOPPER)
    assert "may still be reading" in str(error)
    late_read = released_by_thread_0(after_wait="if (t == 40) d[0] += right[0];" + arrive)
    assert "right[0]" in str(fault("race", late_read, (1, 160), *matrices(), **HOPPER))


def test_the_zeros_of_a_box_count_as_sectors():
    """ncu counted 339 for this box on an H200: 153 sectors of the tensor, and the rest zeros."""
    source = """#include "common/tensor_copy.cuh"
    __global__ void k(const __grid_constant__ TensorMap map) {
      __shared__ __align__(128) float box[3 * 24 * 32];
      __shared__ Barrier landed;
      landed.expect_arrivals(1);
      publish_barriers();
      copy_box(box, map, 2, 0, 9, 16, landed);
      landed.arrive();
      landed.wait(0);
    }"""
    boxes = fusedlab.TensorMap(torch.ones(3, 4, 26, 36), (1, 3, 24, 32))
    assert run(source, (1, 1), boxes, **HOPPER).counters.global_load_sectors == 339


def test_min_and_max_of_magnitudes_take_the_sign_of_the_product(device):
    kernel = fusedlab.Kernel(
        """__global__ void k(const float* a, const float* b, float* y) {
      const int i = threadIdx.x;
      asm("min.xorsign.abs.f32 %0, %1, %2;" : "=f"(y[i]) : "f"(a[i]), "f"(b[i]));
      asm("max.xorsign.abs.f32 %0, %1, %2;" : "=f"(y[6 + i]) : "f"(a[i]), "f"(b[i]));
    }""",
        "k",
    )
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 6):
        pytest.skip("needs sm_86")
    a = torch.tensor([-1, -3, 3, -torch.inf, torch.nan, 0.5], device=device)
    b, y = torch.tensor([2.0, -2, -2, 2, 2, 2], device=device), torch.zeros(12, device=device)
    with fusedlab.simulate("sm_90a") if device == "cpu" else contextlib.nullcontext():
        kernel[1, 6](a, b, y)
    assert y.tolist() == [-1, 2, -2, -2, 2, 0.5, -2, 3, -3, -torch.inf, 2, 2]
