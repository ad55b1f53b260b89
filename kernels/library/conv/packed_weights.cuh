// The Hopper kernel's right operand, laid out beforehand so that a stage's weights are one bulk copy.
// It is [column tile][step][slice] with zeros past the last channel.
#pragma once

#include "common/numerics.cuh"
#include "library/conv/phases.cuh"
#include "library/conv/steps.cuh"
#include "library/gemm/warpgroup_product.cuh"

constexpr int PACKING_THREADS = 256;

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

  // A slice is 8 channels of one tap, but see `StemTerm`.
  static constexpr bool IS_STEM = Tile::CHANNELS < SLICE;
  static constexpr int SLICES = ceil_div(Tile::CHANNELS * Tile::TAPS, SLICE);  // of a step
  static constexpr int PART_FLOATS = SLICES * SLICE * Tile::COLUMNS;
  static constexpr int STEP_FLOATS = (Tile::SPLIT ? 2 : 1) * PART_FLOATS;  // in 3xTF32 the low parts come first

  __device__ static long long step_offset(Columns columns, Steps step) {
    return (1ll * columns.index * Steps::COUNT + step.index) * STEP_FLOATS;
  }

  // A thread packs one vector: four terms of one column. Eight neighbours write a whole line, and the next ones take
  // the other terms and taps of the same channels, which lie in the same lines of the weight.
  __device__ static void pack(const float* weight, float* packed, WeightLayout weights) {
    unsigned rest = blockIdx.x * PACKING_THREADS + threadIdx.x;
    const auto take = [&](int count) {
      const int digit = rest % count;
      rest /= count;
      return digit;
    };
    const int column_in_eight = take(8), half = take(2);
    const int in_row = take(Steps::PER_ROW * (IS_STEM ? SLICES : Tile::TAPS)), tap_y = take(Layer::Y::TAPS);
    const int tap_x = IS_STEM ? in_row / SLICES * Tile::TAPS : in_row;  // of a stem, the step's first
    const int column = take(Tile::COLUMNS / 8) * 8 + column_in_eight;
    const int first_channel = take(ceil_div(Steps::PER_TAP * Tile::CHANNELS, SLICE)) * SLICE;
    const Columns columns{int(rest)};
    if (columns.index >= Columns::COUNT) return;

    // Terms 0 to 3 stand for the even channels and 4 to 7 for the odd, so a thread's two terms are adjacent channels.
    const int slice =
        IS_STEM ? in_row % SLICES : first_channel % Tile::CHANNELS / SLICE * Tile::TAPS + tap_x % Tile::TAPS;
    const int out = channel_of<Layer>(column);
    Vector<4> high;
    Vector<4> low;
#pragma unroll
    for (int term = 0; term < 4; ++term) {
      const StemTerm<Layer, Tile::CHANNELS, Tile::TAPS> of_stem{unsigned(slice * SLICE + 2 * term + half)};
      const int in = IS_STEM ? of_stem.channel() : first_channel + 2 * term + half;
      const int tap = IS_STEM ? tap_x + of_stem.tap() : tap_x;
      const bool exists =
          columns.has(out) && (IS_STEM ? of_stem.exists() : in < Layer::IN_CHANNELS && tap < Layer::X::TAPS);
      const float value =
          exists ? weight_of<Layer>(weight, weights, columns.group(), columns.in_group(out), in, tap_y, tap) : 0;
      high[term] = round_to_tf32(value);
      low[term] = low_part(value);
    }

    float* target = packed + step_offset(columns, Steps::of(first_channel, tap_y, tap_x));
    target += slice * SLICE * Tile::COLUMNS + operand_index(4 * half, column);
    if constexpr (Tile::SPLIT) store(target, low);
    store(target + STEP_FLOATS - PART_FLOATS, high);
  }
};
