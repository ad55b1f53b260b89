// Direct convolution, for layers too narrow to fill a matrix tile, such as depthwise. Read direct_window.cuh first.
// A thread holds its weights and a patch of sums in registers. The input gradient is this kernel on mirrored weights.
#include "common/dependent_launch.cuh"
#include "common/reduce.cuh"
#include "library/batchnorm/moments.cuh"
#include "library/conv/direct_window.cuh"

// One step's weights. `Strides` says where they lie, as `WeightLayout` does, but at compile time.
template <class Layer, class Patch, class Strides>
struct Filter {
  using Conv = Direct<Layer, Patch>;
  float values[Patch::OUTS][Patch::INS][Patch::TAPS_Y][Patch::TAPS_X];

  __device__ static long long channel_offset(int channel) {
    const long long group = channel / Layer::OUT_CHANNELS;
    return group * Strides::GROUP + channel % Layer::OUT_CHANNELS * Strides::OUT_CHANNEL;
  }

  __device__ void read(const float* weight, typename Conv::Step step) {
    const float* first = weight + Strides::ORIGIN + channel_offset(Conv::first_channel()) +
                         step.first_in() * Strides::IN_CHANNEL + step.y().first_tap * Strides::TAP_Y +
                         step.x().first_tap * Strides::TAP_X;
    unroll<Patch::OUTS, Patch::INS, Patch::TAPS_Y, Patch::TAPS_X>([&](int out, int in, int y, int x) {
      const long long ahead = channel_offset(out) + in * Strides::IN_CHANNEL + y * Strides::TAP_Y + x * Strides::TAP_X;
      values[out][in][y][x] = step.y().has(y) && step.x().has(x) ? first[ahead] : 0;
    });
  }
};

// With MOMENTS, fills `partials[channel][share]`, and counts the batch.
template <class Layer, class Patch, class Strides>
__global__ void __launch_bounds__(DIRECT_THREADS, Patch::BLOCKS)
    conv_direct(const float* x, const float* weight, const Coefficients* before, const Coefficients* after,
                const float* bias, const float* residual, float* y, Moments* partials, long long* batches,
                DirectShape shape) {
  wait_for_prior_grid();
  if (Layer::MOMENTS && batches && blockIdx.x + blockIdx.y + threadIdx.x == 0) ++*batches;
  using Conv = Direct<Layer, Patch>;
  using Epilogue = typename Layer::Epilogue;
  const int channel = Conv::first_channel();
  // Packed weights are aligned, and a thread that knows it loads them as vectors.
  if constexpr (Strides::PACKED) weight = static_cast<const float*>(__builtin_assume_aligned(weight, 16));
  Filter<Layer, Patch, Strides> filter;
  if constexpr (Conv::STEPS == 1) filter.read(weight, {0});
  MomentAccumulator stored[Patch::OUTS];

  Conv::for_each_patch(shape, [&](Pixel corner) {
    float sums[Patch::ROWS][Patch::OUTS][Patch::COLUMNS];
    unroll<Patch::ROWS, Patch::OUTS, Patch::COLUMNS>([&](int row, int out, int column) {
      sums[row][out][column] = Layer::BIAS ? bias[channel + out] : 0;
    });
#pragma unroll 1
    for (int step = 0; step < Conv::STEPS; ++step) {
      if constexpr (Conv::STEPS > 1) filter.read(weight, {step});
      Conv::slide(x, before, shape.input, corner, {step}, [&](Term at, float input) {
        sums[at.row][at.out][at.column] += filter.values[at.out][at.in][at.tap_y][at.tap_x] * input;
      });
    }

    // Every load comes before the first store, which the compiler may not move it past.
    const typename Conv::Outputs outputs(shape.output, corner, channel);
    unroll<Patch::ROWS>([&](int row) {
      float added[Patch::OUTS][Patch::COLUMNS] = {};
      if constexpr (Epilogue::HAS_ADD) outputs.read(residual, row, added);
      unroll<Patch::OUTS, Patch::COLUMNS>([&](int out, int column) {
        float& sum = sums[row][out][column];
        sum = apply_chain<Epilogue>(sum, after, channel + out, added[out][column]);
        if (Layer::MOMENTS && outputs.has(row, column)) stored[out].add(sum);
      });
    });
    unroll<Patch::ROWS>([&](int row) { outputs.write(y, row, sums[row]); });
  });

  if constexpr (Layer::MOMENTS) {
    Array<Moments, Patch::OUTS> moments;
    unroll<Patch::OUTS>([&](int out) { moments[out] = stored[out].moments(); });
    moments = reduce_block<DIRECT_THREADS, Patch::LANES>(moments);
    if (threadIdx.x >= Patch::LANES || !Conv::has_channels()) return;
    unroll<Patch::OUTS>([&](int out) { partials[1ll * (channel + out) * gridDim.y + blockIdx.y] = moments[out]; });
  }
}
