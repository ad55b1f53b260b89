// Convolution on Hopper: an implicit matrix product through `wgmma`, by persistent blocks that each take many tiles.
//
// `wgmma` reads TF32 from shared memory only with the depth contiguous, which NCHW activations are not. So they are
// the left operand, which may come from registers, and the weights, which we are free to pack, are the right.
//
// Read docs/hopper.md first, then `run`, at the end of this file. wgmma_example.cu has a `Layer` and a `Tile` in full.
#pragma once

#include "library/batchnorm/coefficients.cuh"
#include "library/conv/packed_weights.cuh"
#include "library/conv/staging.cuh"
#include "library/conv/window_reader.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/warpgroup_product.cuh"

template <class Layer, class Tile>
struct WgmmaConv {
  using Prologue = typename Layer::Prologue;
  using X = typename Layer::X;
  static constexpr int RUN = 2 * Tile::SLABS;  // a thread's rows of the product stand for neighbouring positions
  static_assert(Tile::POSITIONS == CONSUMERS * Tile::SLABS * SLAB_ROWS, "each position is one row of a slab");
  static constexpr int SLICES_PER_TAP = Tile::CHANNELS / SLICE;
  static constexpr bool LOOPS_OVER_TAPS = Tile::UNROLLED != Tile::TAPS;
  static_assert(!LOOPS_OVER_TAPS || Tile::UNROLLED % RUN == 0, "an iteration must move on by whole runs");
  static_assert(!LOOPS_OVER_TAPS || X::STRIDE == 1, "the loop counts runs at a stride of 1");
  static_assert(!LOOPS_OVER_TAPS || SLICES_PER_TAP == 1, "an iteration's weights must be contiguous");
  static_assert(!LOOPS_OVER_TAPS || !Tile::SPLIT, "the high parts lie a whole step after the low ones");

  // The prologue runs on each fragment as it is loaded, which is once for every tap. Where that would hold up the
  // tensor cores, the producer instead applies it to the stage, in place, EDIT_LAG stages after starting its copies.
  static constexpr bool EDITED = Tile::EDIT_LAG > 0;
  static_assert(!EDITED || !Layer::ADDS_INPUT, "an edited stage no longer holds the input");

  using Weights = PackedWeights<Layer, Tile>;
  using Columns = typename Weights::Columns;
  using Steps = typename Weights::Steps;
  using Inputs = Window<Layer, Tile::CHANNELS, Tile::TAPS, Tile::POSITIONS, RUN>;
  using Reader = WindowReader<Layer, Inputs, 2>;  // of a pair of channels
  using Product = WarpgroupProduct<Tile::SLABS, Tile::COLUMNS>;

  struct alignas(128) Stage {
    float weights[Weights::STEP_FLOATS];
    Coefficients norm[Tile::CHANNELS];
    Inputs inputs;
  };

  // Calls `visit(first_position, columns)` for this block's tiles. Tiles of the same inputs run side by side.
  template <class Visit>
  __device__ static void for_each_tile(ConvShape shape, Visit visit) {
    const int tiles = ceil_div(shape.positions, Tile::POSITIONS) * Columns::COUNT;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      visit(tile / Columns::COUNT * Tile::POSITIONS, Columns{tile % Columns::COUNT});
    }
  }

  // Where there are few tiles, `gridDim.y` blocks share each one's depth (split-K). This is the first step of a share.
  __device__ static int first_step(int share) { return Tile::SHARES_DEPTH ? Steps::COUNT * share / gridDim.y : 0; }
  __device__ static int first_step() { return first_step(blockIdx.y); }
  __device__ static int end_step() { return Tile::SHARES_DEPTH ? first_step(blockIdx.y + 1) : Steps::COUNT; }

  __device__ static bool is_last_tile(ConvShape shape, int position) {
    return position / Tile::POSITIONS + gridDim.x / Columns::COUNT >= ceil_div(shape.positions, Tile::POSITIONS);
  }

  __device__ static float activate(float raw, const Coefficients& norm) {
    return Tile::SPLIT ? Prologue::apply(raw, norm) : Prologue::apply_to_tf32(raw, norm);
  }

  // Adds TAPS taps of a stage, from `first_tap` on. `in_bounds(row, tap)` is false for a tap in the padding, which must
  // give 0 whatever the prologue makes of the value staged there.
  template <int TAPS, class InBounds>
  __device__ static void add_taps(Product& product, const Stage& stage, int first_tap, InBounds in_bounds) {
    const Reader reader(stage.inputs, own_pair(), threadIdx.x / 4 + first_tap / RUN * X::DILATION);
    const auto input = [&](int slice, int row, int half) {
      const int channel = slice / TAPS * SLICE + half;  // from the thread's first
      const float raw = reader.read(channel, row, slice % TAPS);
      const float value = EDITED ? raw : activate(raw, stage.norm[own_pair() + channel]);
      return in_bounds(row, first_tap + slice % TAPS) ? value : 0;
    };
    add_slices<SLICES_PER_TAP * TAPS>(product, input, stage.weights + first_tap * SLICE * Tile::COLUMNS);
  }

  // The same for a stem's whole stage. Each lane of a quad has other taps, so it loads single floats.
  template <class InBounds>
  __device__ static void add_stem(Product& product, const Stage& stage, InBounds in_bounds) {
    const auto input = [&](int slice, int row, int half) {
      const StemTerm<Layer, Tile::CHANNELS, Tile::TAPS> term{unsigned(slice * SLICE + own_pair() + half)};
      const float raw = stage.inputs.at(term.channel(), term.tap(), threadIdx.x / 4 * RUN, row);
      const float value = activate(raw, stage.norm[term.channel()]);
      return term.exists() && in_bounds(row, term.tap()) ? value : 0;
    };
    add_slices<Weights::SLICES>(product, input, stage.weights);
  }

  template <int SLICES, class Input>
  __device__ static void add_slices(Product& product, Input input, const float* weights) {
    if constexpr (Tile::SPLIT) {
      product.template add_split<SLICES, Tile::IN_FLIGHT>(input, weights);
    } else {
      product.template add<SLICES, Tile::IN_FLIGHT>(input, weights);
    }
  }

  // A residual block's input passes through the stages anyway, under its centre tap, and reaches the very threads that
  // hold the sums of the same channels. So it is added here, and need not be read again.
  __device__ static void add_input(Product& product, const Stage& stage, Steps step, Columns columns) {
    constexpr int CENTRE = X::PADDING / X::DILATION;
    const bool has_centre = step.first_tap_x() == CENTRE / Tile::TAPS * Tile::TAPS;
    constexpr int BAND = Tile::COLUMNS % Tile::CHANNELS == 0 ? Tile::CHANNELS : 16;
    const Reader reader(stage.inputs, own_pair(), threadIdx.x / 4);
#pragma unroll
    for (int first = 0; first < Tile::CHANNELS; first += BAND) {
      const int band = has_centre ? (step.first_channel() + first - columns.in_group(0)) / BAND : -1;
      product.template add_to_band<BAND>(band, [&](int row, int own) {
        return reader.read(first + column_offset(own), row, CENTRE % Tile::TAPS);
      });
    }
  }

  // All blocks reach their epilogues together, and would then wait for DRAM. So each step asks for a few sectors of
  // the tile's residual to be brought into L2.
  __device__ static void prefetch_residual(const float* residual, ConvShape shape, int first_position, Columns columns,
                                           Steps step) {
    if constexpr (!Layer::Epilogue::HAS_ADD || Layer::ADDS_INPUT) return;
    constexpr bool LAST = Layer::CHANNELS_LAST;
    constexpr int SECTOR = 32, THREADS = CONSUMERS * WARPGROUP;
    constexpr int PER_STEP = ceil_div(Tile::POSITIONS * Tile::COLUMNS / SECTOR, THREADS * Steps::COUNT);
#pragma unroll
    for (int nth = 0; nth < PER_STEP; ++nth) {
      const unsigned index = ((step.index * PER_STEP + nth) * THREADS + threadIdx.x) * SECTOR;
      const int position = first_position + (LAST ? index / Tile::COLUMNS : index % Tile::POSITIONS);
      const int column = LAST ? index % Tile::COLUMNS : index / Tile::POSITIONS;
      if (index >= Tile::POSITIONS * Tile::COLUMNS || !shape.is_output(position) || !columns.has(column)) continue;
      prefetch_to_l2(residual + output_layout<Layer>(shape).offset(shape.pixel(position), columns.channel(column)));
    }
  }

  // The main loop.
  template <bool MASKED, class Meanwhile>
  __device__ static void add_stages(Product& product, Pipeline<Stage, Tile::STAGES, EDITED>& pipeline, ConvShape shape,
                                    int own_position, Columns columns, Meanwhile meanwhile) {
    constexpr int REMAINDER = Tile::TAPS % Tile::UNROLLED;
    Pixel own[RUN];
#pragma unroll
    for (int row = 0; row < RUN; ++row) own[row] = shape.pixel(own_position + row);

#pragma unroll 1
    for (Steps step{first_step()}; step.index < end_step(); ++step.index) {
      const auto in_bounds = [&](int row, int tap) {
        const bool in_rows = !MASKS_ROWS<Layer> || Layer::Y::in_bounds(own[row].y, step.tap_y(), shape.height);
        return !MASKED || (in_rows && X::in_bounds(own[row].x, step.first_tap_x() + tap, shape.width));
      };
      pipeline.consume([&](const Stage& stage) {
        if constexpr (Weights::IS_STEM) {
          add_stem(product, stage, in_bounds);
        } else {
#pragma unroll 1
          for (int tap = 0; tap < Tile::TAPS - REMAINDER; tap += Tile::UNROLLED) {
            add_taps<Tile::UNROLLED>(product, stage, tap, in_bounds);
          }
          if constexpr (REMAINDER > 0) add_taps<REMAINDER>(product, stage, Tile::TAPS - REMAINDER, in_bounds);
        }
        if constexpr (Layer::ADDS_INPUT) add_input(product, stage, step, columns);
      });
      meanwhile(step);
    }
  }

  // The whole block. Each consumer thread calls `epilogue(product, own_position, columns)` on each of its tiles.
  template <class Finish>
  __device__ static void run(const float* x, const float* packed, const Coefficients* norm, ConvShape shape,
                             Finish epilogue, const float* residual = nullptr) {
    const auto producer = [&](auto& pipeline, int thread) {
      auto behind = pipeline;
      int unedited = 0;
      const auto edit_until = [&](int left) {
        for (; EDITED && unedited > left; --unedited) {
          behind.edit([&](Stage& stage) { stage.inputs.template edit<WARPGROUP>(thread, stage.norm, activate); });
        }
      };
      for_each_tile(shape, [&](int first_position, Columns columns) {
        Staging<Layer, Inputs> staging(x, shape, first_position, columns.group());
        for (Steps step{first_step()}; step.index < end_step(); ++step.index) {
          pipeline.produce([&](Stage& stage, Barrier& landed) {
            if (thread == 0) copy_bulk(stage.weights, packed + Weights::step_offset(columns, step), landed);
            if (Prologue::HAS_NORM && thread < Tile::CHANNELS) {
              const Coefficients* own = norm + columns.group() * Layer::IN_CHANNELS + step.first_channel() + thread;
              copy_async<4>(&stage.norm[thread].mean, &own->mean, step.has(thread));
            }
            staging.start_copies(stage.inputs, step, landed, thread);
          });
          ++unedited;
          edit_until(Tile::EDIT_LAG);
        }
      });
      edit_until(0);
    };

    const auto consumer = [&](auto& pipeline, int thread) {
      for_each_tile(shape, [&](int first_position, Columns columns) {
        const int own_position = first_position + thread / 4 * RUN;
        const auto prefetch = [&](Steps step) { prefetch_residual(residual, shape, first_position, columns, step); };
        Product product;
        if (Inputs::needs_masks(shape, first_position)) {
          add_stages<true>(product, pipeline, shape, own_position, columns, prefetch);
        } else {
          add_stages<false>(product, pipeline, shape, own_position, columns, prefetch);
        }
        epilogue(product, own_position, columns);
      });
    };

    static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");
    run_pipeline<Stage, Tile::STAGES, EDITED>(producer, consumer);
  }
};
