// Convolution on Hopper: an implicit matrix product through `wgmma`, by persistent blocks that each take many tiles.
//
// `wgmma` reads TF32 from shared memory only with the depth contiguous, which NCHW activations are not. So they are
// the left operand, which may come from registers, and the weights, which we are free to pack, are the right.
//
// Read docs/hopper.md first, then `run`, at the end of this file. wgmma_example.cu has a `Layer` and a `Tile` in full.
#pragma once

#include "library/batchnorm/coefficients.cuh"
#include "library/conv/packed_weights.cuh"
#include "library/conv/schedule.cuh"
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
  static_assert(!LOOPS_OVER_TAPS || Tile::UNROLLED * X::DILATION % (RUN * X::STRIDE) == 0,
                "an iteration must move on by whole runs");
  static_assert(!LOOPS_OVER_TAPS || SLICES_PER_TAP == 1, "an iteration's weights must be contiguous");
  static_assert(!LOOPS_OVER_TAPS || !Tile::SPLIT, "the high parts lie a whole step after the low ones");

  // The prologue runs on each fragment as it is loaded, which is once for every tap. Where that would hold up the
  // tensor cores, the producer instead applies it to the stage, in place, EDIT_LAG stages after starting its copies.
  static constexpr bool EDITED = Tile::EDIT_LAG > 0;
  static_assert(!EDITED || !Layer::ADDS_INPUT, "an edited stage no longer holds the input");

  using Weights = PackedWeights<Layer, Tile>;
  using Columns = typename Weights::Columns;
  using Steps = typename Weights::Steps;
  using Job = Work<Tile, Columns, Steps>;
  using Inputs = Window<Layer, Tile::CHANNELS, Tile::TAPS, Tile::POSITIONS, RUN>;
  using Reader = WindowReader<Layer, Inputs, 2>;  // of a pair of channels
  using Product = WarpgroupProduct<Tile::SLABS, Tile::COLUMNS>;

  struct alignas(128) Stage {
    float weights[Weights::STEP_FLOATS];
    Coefficients norm[Tile::CHANNELS];
    Inputs inputs;
  };

  __device__ static float activate(float raw, const Coefficients& norm) {
    return Tile::SPLIT ? Prologue::apply(raw, norm) : Prologue::apply_to_tf32(raw, norm);
  }

  // Adds TAPS taps of a stage, from `first_tap` on. `in_bounds(row, tap)` is false for a tap in the padding, which must
  // give 0 whatever the prologue makes of the value staged there.
  template <int TAPS, class InBounds>
  __device__ static void add_taps(Product& product, const Stage& stage, int first_tap, InBounds in_bounds) {
    const Reader reader(stage.inputs, own_pair(), threadIdx.x / 4 + first_tap * X::DILATION / Inputs::RUN_SLOTS);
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

  // The main loop.
  template <bool MASKED>
  __device__ static void add_stages(Product& product, Pipeline<Stage, Tile::STAGES, EDITED>& pipeline, ConvShape shape,
                                    int own_position, Job job) {
    constexpr int REMAINDER = Tile::TAPS % Tile::UNROLLED;
    Pixel own[RUN];
#pragma unroll
    for (int row = 0; row < RUN; ++row) own[row] = shape.pixel(own_position + row);

#pragma unroll 1
    for (Steps step{job.first_step}; step.index < job.end_step; ++step.index) {
#pragma unroll
      for (Pixel& pixel : own) {
        if constexpr (MASKED) keep(pixel.x);  // or each tap's place is computed before the loop, and takes a register
      }
      const auto in_bounds = [&](int row, int tap) {
        const bool in_rows = !MASKS_ROWS<Layer> || Layer::Y::in_bounds(own[row].y, step.tap_y(), shape.height);
        return !MASKED || (in_rows && X::in_bounds(own[row].x, step.first_tap_x() + tap, shape.width));
      };
      pipeline.consume([&](const Stage& stage) {
        if constexpr (Layer::ADDS_INPUT) add_input(product, stage, step, job.columns);
        if constexpr (Weights::IS_STEM) {
          add_stem(product, stage, in_bounds);
        } else {
#pragma unroll 1
          for (int tap = 0; tap < Tile::TAPS - REMAINDER; tap += Tile::UNROLLED) {
            add_taps<Tile::UNROLLED>(product, stage, tap, in_bounds);
          }
          if constexpr (REMAINDER > 0) add_taps<REMAINDER>(product, stage, Tile::TAPS - REMAINDER, in_bounds);
        }
      });
    }
  }

  // The whole block. Each consumer thread calls `epilogue(product, own_position, columns)` on each of its whole tiles.
  template <class Finish>
  __device__ static void run(const float* x, const float* packed, const Coefficients* norm, ConvShape shape,
                             Finish epilogue, LastWave last_wave = {}, float* shares = nullptr) {
    const auto producer = [&](auto& pipeline, int thread) {
      auto behind = pipeline;
      int unedited = 0;
      const auto edit_until = [&](int left) {
        for (; EDITED && unedited > left; --unedited) {
          behind.edit([&](Stage& stage) { stage.inputs.template edit<WARPGROUP>(thread, stage.norm, activate); });
        }
      };
      Job::for_each(shape, last_wave, [&](Job job) {
        Staging<Layer, Inputs> staging(x, shape, job.first_position, job.columns.group());
        for (Steps step{job.first_step}; step.index < job.end_step; ++step.index) {
          pipeline.produce([&](Stage& stage, Barrier& landed) {
            if (thread == 0) copy_bulk(stage.weights, packed + Weights::step_offset(job.columns, step), landed);
            if (Prologue::HAS_NORM && thread < Tile::CHANNELS) {
              const Coefficients* own = norm + job.columns.group() * Layer::IN_CHANNELS + step.first_channel() + thread;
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
      Job::for_each(shape, last_wave, [&](Job job) {
        const int own_position = job.first_position + thread / 4 * RUN;
        Product product;
        if (Inputs::needs_masks(shape, job.first_position)) {
          add_stages<true>(product, pipeline, shape, own_position, job);
        } else {
          add_stages<false>(product, pipeline, shape, own_position, job);
        }
        if (job.is_share) {
          product.store_sums(shares + blockIdx.x * Tile::POSITIONS * Tile::COLUMNS);
        } else {
          epilogue(product, own_position, job.columns);
        }
      });
    };

    static_assert(sizeof(Stage) <= Tile::STAGE_BYTES, "the launch reserves too little shared memory");
    run_pipeline<Stage, Tile::STAGES, EDITED>(producer, consumer);
  }
};
