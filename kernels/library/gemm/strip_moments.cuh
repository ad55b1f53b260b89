// The mean and variance of each column of tiled.cuh's products, taken while their strips pass through shared memory.
#pragma once

#include "common/reduce.cuh"
#include "library/batchnorm/moments.cuh"
#include "library/gemm/tiled.cuh"

// In the epilogue a thread has one row of a strip. Here it takes STRIP rows of one column, and so needs no shuffles.
template <int COLUMNS>
class StripMoments {
 public:
  // Every thread brings its row's result in each column, in order. Only the tile's first `rows` count.
  __device__ void add(Strip& strip, int column, float result, int rows) {
    strip.at(column % STRIP, threadIdx.x) = result;
    if (column % STRIP < STRIP - 1) return;
    __syncthreads();
    const int first_row = threadIdx.x / STRIP * STRIP;
#pragma unroll
    for (int row = 0; row < STRIP; ++row) {
      const float value = load<4>(&strip.at(threadIdx.x % STRIP, first_row + row / 4 * 4))[row % 4];
      if (first_row + row < rows) own[column / STRIP].add(value);
    }
  }

  // Calls `emit(column, moments)` for each column, in one thread.
  template <class Emit>
  __device__ void emit_totals(Emit emit) const {
    Array<Moments, STRIPS> totals;
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) totals[strip] = own[strip].moments();
    totals = reduce_block<TILE_ROWS, STRIP>(totals);
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) {
      if (threadIdx.x < STRIP) emit(strip * STRIP + threadIdx.x, totals[strip]);
    }
  }

 private:
  static constexpr int STRIPS = COLUMNS / STRIP;

  MomentAccumulator own[STRIPS];
};
