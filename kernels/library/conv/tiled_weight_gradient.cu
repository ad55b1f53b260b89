// The weight gradient as a matrix product, in FP32: (input channel, tap) down, output channels across, and positions
// as the depth. That depth is long and the result small, so `gridDim.y` blocks share it (split-K).
#include "common/dependent_launch.cuh"
#include "library/batchnorm/coefficients.cuh"
#include "library/conv/steps.cuh"
#include "library/gemm/tiled_fp32.cuh"

// An operand whose terms are positions. Neighbouring threads take neighbouring positions, as those are neighbours in
// memory. `read(pixel, line)` gives the value in one of the WIDTH rows or columns.
template <class Product, int WIDTH, class Read>
struct PositionOperand {
  static constexpr int LINES_AT_ONCE = TILE_ROWS / Product::DEPTH;

  Read read;
  ConvShape shape;
  int first_step;
  float registers[WIDTH / LINES_AT_ONCE];

  __device__ static int term() { return threadIdx.x % Product::DEPTH; }
  __device__ static int line(int nth) { return nth * LINES_AT_ONCE + threadIdx.x / Product::DEPTH; }

  __device__ void fetch(int step) {
    const int position = (first_step + step) * Product::DEPTH + term();
    const Pixel pixel = shape.pixel(position);
#pragma unroll
    for (int nth = 0; nth < WIDTH / LINES_AT_ONCE; ++nth) {
      registers[nth] = position < shape.positions ? read(pixel, line(nth)) : 0;
    }
  }

  __device__ void store_shared(Operand<Product::DEPTH, WIDTH>& tile) const {
#pragma unroll
    for (int nth = 0; nth < WIDTH / LINES_AT_ONCE; ++nth) tile.at(term(), line(nth)) = registers[nth];
  }
};

// `partials` holds one whole gradient for each share of the depth, which is `steps` steps long.
template <class Layer, class Product>
__global__ void __launch_bounds__(TILE_ROWS)
    conv_tiled_weight_gradient(const float* x, const float* dy, const Coefficients* before, float* partials,
                               ConvShape shape, int steps) {
  wait_for_prior_grid();
  using Columns = ColumnTile<Layer, Product::COLUMNS>;
  constexpr int TAPS = Layer::Y::TAPS * Layer::X::TAPS;
  constexpr int ROWS = Layer::IN_CHANNELS * TAPS;
  const Columns columns{int(blockIdx.x % Columns::COUNT)};
  const int first_row = blockIdx.x / Columns::COUNT * TILE_ROWS;

  const auto read_input = [&](Pixel pixel, int line) {
    const int row = first_row + line;
    const int channel = columns.group() * Layer::IN_CHANNELS + row / TAPS;
    const long long source =
        source_offset<Layer>(shape, pixel, row % TAPS / Layer::X::TAPS, row % Layer::X::TAPS, channel);
    if (row >= ROWS || source == OUTSIDE) return 0.0f;
    return apply_chain<typename Layer::Prologue>(x[source], before, channel);
  };
  const auto read_gradient = [&](Pixel pixel, int column) {
    return columns.has(column) ? dy[output_layout<Layer>(shape).offset(pixel, columns.channel(column))] : 0;
  };

  const int first_step = blockIdx.y * steps;
  PositionOperand<Product, TILE_ROWS, decltype(read_input)> inputs{read_input, shape, first_step};
  PositionOperand<Product, Product::COLUMNS, decltype(read_gradient)> gradients{read_gradient, shape, first_step};
  __shared__ TileMemory<Product> memory;
  Product product;
  multiply_tiles(product, inputs, gradients, steps, memory);

  const int row = first_row + threadIdx.x;
  float* share = partials + 1ll * blockIdx.y * Layer::GROUPS * Layer::OUT_CHANNELS * ROWS;
  const auto identity = [](int, float sum) { return sum; };
  run_epilogue(product, memory.strip, identity, [&](int column, float sum) {
    if (row < ROWS && columns.has(column)) share[1ll * columns.channel(column) * ROWS + row] = sum;
  });
}
