// The reduction of split-K: adds the results of blocks that each took a share of the depth. Atomics vary in order.
//
// The result may be small and the shares hundreds, so `blockDim.y` threads each add a part of them.
#include "common/dependent_launch.cuh"
#include "common/index.cuh"

constexpr int OWN_SUMS = 4, MOST_THREADS = 512;

// A share is a row of matrices of `rows` by `columns`, and `total` gets each one transposed. With one row, as it is.
__global__ void add_shares(const float* partials, float* total, long long count, int shares, Divisor rows,
                           Divisor columns) {
  wait_for_prior_grid();
  const long long first = 1ll * blockIdx.x * OWN_SUMS * blockDim.x + threadIdx.x;
  const int first_in_matrix = first % (rows.value * columns.value);
  const float* sources[OWN_SUMS];
#pragma unroll
  for (int own = 0; own < OWN_SUMS; ++own) {
    const int ahead = own * blockDim.x;
    const int row = (first_in_matrix + ahead) % rows;
    const int column = (first_in_matrix + ahead) / rows % columns;
    const int moved = row * (columns.value - 1) - column * (rows.value - 1);
    sources[own] = partials + (first + ahead < count ? first + ahead + moved : 0);
  }

  float sums[OWN_SUMS] = {};
#pragma unroll 4
  for (int share = threadIdx.y; share < shares; share += blockDim.y) {
#pragma unroll
    for (int own = 0; own < OWN_SUMS; ++own) sums[own] += sources[own][share * count];
  }

  __shared__ float parts[OWN_SUMS][MOST_THREADS];
#pragma unroll
  for (int own = 0; own < OWN_SUMS; ++own) parts[own][threadIdx.y * blockDim.x + threadIdx.x] = sums[own];
  __syncthreads();
  for (int own = threadIdx.y; own < OWN_SUMS && first + own * blockDim.x < count; own += blockDim.y) {
    float sum = 0;
    for (int part = 0; part < blockDim.y; ++part) sum += parts[own][part * blockDim.x + threadIdx.x];
    total[first + own * blockDim.x] = sum;
  }
}
