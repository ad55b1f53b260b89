// warpgroup_product.cuh's product, for a left operand that takes about as long to prepare as to multiply.
//
// That one prepares a batch of fragments, multiplies them and waits, and counts on the other consumer to fill the gap.
// This one keeps IN_FLIGHT instructions running while it prepares the next, from loads that it made earlier still.
#pragma once

#include "library/gemm/warpgroup_product.cuh"

// Its right operand has the layout that suits one copied from memory with its terms contiguous. A column has a line of
// 32 terms. Its eight pieces of 16 bytes are shuffled (the 128-byte swizzle), so that the same piece of eight columns
// lies in different banks. The shuffle goes by the address, so the operand is aligned to eight lines.
constexpr int LINE = 32, SWIZZLE_BYTES = 8 * LINE * sizeof(float);

template <int COLUMNS>
__device__ constexpr int swizzled_index(unsigned term, unsigned column) {
  return (term / LINE * COLUMNS + column) * LINE + (term % LINE ^ column % 8 * 4);
}

__device__ inline unsigned long long describe_swizzled(const float* operand) {
  constexpr unsigned long long NEXT_COLUMNS = SWIZZLE_BYTES / 16, SWIZZLE_128 = 1;
  return (shared_address(operand) & 0x3ffff) / 16 | NEXT_COLUMNS << 32 | SWIZZLE_128 << 62;
}

template <int SLABS, int COLUMNS>
class StreamedProduct {
 public:
  static constexpr int OWN_ROWS = 2 * SLABS;
  static constexpr int OWN_COLUMNS = COLUMNS / 4;

  __device__ float at(int row, int column) const { return sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2]; }

  // Adds one line. This thread's term `threadIdx.x % 4 + ahead` of a row is `prepare(row, ahead, fetch(row, ahead))`.
  template <int IN_FLIGHT, class Fetch, class Prepare>
  __device__ void add_line(Fetch fetch, Prepare prepare, const float* right) {
    constexpr int COUNT = LINE / SLICE * SLABS;  // instructions: each slice, for each slab
    constexpr int AHEAD = IN_FLIGHT / 2;
    const auto row_of = [](int nth, int index) { return nth % SLABS * 2 + index % 2; };
    const auto term_of = [](int nth, int index) { return nth / SLABS * SLICE + index / 2 * 4; };
    const unsigned long long operand = describe_swizzled(right);
    float fetched[COUNT][4];
    pin_sums();
#pragma unroll
    for (int nth = -AHEAD; nth < COUNT; ++nth) {
      const int later = nth + AHEAD;
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        if (later < COUNT) fetched[later][index] = fetch(row_of(later, index), term_of(later, index));
      }
      if (nth < 0) continue;

      if (nth >= IN_FLIGHT) wait_until<IN_FLIGHT - 1>();  // which frees the oldest fragment's registers
      float fragment[4];
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        fragment[index] = prepare(row_of(nth, index), term_of(nth, index), fetched[nth][index]);
        pin(fragment[index]);
      }
      wgmma_begin();
      wgmma<COLUMNS>(sums[nth % SLABS], fragment, operand + nth / SLABS * SLICE / 4);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    }
    wait_until<0>();
    pin_sums();
  }

  // The same in 3xTF32. `prepare` does not round, and the low parts of `right` follow its high ones. The tensor core
  // truncates as it accumulates, so it gets a fresh product, the small terms first, and the long sum is kept outside.
  template <int IN_FLIGHT, class Fetch, class Prepare>
  __device__ void add_split_line(Fetch fetch, Prepare prepare, const float* right) {
    const auto high = [&](int row, int ahead, float raw) { return round_to_tf32(prepare(row, ahead, raw)); };
    const auto low = [&](int row, int ahead, float raw) { return low_part(prepare(row, ahead, raw)); };
    StreamedProduct fresh;
    fresh.add_line<IN_FLIGHT>(fetch, high, right + COLUMNS * LINE);
    fresh.add_line<IN_FLIGHT>(fetch, low, right);
    // The low part of an infinity is NaN, and must not spoil it.
#pragma unroll
    for (int index = 0; index < SUMS; ++index) fresh.sum(index) = made_finite(fresh.sum(index));
    fresh.add_line<IN_FLIGHT>(fetch, high, right);
#pragma unroll
    for (int index = 0; index < SUMS; ++index) sum(index) += fresh.sum(index);
  }

 private:
  static constexpr int SUMS = SLABS * COLUMNS / 2;

  __device__ float& sum(int index) { return sums[index % SLABS][index / SLABS]; }

  template <int RUNNING>
  __device__ static void wait_until() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(RUNNING) : "memory");
  }

  __device__ void pin_sums() {
#pragma unroll
    for (int index = 0; index < SUMS; ++index) pin(sum(index));
  }

  float sums[SLABS][COLUMNS / 2] = {};
};
