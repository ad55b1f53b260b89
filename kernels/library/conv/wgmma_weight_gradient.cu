// The weight gradient on Hopper, through the forward pass's pipeline, window and product. The rows are now (tap, input
// channel), the depth is positions, and the packed right operand is the output's gradient. The depth is long and the
// result small, so `gridDim.y` blocks share each tile's depth (split-K).
//
// The `Tile` is wgmma_example.cu's, but CHANNELS by TAPS now make the rows, and POSITIONS is the depth of a stage.
#include "common/dependent_launch.cuh"
#include "common/reduce.cuh"
#include "library/batchnorm/coefficients.cuh"
#include "library/conv/staging.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/warpgroup_product.cuh"

constexpr int PACK_THREADS = 256;

// Four neighbouring positions of one channel, with zeros for those that are not outputs.
template <class Layer>
__device__ inline Vector<4> load_outputs(const float* dy, ConvShape shape, int first, int channel) {
  const auto layout = output_layout<Layer>(shape);
  const Pixel pixel = shape.pixel(first);
  const float* source = dy + layout.offset(pixel, channel);
  const bool together = !Layer::CHANNELS_LAST && first < shape.positions && pixel.x + 4 <= shape.out_width;
  if (together && is_aligned(source, 4)) return load<4>(source);

  Vector<4> values;
#pragma unroll
  for (int index = 0; index < 4; ++index) {
    values[index] = shape.is_output(first + index) ? dy[layout.offset(shape.pixel(first + index), channel)] : 0;
  }
  return values;
}

// Lays dy out as the right operand, [column tile][slice], and sums it for the bias's gradient while it passes.
// A block takes 8 columns and `part_size` of the `depth` positions. Term t of a slice is its position t.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PACK_THREADS)
    pack_output_gradient(const float* dy, float* packed, float* bias_partials, ConvShape shape, int depth,
                         int part_size) {
  wait_for_prior_grid();
  constexpr int BLOCKS_PER_TILE = Tile::COLUMNS / 8;
  const ColumnTile<Layer, Tile::COLUMNS> columns{int(blockIdx.x / BLOCKS_PER_TILE)};
  const int column = blockIdx.x % BLOCKS_PER_TILE * 8 + threadIdx.x % 8;
  const int end = min(depth, (blockIdx.y + 1) * part_size);

  float sum = 0;
#pragma unroll 4
  for (int position = blockIdx.y * part_size + threadIdx.x / 8 * 4; position < end; position += PACK_THREADS / 8 * 4) {
    Vector<4> values = {};
    if (columns.has(column)) values = load_outputs<Layer>(dy, shape, position, columns.channel(column));
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      sum += values[index];
      values[index] = round_to_tf32(values[index]);
    }
    float* slice = packed + (1ll * columns.index * depth + position / SLICE * SLICE) * Tile::COLUMNS;
    store(slice + operand_index(position / 4 % 2 * 4, column), values);
  }

  sum = reduce_block<PACK_THREADS, 8>(sum);
  if (threadIdx.x < 8 && columns.has(column))
    bias_partials[1ll * columns.channel(column) * gridDim.y + blockIdx.y] = sum;
}

template <class Layer, class Tile>
class WgmmaWeightGradient {
 public:
  using X = typename Layer::X;
  using Columns = ColumnTile<Layer, Tile::COLUMNS>;
  using Rows = Step<Layer, Tile::CHANNELS, Tile::TAPS>;  // a tile's rows are one step of the forward pass's depth

  struct alignas(128) Stage {
    float gradients[Tile::POSITIONS * Tile::COLUMNS];
    Window<Layer, Tile::CHANNELS, Tile::TAPS, Tile::POSITIONS, 1> inputs;
  };

  __device__ WgmmaWeightGradient(ConvShape shape, Rows rows, int group, const Coefficients* table)
      : shape(shape), rows(rows) {
    const int first_channel = group * Layer::IN_CHANNELS + rows.first_channel();
#pragma unroll
    for (int own = 0; own < Product::OWN_ROWS; ++own) {
      if constexpr (Layer::Prologue::HAS_NORM)
        norm[own] = table[first_channel + (rows.has(channel(own)) ? channel(own) : 0)];
    }
  }

  __device__ void add_stage(const Stage& stage, int first_position) {
    const bool inside = !MASKS_ROWS<Layer> && stage.inputs.is_mid_row(shape, first_position);
    inside ? add_slices<false>(stage, first_position) : add_slices<true>(stage, first_position);
  }

  __device__ void store(float* share, Columns columns) {
    constexpr int TAPS = Layer::Y::TAPS * X::TAPS;
#pragma unroll
    for (int own = 0; own < Product::OWN_ROWS; ++own) {
      if (row(own) >= Tile::CHANNELS * Tile::TAPS || !rows.has(channel(own))) continue;
      const int tap_index = rows.tap_y() * X::TAPS + rows.first_tap_x() + tap(own);
      float* target = share + (rows.first_channel() + channel(own)) * TAPS + tap_index;
#pragma unroll
      for (int index = 0; index < Product::OWN_COLUMNS; ++index) {
        const int column = own_pair() + column_offset(index);
        if (!columns.has(column)) continue;
        target[1ll * columns.channel(column) * Layer::IN_CHANNELS * TAPS] = product.at(own, index);
      }
    }
  }

 private:
  using Product = WarpgroupProduct<Tile::SLABS, Tile::COLUMNS>;
  static_assert(Tile::CHANNELS * Tile::TAPS <= CONSUMERS * Tile::SLABS * SLAB_ROWS, "each (tap, channel) needs a row");

  // Neighbouring quads of lanes take neighbouring channels. Rows past the last tap repeat it, and are never stored.
  __device__ static int row(int own) { return own * CONSUMERS * WARPGROUP / 4 + threadIdx.x / 4; }
  __device__ static int channel(int own) { return row(own) % Tile::CHANNELS; }
  __device__ static int tap(int own) { return min(row(own) / Tile::CHANNELS, Tile::TAPS - 1); }

  template <bool MASKED>
  __device__ void add_slices(const Stage& stage, int first_position) {
    constexpr int SLICES = Tile::IN_FLIGHT / Tile::SLABS;
    const int beyond_input = shape.width + X::PADDING;
    static_assert(Tile::POSITIONS % (SLICES * SLICE) == 0, "a stage is a whole number of iterations");
#pragma unroll 1
    for (int first = 0; first < Tile::POSITIONS; first += SLICES * SLICE) {
      const int own_first = first + threadIdx.x % 4;
      const auto input = [&](int slice, int own, int half) {
        const int ahead = slice * SLICE + 4 * half;
        const float raw = stage.inputs.at(channel(own), tap(own), own_first, ahead);
        const float value = Layer::Prologue::apply_to_tf32(raw, norm[own]);
        if constexpr (!MASKED) return value;
        // A position that is no output has a gradient of 0, but 0 times a stray NaN would still be NaN.
        const int position = first_position + own_first + ahead;
        const bool in_rows = !MASKS_ROWS<Layer> || Layer::Y::in_bounds(shape.pixel(position).y, rows.tap_y(), shape.height);
        const int x = shape.is_output(position) && in_rows ? position % shape.row_pitch : beyond_input;
        return X::in_bounds(x, rows.first_tap_x() + tap(own), shape.width) ? value : 0;
      };
      product.template add<SLICES, Tile::IN_FLIGHT>(input, stage.gradients + first * Tile::COLUMNS);
    }
  }

  ConvShape shape;
  Rows rows;
  Coefficients norm[Product::OWN_ROWS];
  Product product;
};

// `partials` holds one whole gradient for each share of the depth.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    conv_wgmma_weight_gradient(const float* x, const float* packed, const Coefficients* norm, float* partials,
                               ConvShape shape, int depth) {
  wait_for_prior_grid();
  using Gradient = WgmmaWeightGradient<Layer, Tile>;
  using Stage = typename Gradient::Stage;
  static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");
  const typename Gradient::Columns columns{int(blockIdx.x % Gradient::Columns::COUNT)};
  const typename Gradient::Rows rows{int(blockIdx.x / Gradient::Columns::COUNT)};

  // The shares are interleaved, so that all blocks move through memory together and find each other's data in L2.
  const int first = blockIdx.y * Tile::POSITIONS;
  const int stride = gridDim.y * Tile::POSITIONS;

  const auto producer = [&](auto& pipeline, int thread) {
    for (int position = first; position < depth; position += stride) {
      pipeline.produce([&](Stage& stage, Barrier& landed) {
        const float* gradients = packed + (1ll * columns.index * depth + position) * Tile::COLUMNS;
        if (thread == 0) copy_bulk(stage.gradients, gradients, landed);
        Staging<Layer, decltype(stage.inputs)> staging(x, shape, position, columns.group());
        staging.start_copies(stage.inputs, rows, landed, thread);
      });
    }
  };

  const auto consumer = [&](auto& pipeline, int) {
    Gradient gradient(shape, rows, columns.group(), norm);
    for (int position = first; position < depth; position += stride) {
      pipeline.consume([&](const Stage& stage) { gradient.add_stage(stage, position); });
    }
    constexpr long long WEIGHTS = 1ll * Layer::OUT_CHANNELS * Layer::IN_CHANNELS * Layer::Y::TAPS * Layer::X::TAPS;
    gradient.store(partials + blockIdx.y * Layer::GROUPS * WEIGHTS, columns);
  };

  run_pipeline<Stage, Tile::STAGES>(producer, consumer);
}
