// The inputs of one stage: CHANNELS channels, for POSITIONS positions and TAPS neighbouring taps.
//
// Neighbouring taps read nearly the same inputs. So we give every row enough positions to span the input's width, copy
// one run of inputs, and let the taps slide over it. A tap that slides off its row finds the next row's data, and the
// reader masks it. A strided window of a single tap gathers only the inputs that it needs.
#pragma once

#include "library/conv/steps.cuh"

// A thread reads a run of RUN neighbouring positions, through window_reader.cuh.
template <class Layer, int CHANNELS_, int TAPS_, int POSITIONS, int RUN>
struct alignas(16) Window {
  static constexpr int CHANNELS = CHANNELS_, TAPS = TAPS_;
  using X = typename Layer::X;
  static constexpr bool SLIDES = X::STRIDE == 1 || TAPS > 1;
  static constexpr int STRIDE = SLIDES ? X::STRIDE : 1;  // between positions, in slots: a slot holds one input
  static constexpr int RUN_SLOTS = RUN * STRIDE;

  // Copies of 16 bytes must start at a multiple of 4 inputs, so the window starts SKEW early. That needs every window
  // of a kernel row to be off by the same amount.
  static constexpr bool ALIGNS = SLIDES && !Layer::CHANNELS_LAST && (TAPS == X::TAPS || TAPS * X::DILATION % 4 == 0);
  static constexpr int SKEW = ALIGNS ? -X::PADDING & 3 : 0;
  static constexpr int SLOTS = round_up(SKEW + POSITIONS * STRIDE + (TAPS - 1) * X::DILATION, 4);

  // Against bank conflicts: a quad's lanes are two channels apart, so a pitch of 4 modulo 8 sets them 8 banks apart.
  // With the channels last a quad reads 8 neighbouring floats, so each run is shifted by 8.
  static constexpr int CHANNEL_PITCH = round_up(SLOTS, 8) + 4;
  static constexpr int RUN_PITCH = RUN_SLOTS * CHANNELS + (CHANNELS < 8 ? 0 : 8);

  struct Place {
    Pixel pixel;  // `x` is the input's, and `y` still the output's
    bool exists;
  };

  // Where `slot` lies, whatever the filter's row. No branches, so that several slots' arithmetic can overlap.
  __device__ static Place place_of(ConvShape shape, int first_position, int slot, Step<Layer, CHANNELS, TAPS> step) {
    constexpr int BEFORE = SLIDES ? X::PADDING + SKEW : 0;
    constexpr int LEAD = ceil_div(BEFORE, STRIDE);  // positions, so that no negative number is divided
    const unsigned ahead = LEAD * STRIDE - BEFORE + (SLIDES ? step.first_tap_x() * X::DILATION : 0) + slot;
    const int position = first_position - LEAD + ahead / STRIDE;

    Pixel pixel = shape.pixel(position);
    pixel.x = SLIDES ? pixel.x * STRIDE + ahead % STRIDE : X::source(pixel.x, step.first_tap_x(), shape.width);
    return {pixel, bool((unsigned(pixel.x) < shape.width) & (unsigned(position) < shape.positions))};
  }

  struct Source {
    const float* input;  // in the step's first channel
    int x, y;
    int out_y;
    bool exists;
  };

  // The input that belongs in `slot`.
  __device__ static Source locate(const float* x, ConvShape shape, int first_position, int group, int slot,
                                  Step<Layer, CHANNELS, TAPS> step) {
    const Place place = place_of(shape, first_position, slot, step);
    const Pixel pixel = {place.pixel.image, Layer::Y::source(place.pixel.y, step.tap_y(), shape.height), place.pixel.x};
    const bool exists = place.exists & (pixel.y != OUTSIDE);
    const int channel = group * Layer::IN_CHANNELS + step.first_channel();
    const long long offset = exists ? input_layout<Layer>(shape).offset(pixel, channel) : 0;
    return {x + offset, pixel.x, pixel.y, place.pixel.y, exists};
  }

  // Whether all the positions are outputs of one row, and all their taps reach the input.
  __device__ static bool is_mid_row(ConvShape shape, int first_position) {
    const int first_x = first_position % shape.row_pitch;
    const int last_x = first_x + POSITIONS - 1;
    return last_x < shape.out_width && X::in_bounds(first_x, 0, shape.width) &&
           X::in_bounds(last_x, X::TAPS - 1, shape.width);
  }

  // Whether the reader must mask the taps that fall in the padding. It need not if there are none, as in the middle of
  // a long row, or if they all find zeros that stay zeros: those that we stage for the spare positions after a row.
  __device__ static bool needs_masks(ConvShape shape, int first_position) {
    const int overhang = (shape.out_width - 1) * STRIDE + (X::TAPS - 1) * X::DILATION + 1 - X::PADDING - shape.width;
    const bool finds_zeros = !SLIDES || shape.row_pitch.value * STRIDE - shape.width >= max(X::PADDING, overhang);
    if (MASKS_ROWS<Layer>) return true;
    return Layer::PADDED && !is_mid_row(shape, first_position) && (!Layer::Prologue::IS_EMPTY || !finds_zeros);
  }

  // The input under `tap` of position `position + ahead`, where only `ahead` is known at compile time.
  __device__ float at(int channel, int tap, int position, int ahead) const {
    static_assert(RUN == 1 || CHANNELS < 8, "runs are padded apart, so offsets across them do not add");
    const float* first = &values[index(channel, SKEW + tap * X::DILATION + position * STRIDE)];
    return first[index(0, ahead * STRIDE)];
  }

  // THREADS threads replace each input by `change(input, norm[channel])`. A thread keeps to the same channels.
  template <int THREADS, class Change>
  __device__ void edit(int thread, const Coefficients* norm, Change change) {
    constexpr bool LAST = Layer::CHANNELS_LAST;
    constexpr int ALONG_SLOTS = LAST ? THREADS * 4 / CHANNELS : THREADS / CHANNELS;
    constexpr int SLOT_STRIDE = LAST ? ALONG_SLOTS : 4 * ALONG_SLOTS;
    const int channel = LAST ? thread * 4 % CHANNELS : thread / ALONG_SLOTS;
    const int first_slot = LAST ? thread * 4 / CHANNELS : thread % ALONG_SLOTS * 4;
    Coefficients own[4] = {};
#pragma unroll
    for (int nth = 0; nth < 4; ++nth) own[nth] = Layer::Prologue::HAS_NORM ? norm[channel + LAST * nth] : own[nth];

    Vector<4> next = load<4>(&values[index(channel, first_slot)]);  // each load runs during the arithmetic before it
#pragma unroll 1
    for (int slot = first_slot; slot < SLOTS; slot += SLOT_STRIDE) {
      Vector<4> four = next;
      if (slot + SLOT_STRIDE < SLOTS) next = load<4>(&values[index(channel, slot + SLOT_STRIDE)]);
#pragma unroll
      for (int nth = 0; nth < 4; ++nth) four[nth] = change(four[nth], own[nth]);
      store(&values[index(channel, slot)], four);
    }
  }

  __device__ static constexpr int index(int channel, int slot) {
    return Layer::CHANNELS_LAST ? slot / RUN_SLOTS * RUN_PITCH + slot % RUN_SLOTS * CHANNELS + channel
                                : channel * CHANNEL_PITCH + slot;
  }

  float values[Layer::CHANNELS_LAST ? ceil_div(SLOTS, RUN_SLOTS) * RUN_PITCH : CHANNELS * CHANNEL_PITCH];
};
