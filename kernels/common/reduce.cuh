// Reductions of any struct of floats that has a `merge`, and whose `{}` merges as nothing. The order is fixed, so the
// result repeats bit for bit.
#pragma once

#include "common/index.cuh"

__device__ inline float merge(float a, float b) { return a + b; }

template <class Value>
__device__ inline Value shuffle_down(Value value, int distance) {
  float* fields = reinterpret_cast<float*>(&value);
#pragma unroll
  for (int field = 0; field < sizeof(Value) / sizeof(float); ++field) {
    fields[field] = __shfl_down_sync(ALL_LANES, fields[field], distance);
  }
  return value;
}

// Merges the lanes that are a multiple of STRIDE apart. The first STRIDE lanes get the results.
template <int STRIDE, class Value>
__device__ inline Value reduce_warp(Value value) {
#pragma unroll
  for (int distance = WARP / 2; distance >= STRIDE; distance /= 2) value = merge(value, shuffle_down(value, distance));
  return value;
}

// The same over a block. The first STRIDE threads get the results.
template <int THREADS, int STRIDE, class Value>
__device__ inline Value reduce_block(Value value) {
  __shared__ Value of_warp[THREADS / WARP][STRIDE];
  value = reduce_warp<STRIDE>(value);
  if (threadIdx.x % WARP < STRIDE) of_warp[threadIdx.x / WARP][threadIdx.x % WARP] = value;
  __syncthreads();
  if (threadIdx.x < STRIDE) {
    for (int warp = 1; warp < THREADS / WARP; ++warp) value = merge(value, of_warp[warp][threadIdx.x]);
  }
  __syncthreads();  // the next call writes `of_warp` again
  return value;
}

// One warp merges `count` values from memory. Lane 0 gets the result.
template <class Value>
__device__ inline Value reduce_array(const Value* values, int count) {
  Value own = {};
  for (int index = threadIdx.x % WARP; index < count; index += WARP) own = merge(own, values[index]);
  return reduce_warp<1>(own);
}
