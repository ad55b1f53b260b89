// The weight gradient of a direct convolution. The window slides as in direct.cu, but the roles are swapped: a patch of
// the output's gradient is given, and the sums are one step's weights, kept over all of a thread's patches.
#include "common/dependent_launch.cuh"
#include "library/conv/direct_window.cuh"

// Spelled out, or the compiler gathers the products under each condition and delays their loads until then.
__device__ inline void add_product_if(int wanted, float& sum, float left, float right) {
  asm("{.reg .pred p; setp.ne.b32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0;}"
      : "+f"(sum)
      : "f"(left), "f"(right), "r"(wanted));
}

// A block takes one step of its team's channels, over one share of the patches. It fills its part of
// `partials[share][weight]` and, if the layer has a bias, of `bias_partials[channel][share]`.
template <class Layer, class Patch>
__global__ void __launch_bounds__(DIRECT_THREADS, Patch::BLOCKS)
    conv_direct_weight_gradient(const float* x, const float* dy, const Coefficients* before, float* partials,
                                float* bias_partials, DirectShape shape) {
  wait_for_prior_grid();
  using Conv = Direct<Layer, Patch>;
  const typename Conv::Step step{Conv::STEPS == 1 ? 0 : int(blockIdx.x / Conv::TEAMS)};
  constexpr int TAPS = Patch::TAPS_Y * Patch::TAPS_X;
  constexpr int WEIGHTS = Patch::INS * TAPS;
  constexpr int SUMS = WEIGHTS + Layer::BIAS;  // of one output channel
  float sums[Patch::OUTS][SUMS] = {};

  Conv::for_each_patch(shape, [&](Pixel corner) {
    const typename Conv::Outputs outputs(shape.output, corner, Conv::first_channel());
    float given[Patch::ROWS][Patch::OUTS][Patch::COLUMNS];
    unroll<Patch::ROWS>([&](int row) { outputs.read(dy, row, given[row]); });
    Conv::slide(x, before, shape.input, corner, step, [&](Term at, float input) {
      // Past the image's edge the gradient reads as 0, but 0 times an infinite input would be NaN.
      float& sum = sums[at.out][at.in * TAPS + at.tap_y * Patch::TAPS_X + at.tap_x];
      add_product_if(outputs.has(at.row, at.column), sum, given[at.row][at.out][at.column], input);
    });
    if constexpr (Layer::BIAS) {
      unroll<Patch::ROWS, Patch::OUTS, Patch::COLUMNS>([&](int row, int out, int column) {
        sums[out][WEIGHTS] += given[row][out][column];
      });
    }
  });

  // The threads change places: each now adds up one weight, so that neighbours store neighbours.
  __shared__ float of_threads[Patch::OUTS][SUMS][DIRECT_THREADS + 1];  // padded against bank conflicts
  unroll<Patch::OUTS, SUMS>([&](int out, int sum) { of_threads[out][sum][threadIdx.x] = sums[out][sum]; });
  __syncthreads();
  for (int index = threadIdx.x; index < Patch::LANES * Patch::OUTS * SUMS; index += DIRECT_THREADS) {
    const int in_team = index / SUMS;
    const int sum = index % SUMS;
    float total = 0;
#pragma unroll 16
    for (int thread = 0; thread < DIRECT_THREADS; thread += Patch::LANES) {
      total += of_threads[in_team % Patch::OUTS][sum][thread + in_team / Patch::OUTS];
    }

    const long long channel = Conv::team_channel() + in_team;
    if (channel >= Conv::CHANNELS) break;
    const int tap_y = step.y().first_tap + sum % TAPS / Patch::TAPS_X;
    const int tap_x = step.x().first_tap + sum % Patch::TAPS_X;
    if (sum == WEIGHTS) {
      if (step.index == 0) bias_partials[channel * gridDim.y + blockIdx.y] = total;
    } else if (tap_y < Layer::Y::TAPS && tap_x < Layer::X::TAPS) {
      const int in = step.first_in() + sum / TAPS;
      const long long filter = (blockIdx.y * Conv::CHANNELS + channel) * Layer::IN_CHANNELS + in;
      partials[(filter * Layer::Y::TAPS + tap_y) * Layer::X::TAPS + tap_x] = total;
    }
  }
}
