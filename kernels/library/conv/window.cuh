// The inputs of one stage: CHANNELS channels, for POSITIONS positions and TAPS neighbouring taps.
//
// Neighbouring taps read nearly the same inputs. So we give every row enough positions to span the input's width, copy
// one run of inputs, and let the taps slide over it. A tap that slides off its row finds the next row's data, and the
// reader masks it. A strided window of a single tap gathers only the inputs that it needs.
#pragma once

#include "library/conv/steps.cuh"

// A thread reads a pair of channels at a run of RUN neighbouring positions. In both indices the first field depends
// on the thread, and the second is known at compile time once the loops are unrolled.
struct ChannelInPair { int pair, half; };  // channel `pair + half`, where `pair` is even
struct PositionInRun { int run, row; };    // position `run * RUN + row`

template <class Layer, int CHANNELS_, int TAPS_, int POSITIONS, int RUN>
struct alignas(16) Window {
  static constexpr int CHANNELS = CHANNELS_, TAPS = TAPS_;
  using X = typename Layer::X;
  static constexpr bool SLIDES = X::SPREAD == 1 && (X::STRIDE == 1 || TAPS > 1);
  static_assert(SLIDES || TAPS == 1, "only a sliding window serves several taps");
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
  static constexpr int RUN_PITCH = RUN_SLOTS * CHANNELS + 8;

  struct Source {
    const float* input;  // in the step's first channel
    int x;
    bool exists;
  };

  // The input that belongs in `slot`. No branches, so that several slots' arithmetic can overlap.
  __device__ static Source locate(const float* x, ConvShape shape, int first_position, int group, int slot,
                                  Step<Layer, CHANNELS, TAPS> step) {
    constexpr int BEFORE = SLIDES ? X::PADDING + SKEW : 0;
    constexpr int LEAD = ceil_div(BEFORE, STRIDE);  // positions, so that no negative number is divided
    const unsigned ahead = LEAD * STRIDE - BEFORE + (SLIDES ? step.first_tap_x() * X::DILATION : 0) + slot;
    const int position = first_position - LEAD + ahead / STRIDE;

    Pixel pixel = shape.pixel(position);
    pixel.y = Layer::Y::source(pixel.y, step.tap_y(), shape.height);
    pixel.x = SLIDES ? pixel.x * STRIDE + ahead % STRIDE : X::source(pixel.x, step.first_tap_x(), shape.width);
    const bool in_image = (pixel.y != OUTSIDE) & (unsigned(pixel.x) < shape.width);
    const bool exists = in_image & (unsigned(position) < shape.positions);
    const int channel = group * Layer::IN_CHANNELS + step.first_channel();
    return {x + (exists ? input_layout<Layer>(shape).offset(pixel, channel) : 0), pixel.x, exists};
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

  // The input under `tap`. The loads are whole vectors, which the compiler shares between the taps that overlap.
  __device__ float read(ChannelInPair channel, PositionInRun position, int tap) const {
    const int slot = SKEW + position.row * STRIDE + tap * X::DILATION;  // from the start of the run
    if constexpr (Layer::CHANNELS_LAST) {
      return load<2>(&values[position.run * RUN_PITCH + index(channel.pair, slot)])[channel.half];
    }
    const int vector = position.run * RUN_SLOTS + index(channel.pair + channel.half, slot / RUN * RUN);
    return load<RUN>(&values[vector])[slot % RUN];
  }

  // The input under `tap` of position `position + ahead`, where only `ahead` is known at compile time.
  __device__ float at(int channel, int tap, int position, int ahead) const {
    static_assert(RUN == 1, "runs are padded apart, so offsets across them do not add");
    const float* first = &values[index(channel, SKEW + tap * X::DILATION + position * STRIDE)];
    return first[index(0, ahead * STRIDE)];
  }

  __device__ static constexpr int index(int channel, int slot) {
    return Layer::CHANNELS_LAST ? slot / RUN_SLOTS * RUN_PITCH + slot % RUN_SLOTS * CHANNELS + channel
                                : channel * CHANNEL_PITCH + slot;
  }

  float values[Layer::CHANNELS_LAST ? ceil_div(SLOTS, RUN_SLOTS) * RUN_PITCH : CHANNELS * CHANNEL_PITCH];
};
