// Follows the products of phases.cuh where they multiply by zeros. Zero times a NaN or an infinity is NaN, so such a
// value in dy spoils pixels of dx that it should not reach. It spoils all their channels, so a thread looks at one, and
// almost always stops there. `Layer` and `shape` are the strided layer's, but with the input's pixels as positions.
#include "common/dependent_launch.cuh"
#include "library/conv/geometry.cuh"

// The output whose `tap` reads `input`, or OUTSIDE.
template <class Along>
__device__ inline int reader_of(int input, int tap, int outputs) {
  const int reach = input + Along::PADDING - tap * Along::DILATION;
  return reach >= 0 && reach % Along::STRIDE == 0 && reach / Along::STRIDE < outputs ? reach / Along::STRIDE : OUTSIDE;
}

template <class Layer>
__device__ inline float input_gradient(const float* dy, const float* weight, ConvShape shape, WeightLayout weights,
                                       Pixel pixel, int group, int in) {
  const Layout<Layer::GROUPS * Layer::OUT_CHANNELS, Layer::CHANNELS_LAST> layout{shape.height, shape.width};
  float sum = 0;
#pragma unroll 1
  for (int tap = 0; tap < Layer::Y::TAPS * Layer::X::TAPS; ++tap) {
    const int tap_y = tap / Layer::X::TAPS, tap_x = tap % Layer::X::TAPS;
    const int y = reader_of<typename Layer::Y>(pixel.y, tap_y, shape.height);
    const int x = reader_of<typename Layer::X>(pixel.x, tap_x, shape.width);
    if (y == OUTSIDE || x == OUTSIDE) continue;
#pragma unroll 1
    for (int out = 0; out < Layer::OUT_CHANNELS; ++out) {
      const float gradient = dy[layout.offset({pixel.image, y, x}, group * Layer::OUT_CHANNELS + out)];
      sum += gradient * weight[weights.offset(group, out, in, tap_y, tap_x)];
      if (isnan(sum)) return sum;  // so that a network that has diverged is not slow as well
    }
  }
  return sum;
}

template <class Layer>
__global__ void mend_phases(const float* dy, const float* weight, float* dx, ConvShape shape, WeightLayout weights) {
  wait_for_prior_grid();
  const long long thread = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  const int group = thread % Layer::GROUPS;
  if (thread / Layer::GROUPS >= shape.positions) return;
  const Pixel pixel = shape.pixel(thread / Layer::GROUPS);
  const Layout<Layer::GROUPS * Layer::IN_CHANNELS, Layer::CHANNELS_LAST> layout{shape.out_height.value, shape.out_width};
  float* first = dx + layout.offset(pixel, group * Layer::IN_CHANNELS);
  if (!isnan(*first)) return;
#pragma unroll 1
  for (int in = 0; in < Layer::IN_CHANNELS; ++in) {
    first[in * layout.channel_stride()] = input_gradient<Layer>(dy, weight, shape, weights, pixel, group, in);
  }
}
