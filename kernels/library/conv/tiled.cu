// Convolution as an implicit matrix product, in FP32: the left operand is never built, only gathered from the input one
// tile at a time.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/coefficients.cuh"
#include "library/conv/phases.cuh"
#include "library/conv/steps.cuh"
#include "library/gemm/strip_moments.cuh"
#include "library/gemm/tiled_fp32.cuh"

// Lays the weights out as a `RightTile` for each column tile and step, with zeros past the last channel.
template <class Layer, class Product>
__global__ void pack_tiled(const float* weight, float* packed, WeightLayout weights) {
  wait_for_prior_grid();
  using Steps = Step<Layer, Product::DEPTH, 1>;
  constexpr int STEP_FLOATS = PackedOperand<Product>::STEP_FLOATS;
  const ColumnTile<Layer, Product::COLUMNS> columns{int(blockIdx.x / Steps::COUNT)};
  const Steps step{int(blockIdx.x % Steps::COUNT)};

  for (int index = threadIdx.x; index < STEP_FLOATS; index += blockDim.x) {
    const int term = index / Product::COLUMNS;
    const int column = index % Product::COLUMNS;
    float value = 0;
    if (columns.has(column) && step.has(term)) {
      value = weight_of<Layer>(weight, weights, columns.group(), columns.in_group(column), step.first_channel() + term,
                               step.tap_y(), step.first_tap_x());
    }
    packed[1ll * blockIdx.x * STEP_FLOATS + index] = value;
  }
}

// The left operand. A thread keeps to one output pixel and a step to one tap, so one boundary test serves the step.
template <class Layer, class Product>
struct GatheredInput {
  using Steps = Step<Layer, Product::DEPTH, 1>;

  const float* x;
  const Coefficients* before;
  ConvShape shape;
  int position;
  int group;

  Steps step;
  bool inside;
  float registers[Product::DEPTH];

  __device__ void fetch(int index) {
    step = {index};
    const int channel = group * Layer::IN_CHANNELS + step.first_channel();
    const long long source =
        source_offset<Layer>(shape, shape.pixel(position), step.tap_y(), step.first_tap_x(), channel);
    const long long channel_stride = input_layout<Layer>(shape).channel_stride();
    inside = position < shape.positions && source != OUTSIDE;
    const float* input = x + source;
#pragma unroll
    for (int term = 0; term < Product::DEPTH; ++term, input += channel_stride) {
      registers[term] = inside && step.has(term) ? *input : 0;
    }
  }

  __device__ void store_shared(LeftTile<Product>& tile) const {
#pragma unroll
    for (int term = 0; term < Product::DEPTH; ++term) {
      float value = registers[term];
      const int channel = group * Layer::IN_CHANNELS + step.first_channel() + term;
      // Padding comes after the prologue: it must stay 0, not become relu(shift).
      if (inside && step.has(term)) value = apply_chain<typename Layer::Prologue>(value, before, channel);
      tile.at(term, threadIdx.x) = value;
    }
  }
};

// A block keeps to its columns. With MOMENTS it takes many tiles, so that `partials[channel][part]` has few parts, and
// the kernel counts the batch, as batchnorm/partial_moments.cu does.
template <class Layer, class Product>
__global__ void __launch_bounds__(TILE_ROWS, 2)
    conv_tiled(const float* x, const float* packed, const Coefficients* before, const float* bias,
               const Coefficients* after, const float* residual, float* y, Moments* partials, long long* batches,
               ConvShape shape) {
  wait_for_prior_grid();
  using Columns = ColumnTile<Layer, Product::COLUMNS>;
  constexpr int STEPS = Step<Layer, Product::DEPTH, 1>::COUNT;
  const Columns columns{int(blockIdx.x % Columns::COUNT)};
  const int part = blockIdx.x / Columns::COUNT;
  const int parts = gridDim.x / Columns::COUNT;
  __shared__ TileMemory<Product> memory;
  StripMoments<Product::COLUMNS> moments;

  for (int first_position = part * TILE_ROWS; first_position < shape.positions; first_position += parts * TILE_ROWS) {
    const int position = first_position + threadIdx.x;
    GatheredInput<Layer, Product> input{x, before, shape, position, columns.group()};
    PackedOperand<Product> weights{packed + 1ll * columns.index * STEPS * PackedOperand<Product>::STEP_FLOATS};
    Product product;
    multiply_tiles(product, input, weights, STEPS, memory);

    const auto output = output_layout<Layer>(shape);
    const long long first = output.offset(shape.pixel(position), columns.channel(0));
    const bool is_output = position < shape.positions;
    const float* own_residual = residual + (is_output ? first : 0);  // a load that is not used is cheaper than a branch
    const auto finish = [&](int column, float sum) {
      if (!columns.has(column)) return sum;
      if constexpr (Layer::BIAS) sum += bias[columns.channel(column)];
      const float skipped = Layer::Epilogue::HAS_ADD ? own_residual[column * output.channel_stride()] : 0;
      return apply_chain<typename Layer::Epilogue>(sum, after, columns.channel(column), skipped);
    };
    run_epilogue(product, memory.strip, finish, [&](int column, float sum) {
      if constexpr (Layer::MOMENTS) moments.add(memory.strip, column, sum, shape.positions - first_position);
      if (!is_output || !columns.has(column)) return;
      if constexpr (HAS_PHASES<Layer>) {
        store_phases<Layer>(y, shape, shape.pixel(position), columns.group(), columns.in_group(column), Vector<1>{sum});
      } else {
        y[first + column * output.channel_stride()] = sum;
      }
    });
    if constexpr (!Layer::MOMENTS) return;
    __syncthreads();  // the next tile's operands take the strip's place
  }

  if constexpr (Layer::MOMENTS) {
    moments.emit_totals([&](int column, Moments total) {
      if (columns.has(column)) partials[1ll * columns.channel(column) * parts + part] = total;
    });
    if (batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;
  }
}
