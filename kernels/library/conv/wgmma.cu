// Convolution on Hopper: the product of wgmma_mainloop.cuh, with the epilogue of wgmma_results.cuh.
#include "common/dependent_launch.cuh"
#include "library/conv/wgmma_mainloop.cuh"
#include "library/conv/wgmma_results.cuh"

// With MOMENTS, a wave is a multiple of the column tiles, so that a block keeps to the same channels. The kernel then
// also counts the batch, as batchnorm/partial_moments.cu does.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PIPELINE_THREADS, 1)
    conv_wgmma(const float* x, const float* packed, const Coefficients* before, const float* bias,
               const Coefficients* after, const float* residual, float* y, Moments* partials, float* shares,
               long long* batches, ConvShape shape, LastWave last_wave, int parts) {
  wait_for_prior_grid();
  using Conv = WgmmaConv<Layer, Tile>;
  __shared__ Results<Layer, typename Conv::Product> results;
  results.start();
  if (Layer::MOMENTS && batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;

  const auto epilogue = [&](auto& product, int own_position, auto columns) {
    results.write(product, shape, own_position, columns, {bias, after, residual, y});
    const int next_tile = own_position / Tile::POSITIONS * columns.COUNT + gridDim.x;
    if (Layer::MOMENTS && next_tile >= last_wave.first_tile) {
      results.write_moments(columns, partials, blockIdx.x / columns.COUNT, parts);
    }
  };
  Conv::run(x, packed, before, shape, epilogue, last_wave, shares);
}
