// How the producer of the Hopper weight gradient fills a stage with its two operands.
//
// It is one warp on each scheduler, so every instruction counts, and it has few registers. `keep` stops the compiler
// from computing each copy's address ahead of the loop, into a register of its own.
#pragma once

#include "library/conv/window.cuh"
#include "library/conv/window_reader.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/warpgroup_product.cuh"

// The left operand: a window of x for each of the tile's filter rows, from that of `step` on. A thread locates a slot
// once, and copies it for all those rows and many channels. The threads form TEAMS, which share out the channels.
template <class Layer, class Tile, class Inputs, class Steps>
__device__ inline void copy_windows(Inputs (&windows)[Tile::TAPS_Y], const float* x, ConvShape shape,
                                    int first_position, int group, Steps step, int thread) {
  constexpr bool LAST = Layer::CHANNELS_LAST;
  constexpr int MEMBERS = WARPGROUP / Tile::TEAMS;
  constexpr int SLOT_WIDTH = LAST ? 1 : Tile::VECTOR, CHANNEL_WIDTH = LAST ? Tile::VECTOR : 1;  // of a copy
  constexpr int CHANNELS_AT_ONCE = Tile::TEAMS * CHANNEL_WIDTH;
  constexpr int EVEN_CHANNELS = Tile::CHANNELS / CHANNELS_AT_ONCE * CHANNELS_AT_ONCE;
  keep(thread);
  if (thread >= MEMBERS * Tile::TEAMS) return;
  const int own_channel = (LAST ? unsigned(thread) % Tile::TEAMS : unsigned(thread) / MEMBERS) * CHANNEL_WIDTH;
  const int own_slot = (LAST ? unsigned(thread) / Tile::TEAMS : unsigned(thread) % MEMBERS) * SLOT_WIDTH;
  const auto layout = input_layout<Layer>(shape);
  const long long next_row = layout.offset({0, 1, 0}, 0), next_channels = CHANNELS_AT_ONCE * layout.channel_stride();

#pragma unroll 1
  for (int slot = own_slot; slot < Inputs::SLOTS; slot += MEMBERS * SLOT_WIDTH) {
    const auto place = Inputs::place_of(shape, first_position, slot, step);
    const int top = Layer::Y::coordinate(place.pixel.y, step.tap_y());
    const int channel = group * Layer::IN_CHANNELS + step.first_channel() + own_channel;
    const float* row = x + layout.offset({place.pixel.image, 0, place.pixel.x}, channel) + top * next_row;
#pragma unroll
    for (int tap_y = 0; tap_y < Tile::TAPS_Y; ++tap_y, row += Layer::Y::DILATION * next_row) {
      const bool exists = place.exists & (unsigned(top + tap_y * Layer::Y::DILATION) < shape.height);
      float* target = &windows[tap_y].values[Inputs::index(own_channel, slot)];
      const float* source = row;
      const auto copy = [&](int ahead) {
        if constexpr (!LAST) keep(source);
        copy_async<Tile::VECTOR>(target + Inputs::index(ahead, 0), source, exists & step.has(own_channel + ahead));
        source += next_channels;
      };
#pragma unroll 48
      for (int ahead = 0; ahead < EVEN_CHANNELS; ahead += CHANNELS_AT_ONCE) copy(ahead);
      if (EVEN_CHANNELS < Tile::CHANNELS && EVEN_CHANNELS + own_channel < Tile::CHANNELS) copy(EVEN_CHANNELS);
    }
  }
}

// The right operand: dy, which `wgmma` wants rounded to TF32, with the positions contiguous. It is copied in squares of
// 4 positions by 4 channels, and once they have landed each is rounded in place. With the channels last it is
// transposed too. Where that would be slow, wgmma_pack_gradient.cu prepares the operand instead.
template <class Layer, class Tile>
class OutputGradients {
  static constexpr bool LAST = Layer::CHANNELS_LAST;
  static constexpr int SIDE = 4;                                             // the floats in one copy
  static constexpr int ALONG = LINE / SIDE, ACROSS = WARPGROUP / ALONG;      // squares, of which a thread takes one
  static constexpr int PASSES = ceil_div(Tile::COLUMNS, ACROSS * SIDE);      // over the columns

 public:
  using Values = float[Tile::POSITIONS * Tile::COLUMNS];

  __device__ OutputGradients(ColumnTile<Layer, Tile::COLUMNS> columns, int thread) : columns(columns), thread(thread) {}

  // The rows of dy have no spare positions. What lies past the last arrives as zeros.
  __device__ void start_copies(Values& values, const float* dy, ConvShape shape, int first_position) const {
    constexpr int CHANNELS = Layer::GROUPS * Layer::OUT_CHANNELS;
    const unsigned channel_stride = output_layout<Layer>(shape).channel_stride();
    const Square square = copied();
    const unsigned channel = columns.channel(square.column);
#pragma unroll 1
    for (int line = 0; line < Tile::POSITIONS / LINE; ++line) {
      const unsigned position = first_position + line * LINE + square.term;
      const unsigned long long planes_before = 1ull * shape.pixel(position).image * (CHANNELS - 1) + channel;
      const float* first = dy + (LAST ? 1ull * position * CHANNELS + channel : planes_before * channel_stride + position);
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass, first += 1ull * ACROSS * SIDE * channel_stride) {
        if (!square.exists(pass)) continue;
        const float* source = first;
#pragma unroll
        for (int side = 0; side < SIDE; ++side, source += LAST ? CHANNELS : channel_stride) {
          const int along = LAST ? side : 0;
          const bool exists = (position + along < shape.positions) & columns.has(square.column_of(pass, side - along));
          if constexpr (!LAST) keep(source);
          copy_async<SIDE>(square.place(values, line, pass, square.landing(side)), source, exists);
        }
      }
    }
  }

  // It also sums dy, for the bias's gradient.
  __device__ void finish(Values& values) {
    const Square square = finished();
#pragma unroll 1
    for (int line = 0; line < Tile::POSITIONS / LINE; ++line) {
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass) {
        if (!square.exists(pass)) continue;
        Vector<SIDE> sides[SIDE];
#pragma unroll
        for (int side = 0; side < SIDE; ++side) sides[side] = load<SIDE>(square.place(values, line, pass, square.landing(side)));
#pragma unroll
        for (int across = 0; across < SIDE; ++across) {
          Vector<SIDE> rounded;
#pragma unroll
          for (int along = 0; along < SIDE; ++along) {
            const float value = LAST ? sides[along][across] : sides[across][along];
            sums[pass][across] += value;
            rounded[along] = round_to_tf32(value);
          }
          store(square.place(values, line, pass, across), rounded);
        }
      }
    }
  }

  // `partials` is [output channel][part].
  __device__ void store_sums(float* partials, int part, int parts) const {
    const Square square = finished();
#pragma unroll
    for (int nth = 0; nth < PASSES * SIDE; ++nth) {
      const int pass = nth / SIDE, column = square.column_of(pass, nth % SIDE);
      float sum = sums[pass][nth % SIDE];
#pragma unroll
      for (int lanes = 1; lanes < ALONG; lanes *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, lanes * FINISHED_ABREAST);
      if (square.term == 0 && square.exists(pass) && columns.has(column)) {
        partials[1ll * columns.channel(column) * parts + part] = sum;
      }
    }
  }

 private:
  // A thread has one in each line, in each pass.
  struct Square {
    unsigned term, column;

    __device__ int column_of(int pass, int across) const { return column + pass * ACROSS * SIDE + across; }
    __device__ bool exists(int pass) const {
      return (pass + 1) * ACROSS * SIDE <= Tile::COLUMNS || column_of(pass, 0) < Tile::COLUMNS;
    }

    // In which of the square's columns a copy lands. With the channels last, this spreads the lanes over the banks.
    __device__ int landing(int side) const { return LAST ? side ^ column / 8 % SIDE : side; }

    __device__ float* place(Values& values, int line, int pass, int across) const {
      const int in_line = swizzled_index<Tile::COLUMNS>(term, column) ^ across * (LINE + SIDE);  // a column, a piece
      return &values[in_line] + (line * Tile::COLUMNS + pass * ACROSS * SIDE) * LINE;
    }
  };

  // ABREAST neighbouring lanes go across the columns, and then ALONG such groups along a line.
  template <int ABREAST>
  __device__ Square own_square() const {
    unsigned own = thread;
    keep(own);
    return {own / ABREAST % ALONG * SIDE, (own / (ABREAST * ALONG) * ABREAST + own % ABREAST) * SIDE};
  }

  // Copying, the lanes follow dy's memory. Finishing, eight of them must meet eight different pieces of the swizzle.
  static constexpr int FINISHED_ABREAST = LAST ? 2 : 1;
  __device__ Square copied() const { return own_square<LAST ? ACROSS : 1>(); }
  __device__ Square finished() const { return own_square<FINISHED_ABREAST>(); }

  ColumnTile<Layer, Tile::COLUMNS> columns;
  int thread;
  float sums[PASSES][SIDE] = {};
};
