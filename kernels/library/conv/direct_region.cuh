// Moves rows of a tensor between global memory and one thread's registers, in either layout, as vectors.
#pragma once

#include "library/conv/geometry.cuh"

// Nested loops of these lengths, unrolled, so that `visit` may index registers by its arguments.
template <int COUNT, int... INNER, class Visit>
__device__ __forceinline__ void unroll(Visit visit) {
#pragma unroll
  for (int index = 0; index < COUNT; ++index) {
    if constexpr (sizeof...(INNER) == 0) {
      visit(index);
    } else {
      unroll<INNER...>([&](auto... inner) { visit(index, inner...); });
    }
  }
}

// Spelled out, because NVRTC splits the first of a patch's vector stores into single floats.
template <int WIDTH>
__device__ inline void store_global(float* target, Vector<WIDTH> v) {
  if constexpr (WIDTH == 4) __stwb(reinterpret_cast<float4*>(target), make_float4(v[0], v[1], v[2], v[3]));
  if constexpr (WIDTH == 2) __stwb(reinterpret_cast<float2*>(target), make_float2(v[0], v[1]));
  if constexpr (WIDTH == 1) *target = v[0];
}

// A tensor's sizes, and its strides in floats.
struct Extent {
  int height;
  int width;
  long long image_stride;
  long long channel_stride;
  long long row_stride;
};

// What lies below and to the right of one pixel, the corner, in COUNT neighbouring channels out of a tensor's TOTAL.
// A vector is WIDTH columns or, with the channels last, WIDTH channels. It is all inside the image or all outside.
template <int TOTAL, bool CHANNELS_LAST, int COUNT, int WIDTH>
class Region {
 public:
  __device__ Region(Extent extent, Pixel corner, int first_channel) : extent(extent), corner(corner) {
    origin = corner.image * extent.image_stride + first_channel * channel_stride() + corner.y * extent.row_stride +
             corner.x * COLUMN_STRIDE;
  }

  __device__ bool has_row(int row) const { return unsigned(corner.y + row) < extent.height; }

  __device__ bool has_column(int column) const {
    return unsigned(corner.x + column / COLUMNS_AT_ONCE * COLUMNS_AT_ONCE) < extent.width;
  }

  __device__ bool has(int row, int column) const { return has_row(row) & has_column(column); }

  // Fills `line[channel][slot]` from column `column_of(slot)`. What lies outside the image reads as 0.
  template <int SLOTS, class ColumnOf>
  __device__ void read(const float* tensor, int row, float (&line)[COUNT][SLOTS], ColumnOf column_of) const {
    for_each_vector(line, [&](int channel, int slot, auto element) {
      Vector<WIDTH> vector = {};
      if (has(row, column_of(slot))) vector = load<WIDTH>(tensor + offset(channel, row, column_of(slot)));
#pragma unroll
      for (int index = 0; index < WIDTH; ++index) element(index) = vector[index];
    });
  }

  template <int COLUMNS>
  __device__ void read(const float* tensor, int row, float (&line)[COUNT][COLUMNS]) const {
    read(tensor, row, line, [](int column) { return column; });
  }

  template <int COLUMNS>
  __device__ void write(float* tensor, int row, float (&line)[COUNT][COLUMNS]) const {
    for_each_vector(line, [&](int channel, int column, auto element) {
      Vector<WIDTH> vector;
#pragma unroll
      for (int index = 0; index < WIDTH; ++index) vector[index] = element(index);
      if (has(row, column)) store_global(tensor + offset(channel, row, column), vector);
    });
  }

 private:
  static constexpr int CHANNELS_AT_ONCE = CHANNELS_LAST ? WIDTH : 1;
  static constexpr int COLUMNS_AT_ONCE = CHANNELS_LAST ? 1 : WIDTH;
  static constexpr long long COLUMN_STRIDE = CHANNELS_LAST ? TOTAL : 1;

  __device__ long long channel_stride() const { return CHANNELS_LAST ? 1 : extent.channel_stride; }

  __device__ long long offset(int channel, int row, int column) const {
    return origin + row * extent.row_stride + channel * channel_stride() + column * COLUMN_STRIDE;
  }

  // Calls `visit(channel, slot, element)`, where `element(i)` refers to the vector's i-th register in `line`.
  template <int SLOTS, class Visit>
  __device__ static void for_each_vector(float (&line)[COUNT][SLOTS], Visit visit) {
    unroll<COUNT / CHANNELS_AT_ONCE, SLOTS / COLUMNS_AT_ONCE>([&](int down, int across) {
      const int channel = down * CHANNELS_AT_ONCE;
      const int slot = across * COLUMNS_AT_ONCE;
      visit(channel, slot, [&](int index) -> float& {
        return CHANNELS_LAST ? line[channel + index][slot] : line[channel][slot + index];
      });
    });
  }

  Extent extent;
  Pixel corner;
  long long origin;
};
