// The weight gradient through `mma.sync`: output channels down, (input channel, tap) across, and positions as the
// depth. That depth is long and the result small, so `gridDim.y` blocks share each tile's depth (split-K).
//
// Both operands are windows: one of x, over which the taps slide as in the forward pass, and one of dy. Nothing is
// packed beforehand. A fragment's 8 columns are 8 channels of one tap, so every address is a base plus a constant.
// ops/conv/mma_tiles.py explains the `Tile`.
#include "common/dependent_launch.cuh"
#include "library/conv/window_copies.cuh"
#include "library/gemm/warp_product.cuh"

template <class Layer, class Tile>
class MmaWeightGradient {
  using X = typename Layer::X;
  using Product = WarpProduct<Tile::DOWN, Tile::SPAN * Tile::TAPS, Tile::SPLIT>;
  static constexpr int POSITIONS = WARP;  // of a step, so that a lane can find the mask of each
  // A thread's terms of two slices are a run of neighbouring positions. Each lane of a quad takes two of a step's 8
  // runs, so far apart that the lanes spread over the banks.
  static constexpr int RUN = 4;
  static constexpr int RUNS_APART = Layer::CHANNELS_LAST ? 4 : 1;

  // To be staged, dy poses as the input of a layer with one tap.
  struct Outputs : Layer {
    using Y = Axis<1, 1, 1, 0>;
    using X = Y;
    static constexpr int IN_CHANNELS = Layer::OUT_CHANNELS;
  };

  using Gradients = Window<Outputs, Tile::ROWS, 1, POSITIONS, RUN>;
  using Inputs = Window<Layer, Tile::CHANNELS, Tile::TAPS, POSITIONS, RUN>;

 public:
  using Rows = ColumnTile<Layer, Tile::ROWS>;               // a tile's rows are columns of the forward pass
  using Columns = Step<Layer, Tile::CHANNELS, Tile::TAPS>;  // and its columns are one step of that depth

  struct Stage {
    Gradients gradients;
    Inputs inputs;
  };
  static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");

  __device__ MmaWeightGradient(const float* x, const float* dy, const Coefficients* before, ConvShape shape, Rows rows,
                               Columns columns)
      : before(before), shape(shape), rows(rows), columns(columns),
        dy_copies(dy, shape_of_outputs(shape), rows.group()), x_copies(x, shape, rows.group()) {}

  // The ring calls the next three functions.
  __device__ void multiply() {
    const int all_steps = ceil_div(shape.positions, POSITIONS);
    run_ring<Stage, Tile::STAGES>(*this, ceil_div(all_steps - blockIdx.y, gridDim.y));
  }

  __device__ void fill(Stage& stage, int step, bool wanted) {
    dy_copies.locate(first_position(step), {0});
    dy_copies.start(stage.gradients, {rows.index % Rows::PER_GROUP}, wanted);
    x_copies.locate(first_position(step), columns);
    x_copies.start(stage.inputs, columns, wanted);
  }

  __device__ void landed(Stage& stage, int step) {
    x_copies.locate(first_position(step), columns);
    x_copies.apply_prologue(stage.inputs, columns, before);
  }

  // The main loop. A slice is 8 positions.
  __device__ void use(const Stage& stage, int step) {
    const int own_run = RUNS_APART == 1 ? 2 * member() : member();
    const WindowReader<Layer, Gradients, 1> gradients(stage.gradients, first_row() + quad(), own_run);
    const WindowReader<Layer, Inputs, 1> inputs(stage.inputs, first_channel() + quad(), own_run);
    unsigned masks[Tile::TAPS];
#pragma unroll
    for (int tap = 0; tap < Tile::TAPS; ++tap) masks[tap] = mask_of(step, tap) >> (own_run * RUN);

    const auto ahead = [](int slice, int half) { return slice / 2 * RUNS_APART * RUN + slice % 2 * 2 + half; };
    const auto left = [&](int slice) {
      return Product::left([&](int row, int half) { return parts_of(gradients.read(8 * row, ahead(slice, half), 0)); });
    };
    const auto right = [&](int slice) {
      return Product::right([&](int across, int half) {
        const int tap = across % Tile::TAPS;
        const float value = inputs.read(across / Tile::TAPS * 8, ahead(slice, half), tap);
        return parts_of(value, masks[tap] & 1u << ahead(slice, half));
      });
    };
    product.template add<POSITIONS / 8>(left, right);
  }

  // A share is [output channel][input channel / SIDE_BY_SIDE][tap][input channel % SIDE_BY_SIDE], so that a quad's
  // store fills a sector. add_shares.cu puts it in PyTorch's order.
  __device__ void store_share(float* partials) {
    constexpr int TAPS = Layer::Y::TAPS * X::TAPS;
    constexpr long long FILTERS = Layer::IN_CHANNELS * TAPS;  // the floats of one output channel
    constexpr int WIDTH = Tile::SIDE_BY_SIDE == 1 ? 1 : 2;
    const int first_tap = columns.tap_y() * X::TAPS + columns.first_tap_x();
    const int own_channel = first_channel() + 2 * member();
    const unsigned in = columns.first_channel() + own_channel;
    float* own = partials + blockIdx.y * FILTERS * Layer::GROUPS * Layer::OUT_CHANNELS;
    own += (in / Tile::SIDE_BY_SIDE * TAPS + first_tap) * Tile::SIDE_BY_SIDE + in % Tile::SIDE_BY_SIDE;
#pragma unroll
    for (int own_row = 0; own_row < Product::OWN_ROWS; ++own_row) {
      const int row = first_row() + quad() + 8 * own_row;
#pragma unroll
      for (int column = 0; column < Product::OWN_COLUMNS; column += WIDTH) {
        const int channel = column / 2 / Tile::TAPS * 8 + column % 2;
        const int tap = column / 2 % Tile::TAPS;
        if (!rows.has(row) || !columns.has(own_channel + channel) || !columns.has_tap(tap)) continue;
        Vector<WIDTH> sums;
#pragma unroll
        for (int index = 0; index < WIDTH; ++index) sums[index] = product.at(own_row, column + index);
        store(own + rows.channel(row) * FILTERS + channel * TAPS + tap * Tile::SIDE_BY_SIDE, sums);
      }
    }
  }

 private:
  __device__ static ConvShape shape_of_outputs(ConvShape shape) {
    shape.height = shape.out_height.value;
    shape.width = shape.out_width;
    return shape;
  }

  __device__ static int member() { return threadIdx.x % 4; }
  __device__ static int quad() { return threadIdx.x % WARP / 4; }

  // Where this warp's part of the tile starts.
  __device__ static int first_row() { return threadIdx.x / WARP / Tile::WARPS_ACROSS * Tile::DOWN * 16; }
  __device__ static int first_channel() { return threadIdx.x / WARP % Tile::WARPS_ACROSS * Tile::SPAN * 8; }

  // The shares are interleaved, so that all blocks move through memory together and find each other's data in L2.
  __device__ static int first_position(int step) { return (step * gridDim.y + blockIdx.y) * POSITIONS; }

  // A bit for each position of a step: whether it is an output, and `tap` reads the input there. One that is no output
  // has a gradient of 0, but 0 times a stray NaN would still be NaN.
  __device__ unsigned mask_of(int step, int tap) const {
    const int position = first_position(step) + threadIdx.x % WARP;
    const bool in_bounds = X::in_bounds(position % shape.row_pitch, columns.first_tap_x() + tap, shape.width);
    return __ballot_sync(ALL_LANES, in_bounds & shape.is_output(position));
  }

  const Coefficients* before;
  ConvShape shape;
  Rows rows;
  Columns columns;
  WindowCopies<Outputs, Gradients, Tile::THREADS, Tile::DY_COPY_WIDTH> dy_copies;
  WindowCopies<Layer, Inputs, Tile::THREADS, Tile::COPY_WIDTH> x_copies;
  Product product;
};

// `partials` holds one whole gradient for each share of the depth.
template <class Layer, class Tile>
__global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    conv_mma_weight_gradient(const float* x, const float* dy, const Coefficients* before, float* partials,
                             ConvShape shape) {
  wait_for_prior_grid();
  using Gradient = MmaWeightGradient<Layer, Tile>;
  constexpr int ROW_TILES = Gradient::Rows::COUNT;
  Gradient gradient(x, dy, before, shape, {int(blockIdx.x % ROW_TILES)}, {int(blockIdx.x / ROW_TILES)});
  gradient.multiply();
  gradient.store_share(partials);
}
