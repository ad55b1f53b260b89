// The reduction of the Hopper weight gradient's split-K, which also puts the weights in PyTorch's order.
//
// A warp of that kernel holds one tap of 8 neighbouring channels. In a weight they are a whole filter apart, and each
// store would touch 32 sectors. So a share is [output channel][input channel / 8][tap][input channel % 8].
#include "common/dependent_launch.cuh"
#include "common/index.cuh"

// A block takes a part of one output channel's filters, whose index in the share is `index`.
__global__ void add_weight_shares(const float* partials, float* dweight, int shares, long long share_size,
                                  int in_channels, Divisor taps, Divisor blocks_per_channel) {
  wait_for_prior_grid();
  const long long out_channel = int(blockIdx.x) / blocks_per_channel;
  const int index = int(blockIdx.x) % blocks_per_channel * blockDim.x + threadIdx.x;
  const int in_channel = index / 8 / taps * 8 + index % 8;
  if (in_channel >= in_channels) return;

  const float* first = partials + out_channel * round_up(in_channels, 8) * taps.value + index;
  float sum = 0;
#pragma unroll 16
  for (int share = 0; share < shares; ++share) sum += first[share * share_size];
  dweight[(out_channel * in_channels + in_channel) * taps.value + index / 8 % taps] = sum;
}
