// The launch before the Hopper kernel, which packs its weights.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/parameters.cuh"
#include "library/conv/packed_weights.cuh"

template <class Layer, class Tile>
__global__ void pack_wgmma(const float* weight, float* packed, WeightLayout weights) {
  wait_for_prior_grid();
  PackedWeights<Layer, Tile>::pack(weight, packed, weights);
}

// In eval, the last blocks do the work of `batchnorm_eval_table`, and save its launch.
template <class Layer, class Tile>
__global__ void pack_with_running_stats(const float* weight, float* packed, const float* mean, const float* variance,
                                        const float* norm_weight, const float* norm_bias, Coefficients* table,
                                        int channels, float eps, WeightLayout weights) {
  wait_for_prior_grid();
  PackedWeights<Layer, Tile>::pack(weight, packed, weights);
  const int channel = (gridDim.x - 1 - blockIdx.x) * PACKING_THREADS + threadIdx.x;
  if (channel >= channels) return;
  table[channel] = ChannelParameters(norm_weight, norm_bias, mean, variance, channel).for_eval(eps);
}
