// The Hopper kernel's right operand, laid out beforehand so that a stage's weights are one bulk copy.
// It is [column tile][step][slice] with zeros past the last channel.
#pragma once

#include "common/numerics.cuh"
#include "library/conv/steps.cuh"
#include "library/gemm/warpgroup_product.cuh"

// Reorders every 16 columns so that a thread's two pairs become four neighbours.
__device__ constexpr int pairs_to_fours(int column) {
  return column / 16 * 16 + column % 8 / 2 * 4 + column % 16 / 8 * 2 + column % 2;
}

// Which of a tile's channels a column stands for. With the channels last, four neighbours make one store.
template <class Layer>
__device__ constexpr int channel_of(int column) {
  return Layer::CHANNELS_LAST ? pairs_to_fours(column) : column;
}

template <class Layer, class Tile>
struct PackedWeights {
  using Columns = ColumnTile<Layer, Tile::COLUMNS>;
  using Steps = Step<Layer, Tile::CHANNELS, Tile::TAPS>;

  static constexpr int SLICES = Tile::CHANNELS / SLICE * Tile::TAPS;  // of a step. Each is 8 channels of one tap.
  static constexpr int ALL_SLICES = Columns::COUNT * Steps::COUNT * SLICES;
  static constexpr int PART_FLOATS = SLICES * SLICE * Tile::COLUMNS;
  static constexpr int STEP_FLOATS = (Tile::SPLIT ? 2 : 1) * PART_FLOATS;  // in 3xTF32 the low parts come first

  __device__ static long long step_offset(Columns columns, Steps step) {
    return (1ll * columns.index * Steps::COUNT + step.index) * STEP_FLOATS;
  }

  // A block takes a slice, and a thread a column.
  __device__ static void pack_slice(const float* weight, float* packed, WeightLayout weights) {
    const int slice = blockIdx.x % SLICES;
    const Steps step{int(blockIdx.x / SLICES % Steps::COUNT)};
    const Columns columns{int(blockIdx.x / SLICES / Steps::COUNT)};
    const int column = threadIdx.x;
    const int out = channel_of<Layer>(column);

    // Terms 0 to 3 stand for the even channels and 4 to 7 for the odd, so a thread's two terms are adjacent channels.
    Vector<4> high[2];
    Vector<4> low[2];
#pragma unroll
    for (int channel = 0; channel < SLICE; ++channel) {
      const int in = slice / Tile::TAPS * SLICE + channel;
      const long long source = weights.offset(columns.group(), columns.in_group(out), step.first_channel() + in,
                                              step.tap_y(), step.first_tap_x() + slice % Tile::TAPS);
      const float value = columns.has(out) && step.has(in) ? weight[source] : 0;
      high[channel % 2][channel / 2] = round_to_tf32(value);
      low[channel % 2][channel / 2] = low_part(value);
    }

    float* target = packed + step_offset(columns, step) + slice * SLICE * Tile::COLUMNS;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (Tile::SPLIT) store(target + operand_index(4 * half, column), low[half]);
      store(target + STEP_FLOATS - PART_FLOATS + operand_index(4 * half, column), high[half]);
    }
  }
};
