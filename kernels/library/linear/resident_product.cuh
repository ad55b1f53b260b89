// x times the transposed weights, where they are so shallow that COLUMNS of their rows stay in a block's shared memory.
//
// Then nothing is left to stage. `wgmma` takes its left operand from registers, so each warpgroup loads its own rows of
// x straight into them, and never waits for another. fusedlab/ops/recomputed.py explains the constants in `Tile`.
#pragma once

#include "library/conv/packed_weights.cuh"
#include "library/gemm/pipeline.cuh"
#include "library/gemm/warpgroup_product.cuh"

constexpr int RESIDENT_THREADS = CONSUMERS * WARPGROUP;  // with no producer, each may have 255 registers

// The grid is the tiles of columns by the shares of the rows. Blocks with the same rows run together, and meet in L2.
template <class Tile>
class ResidentProduct {
 public:
  using Product = WarpgroupProduct<1, Tile::COLUMNS>;
  static constexpr int ROWS = Product::OWN_ROWS;

  // A thread's own columns stand for these of the block's, so that every four are neighbours.
  __device__ static int column_of(int own) { return pairs_to_fours(own_pair() + column_offset(own)); }
  __device__ static int feature_of(int column) { return blockIdx.x * Tile::COLUMNS + column; }
  __device__ static bool has(int column) { return feature_of(column) < Tile::OUT_FEATURES; }

  // The whole block. For each tile a thread calls `epilogue(product, sample)`, and holds ROWS rows from `sample`.
  template <class Finish>
  __device__ static void run(const float* x, const float* weight, int samples, Finish epilogue) {
    extern __shared__ __align__(128) float weights[];
    // The shuffle tells the compiler that a warp's lanes agree, so that it need not guard against their diverging.
    const int warpgroup = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0);
    const int stride = CONSUMERS * gridDim.y * SLAB_ROWS;
    const int own_row = threadIdx.x % WARPGROUP / 4 * ROWS;
    int first = (warpgroup * gridDim.y + blockIdx.y) * SLAB_ROWS;  // of the tile's samples

    // Loads run AHEAD chunks before the products, even across a tile's end. The other chunks take no registers.
    Vector<4> chunks[CHUNKS][Tile::PIECES][ROWS];
    const auto start_loads = [&](int chunk) {
      const int sample = first + chunk / CHUNKS * stride + own_row;
#pragma unroll
      for (int index = 0; index < Tile::PIECES * ROWS; ++index) {
        const int piece = chunk % CHUNKS * Tile::PIECES + index / ROWS;
        chunks[chunk % CHUNKS][index / ROWS][index % ROWS] = load_piece(x, sample + index % ROWS, samples, piece);
      }
    };
#pragma unroll
    for (int chunk = 0; chunk < AHEAD; ++chunk) start_loads(chunk);
    prefetch(x, first, samples);
    keep_weights(weight, weights);

    for (; first < samples; first += stride) {
      prefetch(x, first + stride, samples);
      Product product;
#pragma unroll
      for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        Vector<4> current[Tile::PIECES][ROWS];
#pragma unroll
        for (int index = 0; index < Tile::PIECES * ROWS; ++index) {
          current[index / ROWS][index % ROWS] = chunks[chunk][index / ROWS][index % ROWS];
        }
        start_loads(chunk + AHEAD);
        const auto left = [&](int slice, int row, int half) {
          return round_to_tf32(current[slice / 2][row][slice % 2 * 2 + half]);
        };
        product.template add<2 * Tile::PIECES, 2 * Tile::PIECES>(left, weights + chunk * CHUNK * Tile::COLUMNS);
      }
      epilogue(product, first + own_row);
    }
  }

 private:
  // A quad loads a piece: 16 features of a row. Any order of the terms will do if both operands share it, so a lane's
  // four floats are its two terms of two slices.
  static constexpr int PIECE = 2 * SLICE;
  static constexpr int CHUNK = Tile::PIECES * PIECE;
  static constexpr int CHUNKS = ceil_div(Tile::IN_FEATURES, CHUNK);
  static constexpr int AHEAD = CHUNKS > 1 ? 2 : 1;

  // This lane's part of a piece. Rows past the last read the last again.
  __device__ static Vector<4> load_piece(const float* matrix, int row, int rows, int piece) {
    const int first = piece * PIECE + threadIdx.x % 4 * 4;
    const bool exists = (piece + 1) * PIECE <= Tile::IN_FEATURES || first < Tile::IN_FEATURES;
    return exists ? load<4>(matrix + 1ll * min(row, rows - 1) * Tile::IN_FEATURES + first) : Vector<4>{};
  }

  // Registers can hide L2's latency, but not the memory's. So each block that wants a tile fetches a part early.
  __device__ static void prefetch(const float* x, int first_sample, int samples) {
    constexpr int LINE = 32;  // floats
    constexpr int BLOCKS = ceil_div(Tile::OUT_FEATURES, Tile::COLUMNS);
    const int floats = min(samples - first_sample, SLAB_ROWS) * Tile::IN_FEATURES;
    const int own = (threadIdx.x % WARPGROUP * BLOCKS + blockIdx.x) * LINE;
#pragma unroll 1
    for (int at = own; at < floats; at += WARPGROUP * BLOCKS * LINE) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(x + 1ll * first_sample * Tile::IN_FEATURES + at));
    }
  }

  __device__ static void keep_weights(const float* weight, float* kept) {
    for (int column = threadIdx.x / 4; column < Tile::COLUMNS; column += RESIDENT_THREADS / 4) {
#pragma unroll
      for (int piece = 0; piece < CHUNKS * Tile::PIECES; ++piece) {
        const Vector<4> four = load_piece(weight, feature_of(pairs_to_fours(column)), Tile::OUT_FEATURES, piece);
#pragma unroll
        for (int index = 0; index < 4; ++index) {
          float* slice = kept + (2 * piece + index / 2) * SLICE * Tile::COLUMNS;
          slice[operand_index(threadIdx.x % 4 + index % 2 * 4, column)] = round_to_tf32(four[index]);
        }
      }
    }
    publish_barriers();  // `wgmma` reads shared memory as the copy engine does, and needs the same fence
    __syncthreads();
  }
};
