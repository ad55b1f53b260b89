// The weight gradient of a direct convolution. A block sums one weight's products over one share of the positions.
#include "common/dependent_launch.cuh"
#include "common/reduce.cuh"
#include "library/conv/geometry.cuh"

constexpr int THREADS = 128;

template <class Layer>
__global__ void __launch_bounds__(THREADS)
    conv_direct_weight_gradient(const float* x, const float* dy, const Coefficients* before, float* partials,
                                ConvShape shape) {
  wait_for_prior_grid();
  constexpr int TAPS = Layer::Y::TAPS * Layer::X::TAPS;
  const int tap = blockIdx.x % TAPS;
  const int out_channel = blockIdx.x / TAPS / Layer::IN_CHANNELS;
  const int group = out_channel / Layer::OUT_CHANNELS;
  const int in_channel = group * Layer::IN_CHANNELS + blockIdx.x / TAPS % Layer::IN_CHANNELS;

  float sum = 0;
  for (int position = blockIdx.y * THREADS + threadIdx.x; position < shape.positions; position += gridDim.y * THREADS) {
    const Pixel pixel = shape.pixel(position);
    const long long source = source_offset<Layer>(shape, pixel, tap / Layer::X::TAPS, tap % Layer::X::TAPS, in_channel);
    if (source == OUTSIDE) continue;
    const float input = apply_chain<typename Layer::Prologue>(x[source], before, in_channel);
    sum += input * dy[output_layout<Layer>(shape).offset(pixel, out_channel)];
  }
  sum = reduce_block<THREADS, 1>(sum);
  if (threadIdx.x == 0) partials[1ll * blockIdx.y * gridDim.x + blockIdx.x] = sum;
}
