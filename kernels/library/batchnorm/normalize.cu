// y = links(x * scale), for any chain of links: a BatchNorm whose coefficients are known, a residual and activations.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/channel_iterator.cuh"
#include "library/batchnorm/scaled_input.cuh"
#include "library/pointwise/chain.cuh"

template <class Iterator, class Links, bool BY_SAMPLE>
__global__ void __launch_bounds__(NORM_THREADS, NORM_BLOCKS)
    batchnorm_normalize(const float* x, const float* scale, const float* residual, const Coefficients* table, float* y,
                        NormShape shape, ScaleLayout scale_layout) {
  wait_for_prior_grid();
  const Iterator iterator{shape};
  constexpr int WIDTH = Iterator::WIDTH;
  const Scale<Iterator, BY_SAMPLE> scaled(scale, scale_layout, iterator);
  const auto norm = coefficients_for<Links::HAS_NORM>(iterator, table);

  constexpr int READ = 1 + Links::HAS_ADD;
  for_each_vector<FORWARD, READ>(iterator, {x, residual}, [&](auto& loaded, long long offset, int sample) {
    auto& [values, residuals] = loaded;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) {
      values[index] = Links::apply(scaled.times(values[index], sample, index), norm[index], residuals[index]);
    }
    store(y + offset, values);
  });
}
