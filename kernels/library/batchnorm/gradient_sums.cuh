// What BatchNorm's gradients need to know of a whole channel.
//
// With z the standardised input and g the gradient that reaches BatchNorm's output:
//   dbias = sum(g)    dweight = sum(g * z)    dinput = gain * (g - (dbias + z * dweight) / count)
// The last term is the input's effect through the batch's statistics, so it is absent when the running ones were used.
#pragma once

#include "library/batchnorm/coefficients.cuh"

struct alignas(8) GradientSums {
  float bias;
  float weight;

  __device__ void add(float gradient, float input, Coefficients norm) {
    bias += gradient;
    weight += gradient * norm.standardize(input);
  }
};

__device__ inline GradientSums merge(GradientSums a, GradientSums b) { return {a.bias + b.bias, a.weight + b.weight}; }

// The sums over the count. `dweight` and `dbias` are null if the running statistics were used.
class GradientMeans {
 public:
  GradientMeans() = default;

  __device__ GradientMeans(const float* dweight, const float* dbias, int channel, int count) : exist(dweight) {
    const float share = __fdividef(1, count);
    bias = exist ? dbias[channel] * share : 0;
    weight = exist ? dweight[channel] * share : 0;
  }

  // Not with means of 0 in place of the test: an infinite input would make that term NaN.
  __device__ float input_gradient(float gradient, float input, Coefficients norm) const {
    if (exist) gradient -= bias + norm.standardize(input) * weight;
    return gradient * norm.gain;
  }

 private:
  bool exist;
  float bias;
  float weight;
};
