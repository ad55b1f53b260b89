// How a block visits its part of a channel's values. Every BatchNorm kernel is written once, against a "walk", and
// runs on both layouts. A thread takes WIDTH neighbours in memory at a time: 4 if every tensor allows it, or else 1.
#pragma once

#include "common/index.cuh"
#include "common/reduce.cuh"

constexpr int WALK_THREADS = 256;
constexpr int WALK_BLOCKS = 4;  // that fit on a multiprocessor
constexpr int WALK_COLUMNS = 32;

// A tensor of (samples, channels, length). `parts` blocks share each channel's `count` values.
struct NormShape {
  int channels;
  int count;
  int parts;
  Divisor length;
};

// For a length above 1: a block keeps to one channel, whose values lie in runs.
template <int WIDTH_, int THREADS = WALK_THREADS>
struct RunWalk {
  static constexpr int WIDTH = WIDTH_;

  NormShape shape;

  __device__ int part() const { return blockIdx.x / shape.channels; }
  __device__ int channel(int) const { return blockIdx.x % shape.channels; }

  // The block takes STRIDE values at once, and this thread's begin at `first()`.
  static constexpr int STRIDE = THREADS * WIDTH;
  __device__ int first() const { return threadIdx.x * WIDTH; }
  __device__ int sample(int index) const { return index / shape.length; }
  __device__ long long offset(int index) const {
    const unsigned long long run = unsigned(shape.length.value);
    return channel(0) * run + unsigned(index) + unsigned(sample(index)) * ((shape.channels - 1) * run);
  }

  // Merges the block's values into `partials[channel][part]`.
  template <class Value>
  __device__ void reduce(const Several<Value, WIDTH>& values, Value* partials) const {
    Value own = values[0];
#pragma unroll
    for (int index = 1; index < WIDTH; ++index) own = merge(own, values[index]);
    const Value total = reduce_block<THREADS, 1>(own);
    if (threadIdx.x == 0) partials[1ll * channel(0) * shape.parts + part()] = total;
  }
};

// For a length of 1, which is also how a channels-last tensor looks: a block keeps to 32 columns of a matrix.
template <int WIDTH_>
struct ColumnWalk {
  static constexpr int WIDTH = WIDTH_;
  static constexpr int ACROSS = WALK_COLUMNS / WIDTH;  // threads along a row

  NormShape shape;

  __device__ int strips() const { return ceil_div(shape.channels, WALK_COLUMNS); }
  __device__ int part() const { return blockIdx.x / strips(); }
  __device__ int first_column() const { return blockIdx.x % strips() * WALK_COLUMNS + threadIdx.x % ACROSS * WIDTH; }
  // A thread past the last column visits nothing, but may still look its channel up.
  __device__ int channel(int index) const { return min(first_column() + index, shape.channels - 1); }

  static constexpr int STRIDE = WALK_THREADS / ACROSS;
  __device__ int first() const { return first_column() < shape.channels ? threadIdx.x / ACROSS : shape.count; }
  __device__ int sample(int index) const { return index; }
  __device__ long long offset(int index) const { return 1ll * index * shape.channels + first_column(); }

  template <class Value>
  __device__ void reduce(const Several<Value, WIDTH>& values, Value* partials) const {
    const Several<Value, WIDTH> totals = reduce_block<WALK_THREADS, ACROSS>(values);
    if (threadIdx.x >= ACROSS || first_column() >= shape.channels) return;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) partials[1ll * channel(index) * shape.parts + part()] = totals[index];
  }
};

// The first of two passes goes backward. It ends where the second begins, which then finds that data still in L2.
enum Direction { FORWARD, BACKWARD };

// Calls `visit(values, offset, sample)` for each of this thread's vectors, with one vector from each of the `tensors`.
// A null tensor reads as zeros. The loads go out in chunks, since it takes many in flight to keep the memory busy, and
// the parts take turns at the chunks, so that all blocks sweep through memory together.
template <Direction DIRECTION, class Walk, int TENSORS, class Visit>
__device__ inline void sweep(Walk walk, const float* const (&tensors)[TENSORS], Visit visit) {
  constexpr int TURNS = (TENSORS == 1 ? 16 : TENSORS == 2 ? 8 : 4) / Walk::WIDTH;
  const int chunks = ceil_div(walk.shape.count, TURNS * Walk::STRIDE);
  for (int chunk = walk.part(); chunk < chunks; chunk += walk.shape.parts) {
    const unsigned first = (DIRECTION == FORWARD ? chunk : chunks - 1 - chunk) * TURNS * Walk::STRIDE + walk.first();
    Vector<Walk::WIDTH> values[TURNS][TENSORS] = {};
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const unsigned index = first + turn * Walk::STRIDE;
#pragma unroll
      for (int tensor = 0; tensor < TENSORS; ++tensor) {
        const bool exists = index < walk.shape.count && tensors[tensor];
        if (exists) values[turn][tensor] = load<Walk::WIDTH>(tensors[tensor] + walk.offset(index));
      }
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const unsigned index = first + turn * Walk::STRIDE;
      if (index < walk.shape.count) visit(values[turn], walk.offset(index), walk.sample(index));
    }
  }
}
