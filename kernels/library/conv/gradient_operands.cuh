// How the producer of the Hopper weight gradient fills a stage with its two operands.
//
// It is one warp on each scheduler, so every instruction counts, and it has few registers. `keep` stops the compiler
// from computing each copy's address ahead of the loop, into a register of its own.
#pragma once

#include "library/conv/window.cuh"
#include "library/conv/window_reader.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/streamed_product.cuh"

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

// The right operand: dy, which `wgmma` wants rounded to TF32, with the positions contiguous. It is copied as it lies,
// and once it has landed it is rounded in place. With the channels last, each block of 32 positions by 32 channels is
// transposed too. Where that would be slow, wgmma_pack_gradient.cu prepares the operand instead.
template <class Layer, class Tile>
class OutputGradients {
  static constexpr bool LAST = Layer::CHANNELS_LAST;
  static constexpr int CHANNELS = Layer::GROUPS * Layer::OUT_CHANNELS;
  static constexpr int PIECE = 4;                                 // the floats in one copy
  static constexpr int LINES_AT_ONCE = WARPGROUP * PIECE / LINE;  // that the producer copies
  static constexpr int COLUMNS_AT_ONCE = LINES_AT_ONCE * PIECE;   // that it finishes, a square in each thread
  static constexpr int PASSES = ceil_div(Tile::COLUMNS, COLUMNS_AT_ONCE);

 public:
  static constexpr int TERM_FLOATS = (Tile::SPLIT ? 2 : 1) * Tile::COLUMNS;  // the low parts are further columns
  using Values = float[Tile::POSITIONS * TERM_FLOATS];

  __device__ explicit OutputGradients(ColumnTile<Layer, Tile::COLUMNS> columns) : columns(columns) {}

  // Eight lanes copy 128 bytes of dy to one line: scattered over several, each would be a request of its own to L2.
  // The rows of dy have no spare positions, and what lies past the last arrives as zeros.
  __device__ void start_copies(Values& values, const float* dy, ConvShape shape, int first_position) const {
    static_assert(!LAST || Tile::COLUMNS % LINE == 0, "only whole blocks can be transposed in place");
    const unsigned own_line = own_index() / (LINE / PIECE), along = own_index() % (LINE / PIECE) * PIECE;
    const unsigned long long channel_stride = output_layout<Layer>(shape).channel_stride();
#pragma unroll 1
    for (int term = 0; term < Tile::POSITIONS; term += LINE) {
      const unsigned position = first_position + term + (LAST ? own_line : along);
      const unsigned own_column = LAST ? along : own_line;
      const unsigned long long before = LAST ? position : shape.pixel(position).image;  // pixels, or else images
      const float* source = dy + columns.channel(own_column) * channel_stride + position;
      source += before * (CHANNELS - 1) * channel_stride;
      float* target = &values[term * TERM_FLOATS + landing(own_line, along)];
#pragma unroll
      for (int line = 0; line < Tile::COLUMNS; line += LINES_AT_ONCE) {
        const int later = LAST ? line % LINE : 0, column = own_column + line - later;
        const bool exists = (position + later < shape.positions) & columns.has(column);
        if constexpr (!LAST) keep(source);
        copy_async<PIECE>(target + line * LINE, source + (LAST ? later * CHANNELS + line - later : 0), exists);
        if constexpr (!LAST) source += LINES_AT_ONCE * channel_stride;
      }
    }
  }

  // It also sums dy, for the bias's gradient.
  __device__ void finish(Values& values) {
    const auto [own_term, own_column] = own_square();
    const int block = own_column / LINE * LINE;
    const int from = LAST ? landing(block + own_term, own_column - block) : landing(own_column, own_term);
    const int to = swizzled_index<Tile::COLUMNS>(own_term, own_column);
#pragma unroll 1
    for (int term = 0; term < Tile::POSITIONS; term += LINE) {
#pragma unroll(Layer::BIAS ? PASSES : 1)  // which takes fewer registers, but no run-time index can choose a sum
      for (int pass = 0; pass < PASSES; ++pass) {
        if (!has(own_column, pass)) continue;
        float* lines = &values[term * TERM_FLOATS + pass * COLUMNS_AT_ONCE * LINE];
        Vector<PIECE> square[PIECE];
#pragma unroll
        for (int line = 0; line < PIECE; ++line) {
          square[line] = load<PIECE>(&lines[(LAST ? from : from ^ line * PIECE) + line * LINE]);
        }
        if constexpr (LAST) __syncwarp();  // its place is where the mirror square has landed
#pragma unroll
        for (int column = 0; column < PIECE; ++column) {
          Vector<PIECE> high, low;
#pragma unroll
          for (int position = 0; position < PIECE; ++position) {
            const float value = LAST ? square[position][column] : square[column][position];
            if constexpr (Layer::BIAS) sums[pass][column] += value;
            high[position] = round_to_tf32(value);
            low[position] = low_part(value);
          }
          float* target = &lines[(to ^ column * PIECE) + column * LINE];
          store(target, high);
          if constexpr (Tile::SPLIT) store(target + Tile::COLUMNS * LINE, low);
        }
      }
    }
  }

  // `partials` is [output channel][share][half of a line].
  __device__ void store_sums(float* partials, int share, int shares) const {
    const auto [own_term, own_column] = own_square();
#pragma unroll
    for (int nth = 0; nth < PASSES * PIECE; ++nth) {
      const int pass = nth / PIECE, column = own_column + pass * COLUMNS_AT_ONCE + nth % PIECE;
      float sum = sums[pass][nth % PIECE];
      sum += __shfl_xor_sync(ALL_LANES, sum, 1);
      sum += __shfl_xor_sync(ALL_LANES, sum, 2);
      if (own_term % HALF == 0 && has(own_column, pass) && columns.has(column)) {
        partials[(1ll * columns.channel(column) * shares + share) * 2 + own_term / HALF] = sum;
      }
    }
  }

 private:
  static constexpr int HALF = LINE / 2;

  __device__ static unsigned own_index() {
    unsigned thread = threadIdx.x % WARPGROUP;
    keep(thread);
    return thread;
  }

  // Where a piece lands. With the channels last it has a swizzle of its own, against bank conflicts in `finish`. Both
  // swizzles trade the halves of the same lines, so that a quarter of a block lands where its mirror image belongs.
  __device__ static int landing(unsigned line, unsigned along) {
    if constexpr (!LAST) return swizzled_index<Tile::COLUMNS>(along, line);
    return line * LINE + (along ^ line / 4 % 2 * HALF ^ line / 8 % 2 * 2 * PIECE);
  }

  struct Square {
    int term, column;
  };

  // A half-warp has a quarter of a block. One warp has the two on the diagonal, and the next the other two, so that a
  // square and its mirror image are in the same warp.
  __device__ static Square own_square() {
    const unsigned thread = own_index(), half = thread / 16 % 2, warp = thread / WARP;
    return {int(half * HALF + thread % 4 * PIECE), int((warp ^ half) * HALF + thread / 4 % 4 * PIECE)};
  }

  __device__ static bool has(int own_column, int pass) {
    return Tile::COLUMNS % COLUMNS_AT_ONCE == 0 || own_column + pass * COLUMNS_AT_ONCE < Tile::COLUMNS;
  }

  ColumnTile<Layer, Tile::COLUMNS> columns;
  float sums[PASSES][PIECE] = {};
};
