// The gradients of y = links(x * scale): of x, the scale, the residual and BatchNorm's parameters.
//
// The input's gradient needs two sums over its whole channel (see gradient_sums.cuh), so there are two passes. Both
// compute the chain again from x, which is cheaper than having stored what its links gave.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/channel_iterator.cuh"
#include "library/batchnorm/gradient_sums.cuh"
#include "library/batchnorm/scaled_input.cuh"
#include "library/pointwise/chain.cuh"

// If the residual is added after the BatchNorm, its gradient is already known here, and `dresidual` may be given. The
// second pass then starts from that, and needs neither `dy` nor the residual.
template <class Iterator, class Links, bool BY_SAMPLE>
__global__ void __launch_bounds__(NORM_THREADS, NORM_BLOCKS)
    batchnorm_gradient_sums(const float* dy, const float* x, const float* scale, const float* residual,
                            const Coefficients* table, GradientSums* partials, float* dresidual, NormShape shape,
                            ScaleLayout scale_layout) {
  wait_for_prior_grid();
  const Iterator iterator{shape};
  constexpr int WIDTH = Iterator::WIDTH;
  const Scale<Iterator, BY_SAMPLE> scaled(scale, scale_layout, iterator);
  const auto norm = coefficients_for<true>(iterator, table);

  Array<GradientSums, WIDTH> sums = {};
  constexpr int READ = 2 + Links::HAS_ADD;
  for_each_vector<BACKWARD, READ>(iterator, {x, dy, residual}, [&](auto& loaded, long long offset, int sample) {
    auto& [values, gradients, residuals] = loaded;
    Vector<WIDTH> at_residual;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) {
      const auto at_norm = [&](float input, float gradient) {
        sums[index].add(gradient, input, norm[index]);
        return 0.0f;  // what comes before the BatchNorm must wait for the sums
      };
      const auto at_add = [&](float gradient) { at_residual[index] = gradient; };
      const float input = scaled.times(values[index], sample, index);
      Links::backward(input, gradients[index], norm[index], residuals[index], at_norm, at_add);
    }
    if (Links::HAS_ADD && dresidual) store(dresidual + offset, at_residual);
  });
  iterator.reduce(sums, partials);
}

template <class Team>
__global__ void batchnorm_parameter_gradients(const GradientSums* partials, float* dweight, float* dbias,
                                              NormShape shape) {
  wait_for_prior_grid();
  const Team team;
  if (team.channel >= shape.channels) return;
  const GradientSums total = team.total(partials, shape.parts);
  if (!team.is_first) return;
  dweight[team.channel] = total.weight;
  dbias[team.channel] = total.bias;
}

// With BYPASS, `bypass` is the gradient of a skip connection from x, and is added to `dx`. `dscale` gets each element's
// term of the scale's gradient. It and `dresidual` may be null.
template <class Iterator, class Links, bool BY_SAMPLE, bool BYPASS>
__global__ void __launch_bounds__(NORM_THREADS, NORM_BLOCKS - BY_SAMPLE)  // such a scale takes more registers
    batchnorm_input_gradient(const float* dy, const float* x, const float* scale, const float* residual,
                             const Coefficients* table, const float* dweight, const float* dbias, const float* bypass,
                             float* dx, float* dscale, float* dresidual, NormShape shape, ScaleLayout scale_layout) {
  wait_for_prior_grid();
  const Iterator iterator{shape};
  constexpr int WIDTH = Iterator::WIDTH;
  const Scale<Iterator, BY_SAMPLE> scaled(scale, scale_layout, iterator);
  const auto norm = coefficients_for<Links::HAS_NORM>(iterator, table);
  GradientMeans means[WIDTH];
#pragma unroll
  for (int index = 0; index < WIDTH; ++index) means[index] = {dweight, dbias, iterator.channel(index), shape.count};

  constexpr int READ = 2 + Links::HAS_ADD + BYPASS;
  for_each_vector<FORWARD, READ>(iterator, {x, dy, residual, bypass}, [&](auto& loaded, long long offset, int sample) {
    auto& [values, gradients, residuals, bypassed] = loaded;
    Vector<WIDTH> at_x, at_scale, at_residual;
#pragma unroll
    for (int index = 0; index < WIDTH; ++index) {
      const auto at_norm = [&](float input, float gradient) {
        return means[index].input_gradient(gradient, input, norm[index]);
      };
      const auto at_add = [&](float gradient) { at_residual[index] = gradient; };
      const float input = scaled.times(values[index], sample, index);
      const float gradient = Links::backward(input, gradients[index], norm[index], residuals[index], at_norm, at_add);
      at_x[index] = scaled.times(gradient, sample, index);
      if (BYPASS) at_x[index] += bypassed[index];
      at_scale[index] = gradient * values[index];
    }
    store(dx + offset, at_x);
    if (dscale) store(dscale + offset, at_scale);
    if (Links::HAS_ADD && dresidual) store(dresidual + offset, at_residual);
  });
}
