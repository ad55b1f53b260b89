// The weight gradient on Hopper, through the forward pass's pipeline, windows and product. The rows are now (tap, input
// channel), the depth is positions, and the right operand is dy. The depth is long and the result small, so
// `gridDim.y` blocks share each tile's depth (split-K), and add_shares.cu adds their results.
//
// A `Tile` has TAPS_Y by TAPS_X taps of CHANNELS channels as its rows, and a stage holds POSITIONS of the depth.
// ops/conv/gradient_tiles.py explains its other members.
#include "common/dependent_launch.cuh"
#include "library/conv/gradient_operands.cuh"

// The rows of one tile: a step of the forward pass's depth from each of TAPS_Y rows of the filter.
template <class Layer, class Tile>
struct RowTile {
  using Steps = Step<Layer, Tile::CHANNELS, Tile::TAPS_X>;
  static_assert(Layer::Y::TAPS % Tile::TAPS_Y == 0, "tiles must divide a column of the filter evenly");
  static constexpr int COUNT = Steps::COUNT / Tile::TAPS_Y;
  static constexpr int NEXT_TAP_Y = Steps::PER_ROW * (Layer::CHANNELS_LAST ? Steps::PER_TAP : 1);  // in steps

  unsigned index;

  // That of the top row.
  __device__ Steps step() const { return {int(index / NEXT_TAP_Y * Tile::TAPS_Y * NEXT_TAP_Y + index % NEXT_TAP_Y)}; }
};

template <class Layer, class Tile>
class WgmmaWeightGradient {
 public:
  using Columns = ColumnTile<Layer, Tile::COLUMNS>;
  using Rows = RowTile<Layer, Tile>;
  using Gradients = OutputGradients<Layer, Tile>;
  using Inputs = Window<Layer, Tile::CHANNELS, Tile::TAPS_X, Tile::POSITIONS, 1>;

  // For each tap, a bit for each position of a line: whether it reads the input.
  struct Masks {
    unsigned x[Tile::TAPS_X], y[Tile::TAPS_Y];
  };

  struct alignas(SWIZZLE_BYTES) Stage {
    typename Gradients::Values gradients;
    Inputs inputs[Tile::TAPS_Y];
    Masks masks[Tile::POSITIONS / LINE];
  };

  // A warp of the producer finds a line's masks, with a position in each lane. At one that is no output dy is 0, but
  // 0 times a stray NaN would still be NaN.
  __device__ static void find_masks(Stage& stage, ConvShape shape, Rows rows, int first_position, int thread) {
    const int position = first_position + thread;
    Masks& masks = stage.masks[thread % Tile::POSITIONS / LINE];
    const Pixel pixel = shape.pixel(position);
    const int x = shape.is_output(position) ? pixel.x : shape.width + Layer::X::PADDING;
    const auto vote = [&](unsigned& mask, bool inside) {
      const unsigned bits = __ballot_sync(ALL_LANES, inside);
      if (thread % WARP == 0 && thread < Tile::POSITIONS) mask = bits;
    };
#pragma unroll 16
    for (int tap = 0; tap < Tile::TAPS_X; ++tap) {
      vote(masks.x[tap], Layer::X::in_bounds(x, rows.step().first_tap_x() + tap, shape.width));
    }
#pragma unroll 16
    for (int tap = 0; tap < (MASKS_ROWS<Layer> ? Tile::TAPS_Y : 0); ++tap) {
      vote(masks.y[tap], Layer::Y::in_bounds(pixel.y, rows.step().tap_y() + tap, shape.height));
    }
  }

  __device__ static bool needs_masks(ConvShape shape, int first_position) {
    if (!Layer::PADDED && Layer::X::TAPS == 1 && Layer::X::STRIDE == 1) return false;  // every position is an output
    return MASKS_ROWS<Layer> || !Inputs::is_mid_row(shape, first_position);
  }

  __device__ WgmmaWeightGradient(Rows rows, Columns columns, const Coefficients* table) {
    const auto step = rows.step();
    const int first_channel = columns.group() * Layer::IN_CHANNELS + step.first_channel();
#pragma unroll
    for (int own = 0; own < (Layer::Prologue::HAS_NORM ? Product::OWN_ROWS : 0); ++own) {
      norm[own] = table[first_channel + (step.has(own_row(own).channel) ? own_row(own).channel : 0)];
    }
  }

  // The main loop.
  template <bool MASKED>
  __device__ void add_stage(const Stage& stage) {
#pragma unroll 1
    for (int line = 0; line < Tile::POSITIONS / LINE; ++line) {
      const Masks& masks = stage.masks[line];
      unsigned inside[Product::OWN_ROWS];
#pragma unroll
      for (int own = 0; own < (MASKED ? Product::OWN_ROWS : 0); ++own) {
        const Row row = own_row(own);
        inside[own] = (masks.x[row.tap_x] & (MASKS_ROWS<Layer> ? masks.y[row.tap_y] : ~0u)) >> threadIdx.x % 4;
      }
      const auto fetch = [&](int own, int ahead) {
        const Row row = own_row(own);
        return stage.inputs[row.tap_y].at(row.channel, row.tap_x, line * LINE + threadIdx.x % 4, ahead);
      };
      const auto prepare = [&](int own, int ahead, float raw) {
        using Prologue = typename Layer::Prologue;
        const float value = Tile::SPLIT ? Prologue::apply(raw, norm[own]) : Prologue::apply_to_tf32(raw, norm[own]);
        return !MASKED || inside[own] & 1u << ahead ? value : 0;
      };
      const float* gradients = &stage.gradients[line * LINE * Gradients::TERM_FLOATS];
      if constexpr (Tile::SPLIT) {
        product.template add_split_line<Tile::IN_FLIGHT>(fetch, prepare, gradients);
      } else {
        product.template add_line<Tile::IN_FLIGHT>(fetch, prepare, gradients);
      }
    }
  }

  // A warp mostly holds one tap of 8 neighbouring channels. In a weight they are a whole filter apart, and each store
  // would touch 32 sectors. So a share keeps ABREAST channels side by side, and add_shares.cu puts them in order.
  __device__ void store(float* partials, int share, Rows rows, Columns columns) {
    constexpr int TAPS = Layer::Y::TAPS * Layer::X::TAPS;
    constexpr long long FILTER = Layer::IN_CHANNELS * TAPS, FILTERS = Layer::GROUPS * Layer::OUT_CHANNELS;
    const auto step = rows.step();
    int quad = threadIdx.x / 4;
    keep(quad);  // so that the rows are found anew, not held all through the main loop
    float* filters = partials + (share * FILTERS + columns.channel(own_pair())) * FILTER;
#pragma unroll
    for (int own = 0; own < Product::OWN_ROWS; ++own) {
      const Row row = own_row(own, quad);
      if (own * ALL_QUADS + quad >= ROWS || !step.has(row.channel)) continue;
      const int channel = step.first_channel() + row.channel;
      const int tap = (step.tap_y() + row.tap_y) * Layer::X::TAPS + step.first_tap_x() + row.tap_x;
      float* target = filters + (channel / Tile::ABREAST * TAPS + tap) * Tile::ABREAST + channel % Tile::ABREAST;
#pragma unroll
      for (int index = 0; index < Product::OWN_COLUMNS; ++index) {
        const int ahead = column_offset(index);
        if (columns.has(own_pair() + ahead)) target[ahead * FILTER] = product.at(own, index);
      }
    }
  }

 private:
  using Product = StreamedProduct<Tile::SLABS, Tile::COLUMNS>;
  static constexpr int TAPS = Tile::TAPS_Y * Tile::TAPS_X, ROWS = TAPS * Tile::CHANNELS;
  static constexpr int ALL_QUADS = CONSUMERS * WARPGROUP / 4;
  static_assert(ROWS <= ALL_QUADS * Product::OWN_ROWS, "each (tap, channel) needs a row");

  struct Row {
    int channel, tap_y, tap_x;
  };

  // Neighbouring quads take neighbouring channels, or else taps, which keeps their inputs in different banks.
  // Rows past the last repeat an earlier one, and are never stored.
  __device__ static Row own_row(int own, int quad = threadIdx.x / 4) {
    const auto row_of = [](int channel, int tap) { return Row{channel, tap / Tile::TAPS_X, tap % Tile::TAPS_X}; };
    if constexpr (Tile::CHANNELS % ALL_QUADS == 0) {  // then the taps are constants, which take no registers
      const int first = own * ALL_QUADS % ROWS;
      return row_of(first % Tile::CHANNELS + quad, first / Tile::CHANNELS);
    }
    const int row = (own * ALL_QUADS + quad) % ROWS;
    return Tile::BY_TAPS ? row_of(row / TAPS, row % TAPS) : row_of(row % Tile::CHANNELS, row / Tile::CHANNELS);
  }

  Coefficients norm[Product::OWN_ROWS];
  Product product;
};

// `partials` holds one whole gradient for each share of the depth, and `bias_partials` a row for each output channel.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    conv_wgmma_weight_gradient(const float* x, const float* dy, const Coefficients* norm, float* partials,
                               float* bias_partials, ConvShape shape, int depth) {
  wait_for_prior_grid();
  using Gradient = WgmmaWeightGradient<Layer, Tile>;
  using Stage = typename Gradient::Stage;
  static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");
  const typename Gradient::Columns columns{int(blockIdx.x % Gradient::Columns::COUNT)};
  const typename Gradient::Rows rows{blockIdx.x / Gradient::Columns::COUNT % Gradient::Rows::COUNT};

  // The shares are interleaved, so that all blocks move through memory together and find each other's data in L2.
  const int first = blockIdx.y * Tile::POSITIONS;
  const int stride = gridDim.y * Tile::POSITIONS;

  const auto producer = [&](auto& pipeline, int thread) {
    typename Gradient::Gradients gradients(columns);
    const auto start_copies = [&](Stage& stage, Barrier& landed, int position) {
      if constexpr (Tile::PACKED) {
        const float* packed = dy + (1ll * columns.index * depth + position) * gradients.TERM_FLOATS;
        if (thread == 0) copy_bulk(stage.gradients, packed, landed);
      } else {
        gradients.start_copies(stage.gradients, dy, shape, position);
      }
      copy_windows<Layer, Tile>(stage.inputs, x, shape, position, columns.group(), rows.step(), thread);
    };
    const auto finish = [&](Stage& stage, int position) {
      if constexpr (!Tile::PACKED) gradients.finish(stage.gradients);
      if (Gradient::needs_masks(shape, position)) Gradient::find_masks(stage, shape, rows, position, thread);
    };

    // So as not to wait for a stage's copies, the producer starts those of the next before it finishes that one.
    auto behind = pipeline;
#pragma unroll 1
    for (int position = first - stride; position < depth; position += stride) {
      const int next = position + stride;
      if (next < depth) pipeline.produce([&](Stage& stage, Barrier& landed) { start_copies(stage, landed, next); });
      if (position >= 0) behind.edit([&](Stage& stage) { finish(stage, position); });
    }
    if (Layer::BIAS && !Tile::PACKED && rows.index == 0) gradients.store_sums(bias_partials, blockIdx.y, gridDim.y);
  };

  const auto consumer = [&](auto& pipeline, int) {
    Gradient gradient(rows, columns, norm);
    for (int position = first; position < depth; position += stride) {
      const bool masked = Gradient::needs_masks(shape, position);
      pipeline.consume([&](const Stage& stage) {
        masked ? gradient.template add_stage<true>(stage) : gradient.template add_stage<false>(stage);
      });
    }
    gradient.store(partials, blockIdx.y, rows, columns);
  };

  run_pipeline<Stage, Tile::STAGES, true, Tile::REGISTERS - CONSUMER_REGISTERS>(producer, consumer);
}
