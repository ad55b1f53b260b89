// What a consumer warpgroup does with a stage: lesson 12's `multiply_add`, for SLABS slabs of 64 rows by COLUMNS sums.
//
// The hardware fixes who holds what (docs/hopper.md draws it). A quad, four neighbouring lanes, shares two rows of each
// slab. Its lane `member` has columns 2 * member and the next out of every 8, and terms member and member + 4 of the
// left operand. Which position a row stands for, and which channel a term, is the caller's choice.
#pragma once

#include "common/index.cuh"
#include "common/numerics.cuh"
#include "common/wgmma.cuh"

constexpr int SLICE = 8;       // terms (K) of one instruction
constexpr int SLAB_ROWS = 64;  // rows (M) of one instruction
constexpr int QUADS = WARP / 4;

__device__ inline int own_quad() { return threadIdx.x % WARP / 4; }

// The first of the two neighbouring columns that this thread holds out of every 8.
__device__ inline int own_pair() { return threadIdx.x % 4 * 2; }

// A thread numbers its own columns 0, 1, 2, ... Number `own` is column `own_pair() + column_offset(own)` of the tile.
__device__ constexpr int column_offset(int own) { return own / 2 * 8 + own % 2; }

// Turns a NaN or an infinity into a finite float, and changes nothing else. It is one instruction, where a test and
// a choice are two: the smaller magnitude, which is never a NaN's, with the sign of `value`.
__device__ inline float made_finite(float value) {
  constexpr float LARGEST = 0x1.fffffep127f;
  asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(LARGEST));
  return value;
}

// Where wgmma looks for element [term][column] of an 8 x COLUMNS right operand: in blocks of 4 terms by 8 columns.
__device__ constexpr int operand_index(int term, int column) {
  return column / 8 * 64 + term / 4 * 32 + column % 8 * 4 + term % 4;
}

template <int SLABS, int COLUMNS_>
class WarpgroupProduct {
 public:
  static constexpr int COLUMNS = COLUMNS_;
  static constexpr int OWN_ROWS = 2 * SLABS;
  static constexpr int OWN_COLUMNS = COLUMNS / 4;

  // One of this thread's sums.
  __device__ float& at(int row, int column) { return sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2]; }

  // Adds SLICES slices. `left(slice, row, half)` gives term `threadIdx.x % 4 + 4 * half`, rounded to TF32.
  // Up to IN_FLIGHT instructions are committed together, and each holds 4 registers of the left operand till then.
  template <int SLICES, int IN_FLIGHT, class Left>
  __device__ void add(Left left, const float* right) {
    constexpr int COMMITS = ceil_div(SLICES, IN_FLIGHT > SLABS ? IN_FLIGHT / SLABS : 1);
    constexpr int NOW = ceil_div(SLICES, COMMITS);

    float fragments[NOW][SLABS][4];
#pragma unroll
    for (int slice = 0; slice < NOW; ++slice) {
#pragma unroll
      for (int index = 0; index < 2 * OWN_ROWS; ++index) {
        const int row = index % OWN_ROWS;
        const int half = index / OWN_ROWS;
        fragments[slice][row / 2][2 * half + row % 2] = left(slice, row, half);
      }
    }
    pin_all(fragments);
    pin_all(sums);

    wgmma_begin();
    const unsigned long long operand = describe_operand(right);
#pragma unroll
    for (int slice = 0; slice < NOW; ++slice) {
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) {
        wgmma<COLUMNS>(sums[slab], fragments[slice][slab], operand + slice * SLICE_FLOATS / 4);
      }
    }
    wgmma_finish();
    pin_all(sums);

    if constexpr (NOW < SLICES) {
      const auto rest = [&](int slice, int row, int half) { return left(NOW + slice, row, half); };
      add<SLICES - NOW, IN_FLIGHT>(rest, right + NOW * SLICE_FLOATS);
    }
  }

  // The same in 3xTF32. `left` is not rounded, and `right` holds the low parts and then the high ones. The
  // tensor core truncates as it accumulates, so it gets a fresh product, and the long sum is kept outside it.
  template <int SLICES, int IN_FLIGHT, class Left>
  __device__ void add_split(Left left, const float* right) {
    // Each term is loaded only once if there are registers for both its parts, beside two sets of sums.
    constexpr bool KEEPS = 2 * OWN_ROWS * (OWN_COLUMNS + 2 * SLICES) <= MOST_KEPT;
    float kept[SLICES][OWN_ROWS][2];
    const auto again = [&](int slice, int row, int half) {
      return KEEPS ? kept[slice][row][half] : left(slice, row, half);
    };
    const auto high = [&](int slice, int row, int half) { return round_to_tf32(again(slice, row, half)); };
    const auto high_then_low = [&](int slice, int row, int half) {
      if (slice >= SLICES) return low_part(again(slice - SLICES, row, half));
      kept[slice][row][half] = left(slice, row, half);
      return round_to_tf32(kept[slice][row][half]);
    };
    WarpgroupProduct fresh;
    fresh.add<2 * SLICES, IN_FLIGHT>(high_then_low, right);
    // The low part of an infinity is NaN, and must not spoil it.
    for_each([&](int row, int column) { fresh.at(row, column) = made_finite(fresh.at(row, column)); });
    fresh.add<SLICES, IN_FLIGHT>(high, right + SLICES * SLICE_FLOATS);
    for_each([&](int row, int column) { at(row, column) += fresh.at(row, column); });
  }

  // Adds `value(row, column)` to this thread's sums in one band of WIDTH columns, if the product has that band.
  // No register can be chosen by a run-time index, so every band asks whether it is the one. A branch skips
  // 64 columns, which are 16 of a thread's own, at a time.
  template <int WIDTH, class Value>
  __device__ void add_to_band(int band, Value value) {
    constexpr int OWN = WIDTH / 4;
    float values[OWN_ROWS][OWN];
    for_each([&](int row, int column) {
      if (column < OWN) values[row][column] = value(row, column);
    });
#pragma unroll
    for (int first = 0; first < OWN_COLUMNS; first += 16) {
      if (unsigned(band * OWN - first) >= 16) continue;
      for_each([&](int row, int column) {
        if (column / 16 == first / 16) add_if(column / OWN == band, at(row, column), values[row][column % OWN]);
      });
    }
  }

  // Two warpgroups store their sums in the order of their registers, so that every store fills whole lines. Each 16
  // columns are laid out as a product of that width would be.
  __device__ void store_sums(float* target) const {
#pragma unroll
    for (int vector = 0; vector < SLABS * COLUMNS / 8; ++vector) {
      const float* four = &sums[vector % SLABS][vector / SLABS * 4];
      store(target + stored_index(vector), Vector<4>{four[0], four[1], four[2], four[3]});
    }
  }

  __device__ void add_stored_sums(const float* source) {
#pragma unroll
    for (int vector = 0; vector < SLABS * COLUMNS / 8; ++vector) {
      const Vector<4> four = load<4>(source + stored_index(vector));
#pragma unroll
      for (int index = 0; index < 4; ++index) sums[vector % SLABS][vector / SLABS * 4 + index] += four[index];
    }
  }

  // Calls `visit(row, column)` for each of this thread's sums.
  template <class Visit>
  __device__ static void for_each(Visit visit) {
#pragma unroll
    for (int index = 0; index < OWN_ROWS * OWN_COLUMNS; ++index) visit(index / OWN_COLUMNS, index % OWN_COLUMNS);
  }

 private:
  static constexpr int SLICE_FLOATS = SLICE * COLUMNS;
  static constexpr int MOST_KEPT = 176;  // of a consumer's 224 registers: the rest hold fragments and addresses

  __device__ static int stored_index(int vector) { return 4 * (vector * 8 * WARP + threadIdx.x); }

  // Spelled out, or the compiler moves the sums to other registers and back.
  __device__ static void add_if(int wanted, float& sum, float value) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p add.f32 %0, %0, %1;}" : "+f"(sum) : "f"(value), "r"(wanted));
  }

  __device__ static void pin_all(float& value) { pin(value); }

  template <class Element, int COUNT>
  __device__ static void pin_all(Element (&array)[COUNT]) {
#pragma unroll
    for (int index = 0; index < COUNT; ++index) pin_all(array[index]);
  }

  float sums[SLABS][COLUMNS / 2] = {};
};
