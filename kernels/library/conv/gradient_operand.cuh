// The right operand of the Hopper weight gradient: dy, for POSITIONS positions and COLUMNS output channels.
//
// `wgmma` wants it in shared memory, rounded to TF32, with the positions contiguous. The producer can make it there:
// each thread copies squares of 4 positions by 4 channels, and once they have landed it rounds them in place. With the
// channels last it transposes them too. Where that would be slow, wgmma_pack_gradient.cu makes it beforehand.
#pragma once

#include "library/conv/steps.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/warpgroup_product.cuh"

template <class Layer, class Tile>
class GradientOperand {
  using Columns = ColumnTile<Layer, Tile::COLUMNS>;
  static constexpr int SIDE = 4;  // of a square: the floats in one copy
  // Eight lanes go along a line. With the channels last they are every other lane, so that a pair reads a sector.
  static constexpr int LANES_ALONG = LINE / SIDE, LANES_APART = Layer::CHANNELS_LAST ? 2 : 1;
  static constexpr int COLUMNS_AT_ONCE = WARPGROUP / LANES_ALONG * SIDE;
  static constexpr int PASSES = ceil_div(Tile::COLUMNS, COLUMNS_AT_ONCE);

 public:
  using Values = float[Tile::POSITIONS * Tile::COLUMNS];

  __device__ GradientOperand(Columns columns, int thread)
      : columns(columns),
        own_term(thread / LANES_APART % LANES_ALONG * SIDE),
        own_column((thread / (LANES_APART * LANES_ALONG) * LANES_APART + thread % LANES_APART) * SIDE) {}

  // Positions that are no outputs arrive as zeros.
  __device__ void start_copies(Values& values, const float* dy, ConvShape shape, int first_position) const {
    const auto layout = output_layout<Layer>(shape);
    const long long next_pass = COLUMNS_AT_ONCE * layout.channel_stride();
#pragma unroll 1
    for (int line = 0; line < Tile::POSITIONS / LINE; ++line) {
#pragma unroll
      for (int side = 0; side < SIDE; ++side) {
        const int position = first_position + line * LINE + own_term + (Layer::CHANNELS_LAST ? side : 0);
        const int across = Layer::CHANNELS_LAST ? 0 : side;
        const float* source = dy + layout.offset(shape.pixel(position), columns.channel(own_column));
        source += across * layout.channel_stride();
#pragma unroll
        for (int pass = 0; pass < PASSES; ++pass, source += next_pass) {
          if (!has(pass)) continue;
          const bool exists = shape.is_output(position) & columns.has(column(pass, across));
          copy_async<SIDE>(&values[index(line, pass, side)], source, exists);
        }
      }
    }
  }

  // It also sums dy, for the bias's gradient.
  __device__ void finish(Values& values) {
#pragma unroll 1
    for (int line = 0; line < Tile::POSITIONS / LINE; ++line) {
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass) {
        if (!has(pass)) continue;
        Vector<SIDE> square[SIDE];
#pragma unroll
        for (int side = 0; side < SIDE; ++side) square[side] = load<SIDE>(&values[index(line, pass, side)]);
#pragma unroll
        for (int across = 0; across < SIDE; ++across) {
          Vector<SIDE> rounded;
#pragma unroll
          for (int along = 0; along < SIDE; ++along) {
            const float value = Layer::CHANNELS_LAST ? square[along][across] : square[across][along];
            sums[pass][across] += value;
            rounded[along] = round_to_tf32(value);
          }
          store(&values[index(line, pass, across)], rounded);
        }
      }
    }
  }

  // `partials` is [output channel][part].
  __device__ void store_sums(float* partials, int part, int parts) const {
#pragma unroll
    for (int nth = 0; nth < PASSES * SIDE; ++nth) {
      const int pass = nth / SIDE, across = nth % SIDE;
      float sum = sums[pass][across];
#pragma unroll
      for (int lanes = 1; lanes < LANES_ALONG; lanes *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, lanes * LANES_APART);
      if (own_term == 0 && has(pass) && columns.has(column(pass, across))) {
        partials[1ll * columns.channel(column(pass, across)) * parts + part] = sum;
      }
    }
  }

 private:
  // A thread has one square in each line of each pass over the columns.
  __device__ int column(int pass, int across) const { return own_column + pass * COLUMNS_AT_ONCE + across; }
  __device__ bool has(int pass) const {
    return (pass + 1) * COLUMNS_AT_ONCE <= Tile::COLUMNS || column(pass, 0) < Tile::COLUMNS;
  }

  // Where the square's column `across` belongs. With the channels last, its position `across` lands there first.
  __device__ int index(int line, int pass, int across) const {
    return swizzled_index<Tile::COLUMNS>(own_term, column(0, across)) + (line * Tile::COLUMNS + pass * COLUMNS_AT_ONCE) * LINE;
  }

  Columns columns;
  int own_term;
  int own_column;
  float sums[PASSES][SIDE] = {};
};
