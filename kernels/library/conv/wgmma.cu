// Convolution on Hopper: the product of wgmma_mainloop.cuh, with the epilogue of wgmma_epilogue.cuh.
#include "common/dependent_launch.cuh"
#include "library/conv/wgmma_epilogue.cuh"
#include "library/conv/wgmma_mainloop.cuh"
#include "library/gemm/column_moments.cuh"

// With MOMENTS, the grid is a multiple of the column tiles, so that a block keeps to the same channels. It is then one
// part of `partials[channel][part]`, and the kernel counts the batch, as batchnorm/partial_moments.cu does.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    conv_wgmma(const float* x, const float* packed, const Coefficients* before, const float* bias,
               const Coefficients* after, const float* residual, float* y, Moments* partials, long long* batches,
               ConvShape shape, long long outputs) {
  wait_for_prior_grid();
  using Conv = WgmmaConv<Layer, Tile>;
  if constexpr (Tile::SHARES_DEPTH) y += blockIdx.y * outputs;  // finish_shares.cu adds them up
  __shared__ ColumnMoments<CONSUMERS * WARPGROUP / WARP, Layer::MOMENTS ? Tile::COLUMNS : 1> moments;
  if constexpr (Layer::MOMENTS) moments.clear();  // the pipeline starts with a barrier

  Conv::run(x, packed, before, shape, [&](auto& product, int own_position, auto columns) {
    Epilogue<Layer, typename Conv::Product>(product, shape, own_position, columns).write({bias, after, residual, y}, [&] {
      if constexpr (Layer::MOMENTS) moments.add(product, [&](int row) { return shape.is_output(own_position + row); });
    });
    if constexpr (Layer::MOMENTS) {
      if (!Conv::is_last_tile(shape, own_position)) return;
      sync_consumers();
      if (batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;
      const int parts = gridDim.x / columns.COUNT, part = blockIdx.x / columns.COUNT;
      const int out = channel_of<Layer>(threadIdx.x);
      if (out < Tile::COLUMNS && columns.has(out)) {
        partials[columns.channel(out) * parts + part] = moments.total(threadIdx.x);
      }
    }
  }, residual);
}
