// How a block visits its part of a channel's values. Each BatchNorm kernel is a template over an iterator, and so
// runs on both layouts. A thread takes a vector of WIDTH floats at a time: 4 if every tensor allows it, or else 1.
#pragma once

#include "common/reduce.cuh"
#include "library/batchnorm/coefficients.cuh"

constexpr int NORM_THREADS = 256;
constexpr int NORM_BLOCKS = 4;  // resident on a multiprocessor: this caps a thread at 64 registers

// A tensor of (samples, channels, length). `parts` blocks share each channel's `count` values.
struct NormShape {
  int channels;
  int count;
  int parts;
  Divisor length;
  // Only for a `ColumnIterator`: the tensor as a matrix, whose rows hold whole samples of `sample_size` values.
  int rows;
  int columns;
  Divisor sample_size;
};

// For long planes: a block keeps to one channel, which has one contiguous run of values in each sample.
template <int WIDTH_, int THREADS = NORM_THREADS>
struct PlaneIterator {
  static constexpr int WIDTH = WIDTH_;

  NormShape shape;
  int part = blockIdx.x / shape.channels;
  int own_channel = blockIdx.x % shape.channels;
  long long start = 1ll * own_channel * shape.length.value;
  long long gap = (shape.channels - 1ll) * shape.length.value;  // from the end of one run to the start of the next

  __device__ int channel(int) const { return own_channel; }
  __device__ unsigned count() const { return shape.count; }

  // An index counts the channel's values. One load covers PER_VECTOR of them in a thread, and PER_BLOCK in the block.
  // In a chunk of `loads` such loads, this thread's vectors begin at index `first(loads)` and lie STRIDE apart.
  static constexpr int PER_VECTOR = WIDTH, PER_BLOCK = THREADS * WIDTH, STRIDE = WARP * WIDTH;
  __device__ int first(int loads) const { return threadIdx.x / WARP * loads * STRIDE + threadIdx.x % WARP * WIDTH; }
  __device__ unsigned sample(unsigned index) const { return index / shape.length; }
  __device__ long long offset(unsigned index) const { return start + index + sample(index) * gap; }
  __device__ bool is_evenly_spaced(unsigned first, unsigned last) const { return sample(first) == sample(last); }
  __device__ long long spacing() const { return STRIDE; }

  // Merges the block's values into `partials[channel][part]`.
  template <class Value>
  __device__ void reduce(const Array<Value, WIDTH>& values, Value* partials) const {
    Value own = values[0];
#pragma unroll
    for (int index = 1; index < WIDTH; ++index) own = merge(own, values[index]);
    const Value total = reduce_block<THREADS, 1>(own);
    if (threadIdx.x == 0) partials[1ll * channel(0) * shape.parts + part] = total;
  }
};

// For a length of 1, which is also how a channels-last tensor looks: a block keeps to COLUMNS columns of a matrix.
// A channel may have several columns, so that a row can be a whole number of cache lines: a short plane lies along the
// row, and so do several samples if they are small.
template <int WIDTH_, int COLUMNS>
struct ColumnIterator {
  static constexpr int WIDTH = WIDTH_;
  static constexpr int ACROSS = COLUMNS / WIDTH;  // threads along a row

  NormShape shape;
  int column_tiles = ceil_div(shape.columns, COLUMNS);
  int part = blockIdx.x / column_tiles;
  int wanted_column = blockIdx.x % column_tiles * COLUMNS + threadIdx.x % ACROSS * WIDTH;
  int column = min(wanted_column, shape.columns - WIDTH);  // past the last column a thread visits nothing

  __device__ int channel(int index) const { return (column + index) % shape.sample_size / shape.length; }
  __device__ unsigned count() const { return shape.rows; }

  static constexpr int PER_VECTOR = 1, PER_BLOCK = NORM_THREADS / ACROSS, STRIDE = PER_BLOCK;
  __device__ int first(int) const { return column == wanted_column ? threadIdx.x / ACROSS : shape.rows; }
  __device__ unsigned sample(unsigned index) const { return index; }
  __device__ long long offset(unsigned index) const { return 1ull * index * unsigned(shape.columns) + column; }
  __device__ bool is_evenly_spaced(unsigned, unsigned) const { return true; }
  __device__ long long spacing() const { return 1ll * STRIDE * shape.columns; }

  // Each column is a part of its own: `partials[channel][part][sample of the row][position]`.
  template <class Value>
  __device__ void reduce(const Array<Value, WIDTH>& values, Value* partials) const {
    const Array<Value, WIDTH> totals = reduce_block<NORM_THREADS, ACROSS>(values);
    if (threadIdx.x >= ACROSS || column != wanted_column) return;
    const int samples = shape.columns / shape.sample_size;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) {
      const int sample = (column + index) / shape.sample_size;
      const long long plane = (1ll * channel(index) * shape.parts + part) * samples + sample;
      partials[plane * shape.length.value + (column + index) % shape.length] = totals[index];
    }
  }
};

// The row of the table for each float of this thread's vectors.
template <bool HAS_TABLE, class Iterator>
__device__ inline Array<Coefficients, Iterator::WIDTH> coefficients_for(Iterator iterator, const Coefficients* table) {
  Array<Coefficients, Iterator::WIDTH> norm = {};
#pragma unroll
  for (int index = 0; HAS_TABLE && index < Iterator::WIDTH; ++index) norm[index] = table[iterator.channel(index)];
  return norm;
}

// Two passes go in opposite directions. The first ends where the second begins, which then finds that data still in L2.
enum Direction { FORWARD, BACKWARD };

// Calls `visit(values, offset, sample)` for each of this thread's vectors, with one vector from each of the `tensors`.
// It uses READ of those, and the others, which are not the first, may be null. The loads go out in chunks, since it
// takes many in flight to keep the memory busy, and the parts' chunks are interleaved, so that all blocks move through
// memory together.
template <Direction DIRECTION, int READ = 1, class Iterator, int TENSORS, class Visit>
__device__ inline void for_each_vector(Iterator iterator, const float* const (&tensors)[TENSORS], Visit visit) {
  constexpr int LOADS = (READ == 1 ? 16 : READ == 2 ? 8 : 4) / Iterator::WIDTH;  // 16 floats in flight at most
  constexpr int CHUNK = LOADS * Iterator::PER_BLOCK;
  const unsigned count = iterator.count();
  const int chunks = ceil_div(count, CHUNK);

  for (int chunk = iterator.part; chunk < chunks; chunk += iterator.shape.parts) {
    const unsigned first = (DIRECTION == FORWARD ? chunk : chunks - 1 - chunk) * CHUNK + iterator.first(LOADS);
    const auto index = [&](int nth) { return first + nth * Iterator::STRIDE; };
    const auto visit_chunk = [&](auto exists, auto offset) {
      Vector<Iterator::WIDTH> values[LOADS][TENSORS] = {};
#pragma unroll
      for (int load_index = 0; load_index < LOADS * TENSORS; ++load_index) {
        const int nth = load_index / TENSORS, tensor = load_index % TENSORS;
        if (tensor == 0 || tensors[tensor]) values[nth][tensor] = load<Iterator::WIDTH>(tensors[tensor] + offset(nth));
      }
#pragma unroll
      for (int nth = 0; nth < LOADS; ++nth) {
        if (exists(nth)) visit(values[nth], offset(nth), iterator.sample(index(nth)));
      }
    };

    // An offset and a bounds test for each vector cost more than the work on it, and are seldom needed. Where they
    // are, a vector past the end loads the last one again, which is cheaper than a branch.
    if (index(LOADS - 1) < count && iterator.is_evenly_spaced(first, index(LOADS - 1))) {
      const long long start = iterator.offset(first);
      visit_chunk([](int) { return true; }, [&](int nth) { return start + nth * iterator.spacing(); });
    } else {
      visit_chunk([&](int nth) { return index(nth) < count; },
                  [&](int nth) { return iterator.offset(min(index(nth), count - Iterator::PER_VECTOR)); });
    }
  }
}

// The launch after a reduction: a team of THREADS merges each channel's parts. A team is a warp or the whole block.
template <int THREADS>
struct ChannelTeam {
  int channel = blockIdx.x * (blockDim.x / THREADS) + threadIdx.x / THREADS;
  bool is_first = threadIdx.x % THREADS == 0;

  // The first thread gets the result.
  template <class Value>
  __device__ Value total(const Value* partials, int parts) const {
    Value own = {};
#pragma unroll 1
    for (int part = threadIdx.x % THREADS; part < parts; part += THREADS) {
      own = merge(own, partials[1ll * channel * parts + part]);
    }
    if constexpr (THREADS == WARP) return reduce_warp<1>(own);
    else return reduce_block<THREADS, 1>(own);
  }
};
