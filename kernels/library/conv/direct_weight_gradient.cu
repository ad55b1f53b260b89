// The weight gradient of a direct convolution. The window slides as in direct.cu, but the roles are swapped: a patch of
// the output's gradient is given, and the sums are one step's weights, kept over all of a thread's patches.
#include "common/dependent_launch.cuh"
#include "common/reduce.cuh"
#include "library/conv/direct_window.cuh"

// A block takes one step of its team's channels, over one share of the patches. It fills its part of
// `partials[share][weight]` and, if the layer has a bias, of `bias_partials[channel][share]`.
template <class Layer, class Patch>
__global__ void __launch_bounds__(DIRECT_THREADS, Patch::BLOCKS)
    conv_direct_weight_gradient(const float* x, const float* dy, const Coefficients* before, float* partials,
                                float* bias_partials, DirectShape shape) {
  wait_for_prior_grid();
  using Conv = Direct<Layer, Patch>;
  const typename Conv::Step step{Conv::STEPS == 1 ? 0 : int(blockIdx.x / Conv::TEAMS)};
  const int channel = Conv::first_channel();

  constexpr int WEIGHTS = Patch::OUTS * Patch::INS * Patch::TAPS_Y * Patch::TAPS_X;
  constexpr int BIASES = Layer::BIAS ? Patch::OUTS : 0;
  Array<float, WEIGHTS + BIASES> sums = {};
  const auto sum = [&](int out, int in, int tap_y, int tap_x) -> float& {
    return sums[((out * Patch::INS + in) * Patch::TAPS_Y + tap_y) * Patch::TAPS_X + tap_x];
  };

  Conv::for_each_patch(shape, [&](Pixel corner) {
    const typename Conv::Outputs outputs(shape.output, corner, channel);
    float given[Patch::ROWS][Patch::OUTS][Patch::COLUMNS];
    unroll<Patch::ROWS>([&](int row) { outputs.read(dy, row, given[row]); });
    Conv::slide(x, before, shape.input, corner, step, [&](Term at, float input) {
      // Past the image's edge the gradient reads as 0, but 0 times an infinite input would be NaN.
      if (!outputs.has(at.row, at.column)) return;
      sum(at.out, at.in, at.tap_y, at.tap_x) += given[at.row][at.out][at.column] * input;
    });
    unroll<Patch::ROWS, BIASES, Patch::COLUMNS>([&](int row, int out, int column) {
      sums[WEIGHTS + out] += given[row][out][column];
    });
  });

  sums = reduce_block<DIRECT_THREADS, Patch::LANES>(sums);
  if (threadIdx.x >= Patch::LANES || !Conv::has_channels()) return;
  const long long first_filter = (1ll * blockIdx.y * Conv::CHANNELS + channel) * Layer::IN_CHANNELS + step.first_in();
  unroll<Patch::OUTS, Patch::INS, Patch::TAPS_Y, Patch::TAPS_X>([&](int out, int in, int y, int x) {
    const long long row = (first_filter + out * Layer::IN_CHANNELS + in) * Layer::Y::TAPS + step.y().first_tap + y;
    if (!step.y().has(y) || !step.x().has(x)) return;
    partials[row * Layer::X::TAPS + step.x().first_tap + x] = sum(out, in, y, x);
  });
  unroll<BIASES>([&](int out) {
    if (step.index == 0) bias_partials[1ll * (channel + out) * gridDim.y + blockIdx.y] = sums[WEIGHTS + out];
  });
}
