// What the direct kernels share: a window that slides down a patch of outputs, in registers.
//
// A depthwise filter does so little arithmetic that the loads set its speed. So a thread takes a patch of outputs,
// loads each row of inputs under it once, and uses that row for every output and tap that meet it. All of it is
// unrolled, and the compiler drops the loads that nothing uses. Neighbouring threads find their overlap in L1.
//
// `Patch` holds the constants that fusedlab/ops/conv/direct_patches.py chooses and explains.
#pragma once

#include "library/conv/direct_region.cuh"

constexpr int DIRECT_THREADS = 128;

// One axis of the window: the inputs under TAPS neighbouring taps of RUN neighbouring outputs, each in a slot.
//
// SPREAD puts SPREAD - 1 zeros between inputs, which turns a strided layer's input gradient into a convolution. A run
// covers every phase of the spread, so the taps that meet a zero are known at compile time, and cost nothing. Only a
// spread too long for that gets runs of one output, whose phase is tested at run time.
template <class Axis, int RUN, int TAPS, int SPREAD, int WIDTH>
struct Slide {
  static constexpr int STRIDE = Axis::STRIDE, DILATION = Axis::DILATION;
  static constexpr int STEPS = ceil_div(Axis::TAPS, TAPS);
  static constexpr bool HAS_ALL_PHASES = RUN % SPREAD == 0;
  static_assert(HAS_ALL_PHASES || RUN * TAPS * WIDTH == 1, "a phase tested at run time serves one product");

  // The window starts at a whole vector of inputs, SKEW before its first tap.
  static constexpr int PERIOD = HAS_ALL_PHASES ? SPREAD * WIDTH : 1;
  static constexpr int SKEW = (PERIOD - Axis::PADDING % PERIOD) % PERIOD;
  static_assert(RUN * STRIDE % PERIOD == 0, "every run must have the same skew");
  static_assert(STEPS == 1 || TAPS * DILATION % PERIOD == 0, "every step must have the same skew");

  // Taps so far apart that they share no input each get their own piece of the window.
  static constexpr bool APART = DILATION > (RUN - 1) * STRIDE + PERIOD;
  static constexpr int SPAN = (RUN - 1) * STRIDE + (APART ? PERIOD - 1 : SKEW + (TAPS - 1) * DILATION);
  static constexpr int PIECE = round_up(SPAN / SPREAD + 1, WIDTH);
  static constexpr int SLOTS = (APART ? TAPS : 1) * PIECE;

  __device__ static constexpr int reach(int output, int tap) { return SKEW + output * STRIDE + tap * DILATION; }
  __device__ static constexpr int piece_start(int piece) { return reach(0, piece) / PERIOD * WIDTH; }

  // How many inputs a slot lies after the window's start.
  __device__ static constexpr int distance(int slot) { return piece_start(slot / PIECE) + slot % PIECE; }

  // The slot under `tap` of `output`, or OUTSIDE if that is one of the spread's zeros.
  __device__ static constexpr int slot(int output, int tap) {
    const int piece = APART ? tap : 0;
    if (reach(output, tap) % SPREAD != 0) return OUTSIDE;
    return piece * PIECE + reach(output, tap) / SPREAD - piece_start(piece);
  }

  // The tap by which `output` reads `slot`, or OUTSIDE.
  __device__ static constexpr int tap(int output, int wanted) {
    const int nearest = APART ? wanted / PIECE : (wanted * SPREAD - reach(output, 0)) / DILATION;
    return nearest >= 0 && nearest < TAPS && slot(output, nearest) == wanted ? nearest : OUTSIDE;
  }

  int first_output;
  int first_tap;

  __device__ int spread_start() const { return first_output * STRIDE + first_tap * DILATION - Axis::PADDING - SKEW; }
  __device__ int start() const { return spread_start() / SPREAD; }
  __device__ bool is_in_phase() const { return HAS_ALL_PHASES || spread_start() % SPREAD == 0; }
  // Only the last step may be short of taps.
  __device__ bool has(int tap) const { return tap <= (Axis::TAPS - 1) % TAPS || first_tap + tap < Axis::TAPS; }
};

struct DirectShape {
  Extent input;
  Extent output;
  int patches;
  Divisor down;    // patches in an image
  Divisor across;
};

// Which registers a product joins: a weight `[out][in][tap_y][tap_x]`, and an output `[row][out][column]`.
struct Term {
  int out, in, tap_y, tap_x, row, column;
};

// A thread keeps to OUTS neighbouring output channels, and takes one patch after another. The filter is cut into steps
// whose weights fit in registers: most depthwise filters are one step.
template <class Layer, class Patch>
struct Direct {
  static constexpr bool LAST = Layer::CHANNELS_LAST;
  static constexpr int CHANNELS = Layer::GROUPS * Layer::OUT_CHANNELS;
  static constexpr int TEAMS = ceil_div(CHANNELS, Patch::LANES * Patch::OUTS);  // of blocks, with the same channels
  // Its outputs are part of one group, or several whole groups.
  static constexpr int INPUTS = ceil_div(Patch::OUTS, Layer::OUT_CHANNELS) * Patch::INS;
  static_assert(INPUTS == Patch::INS || Patch::INS == Layer::IN_CHANNELS, "a step's input channels must be neighbours");

  using Y = Slide<typename Layer::Y, Patch::ROWS, Patch::TAPS_Y, Patch::SPREAD_Y, 1>;
  using X = Slide<typename Layer::X, Patch::COLUMNS, Patch::TAPS_X, Patch::SPREAD_X, LAST ? 1 : Patch::IN_WIDTH>;
  using Inputs = Region<Layer::GROUPS * Layer::IN_CHANNELS, LAST, INPUTS, Patch::IN_WIDTH>;
  using Outputs = Region<CHANNELS, LAST, Patch::OUTS, Patch::OUT_WIDTH>;

  static constexpr int STEPS = Layer::IN_CHANNELS / Patch::INS * Y::STEPS * X::STEPS;

  struct Step {
    int index;

    __device__ int first_in() const { return index / (Y::STEPS * X::STEPS) * Patch::INS; }
    __device__ Y y(int first_output = 0) const { return {first_output, index / X::STEPS % Y::STEPS * Patch::TAPS_Y}; }
    __device__ X x(int first_output = 0) const { return {first_output, index % X::STEPS * Patch::TAPS_X}; }
  };

  // LANES neighbouring threads take neighbouring channels of the same patch. The last team may have lanes to spare.
  __device__ static int team_channel() { return blockIdx.x % TEAMS * Patch::LANES * Patch::OUTS; }
  __device__ static int wanted_channel() { return team_channel() + threadIdx.x % Patch::LANES * Patch::OUTS; }
  __device__ static bool has_channels() { return wanted_channel() < CHANNELS; }
  __device__ static int first_channel() { return min(wanted_channel(), CHANNELS - Patch::OUTS); }

  // Calls `visit(corner)` with the first output of each of this thread's patches. `blockIdx.y` is the block's share.
  template <class Visit>
  __device__ static void for_each_patch(const DirectShape& shape, Visit visit) {
    constexpr int AT_ONCE = DIRECT_THREADS / Patch::LANES;
    if (!has_channels()) return;
    const int first = blockIdx.y * AT_ONCE + threadIdx.x / Patch::LANES;
#pragma unroll 1
    for (int patch = first; patch < shape.patches; patch += gridDim.y * AT_ONCE) {
      const int band = patch / shape.across;
      visit(Pixel{band / shape.down, band % shape.down * Patch::ROWS, patch % shape.across * Patch::COLUMNS});
    }
  }

  // The main loop. Calls `add(term, input)` for each product of one step of one patch.
  template <class Add>
  __device__ static void slide(const float* x, const Coefficients* norm, Extent extent, Pixel corner, Step step,
                               Add add) {
    const Y down = step.y(corner.y);
    const X across = step.x(corner.x);
    if (!down.is_in_phase() || !across.is_in_phase()) return;
    const int first_input = first_channel() / Layer::OUT_CHANNELS * Layer::IN_CHANNELS + step.first_in();
    const Inputs inputs(extent, {corner.image, down.start(), across.start()}, first_input);

    unroll<Y::SLOTS>([&](int slot_y) {
      float line[INPUTS][X::SLOTS];
      inputs.read(x, Y::distance(slot_y), line, [](int slot) { return X::distance(slot); });
      if constexpr (!Layer::Prologue::IS_EMPTY) {
        unroll<INPUTS, X::SLOTS>([&](int channel, int slot) {
          const float active = apply_chain<typename Layer::Prologue>(line[channel][slot], norm, first_input + channel);
          line[channel][slot] = inputs.has(Y::distance(slot_y), X::distance(slot)) ? active : 0;  // padding comes last
        });
      }

      unroll<Patch::ROWS>([&](int row) {
        const int tap_y = Y::tap(row, slot_y);
        if (tap_y == OUTSIDE || !down.has(tap_y)) return;
        unroll<Patch::TAPS_X, Patch::COLUMNS>([&](int tap_x, int column) {
          const int slot_x = X::slot(column, tap_x);
          if (slot_x == OUTSIDE || !across.has(tap_x)) return;
          unroll<Patch::OUTS, Patch::INS>([&](int out, int in) {
            add(Term{out, in, tap_y, tap_x, row, column}, line[out / Layer::OUT_CHANNELS * Patch::INS + in][slot_x]);
          });
        });
      });
    });
  }
};
