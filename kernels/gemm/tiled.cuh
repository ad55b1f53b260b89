// The main loop of the FP32 and WMMA tiers. A block of 128 threads computes 128 rows by COLUMNS of a matrix product,
// DEPTH terms at a time. The operands and the way to multiply them are plugged in.
#pragma once

#include "common/index.cuh"

constexpr int TILE_ROWS = 128;  // and as many threads
constexpr int STRIP = 16;       // columns that leave the product together

// DEPTH terms of one operand. The padding of 8 spreads a WMMA fragment's four terms over all the banks.
template <int DEPTH, int WIDTH>
struct alignas(32) Operand {
  static constexpr int PITCH = WIDTH + 8;
  float terms[DEPTH][PITCH];
};

// Adds `steps` steps to the product. An operand's `fetch(step)` loads into registers and its `stash` moves those to
// shared memory, so one step's loads are in flight while the step before is multiplied. With two buffers, a thread
// that runs ahead writes to the one that nobody is reading, and one barrier a step is enough.
template <class Product, class Left, class Right>
__device__ inline void multiply_tiles(Product& product, Left& left, Right& right, int steps) {
  __shared__ Operand<Product::DEPTH, TILE_ROWS> left_tiles[2];
  __shared__ Operand<Product::DEPTH, Product::COLUMNS> right_tiles[2];

  left.fetch(0);
  right.fetch(0);
  for (int step = 0; step < steps; ++step) {
    left.stash(left_tiles[step % 2]);
    right.stash(right_tiles[step % 2]);
    __syncthreads();
    if (step + 1 < steps) {
      left.fetch(step + 1);
      right.fetch(step + 1);
    }
    product.add(left_tiles[step % 2], right_tiles[step % 2]);
  }
}

// Calls `emit(column, sum)` for every column of row `threadIdx.x`. The sums pass through shared memory, so that
// neighbouring threads end up with neighbouring rows, however the product had dealt them out.
template <class Product, class Emit>
__device__ inline void drain(const Product& product, Emit emit) {
  __shared__ Operand<STRIP, TILE_ROWS> strip;
#pragma unroll
  for (int first = 0; first < Product::COLUMNS; first += STRIP) {
    product.store_strip(first, strip);
    __syncthreads();
#pragma unroll
    for (int column = 0; column < STRIP; ++column) emit(first + column, strip.terms[column][threadIdx.x]);
    __syncthreads();
  }
}

// An operand that was packed beforehand, one step's DEPTH x COLUMNS after another.
template <class Product>
class PackedOperand {
 public:
  static constexpr int STEP_FLOATS = Product::DEPTH * Product::COLUMNS;

  __device__ explicit PackedOperand(const float* packed) : packed(packed) {}

  __device__ void fetch(int step) {
    for_each_vector([&](int turn, int index) { held[turn] = load<4>(packed + 1ll * step * STEP_FLOATS + index); });
  }

  __device__ void stash(Operand<Product::DEPTH, Product::COLUMNS>& tile) const {
    for_each_vector([&](int turn, int index) {
      store(&tile.terms[index / Product::COLUMNS][index % Product::COLUMNS], held[turn]);
    });
  }

 private:
  static constexpr int TURNS = ceil_div(STEP_FLOATS, 4 * TILE_ROWS);

  template <class Visit>
  __device__ static void for_each_vector(Visit visit) {
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const int index = 4 * (turn * TILE_ROWS + threadIdx.x % TILE_ROWS);
      if (index < STEP_FLOATS) visit(turn, index);
    }
  }

  const float* packed;
  Vector<4> held[TURNS];
};
