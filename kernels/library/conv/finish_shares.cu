// The epilogue of a convolution whose depth was split: each share has left its sums in a tensor like the output.
// They are added in a fixed order, so the result repeats bit for bit.
#include "common/dependent_launch.cuh"
#include "common/index.cuh"
#include "library/pointwise/chain.cuh"

// `inner` values in a row belong to one channel: an image's, or a single one if the channels are last.
template <class Links>
__global__ void finish_shares(const float* sums, const float* bias, const Coefficients* norm, const float* residual,
                              float* y, int outputs, int shares, Divisor inner, Divisor channels) {
  wait_for_prior_grid();
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= outputs) return;
  float sum = 0;
#pragma unroll 4
  for (int share = 0; share < shares; ++share) sum += sums[share * outputs + index];
  const int channel = index / inner % channels;
  if (bias) sum += bias[channel];
  y[index] = Links::apply(sum, Links::HAS_NORM ? norm[channel] : Coefficients{}, Links::HAS_ADD ? residual[index] : 0);
}
