// The main loop of the FP32 tier. A block of 128 threads computes 128 rows by COLUMNS of a matrix product, DEPTH terms
// at a time. The operands are plugged in, and tiled_fp32.cuh multiplies them.
#pragma once

#include "common/index.cuh"

constexpr int TILE_ROWS = 128;  // and as many threads
constexpr int STRIP = 16;       // columns that the epilogue handles at once

// A tile in shared memory: DEPTH terms (K) of WIDTH lines, which are rows of the left operand (A) or columns of the
// right (B). The padding of 4 floats avoids bank conflicts.
template <int DEPTH, int WIDTH>
struct alignas(16) Operand {
  float terms[DEPTH][WIDTH + 4];

  __device__ float& at(int term, int line) { return terms[term][line]; }
  __device__ const float& at(int term, int line) const { return terms[term][line]; }
};

template <class Product>
using LeftTile = Operand<Product::DEPTH, TILE_ROWS>;

template <class Product>
using RightTile = Operand<Product::DEPTH, Product::COLUMNS>;

using Strip = Operand<STRIP, TILE_ROWS>;

// The epilogue reuses the operands' shared memory.
template <class Product>
union TileMemory {
  struct {
    LeftTile<Product> left;
    RightTile<Product> right;
  } buffers[2];
  Strip strip;
};

// Adds `steps` steps to the product. An operand's `fetch(step)` loads into registers and `store_shared` writes those
// out, so one step's loads are in flight while the step before is multiplied. With double buffering, a thread
// that runs ahead writes to the one that nobody is reading, and one barrier a step is enough.
template <class Product, class Left, class Right>
__device__ inline void multiply_tiles(Product& product, Left& left, Right& right, int steps,
                                      TileMemory<Product>& memory) {
  left.fetch(0);
  right.fetch(0);
  for (int step = 0; step < steps; ++step) {
    auto& buffer = memory.buffers[step % 2];
    left.store_shared(buffer.left);
    right.store_shared(buffer.right);
    const int next = min(step + 1, steps - 1);  // the last step fetches itself again, which saves a branch
    right.fetch(next);
    __syncthreads();
    left.fetch(next);  // these are many loads, which would hold up the barrier. Here they mix with the product's
    product.add(buffer.left, buffer.right);
  }
}

// Calls `emit(column, finish(column, sum))` for every column of row `threadIdx.x`. The sums pass through shared memory,
// so that neighbouring threads end up with neighbouring rows, however the product distributed them. A whole strip is
// finished before any of it is emitted, so that the loads in `finish` do not wait for the stores in `emit`.
template <class Product, class Finish, class Emit>
__device__ inline void run_epilogue(const Product& product, Strip& strip, Finish finish, Emit emit) {
#pragma unroll
  for (int first = 0; first < Product::COLUMNS; first += STRIP) {
    __syncthreads();
    product.store_strip(first, strip);
    __syncthreads();
    float sums[STRIP];
#pragma unroll
    for (int column = 0; column < STRIP; ++column) sums[column] = finish(first + column, strip.at(column, threadIdx.x));
#pragma unroll
    for (int column = 0; column < STRIP; ++column) emit(first + column, sums[column]);
  }
}

// An operand that was packed beforehand, one step's DEPTH x COLUMNS after another.
template <class Product>
struct PackedOperand {
  static constexpr int STEP_FLOATS = Product::DEPTH * Product::COLUMNS;
  static constexpr int VECTORS = ceil_div(STEP_FLOATS, 4 * TILE_ROWS);  // of one thread

  const float* packed;
  Vector<4> registers[VECTORS];

  __device__ void fetch(int step) {
    for_each_vector([&](int nth, int index) { registers[nth] = load<4>(packed + 1ll * step * STEP_FLOATS + index); });
  }

  __device__ void store_shared(RightTile<Product>& tile) const {
    for_each_vector([&](int nth, int index) {
      store(&tile.at(index / Product::COLUMNS, index % Product::COLUMNS), registers[nth]);
    });
  }

 private:
  template <class Visit>
  __device__ static void for_each_vector(Visit visit) {
#pragma unroll
    for (int nth = 0; nth < VECTORS; ++nth) {
      const int index = 4 * (nth * TILE_ROWS + threadIdx.x % TILE_ROWS);
      if (index < STEP_FLOATS) visit(nth, index);
    }
  }
};
