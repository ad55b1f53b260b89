// How a block visits its part of a channel's values. Every BatchNorm kernel is written once, against a "walk", and
// runs on both layouts. A thread takes WIDTH neighbours in memory at a time: 4 if every tensor allows it, or else 1.
#pragma once

#include "common/index.cuh"
#include "common/reduce.cuh"

constexpr int WALK_THREADS = 256;
constexpr int WALK_BLOCKS = 4;  // that fit on a multiprocessor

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
  int part = blockIdx.x / shape.channels;
  int own_channel = blockIdx.x % shape.channels;
  long long start = 1ll * own_channel * shape.length.value;
  long long gap = (shape.channels - 1ll) * shape.length.value;  // from the end of one run to the start of the next

  __device__ int channel(int) const { return own_channel; }

  // The block takes STRIDE values at once, and this thread's begin at `first()`.
  static constexpr int STRIDE = THREADS * WIDTH;
  static constexpr int STEP = WIDTH;  // from one vector's index to the next's
  __device__ int first() const { return threadIdx.x * WIDTH; }
  __device__ unsigned sample(unsigned index) const { return index / shape.length; }
  __device__ long long offset(unsigned index) const { return start + index + sample(index) * gap; }

  // Merges the block's values into `partials[channel][part]`.
  template <class Value>
  __device__ void reduce(const Several<Value, WIDTH>& values, Value* partials) const {
    Value own = values[0];
#pragma unroll
    for (int index = 1; index < WIDTH; ++index) own = merge(own, values[index]);
    const Value total = reduce_block<THREADS, 1>(own);
    if (threadIdx.x == 0) partials[1ll * channel(0) * shape.parts + part] = total;
  }
};

// For a length of 1, which is also how a channels-last tensor looks: a block keeps to COLUMNS columns of a matrix.
template <int WIDTH_, int COLUMNS>
struct ColumnWalk {
  static constexpr int WIDTH = WIDTH_;
  static constexpr int ACROSS = COLUMNS / WIDTH;  // threads along a row

  NormShape shape;
  int strips = ceil_div(shape.channels, COLUMNS);
  int part = blockIdx.x / strips;
  int wanted_column = blockIdx.x % strips * COLUMNS + threadIdx.x % ACROSS * WIDTH;
  int column = min(wanted_column, shape.channels - WIDTH);  // past the last column a thread visits nothing

  __device__ int channel(int index) const { return column + index; }

  static constexpr int STRIDE = WALK_THREADS / ACROSS;
  static constexpr int STEP = 1;
  __device__ int first() const { return column == wanted_column ? threadIdx.x / ACROSS : shape.count; }
  __device__ unsigned sample(unsigned index) const { return index; }
  __device__ long long offset(unsigned index) const { return 1ull * index * unsigned(shape.channels) + column; }

  template <class Value>
  __device__ void reduce(const Several<Value, WIDTH>& values, Value* partials) const {
    const Several<Value, WIDTH> totals = reduce_block<WALK_THREADS, ACROSS>(values);
    if (threadIdx.x >= ACROSS || column != wanted_column) return;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) partials[1ll * channel(index) * shape.parts + part] = totals[index];
  }
};

// The first of two passes goes backward. It ends where the second begins, which then finds that data still in L2.
enum Direction { FORWARD, BACKWARD };

// Calls `visit(values, offset, sample)` for each of this thread's vectors, with one vector from each of the `tensors`.
// A null tensor after the first reads as zeros. The loads go out in chunks, since it takes many in flight to keep the
// memory busy, and the parts take turns at the chunks, so that all blocks sweep through memory together.
template <Direction DIRECTION, class Walk, int TENSORS, class Visit>
__device__ inline void sweep(Walk walk, const float* const (&tensors)[TENSORS], Visit visit) {
  constexpr int TURNS = (TENSORS == 1 ? 16 : TENSORS == 2 ? 8 : 4) / Walk::WIDTH;
  const int chunks = ceil_div(walk.shape.count, TURNS * Walk::STRIDE);
  for (int chunk = walk.part; chunk < chunks; chunk += walk.shape.parts) {
    const unsigned first = (DIRECTION == FORWARD ? chunk : chunks - 1 - chunk) * TURNS * Walk::STRIDE + walk.first();
    Vector<Walk::WIDTH> values[TURNS][TENSORS] = {};
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      // Past the end it loads the last vector again, which is cheaper than a branch.
      const unsigned index = min(first + turn * Walk::STRIDE, unsigned(walk.shape.count - Walk::STEP));
#pragma unroll
      for (int tensor = 0; tensor < TENSORS; ++tensor) {
        const bool exists = tensor == 0 || tensors[tensor];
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
