// The first of BatchNorm's two launches in training: each block finds the moments of its part of a channel. The batch
// is counted here, so that the second launch, in statistics.cu, only reads the count.
// `Before` is the chain of links that come before the BatchNorm.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/channel_iterator.cuh"
#include "library/batchnorm/moments.cuh"
#include "library/batchnorm/scaled_input.cuh"
#include "library/pointwise/chain.cuh"

template <class Iterator, class Before, bool BY_SAMPLE>
__global__ void __launch_bounds__(NORM_THREADS, NORM_BLOCKS)
    batchnorm_moments(const float* x, const float* scale, const float* residual, Moments* partials, long long* batches,
                      NormShape shape, ScaleLayout scale_layout) {
  wait_for_prior_grid();
  if (batches && blockIdx.x == 0 && threadIdx.x == 0) ++*batches;
  const Iterator iterator{shape};
  constexpr int WIDTH = Iterator::WIDTH;
  const Scale<Iterator, BY_SAMPLE> scaled(scale, scale_layout, iterator);
  MomentAccumulator own[WIDTH];
  for_each_vector<BACKWARD, 1 + Before::HAS_ADD>(iterator, {x, residual}, [&](auto& loaded, long long, int sample) {
    auto& [values, residuals] = loaded;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) {
      own[index].add(Before::apply(scaled.times(values[index], sample, index), {}, residuals[index]));
    }
  });

  Array<Moments, WIDTH> moments;
#pragma unroll
  for (int index = 0; index < WIDTH; ++index) moments[index] = own[index].moments();
  iterator.reduce(moments, partials);
}
