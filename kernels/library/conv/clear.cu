// Zeroes an input gradient, for the phases of a stride that no tap reaches.
#include "common/dependent_launch.cuh"
#include "common/index.cuh"

__global__ void clear(float* dx, long long count) {
  wait_for_prior_grid();
  const long long first = 4 * (1ll * blockIdx.x * blockDim.x + threadIdx.x);
  if (first + 4 <= count) return store(dx + first, Vector<4>{});
  for (long long index = first; index < count; ++index) dx[index] = 0;
}
