// Linear -> scale -> BatchNorm where the product is shallow, so that computing it twice is cheaper than storing it and
// reading it twice. One launch keeps only its moments, and another stores it normalised.
//
// The grid is a multiple of the column tiles, so a block keeps to the same columns. The product leaves the bias out.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/moments.cuh"
#include "library/conv/wgmma_epilogue.cuh"
#include "library/conv/wgmma_mainloop.cuh"
#include "library/gemm/column_moments.cuh"

// Fills `partials[channel][part]`, where each consumer warp is a part, and counts the batch.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    linear_moments(const float* x, const float* packed, const float* bias, const float* scale, Moments* partials,
                   long long* batches, ConvShape shape, int scale_stride) {
  wait_for_prior_grid();
  if (batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;
  using Conv = WgmmaConv<Layer, Tile>;
  constexpr int KEPT = Conv::Product::OWN_COLUMNS / QUADS;
  constexpr int WARP_ROWS = QUADS * Conv::RUN;
  constexpr int WARPS = Tile::POSITIONS / WARP_ROWS;
  const int quad = threadIdx.x % WARP / 4;
  const int row_blocks = gridDim.x / Conv::Columns::COUNT;

  Moments kept[KEPT] = {};
  Conv::run(x, packed, nullptr, shape, [&](auto& product, int own_position, auto columns) {
    const auto counts = [&](int row) { return own_position + row < shape.positions; };
#pragma unroll
    for (int index = 0; index < KEPT; ++index) {
      kept[index] = merge(kept[index], moments_of(product, index * QUADS, counts));
    }

    const bool is_last_tile = own_position / Tile::POSITIONS + row_blocks >= ceil_div(shape.positions, Tile::POSITIONS);
    if (!is_last_tile) return;
    const int part = blockIdx.x / Conv::Columns::COUNT * WARPS + threadIdx.x / WARP;
#pragma unroll
    for (int index = 0; index < KEPT; ++index) {
      const int column = pairs_to_fours(own_pair() + column_offset(index * QUADS + quad));
      if (!columns.has(column)) continue;
      const int channel = columns.channel(column);
      const float factor = scale[channel * scale_stride];
      const auto [count, origin, mean, m2] = kept[index];
      partials[1ll * channel * row_blocks * WARPS + part] = {count, (origin + (bias ? bias[channel] : 0)) * factor,
                                                             mean * factor, m2 * factor * factor};
    }
  });
}

// The bias, the scale and BatchNorm fold into a slope and an intercept for each column.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    linear_normalized(const float* x, const float* packed, const float* bias, const float* scale,
                      const Coefficients* table, float* y, ConvShape shape, int scale_stride) {
  wait_for_prior_grid();
  using Conv = WgmmaConv<Layer, Tile>;
  __shared__ Vector<4> slopes[Tile::COLUMNS / 4], intercepts[Tile::COLUMNS / 4];
  if (const int column = threadIdx.x; column < Tile::COLUMNS) {  // the pipeline starts with a barrier
    const typename Conv::Columns columns{int(blockIdx.x % Conv::Columns::COUNT)};
    const int channel = columns.has(column) ? columns.channel(column) : 0;
    const float factor = scale[channel * scale_stride];
    slopes[column / 4][column % 4] = factor * table[channel].gain;
    intercepts[column / 4][column % 4] = table[channel].apply(__fmul_rn(bias ? bias[channel] : 0, factor));
  }

  Conv::run(x, packed, nullptr, shape, [&](auto& product, int own_position, auto columns) {
    product.for_each([&](int row, int own) {
      const int four = own / 4 * 4 + threadIdx.x % 4;
      product.at(row, own) = product.at(row, own) * slopes[four][own % 4] + intercepts[four][own % 4];
    });
    Epilogue<Layer, typename Conv::Product>{product, shape, own_position, columns}.write({nullptr, nullptr, nullptr, y});
  });
}
