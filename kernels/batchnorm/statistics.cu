// BatchNorm's coefficients: from the batch's moments (see partial_moments.cu), or from the running statistics.
#include "batchnorm/coefficients.cuh"
#include "batchnorm/moments.cuh"
#include "batchnorm/walk.cuh"
#include "common/early_start.cuh"

__device__ inline Coefficients coefficients(float mean, float variance, const float* weight, const float* bias,
                                            int channel, float eps) {
  const float inverse_deviation = 1 / sqrtf(variance + eps);
  return {mean, (weight ? weight[channel] : 1) * inverse_deviation, bias ? bias[channel] : 0, inverse_deviation};
}

// A warp merges each channel's parts and moves its running statistics. With `batches`, those are the plain average of
// all batches so far, which is what `momentum=None` means. The table's rows past the last channel get zeros.
__global__ void batchnorm_update(const Moments* partials, const float* weight, const float* bias, Coefficients* table,
                                 float* running_mean, float* running_variance, const long long* batches,
                                 NormShape shape, float momentum, float eps) {
  await_earlier_kernels();
  const int channel = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
  const bool exists = channel < shape.channels;
  const Moments total = reduce_array(partials + 1ll * channel * shape.parts, exists ? shape.parts : 0);
  if (threadIdx.x % WARP != 0) return;

  const float mean = total.origin + total.mean;
  table[channel] = exists ? coefficients(mean, total.m2 / shape.count, weight, bias, channel, eps) : Coefficients{};
  if (!exists || !running_mean) return;

  // The batch is normalised by its own variance, but the running one estimates the population's, so it is unbiased.
  const float step = batches ? 1.0f / *batches : momentum;
  running_mean[channel] = (1 - step) * running_mean[channel] + step * mean;
  running_variance[channel] = (1 - step) * running_variance[channel] + step * (total.m2 / (shape.count - 1));
}

__global__ void batchnorm_recall(const float* running_mean, const float* running_variance, const float* weight,
                                 const float* bias, Coefficients* table, int channels, float eps) {
  await_earlier_kernels();
  const int channel = blockIdx.x * blockDim.x + threadIdx.x;
  table[channel] = channel < channels
                       ? coefficients(running_mean[channel], running_variance[channel], weight, bias, channel, eps)
                       : Coefficients{};
}
