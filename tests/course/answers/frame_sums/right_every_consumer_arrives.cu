#include "common/tensor_copy.cuh"

__global__ void k(const float* x, float* y, int frames, int pixels) {
  __shared__ __align__(16) float4 stages[3][64];
  __shared__ Barrier full[3], empty[3];
  if (threadIdx.x == 0) {
    for (int s = 0; s < 3; ++s) full[s].expect_arrivals(1), empty[s].expect_arrivals(64);
    publish_barriers();
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int f = 0; f < frames; ++f) {
      empty[f % 3].wait(f / 3 % 2 ^ 1);
      copy_bulk(stages[f % 3], (const float4*)(x + f * pixels) + blockIdx.x * 64, full[f % 3]);
      full[f % 3].arrive();
    }
  } else if (threadIdx.x >= 32) {
    float4 sum = {};
    for (int f = 0; f < frames; ++f) {
      full[f % 3].wait(f / 3 % 2);
      const float4 v = stages[f % 3][threadIdx.x - 32];
      sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
      publish_barriers();
      empty[f % 3].arrive();
    }
    ((float4*)y)[blockIdx.x * 64 + threadIdx.x - 32] = sum;
  }
}

void frame_sums(const float* x, float* y, int frames, int pixels) {
  k<<<pixels / 256, 96>>>(x, y, frames, pixels);
}
