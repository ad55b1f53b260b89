// Finishes the tiles whose depth was shared (see schedule.cuh). The shares are added in a fixed order, so the result
// repeats bit for bit. There are few tiles, so a block takes only 16 columns of one, with a thread for each consumer's.
#include "common/dependent_launch.cuh"
#include "library/conv/schedule.cuh"
#include "library/conv/wgmma_results.cuh"

template <class Layer, class Tile>
__global__ void __launch_bounds__(CONSUMERS * WARPGROUP)
    finish_shares(const float* shares, const float* bias, const Coefficients* after, const float* residual, float* y,
                  Moments* partials, ConvShape shape, LastWave last_wave, int parts) {
  wait_for_prior_grid();
  constexpr int STRIP = 16;
  using Product = WarpgroupProduct<Tile::SLABS, STRIP>;
  using Columns = ColumnTile<Layer, Tile::COLUMNS>;
  using Strip = ColumnTile<Layer, STRIP>;
  const int tile = last_wave.first_tile + blockIdx.x;
  const int row_tile = tile / Columns::COUNT;
  const Columns columns{tile % Columns::COUNT};
  const int first_column = blockIdx.y * STRIP;
  if (!columns.has(first_column)) return;
  const Strip strip{columns.group() * Strip::PER_GROUP + columns.in_group(first_column) / STRIP};

  Product product;
#pragma unroll 4
  for (int share = 0; share < last_wave.shares; ++share) {
    const int stored_by = blockIdx.x * last_wave.shares + share;
    product.add_stored_sums(shares + (stored_by * Tile::COLUMNS + first_column) * Tile::POSITIONS);
  }

  __shared__ Results<Layer, Product> results;
  results.start();
  __syncthreads();
  const int own_position = row_tile * Tile::POSITIONS + threadIdx.x / 4 * Product::OWN_ROWS;
  results.write(product, shape, own_position, strip, {bias, after, residual, y});
  const int row_tiles = ceil_div(shape.positions, Tile::POSITIONS);
  if (Layer::MOMENTS) results.write_moments(strip, partials, parts - row_tiles + row_tile, parts);  // the last parts
}
