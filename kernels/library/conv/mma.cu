// Convolution on the tensor cores of any card from sm_80 on: lesson 18's implicit matrix product, for any layer.
//
// It has the Hopper kernel's window, packed weights and epilogue, since `mma.sync` gives a thread the same elements as
// `wgmma`. But each warp multiplies by itself, and all of them copy. ops/conv/mma_tiles.py explains the `Tile`.
#include "common/dependent_launch.cuh"
#include "library/conv/wgmma_epilogue.cuh"
#include "library/conv/window_copies.cuh"
#include "library/gemm/column_moments.cuh"
#include "library/gemm/warp_product.cuh"

// One tile: POSITIONS by COLUMNS output channels. The warps share out the positions.
template <class Layer, class Tile>
class MmaConv {
  static constexpr int RUN = 4;  // neighbouring positions of a thread. It has RUNS such runs, a warp's width apart
  using Product = WarpProduct<Tile::RUNS * RUN / 2, Tile::COLUMNS / 8, Tile::SPLIT>;
  using Weights = PackedWeights<Layer, Tile>;
  using Steps = typename Weights::Steps;
  using Inputs = Window<Layer, Tile::CHANNELS, Tile::TAPS, Tile::POSITIONS, RUN>;
  static constexpr bool MOVES_ALONG_X = Steps::PER_ROW > 1;  // or else every step has the same slots and masks

 public:
  using Columns = typename Weights::Columns;

  struct Stage {
    float weights[Weights::STEP_FLOATS];
    Inputs inputs;
  };
  static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");

  __device__ MmaConv(const float* x, const float* packed, const Coefficients* before, ConvShape shape,
                     int first_position, Columns columns)
      : before(before), shape(shape), first_position(first_position), columns(columns),
        weights(packed + Weights::step_offset(columns, {0}) + 4 * threadIdx.x), copies(x, shape, columns.group()) {
    keep(weights);
    if constexpr (MOVES_ALONG_X) return;
    copies.locate(first_position, {0});
    copies.remember();
    find_masks({0});
  }

  // The ring calls the next three functions.
  __device__ void multiply() { run_ring<Stage, Tile::STAGES>(*this, Steps::COUNT); }

  __device__ void fill(Stage& stage, int step, bool wanted) {
    if constexpr (MOVES_ALONG_X) copies.locate(first_position, {step});
    copies.start(stage.inputs, {step}, wanted);
#pragma unroll
    for (int first = 0; first < Weights::STEP_FLOATS; first += 4 * Tile::THREADS) {
      const int index = first + 4 * threadIdx.x;
      const bool is_own = first + 4 * Tile::THREADS <= Weights::STEP_FLOATS || index < Weights::STEP_FLOATS;
      copy_async_if<4>(wanted && is_own, stage.weights + index, weights + first, true);
    }
    weights += Weights::STEP_FLOATS;
  }

  __device__ void landed(Stage& stage, int step) {
    if constexpr (MOVES_ALONG_X) copies.locate(first_position, {step});
    copies.apply_prologue(stage.inputs, {step}, before);
  }

  // The main loop. A slice is 8 channels of one tap.
  __device__ void use(const Stage& stage, int step) {
    if constexpr (MOVES_ALONG_X) find_masks({step});
    const WindowReader<Layer, Inputs, 2> inputs(stage.inputs, own_pair(), first_run());
    const auto left = [&](int slice) {
      const int tap = slice % Tile::TAPS;
      return Product::left([&](int row, int half) {
        const float value = inputs.read(slice / Tile::TAPS * SLICE + half, ahead(row), tap);
        return MASKED ? parts_of(value, masks[tap / TAPS_PER_MASK] & bit(row, tap)) : parts_of(value);
      });
    };
    const auto right = [&](int slice) {
      const float* low = stage.weights + slice * SLICE * Tile::COLUMNS;
      return Product::packed_right(low + Weights::STEP_FLOATS - Weights::PART_FLOATS, low);
    };
    product.template add<Weights::SLICES>(left, right);
  }

  // The epilogue takes one run at a time. Moving the next into the first's registers halves the code to compile.
  // `look(run, first_position)` sees the results.
  template <class Look>
  __device__ void write(EpilogueTensors tensors, Look look) {
    FirstRun run{product};
#pragma unroll 1
    for (int nth = 0; nth < Tile::RUNS; ++nth) {
      const int own = position(0) + nth * WARP;
      Epilogue<Layer, FirstRun>(run, shape, own, columns).write(tensors, [&] { look(run, own); });
      product.for_each([&](int row, int column) {
        if (row + RUN < Product::OWN_ROWS) product.at(row, column) = product.at(row + RUN, column);
      });
    }
  }

 private:
  struct FirstRun {
    static constexpr int OWN_ROWS = RUN, OWN_COLUMNS = Product::OWN_COLUMNS, COLUMNS = Tile::COLUMNS;
    Product& product;

    __device__ float& at(int row, int column) { return product.at(row, column); }
  };

  // Which positions a thread's rows stand for.
  __device__ static int first_run() { return threadIdx.x / WARP * Tile::RUNS * QUADS + own_quad(); }
  __device__ static int ahead(int row) { return row / RUN * WARP + row % RUN; }
  __device__ int position(int row) const { return first_position + first_run() * RUN + ahead(row); }

  // A bit for each row and tap says whether it counts. One that slides into the padding finds another row's inputs. One
  // past the filter's end has a weight of 0, but 0 times a stray NaN would still be NaN.
  static constexpr bool MASKED = (Layer::PADDED && Inputs::SLIDES) || Steps::RAGGED;
  static constexpr int TAPS_PER_MASK = 32 / Product::OWN_ROWS;

  __device__ static unsigned bit(int row, int tap) { return 1u << (tap % TAPS_PER_MASK * Product::OWN_ROWS + row); }

  __device__ void find_masks(Steps step) {
    if constexpr (!MASKED) return;
#pragma unroll
    for (int tap = 0; tap < Tile::TAPS; ++tap) {
      unsigned& mask = masks[tap / TAPS_PER_MASK];
      if (tap % TAPS_PER_MASK == 0) mask = 0;
#pragma unroll
      for (int row = 0; row < Product::OWN_ROWS; ++row) {
        const int x = position(row) % shape.row_pitch;
        mask |= Layer::X::in_bounds(x, step.first_tap_x() + tap, shape.width) ? bit(row, tap) : 0;
      }
      if (!step.has_tap(tap)) mask &= bit(0, tap) - 1;
      keep(mask);
    }
  }

  const Coefficients* before;
  ConvShape shape;
  int first_position;
  Columns columns;
  const float* weights;  // this thread's first, in the next step to fill
  WindowCopies<Layer, Inputs, Tile::THREADS, Tile::COPY_WIDTH> copies;
  unsigned masks[ceil_div(Tile::TAPS, TAPS_PER_MASK)];
  Product product;
};

// A block keeps to its columns. With MOMENTS it takes many tiles, so that `partials[channel][part]` has few parts, and
// the kernel counts the batch, as batchnorm/partial_moments.cu does.
template <class Layer, class Tile>
__global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    conv_mma(const float* x, const float* packed, const Coefficients* before, const float* bias,
             const Coefficients* after, const float* residual, float* y, Moments* partials, long long* batches,
             ConvShape shape) {
  wait_for_prior_grid();
  using Conv = MmaConv<Layer, Tile>;
  const typename Conv::Columns columns{int(blockIdx.x % Conv::Columns::COUNT)};
  const int part = blockIdx.x / columns.COUNT;

  if constexpr (!Layer::MOMENTS) {
    Conv conv(x, packed, before, shape, part * Tile::POSITIONS, columns);
    conv.multiply();
    conv.write({bias, after, residual, y}, [](auto&, int) {});
  } else {
    // The ring is free while a tile is stored, so the warps' moments meet there.
    using Kept = ColumnMoments<Tile::THREADS / WARP, Tile::COLUMNS>;
    static_assert(sizeof(Kept) <= Tile::STAGES * Tile::STAGE_BYTES, "the moments must fit in the ring");
    Kept& kept = *shared_memory<Kept>();
    const int parts = gridDim.x / columns.COUNT;
    Moments total = {};  // of column `threadIdx.x`
    for (int first = part * Tile::POSITIONS; first < shape.positions; first += parts * Tile::POSITIONS) {
      Conv conv(x, packed, before, shape, first, columns);
      conv.multiply();
      __syncthreads();
      kept.clear();
      __syncthreads();
      conv.write({bias, after, residual, y}, [&](auto& run, int position) {
        kept.add(run, [&](int row) { return shape.is_output(position + row); });
      });
      __syncthreads();
      total = merge(total, kept.total(threadIdx.x % Tile::COLUMNS));
      __syncthreads();
    }
    const int out = channel_of<Layer>(threadIdx.x);
    if (out < Tile::COLUMNS && columns.has(out)) partials[1ll * columns.channel(out) * parts + part] = total;
    if (batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;
  }
}
