// A convolution as an implicit GEMM: positions down (M), output channels across (N), steps in depth (K).
#pragma once

#include "library/conv/geometry.cuh"

// The columns of one tile: COLUMNS output channels of one group.
template <class Layer, int COLUMNS>
struct ColumnTile {
  static constexpr int PER_GROUP = ceil_div(Layer::OUT_CHANNELS, COLUMNS);
  static constexpr int COUNT = Layer::GROUPS * PER_GROUP;

  int index;

  __device__ int group() const { return index / PER_GROUP; }
  __device__ int in_group(int column) const { return index % PER_GROUP * COLUMNS + column; }
  __device__ int channel(int column) const { return group() * Layer::OUT_CHANNELS + in_group(column); }
  __device__ bool has(int column) const {
    return Layer::OUT_CHANNELS % COLUMNS == 0 || in_group(column) < Layer::OUT_CHANNELS;
  }
};

// A stem has too few input channels to fill the 8 terms of an instruction. So the terms of its step are all pairs of
// channel and tap, in the order of the input's memory.
template <class Layer, int CHANNELS, int TAPS>
struct StemTerm {
  unsigned index;

  __device__ bool exists() const { return index < CHANNELS * TAPS; }
  __device__ int channel() const { return (Layer::CHANNELS_LAST ? index : index / TAPS) % CHANNELS; }
  __device__ int tap() const { return (Layer::CHANNELS_LAST ? index / CHANNELS : index) % TAPS; }
};

// One step of the depth: CHANNELS input channels by TAPS neighbouring taps of one kernel row. Taps change fastest,
// so that an input is used again while it is still in the cache. With the channels last, channels change fastest.
template <class Layer, int CHANNELS, int TAPS>
struct Step {
  static constexpr bool RAGGED = Layer::X::TAPS % TAPS != 0;  // only the `mma.sync` kernels take such steps
  static constexpr int PER_ROW = ceil_div(Layer::X::TAPS, TAPS);
  static constexpr int PER_CHANNEL = Layer::Y::TAPS * PER_ROW;
  static constexpr int PER_TAP = ceil_div(Layer::IN_CHANNELS, CHANNELS);
  static constexpr int COUNT = PER_TAP * PER_CHANNEL;

  int index;

  // The step that holds this input channel and tap.
  __device__ static Step of(int channel, int tap_y, int tap_x) {
    const int channels = channel / CHANNELS, taps = tap_y * PER_ROW + tap_x / TAPS;
    return {Layer::CHANNELS_LAST ? taps * PER_TAP + channels : channels * PER_CHANNEL + taps};
  }

  __device__ int channels_index() const { return Layer::CHANNELS_LAST ? index % PER_TAP : index / PER_CHANNEL; }
  __device__ int taps_index() const { return Layer::CHANNELS_LAST ? index / PER_TAP : index % PER_CHANNEL; }
  __device__ int first_channel() const { return channels_index() * CHANNELS; }
  __device__ int tap_y() const { return taps_index() / PER_ROW; }
  __device__ int first_tap_x() const { return taps_index() % PER_ROW * TAPS; }
  __device__ bool has(int channel) const {
    return Layer::IN_CHANNELS % CHANNELS == 0 || first_channel() + channel < Layer::IN_CHANNELS;
  }
  __device__ bool has_tap(int tap) const { return !RAGGED || first_tap_x() + tap < Layer::X::TAPS; }
};
