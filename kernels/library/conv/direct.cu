// Direct convolution, one output per thread. It serves layers too narrow to fill a matrix tile, such as depthwise.
#include "common/dependent_launch.cuh"
#include "common/numerics.cuh"
#include "library/batchnorm/coefficients.cuh"
#include "library/conv/geometry.cuh"

template <class Layer>
__global__ void conv_direct(const float* x, const float* weight, const Coefficients* before, const Coefficients* after,
                            const float* bias, const float* residual, float* y, ConvShape shape, WeightLayout weights) {
  wait_for_prior_grid();
  constexpr int CHANNELS = Layer::GROUPS * Layer::OUT_CHANNELS;

  // Neighbouring threads take neighbours in memory.
  const long long thread = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= 1ll * shape.positions * CHANNELS) return;
  const int position = Layer::CHANNELS_LAST ? thread / CHANNELS : thread % shape.positions;
  const int channel = Layer::CHANNELS_LAST ? thread % CHANNELS : thread / shape.positions;
  const int group = channel / Layer::OUT_CHANNELS;
  const Pixel pixel = shape.pixel(position);
  const long long channel_stride = input_layout<Layer>(shape).channel_stride();

  float sum = Layer::BIAS ? bias[channel] : 0;
  for (int tap_y = 0; tap_y < Layer::Y::TAPS; ++tap_y) {
    for (int tap_x = 0; tap_x < Layer::X::TAPS; ++tap_x) {
      const long long source = source_offset<Layer>(shape, pixel, tap_y, tap_x, group * Layer::IN_CHANNELS);
      if (source == OUTSIDE) continue;  // padding adds nothing, in any channel
      for (int in = 0; in < Layer::IN_CHANNELS; ++in) {
        const float factor = weight[weights.offset(group, channel % Layer::OUT_CHANNELS, in, tap_y, tap_x)];
        const float raw = x[source + in * channel_stride];
        sum += apply_chain<typename Layer::Prologue>(raw, before, group * Layer::IN_CHANNELS + in) * factor;
      }
    }
  }

  const long long target = output_layout<Layer>(shape).offset(pixel, channel);
  using Epilogue = typename Layer::Epilogue;
  y[target] = apply_chain<Epilogue>(sum, after, channel, Epilogue::HAS_ADD ? residual[target] : 0);
}
