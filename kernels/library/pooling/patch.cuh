// A small rectangle of an image in a thread's registers, in either layout. Its bounds are constants, so every index is
// known when compiling, and what the thread never uses is never loaded.
#pragma once

#include "common/index.cuh"

__device__ constexpr int floor_div(int value, int size) { return (value < 0 ? value - size + 1 : value) / size; }

// COUNT values that are neighbours in memory, and move in one instruction.
template <class Value, int COUNT>
struct alignas(sizeof(Value) * COUNT) Pack {
  Value values[COUNT];
};

// Images of `height` by `width` pixels. A pixel is `depth` values: all the channels if those are last, or else one.
struct Images {
  int height;
  int width;
  int depth;
};

// One value's place in them.
struct Place {
  long long image;
  int row;
  int column;
  int lane;  // within the pixel
};

// A rectangle's first and last rows and columns, counted from a `Place`.
template <int TOP_, int BOTTOM_, int LEFT_, int RIGHT_>
struct Bounds {
  static constexpr int TOP = TOP_, BOTTOM = BOTTOM_, LEFT = LEFT_, RIGHT = RIGHT_;
};

// A pack is LANES channels of one pixel, or COLUMNS pixels of one channel: one of the two is 1. It lies wholly inside
// the image or wholly outside.
template <class Value, int LANES, int COLUMNS, class Around>
class Patch {
 public:
  __device__ Patch(Images images, Place origin) : images(images), origin(origin) {}

  __device__ Value& operator()(int row, int column, int lane) {
    const int pack = floor_div(column, COLUMNS);
    return packs[row - Around::TOP][pack - FIRST].values[column - pack * COLUMNS + lane];
  }

  // The nearest row or column inside the image. Both count from the origin, whose own pack must be inside.
  __device__ int nearest_row(int row) const {
    return row < 0 ? max(row, -origin.row) : row == 0 ? 0 : min(row, images.height - 1 - origin.row);
  }
  __device__ int nearest_column(int column) const {
    if (column < 0) return max(column, -origin.column);
    return column < COLUMNS ? column : min(column, images.width - 1 - origin.column);
  }

  // What lies outside the image reads as zeros, and is not stored.
  __device__ void load(const Value* tensor) {
    for_each_pack([&](Packed& pack, int row, int column) {
      if (is_inside(row, column)) pack = *reinterpret_cast<const Packed*>(address(tensor, row, column));
    });
  }
  __device__ void store(Value* tensor) {
    for_each_pack([&](Packed& pack, int row, int column) {
      if (is_inside(row, column)) *reinterpret_cast<Packed*>(address(tensor, row, column)) = pack;
    });
  }

  // What lies outside reads as the nearest pixel inside.
  __device__ void load_repeating_edges(const Value* tensor) {
    for_each_pack([&](Packed& pack, int row, int column) {
      const auto nearest = [&](int column) { return address(tensor, nearest_row(row), nearest_column(column)); };
      if (COLUMNS == 1 || column == 0) {
        pack = *reinterpret_cast<const Packed*>(nearest(column));
      } else {  // a neighbour's pack, of which few pixels are used
#pragma unroll
        for (int index = 0; index < COLUMNS; ++index) pack.values[index] = *nearest(column + index);
      }
    });
  }

 private:
  using Packed = Pack<Value, LANES * COLUMNS>;
  static constexpr int FIRST = floor_div(Around::LEFT, COLUMNS), LAST = floor_div(Around::RIGHT, COLUMNS);

  // A negative row or column wraps around to a large one.
  __device__ bool is_inside(int row, int column) const {
    return unsigned(origin.row + row) < images.height && unsigned(origin.column + column) < images.width;
  }

  template <class Pointer>
  __device__ Pointer address(Pointer tensor, int row, int column) const {
    return tensor + (start + row * pitch + 1ll * column * depth);
  }

  template <class Visit>
  __device__ void for_each_pack(Visit visit) {
#pragma unroll
    for (int row = Around::TOP; row <= Around::BOTTOM; ++row) {
#pragma unroll
      for (int pack = FIRST; pack <= LAST; ++pack) visit(packs[row - Around::TOP][pack - FIRST], row, pack * COLUMNS);
    }
  }

  Images images;
  Place origin;
  int depth = COLUMNS > 1 ? 1 : images.depth;
  long long pitch = 1ll * images.width * depth;
  long long start = (origin.image * images.height + origin.row) * pitch + 1ll * origin.column * depth + origin.lane;
  Packed packs[Around::BOTTOM - Around::TOP + 1][LAST - FIRST + 1] = {};
};
