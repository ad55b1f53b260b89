// The mean and variance of each column of a product, taken from the registers that hold its sums.
//
// A warp's 8 quads hold the same columns, of different rows. They reduce 8 columns at once, and each quad keeps one.
#pragma once

#include "common/index.cuh"
#include "library/batchnorm/moments.cuh"
#include "library/gemm/warpgroup_product.cuh"

// Each lane brings 8 values, and quad q gets the sums of the q-th. Exchanging half of what is left at each step takes 7
// shuffles, where 8 separate sums take 24.
__device__ inline float sum_over_quads(float (&values)[QUADS]) {
#pragma unroll
  for (int half = QUADS / 2; half > 0; half /= 2) {
    const bool upper = own_quad() & half;
#pragma unroll
    for (int index = 0; index < half; ++index) {
      const float received = __shfl_xor_sync(ALL_LANES, upper ? values[index] : values[half + index], 4 * half);
      values[index] = (upper ? values[half + index] : values[index]) + received;
    }
  }
  return values[0];
}

// Quad q gets the warp's moments of the thread's column `first + q`, over the rows for which `counts(row)` is true.
template <class Product, class Counts>
__device__ inline Moments moments_of(Product& product, int first, Counts counts) {
  // Each column is measured from one of its values that count, which the `leader` holds.
  int rows = 0;
  unsigned lanes = 0;
#pragma unroll
  for (int row = 0; row < Product::OWN_ROWS; ++row) {
    const unsigned counting = __ballot_sync(ALL_LANES, counts(row));
    rows += __popc(counting) / 4;
    lanes |= counting;
  }
  const int leader = (__ffs(lanes) - 1) / 4 * 4 + threadIdx.x % 4;

  float own_origin = 0;
  float sums[QUADS] = {};
  float squares[QUADS] = {};
#pragma unroll
  for (int column = 0; column < QUADS; ++column) {
    if (first + column >= Product::OWN_COLUMNS) break;
    float origin = product.at(0, first + column);
#pragma unroll
    for (int row = 1; row < Product::OWN_ROWS; ++row) origin = counts(row) ? product.at(row, first + column) : origin;
    origin = __shfl_sync(ALL_LANES, origin, leader);
    if (column == own_quad()) own_origin = origin;
#pragma unroll
    for (int row = 0; row < Product::OWN_ROWS; ++row) {
      const float distance = product.at(row, first + column) - origin;
      if (counts(row)) sums[column] += distance;
      if (counts(row)) squares[column] += distance * distance;
    }
  }
  const float sum = sum_over_quads(sums);
  const float mean = sum * __fdividef(1, max(rows, 1));
  return {float(rows), own_origin, mean, sum_over_quads(squares) - sum * mean};
}

// The moments of all of a block's tiles so far, in shared memory. Each warp keeps its own, so that `add` needs no
// barrier, but one must come after `clear` and another before `total`.
template <int WARPS, int COLUMNS>
class ColumnMoments {
 public:
  __device__ void clear() {
    for (int index = threadIdx.x; index < WARPS * COLUMNS; index += blockDim.x) kept[index] = {};
  }

  template <class Product, class Counts>
  __device__ void add(Product& product, Counts counts) {
#pragma unroll
    for (int first = 0; first < Product::OWN_COLUMNS; first += QUADS) {
      const Moments tile = moments_of(product, first, counts);
      if (first + own_quad() >= Product::OWN_COLUMNS) continue;
      Moments& own = kept[threadIdx.x / WARP * COLUMNS + own_pair() + column_offset(first + own_quad())];
      own = merge(own, tile);
    }
  }

  __device__ Moments total(int column) const {
    Moments all = {};
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) all = merge(all, kept[warp * COLUMNS + column]);
    return all;
  }

 private:
  Moments kept[WARPS * COLUMNS];
};
