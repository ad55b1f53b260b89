// What BatchNorm does to one channel, once its statistics are known.
#pragma once

struct alignas(16) Coefficients {
  float mean;
  float gain;  // weight / deviation
  float bias;
  float inverse_deviation;

  // The mean goes first. Folded into the bias it would cost one operation less, but at a mean of 10,000 the two large
  // terms would cancel and leave their rounding errors as the result.
  __device__ float apply(float value) const { return centred(value) * gain + bias; }

  __device__ float standardize(float value) const { return centred(value) * inverse_deviation; }

  // Never fused with a product that gave `value`: the mean is that of the rounded values.
  __device__ float centred(float value) const { return __fsub_rn(value, mean); }
};
