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
// the image or wholly outside, where it reads as zeros and is not stored.
template <class Value, int LANES, int COLUMNS, class Around>
class Patch {
 public:
  __device__ Patch(Images images, Place origin) : images(images), origin(origin) {}

  __device__ Value& operator()(int row, int column, int lane) {
    const int pack = floor_div(column, COLUMNS);
    return packs[row - Around::TOP][pack - FIRST].values[column - pack * COLUMNS + lane];
  }

  __device__ bool is_inside(int row, int column) const {
    const unsigned first_column = origin.column + floor_div(column, COLUMNS) * COLUMNS;  // a negative one wraps around
    return unsigned(origin.row + row) < images.height && first_column < images.width;
  }

  __device__ void load(const Value* tensor) {
    for_each_pack([&](Packed& pack, long long offset) { pack = *reinterpret_cast<const Packed*>(tensor + offset); });
  }

  __device__ void store(Value* tensor) {
    for_each_pack([&](Packed& pack, long long offset) { *reinterpret_cast<Packed*>(tensor + offset) = pack; });
  }

 private:
  using Packed = Pack<Value, LANES * COLUMNS>;
  static constexpr int FIRST = floor_div(Around::LEFT, COLUMNS), LAST = floor_div(Around::RIGHT, COLUMNS);

  template <class Visit>
  __device__ void for_each_pack(Visit visit) {
    const long long pitch = 1ll * images.width * images.depth;
    const long long line = origin.image * images.height + origin.row;
    const long long start = line * pitch + 1ll * origin.column * images.depth + origin.lane;
#pragma unroll
    for (int row = Around::TOP; row <= Around::BOTTOM; ++row) {
#pragma unroll
      for (int pack = FIRST; pack <= LAST; ++pack) {
        const long long offset = start + row * pitch + 1ll * pack * COLUMNS * images.depth;
        if (is_inside(row, pack * COLUMNS)) visit(packs[row - Around::TOP][pack - FIRST], offset);
      }
    }
  }

  Images images;
  Place origin;
  Packed packs[Around::BOTTOM - Around::TOP + 1][LAST - FIRST + 1] = {};
};
