// The reduction of split-K: adds the results of blocks that each took a share of the depth. Atomics vary in order.
//
// The result may be small and the shares hundreds, so `blockDim.y` warps each add a part of them.
#include "common/dependent_launch.cuh"
#include "common/index.cuh"

constexpr int OWN_SUMS = 4, MOST_WARPS = 16;

// A share is a row of matrices of `rows` by `columns`, and `total` gets each one transposed. With one row, as it is.
__global__ void add_shares(const float* partials, float* total, long long count, int shares, Divisor rows,
                           Divisor columns) {
  wait_for_prior_grid();
  const long long first = 1ll * blockIdx.x * OWN_SUMS * WARP + threadIdx.x;
  float sums[OWN_SUMS] = {};
#pragma unroll 4
  for (int share = threadIdx.y; share < shares; share += blockDim.y) {
#pragma unroll
    for (int own = 0; own < OWN_SUMS; ++own) {
      sums[own] += partials[share * count + min(first + own * WARP, count - 1)];
    }
  }

  __shared__ float of_warp[MOST_WARPS][OWN_SUMS][WARP];
#pragma unroll
  for (int own = 0; own < OWN_SUMS; ++own) of_warp[threadIdx.y][own][threadIdx.x] = sums[own];
  __syncthreads();

  const int in_matrix = first % (rows.value * columns.value);
  for (int own = threadIdx.y; own < OWN_SUMS && first + own * WARP < count; own += blockDim.y) {
    float sum = 0;
    for (int warp = 0; warp < blockDim.y; ++warp) sum += of_warp[warp][own][threadIdx.x];
    const int column = (in_matrix + own * WARP) % columns;
    const int row = (in_matrix + own * WARP) / columns % rows;
    total[first + own * WARP + column * (rows.value - 1) - row * (columns.value - 1)] = sum;
  }
}
