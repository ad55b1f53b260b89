// A warp's part of a matrix product, through lesson 18's `mma.sync`: DOWN by ACROSS fragments of 16 x 8 sums. Each
// fragment that it loads serves a whole row or column of them.
//
// A thread holds the same elements as under `wgmma`, so warpgroup_product.cuh's words hold here too: it has two rows
// of each fragment, a pair out of every 8 columns, and terms `member` and `member + 4` of both operands.
//
// With SPLIT (3xTF32), each operand is the sum of two TF32 numbers and three products replace one, for FP32's accuracy.
#pragma once

#include "common/async_copy.cuh"
#include "common/index.cuh"
#include "common/mma.cuh"
#include "common/numerics.cuh"

// `ldmatrix`: two right fragments in one instruction, from 16 columns that are laid out by `operand_index`.
__device__ inline void load_fragments(float2& first, float2& second, const float* packed) {
  unsigned bits[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
               : "r"(shared_address(packed + threadIdx.x % WARP * 4))
               : "memory");
  first = {__uint_as_float(bits[0]), __uint_as_float(bits[1])};
  second = {__uint_as_float(bits[2]), __uint_as_float(bits[3])};
}

// An operand as TF32, and what that lost. Without SPLIT nothing reads `low`, and the compiler drops it.
struct Parts {
  float high, low;
};

// Adding 0 lets the assembler put the result straight into its fragment. A plain rounding stays in the vector that was
// loaded, and is then moved again for every product.
__device__ inline Parts parts_of(float value) { return {round_to_tf32(value) + 0.0f, low_part(value)}; }

// Zeros, if the value does not count. It is rounded first, so that the taps that read it share that. Choosing +0 would
// be compiled as shifts and masks, which take twice the instructions.
__device__ inline Parts parts_of(float value, bool counts) {
  const Parts parts = {round_to_tf32(value), low_part(value)};
  return {counts ? parts.high : -0.0f, counts ? parts.low : -0.0f};
}

template <int DOWN, int ACROSS, bool SPLIT>
class WarpProduct {
 public:
  static constexpr int OWN_ROWS = 2 * DOWN;
  static constexpr int OWN_COLUMNS = 2 * ACROSS;

  // The operands of one slice of 8 terms.
  struct Left {
    float4 high[DOWN], low[DOWN];
  };
  struct Right {
    float2 high[ACROSS], low[ACROSS];
  };

  // `read(row, half)` gives term `threadIdx.x % 4 + 4 * half` of one of this thread's rows, as `Parts`.
  template <class Read>
  __device__ static Left left(Read read) {
    Left left;
#pragma unroll
    for (int down = 0; down < DOWN; ++down) {
      const Parts parts[] = {read(down, 0), read(DOWN + down, 0), read(down, 1), read(DOWN + down, 1)};
      left.high[down] = {parts[0].high, parts[1].high, parts[2].high, parts[3].high};
      left.low[down] = {parts[0].low, parts[1].low, parts[2].low, parts[3].low};
    }
    return left;
  }

  // `read(across, half)` gives the same term of column `threadIdx.x % 32 / 4` of a fragment.
  template <class Read>
  __device__ static Right right(Read read) {
    Right right;
#pragma unroll
    for (int across = 0; across < ACROSS; ++across) {
      const Parts parts[] = {read(across, 0), read(across, 1)};
      right.high[across] = {parts[0].high, parts[1].high};
      right.low[across] = {parts[0].low, parts[1].low};
    }
    return right;
  }

  // From shared memory, where it lies already rounded and split.
  __device__ static Right packed_right(const float* high, const float* low) {
    static_assert(ACROSS % 2 == 0, "fragments are loaded in pairs");
    Right right;
#pragma unroll
    for (int across = 0; across < ACROSS; across += 2) {
      load_fragments(right.high[across], right.high[across + 1], high + across * 8 * 8);
      if constexpr (SPLIT) load_fragments(right.low[across], right.low[across + 1], low + across * 8 * 8);
    }
    return right;
  }

  __device__ void add(const Left& left, const Right& right) {
#pragma unroll
    for (int down = 0; down < DOWN; ++down) {
#pragma unroll
      for (int across = 0; across < ACROSS; ++across) {
        if constexpr (SPLIT) {
          add_split(sums[down][across], left.high[down], left.low[down], right.high[across], right.low[across]);
        } else {
          mma(sums[down][across], left.high[down], right.high[across]);
        }
      }
    }
  }

  // One of this thread's sums. The two rows of a fragment are DOWN apart, so that moving every row on by one, as the
  // next tap does, turns each fragment into the next. Its four registers need not be put together again.
  __device__ float& at(int row, int column) {
    float4& four = sums[row % DOWN][column / 2];
    return row < DOWN ? (column % 2 == 0 ? four.x : four.y) : (column % 2 == 0 ? four.z : four.w);
  }

 private:
  // The tensor core truncates as it accumulates, so over a long sum it would lose what the split gained. It gets fresh
  // sums instead, and the long sum is kept outside it.
  __device__ static void add_split(float4& sum, float4 left_high, float4 left_low, float2 right_high, float2 right_low) {
    float4 leading = {};
    float4 correction = {};
    mma(leading, left_high, right_high);
    mma(correction, left_high, right_low);
    mma(correction, left_low, right_high);
    sum.x += corrected(leading.x, correction.x);
    sum.y += corrected(leading.y, correction.y);
    sum.z += corrected(leading.z, correction.z);
    sum.w += corrected(leading.w, correction.w);
  }

  // The low part of an infinity is NaN, and must not spoil it.
  __device__ static float corrected(float leading, float correction) {
    return isfinite(leading) ? leading + correction : leading;
  }

  float4 sums[DOWN][ACROSS] = {};
};
