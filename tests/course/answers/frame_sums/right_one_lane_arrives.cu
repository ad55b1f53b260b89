#include "common/tensor_copy.cuh"

// A block owns a stretch of pixels, and a stage holds that stretch of one frame. One thread keeps the ring full, and
// each of the consumers adds up one pixel.
constexpr int STRETCH = 128;  // pixels, and consumer threads
constexpr int WARP = 32;
constexpr int STAGES = 4;

__global__ void sum_through_ring(const float* x, float* y, int frames, int pixels) {
  __shared__ __align__(16) float stages[STAGES][STRETCH];
  __shared__ Barrier full[STAGES];   // opens when a stage has landed
  __shared__ Barrier empty[STAGES];  // opens when every consumer warp has read it
  if (threadIdx.x < STAGES) {
    full[threadIdx.x].expect_arrivals(1);
    empty[threadIdx.x].expect_arrivals(STRETCH / WARP);
    publish_barriers();
  }
  __syncthreads();

  const int first_pixel = blockIdx.x * STRETCH;
  if (threadIdx.x < STRETCH) {
    float sum = 0.0f;
    for (int frame = 0; frame < frames; ++frame) {
      const int slot = frame % STAGES;
      full[slot].wait(frame / STAGES % 2);
      sum += stages[slot][threadIdx.x];
      __syncwarp();  // one lane speaks for the warp
      if (threadIdx.x % WARP == 0) empty[slot].arrive();
    }
    y[first_pixel + threadIdx.x] = sum;
  } else if (threadIdx.x == STRETCH) {
    for (int frame = 0; frame < frames; ++frame) {
      const int slot = frame % STAGES;
      const int last_lap = frame / STAGES - 1;
      if (last_lap >= 0) empty[slot].wait(last_lap % 2);
      publish_barriers();
      copy_bulk(stages[slot], x + frame * pixels + first_pixel, full[slot]);
      full[slot].arrive();
    }
  }
}

void frame_sums(const float* x, float* y, int frames, int pixels) {
  sum_through_ring<<<pixels / STRETCH, STRETCH + WARP>>>(x, y, frames, pixels);
}
