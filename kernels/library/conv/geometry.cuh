// Which input an output reads. A conv1d is a conv2d one row high, and a linear layer is a channels-last 1 x 1 conv.
//
// The kernels are templates over a `Layer`, a struct of compile-time constants: wgmma_example.cu explains each member.
// The batch and the image size come at run time, in `ConvShape`, so that one kernel takes any size.
#pragma once

#include "common/index.cuh"
#include "library/pointwise/chain.cuh"

constexpr int OUTSIDE = -1;

// PADDING is the padding before the input; the output's size implies the padding after it.
template <int TAPS_, int STRIDE_, int DILATION_, int PADDING_>
struct Axis {
  static constexpr int TAPS = TAPS_, STRIDE = STRIDE_, DILATION = DILATION_, PADDING = PADDING_;
  static constexpr bool IS_PHASED = false;  // see phases.cuh

  __device__ static int coordinate(int output, int tap) { return output * STRIDE + tap * DILATION - PADDING; }

  // Whether `tap` of `output` reads an input. Unsigned, a negative coordinate is huge: one test covers both ends.
  __device__ static bool in_bounds(int output, int tap, int size) { return unsigned(coordinate(output, tap)) < size; }

  // The input that `tap` of `output` reads, or OUTSIDE.
  __device__ static int source(int output, int tap, int size) {
    return in_bounds(output, tap, size) ? coordinate(output, tap) : OUTSIDE;
  }
};

struct Pixel {
  int image;
  int y;
  int x;
};

// The rows of the matrix product are "positions": every output row of every image, laid end to end. A row takes
// `row_pitch` positions, which is the output's width, or more where a kernel finds that convenient.
struct ConvShape {
  int height;
  int width;
  int out_width;
  int positions;
  Divisor out_height;
  Divisor row_pitch;
  int dx_height;  // only for phases.cuh
  int dx_width;

  __device__ Pixel pixel(int position) const {
    const int row = position / row_pitch;
    return {row / out_height, row % out_height, position % row_pitch};
  }

  __device__ bool is_output(int position) const { return (position < positions) & (position % row_pitch < out_width); }
};

// Offsets into a tensor of CHANNELS channels. They are 64-bit, as a tensor may hold more than 2^31 elements.
template <int CHANNELS, bool CHANNELS_LAST>
struct Layout {
  int height;
  int width;

  __device__ long long channel_stride() const { return CHANNELS_LAST ? 1 : unsigned(height * width); }

  __device__ long long offset(Pixel pixel, int channel) const {
    const unsigned long long image = unsigned(pixel.image);
    const unsigned plane = height * width;
    const unsigned in_plane = pixel.y * width + pixel.x;
    return CHANNELS_LAST ? (image * plane + in_plane) * CHANNELS + channel
                         : (image * CHANNELS + unsigned(channel)) * plane + in_plane;
  }
};

template <class Layer>
__device__ inline auto input_layout(ConvShape shape) {
  return Layout<Layer::GROUPS * Layer::IN_CHANNELS, Layer::CHANNELS_LAST>{shape.height, shape.width};
}

template <class Layer>
__device__ inline auto output_layout(ConvShape shape) {
  return Layout<Layer::GROUPS * Layer::OUT_CHANNELS, Layer::CHANNELS_LAST>{shape.out_height.value, shape.out_width};
}

// The offset of the input that one tap of an output pixel reads in `channel`, or OUTSIDE.
template <class Layer>
__device__ inline long long source_offset(ConvShape shape, Pixel output, int tap_y, int tap_x, int channel) {
  const int y = Layer::Y::source(output.y, tap_y, shape.height);
  const int x = Layer::X::source(output.x, tap_x, shape.width);
  return y == OUTSIDE || x == OUTSIDE ? OUTSIDE : input_layout<Layer>(shape).offset({output.image, y, x}, channel);
}

// A chain on one value of `channel`. Only a chain with a norm has a table.
template <class Links>
__device__ inline float apply_chain(float value, const Coefficients* table, int channel, float residual = 0) {
  return Links::apply(value, Links::HAS_NORM ? table[channel] : Coefficients{}, residual);
}

// Whether a tap can fall above or below the input, on zeros that the prologue would change.
template <class Layer>
constexpr bool MASKS_ROWS = Layer::PADDED && !Layer::Prologue::IS_EMPTY && (Layer::Y::TAPS > 1 || Layer::Y::PADDING > 0);

// Finds a weight by its strides. Swapping two and reversing two more gives the weights of the input gradient.
struct WeightLayout {
  long long origin, group, out_channel, in_channel, tap_y, tap_x;

  __device__ long long offset(int in_group, int out, int in, int y, int x) const {
    return origin + in_group * group + out * out_channel + in * in_channel + y * tap_y + x * tap_x;
  }
};
