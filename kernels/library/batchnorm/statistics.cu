// BatchNorm's coefficients: from the batch's moments (see partial_moments.cu), or from the running statistics.
// The table's rows past the last channel get zeros.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/channel_iterator.cuh"
#include "library/batchnorm/parameters.cuh"

// Merges each channel's parts and updates its running statistics. With `batches`, those are the plain average of all
// batches so far, which is what `momentum=None` means.
template <class Team>
__global__ void batchnorm_update(const Moments* partials, const float* weight, const float* bias, Coefficients* table,
                                 float* running_mean, float* running_variance, const long long* batches,
                                 NormShape shape, float momentum, float eps) {
  wait_for_prior_grid();
  const Team team;
  const int channel = team.channel;
  if (channel >= shape.channels) {
    if (team.is_first) table[channel] = {};
    return;
  }

  const ChannelParameters layer(weight, bias, running_mean, running_variance, channel);
  const float step = batches ? 1.0f / *batches : momentum;
  const Moments batch = team.total(partials, shape.parts);
  __syncwarp();  // every lane has read the running statistics
  if (!team.is_first) return;
  table[channel] = layer.for_batch(batch, shape.count, eps);
  if (running_mean) layer.update_running(batch, shape.count, step, running_mean[channel], running_variance[channel]);
}

__global__ void batchnorm_eval_table(const float* running_mean, const float* running_variance, const float* weight,
                                     const float* bias, Coefficients* table, int channels, float eps) {
  wait_for_prior_grid();
  const int channel = blockIdx.x * blockDim.x + threadIdx.x;
  table[channel] = channel < channels
                       ? ChannelParameters(weight, bias, running_mean, running_variance, channel).for_eval(eps)
                       : Coefficients{};
}
