// The sum of each channel, which is the gradient of anything that was added to a whole channel.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/channel_iterator.cuh"

template <class Iterator>
__global__ void __launch_bounds__(NORM_THREADS, NORM_BLOCKS)
    channel_partial_sums(const float* x, float* partials, NormShape shape) {
  wait_for_prior_grid();
  const Iterator iterator{shape};
  Array<float, Iterator::WIDTH> sums = {};
  for_each_vector<BACKWARD>(iterator, {x}, [&](auto& loaded, long long, int) {
    auto& [values] = loaded;
#pragma unroll
    for (int index = 0; index < Iterator::WIDTH; ++index) sums[index] += values[index];
  });
  iterator.reduce(sums, partials);
}

template <class Team>
__global__ void channel_sums(const float* partials, float* sums, NormShape shape) {
  wait_for_prior_grid();
  const Team team;
  if (team.channel >= shape.channels) return;
  const float total = team.total(partials, shape.parts);
  if (team.is_first) sums[team.channel] = total;
}
