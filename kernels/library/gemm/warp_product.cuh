// A warp's part of a matrix product, through lesson 18's `mma.sync`: DOWN by ACROSS fragments of 16 x 8 sums. Each
// fragment that it loads serves a whole row or column of them.
//
// A thread holds the same elements as under `wgmma`, so warpgroup_product.cuh's words hold here too. It has two rows
// of each fragment, a pair out of every 8 columns, and two of the 8 terms of each slice.
//
// With SPLIT (3xTF32), each operand is the sum of two TF32 numbers and three products replace one, for FP32's accuracy.
#pragma once

#include "common/async_copy.cuh"
#include "common/index.cuh"
#include "common/mma.cuh"
#include "common/numerics.cuh"

// An operand rounded to TF32, and what that lost. Without SPLIT nothing reads `low`, and the compiler drops it.
template <class Value>
struct Parts {
  Value high, low;
};

// Adding 0 lets the assembler put the result straight into its fragment. A plain rounding stays in the vector that was
// loaded, and is then moved again for every product.
__device__ inline Parts<float> parts_of(float value) { return {round_to_tf32(value) + 0.0f, low_part(value)}; }

// Zeros, if the value does not count. It is rounded first, so that the taps that read it share that. Choosing +0 would
// be compiled as shifts and masks, which take twice the instructions.
__device__ inline Parts<float> parts_of(float value, bool counts) {
  const Parts<float> parts = {round_to_tf32(value), low_part(value)};
  return {counts ? parts.high : -0.0f, counts ? parts.low : -0.0f};
}

template <int DOWN, int ACROSS, bool SPLIT>
class WarpProduct {
 public:
  static constexpr int OWN_ROWS = 2 * DOWN;
  static constexpr int OWN_COLUMNS = 2 * ACROSS;

  // The fragments of one slice.
  using Left = float4[DOWN];
  using Right = float2[ACROSS];

  // `read(row, half)` gives the parts of term `threadIdx.x % 4 + 4 * half` in one of this thread's rows.
  template <class Read>
  __device__ static Parts<Left> left(Read read) {
    Parts<Left> left;
#pragma unroll
    for (int down = 0; down < DOWN; ++down) {
      const Parts<float> parts[] = {read(down, 0), read(DOWN + down, 0), read(down, 1), read(DOWN + down, 1)};
      left.high[down] = {parts[0].high, parts[1].high, parts[2].high, parts[3].high};
      left.low[down] = {parts[0].low, parts[1].low, parts[2].low, parts[3].low};
    }
    return left;
  }

  // `read(across, half)` gives those of the same term in column `threadIdx.x % 32 / 4` of a fragment.
  template <class Read>
  __device__ static Parts<Right> right(Read read) {
    Parts<Right> right;
#pragma unroll
    for (int across = 0; across < ACROSS; ++across) {
      const Parts<float> parts[] = {read(across, 0), read(across, 1)};
      right.high[across] = {parts[0].high, parts[1].high};
      right.low[across] = {parts[0].low, parts[1].low};
    }
    return right;
  }

  // From shared memory, where each part lies as `operand_index` says.
  __device__ static Parts<Right> packed_right(const float* high, const float* low) {
    Parts<Right> right;
    load_packed(right.high, high);
    if constexpr (SPLIT) load_packed(right.low, low);
    return right;
  }

  // Adds SLICES slices, whose fragments are `left_of(slice)` and `right_of(slice)`.
  template <int SLICES, class LeftOf, class RightOf>
  __device__ void add(LeftOf left_of, RightOf right_of) {
    if constexpr (SPLIT) {
      add_split<SLICES>(left_of, right_of);
    } else {
#pragma unroll
      for (int slice = 0; slice < SLICES; ++slice) multiply(left_of(slice).high, right_of(slice).high);
    }
  }

  // One of this thread's sums. The two rows of a fragment are DOWN apart, so that moving every row on by one, as the
  // next tap does, turns each left fragment into the next. Its four registers need not be put together again.
  __device__ float& at(int row, int column) {
    float4& four = sums[row % DOWN][column / 2];
    return row < DOWN ? (column % 2 == 0 ? four.x : four.y) : (column % 2 == 0 ? four.z : four.w);
  }

  // Calls `visit(row, column)` for each of this thread's sums.
  template <class Visit>
  __device__ static void for_each(Visit visit) {
#pragma unroll
    for (int index = 0; index < OWN_ROWS * OWN_COLUMNS; ++index) visit(index / OWN_COLUMNS, index % OWN_COLUMNS);
  }

 private:
  __device__ void multiply(const Left& left, const Right& right) {
#pragma unroll
    for (int down = 0; down < DOWN; ++down) {
#pragma unroll
      for (int across = 0; across < ACROSS; ++across) mma(sums[down][across], left[down], right[across]);
    }
  }

  // The tensor core truncates as it accumulates, so over a long sum it would lose what the split gained. It gets a
  // fresh product instead, and the long sum is kept outside it.
  template <int SLICES, class LeftOf, class RightOf>
  __device__ void add_split(LeftOf left_of, RightOf right_of) {
    WarpProduct fresh;
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) {
      const Parts<Left> left = left_of(slice);
      const Parts<Right> right = right_of(slice);
      fresh.multiply(left.high, right.low);
      fresh.multiply(left.low, right.high);
    }
    // The low part of an infinity is NaN, and must not spoil it.
    for_each([&](int row, int column) {
      fresh.at(row, column) = isfinite(fresh.at(row, column)) ? fresh.at(row, column) : 0;
    });
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) fresh.multiply(left_of(slice).high, right_of(slice).high);
    for_each([&](int row, int column) { at(row, column) += fresh.at(row, column); });
  }

  // `ldmatrix` loads two fragments in one instruction. Each lane says where one of their 32 rows of 4 floats lies.
  __device__ static void load_packed(Right& right, const float* packed) {
    static_assert(ACROSS % 2 == 0, "fragments are loaded in pairs");
#pragma unroll
    for (int across = 0; across < ACROSS; across += 2) {
      unsigned bits[4];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
                   : "r"(shared_address(packed + across * 8 * 8 + threadIdx.x % WARP * 4))
                   : "memory");
      right[across] = {__uint_as_float(bits[0]), __uint_as_float(bits[1])};
      right[across + 1] = {__uint_as_float(bits[2]), __uint_as_float(bits[3])};
    }
  }

  float4 sums[DOWN][ACROSS] = {};
};
