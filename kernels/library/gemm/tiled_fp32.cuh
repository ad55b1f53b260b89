// A tile product in plain FP32, blocked in registers: a thread owns 8 rows by COLUMNS / 8 columns, so every value
// that it reads from shared memory feeds four or eight multiply-adds.
#pragma once

#include "library/gemm/tiled.cuh"

template <int DEPTH_, int COLUMNS_>
class TiledFp32 {
 public:
  static constexpr int DEPTH = DEPTH_;
  static constexpr int COLUMNS = COLUMNS_;

  __device__ void add(const Operand<DEPTH, TILE_ROWS>& left, const Operand<DEPTH, COLUMNS>& right) {
#pragma unroll 4
    for (int term = 0; term < DEPTH; ++term) {
      const Vector<4> rows[] = {load<4>(&left.at(term, row(0))), load<4>(&left.at(term, row(1)))};
#pragma unroll
      for (int column = 0; column < OWN_COLUMNS; ++column) {
        const float factor = load<4>(&right.at(term, first_column() + column / 4 * 4))[column % 4];
#pragma unroll
        for (int index = 0; index < 8; ++index)
          sums[column][index / 4][index % 4] += rows[index / 4][index % 4] * factor;
      }
    }
  }

  __device__ void store_strip(int first, Strip& strip) const {
    if (first_column() / STRIP != first / STRIP) return;
#pragma unroll
    for (int column = 0; column < OWN_COLUMNS; ++column) {
      float* target = &strip.at(first_column() - first + column, 0);
      store(target + row(0), sums[column][0]);
      store(target + row(1), sums[column][1]);
    }
  }

 private:
  static constexpr int OWN_COLUMNS = COLUMNS / 8;
  static_assert(OWN_COLUMNS == 4 || OWN_COLUMNS == 8, "a thread reads its columns as one or two vectors");

  // Four rows in each half of the tile, not eight together: so neighbouring threads read neighbouring banks.
  __device__ static int row(int half) { return half * TILE_ROWS / 2 + threadIdx.x % 16 * 4; }
  __device__ static int first_column() { return threadIdx.x / 16 * OWN_COLUMNS; }

  Vector<4> sums[OWN_COLUMNS][2] = {};
};
