// Linear -> scale -> BatchNorm where the product is shallow, so that computing it twice is cheaper than storing it and
// reading it twice. One launch keeps only its moments, and another stores it normalised. Neither product has the bias.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/coefficients.cuh"
#include "library/gemm/column_moments.cuh"
#include "library/linear/resident_product.cuh"

// Fills `partials[feature][part]`, where each warp is a part, and counts the batch.
//
// A shallow product is soon done, and could not hide shuffles after each tile. Instead a warp measures
// a column from one origin throughout, its first value, and a thread keeps its own sums to the end.
template <class Tile>
__global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    linear_moments(const float* x, const float* weight, const float* bias, const float* scale, Moments* partials,
                   long long* batches, int samples, int scale_stride) {
  wait_for_prior_grid();
  if (batches && blockIdx.x + blockIdx.y + threadIdx.x == 0) ++*batches;
  using Linear = ResidentProduct<Tile>;
  constexpr int WARPS = RESIDENT_THREADS / WARP;
  constexpr int OWN_COLUMNS = Linear::Product::OWN_COLUMNS;
  __shared__ Vector<4> origins[WARPS][OWN_COLUMNS / 4][4];
  const auto origin = [&](int own) -> float& { return origins[threadIdx.x / WARP][own / 4][threadIdx.x % 4][own % 4]; };

  int count = 0;  // the warp's rows
  float sums[ceil_div(OWN_COLUMNS, QUADS)][QUADS] = {};
  float squares[ceil_div(OWN_COLUMNS, QUADS)][QUADS] = {};
  Linear::run(x, weight, samples, [&](auto& product, int sample) {
    const int rows = min(samples - (sample - own_quad() * Linear::ROWS), QUADS * Linear::ROWS);
    if (rows <= 0) return;
    if (count == 0 && own_quad() == 0) {
#pragma unroll
      for (int own = 0; own < OWN_COLUMNS; ++own) origin(own) = product.at(0, own);
    }
    __syncwarp();
    count += rows;
    product.for_each([&](int row, int own) {
      const float distance = product.at(row, own) - origin(own);
      if (sample + row >= samples) return;
      sums[own / QUADS][own % QUADS] += distance;
      squares[own / QUADS][own % QUADS] += distance * distance;
    });
  });

  const int part = blockIdx.y * WARPS + threadIdx.x / WARP;
#pragma unroll
  for (int first = 0; first < OWN_COLUMNS; first += QUADS) {
    const float sum = sum_over_quads(sums[first / QUADS]);
    const float mean = __fdividef(sum, max(count, 1));
    const float m2 = sum_over_quads(squares[first / QUADS]) - sum * mean;
    const int own = first + own_quad();
    if (own >= OWN_COLUMNS || !Linear::has(Linear::column_of(own))) continue;
    const int feature = Linear::feature_of(Linear::column_of(own));
    const float factor = scale[feature * scale_stride];
    const float biased = (count > 0 ? origin(own) : 0) + (bias ? bias[feature] : 0);
    partials[1ll * feature * gridDim.y * WARPS + part] = {float(count), biased * factor, mean * factor,
                                                          m2 * factor * factor};
  }
}

// The bias, the scale and BatchNorm fold into a slope and an intercept for each column.
template <class Tile>
__global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    linear_normalized(const float* x, const float* weight, const float* bias, const float* scale,
                      const Coefficients* table, float* y, int samples, int scale_stride) {
  wait_for_prior_grid();
  using Linear = ResidentProduct<Tile>;
  __shared__ Vector<4> slopes[Tile::COLUMNS / 4], intercepts[Tile::COLUMNS / 4];
  if (const int column = threadIdx.x; column < Tile::COLUMNS) {  // the product starts with a barrier
    const int feature = Linear::has(column) ? Linear::feature_of(column) : 0;
    const float factor = scale[feature * scale_stride];
    slopes[column / 4][column % 4] = factor * table[feature].gain;
    intercepts[column / 4][column % 4] = table[feature].apply(__fmul_rn(bias ? bias[feature] : 0, factor));
  }

  Linear::run(x, weight, samples, [&](auto& product, int sample) {
    float* own_y = y + 1ll * sample * Tile::OUT_FEATURES + Linear::feature_of(Linear::column_of(0));
#pragma unroll
    for (int own = 0; own < Linear::Product::OWN_COLUMNS; own += 4) {
      const int ahead = 4 * own;
      const int column = Linear::column_of(0) + ahead;
      const Vector<4> slope = slopes[column / 4], intercept = intercepts[column / 4];
#pragma unroll
      for (int row = 0; row < Linear::ROWS; ++row) {
        Vector<4> values;
#pragma unroll
        for (int index = 0; index < 4; ++index) {
          values[index] = product.at(row, own + index) * slope[index] + intercept[index];
        }
        if (sample + row < samples && Linear::has(column)) store(own_y + row * Tile::OUT_FEATURES + ahead, values);
      }
    }
  });
}
