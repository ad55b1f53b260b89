// The input gradient of a strided convolution, as an ordinary convolution of dy.
//
// At a stride of 2, the even inputs meet only every other tap, and the odd inputs the rest. So each phase of the stride
// is a convolution of its own, with a stride of 1 and a shorter filter. They all read the same dy, and so they can be
// the output channels of one product, whose store interleaves them again (a pixel shuffle). That also fills a tile
// where the channels alone would not, as in the gradient of an RGB image.
//
// A phase with fewer taps than the others of its product gets zeros for the rest. mend_phases.cu undoes what those
// make of a NaN or an infinity in dy.
//
// Only two things are new to a kernel: where a weight comes from, and where a sum goes.
#pragma once

#include "library/conv/geometry.cuh"

// An axis of that convolution. `Forward` is the strided layer's. Each output has PHASES results, which belong SPACING
// apart in dx. If WHOLE, they are all the phases of one stride, in order, and dx holds a whole number of strides.
template <int TAPS, int DILATION, int PADDING, class Forward, int PHASES_, int SPACING, int FIRST, bool WHOLE_>
struct PhasedAxis : Axis<TAPS, 1, DILATION, PADDING> {
  static constexpr int PHASES = PHASES_;
  static constexpr bool IS_PHASED = true, WHOLE = WHOLE_;

  __device__ static int target(int output, int phase) { return output * Forward::STRIDE + FIRST + phase * SPACING; }

  // The strided layer's tap between this tap's place in dy and this phase's place in dx, or OUTSIDE if it has none.
  __device__ static int forward_tap(int phase, int tap) {
    const unsigned reach = target(0, phase) + Forward::PADDING - (tap * DILATION - PADDING) * Forward::STRIDE;
    const bool exists = reach < Forward::TAPS * Forward::DILATION && reach % Forward::DILATION == 0;
    return exists ? reach / Forward::DILATION : OUTSIDE;
  }
};

template <class Layer>
constexpr bool HAS_PHASES = Layer::X::IS_PHASED;

// What an output channel stands for. They are in the order of dx's memory, so that neighbours make one store.
template <class Layer>
struct PhasedChannel {
  using Y = typename Layer::Y;
  using X = typename Layer::X;
  static constexpr int PHASES = Y::PHASES * X::PHASES;
  static constexpr int CHANNELS = Layer::OUT_CHANNELS / PHASES;  // of one group of dx
  static constexpr int NEIGHBOURS = Layer::CHANNELS_LAST ? CHANNELS : X::WHOLE ? X::PHASES : 1;
  static constexpr int VECTOR = NEIGHBOURS % 4 == 0 ? 4 : NEIGHBOURS % 2 == 0 ? 2 : 1;

  unsigned in_group;

  __device__ int channel() const { return Layer::CHANNELS_LAST ? in_group % CHANNELS : in_group / PHASES; }
  __device__ unsigned phase() const { return Layer::CHANNELS_LAST ? in_group / CHANNELS : in_group % PHASES; }
  __device__ int phase_y() const { return phase() / X::PHASES; }
  __device__ int phase_x() const { return phase() % X::PHASES; }
};

// A weight of any layer, or 0 if a phase lacks that tap.
template <class Layer>
__device__ inline float weight_of(const float* weight, WeightLayout weights, int group, int out, int in, int y, int x) {
  if constexpr (HAS_PHASES<Layer>) {
    const PhasedChannel<Layer> phased{unsigned(out)};
    out = phased.channel();
    y = Layer::Y::forward_tap(phased.phase_y(), y);
    x = Layer::X::forward_tap(phased.phase_x(), x);
    if (y == OUTSIDE || x == OUTSIDE) return 0;
  }
  return weight[weights.offset(group, out, in, y, x)];
}

// Stores the sums of one output pixel in WIDTH output channels of a group, from `out` on, if dx has a place for them.
template <class Layer, int WIDTH>
__device__ inline void store_phases(float* dx, ConvShape shape, Pixel pixel, int group, int out, Vector<WIDTH> sums) {
  using Phased = PhasedChannel<Layer>;
  static_assert(Phased::VECTOR % WIDTH == 0, "the sums must be neighbours in dx, and aligned");
  const Phased phased{unsigned(out)};
  const int y = Layer::Y::target(pixel.y, phased.phase_y());
  const int x = Layer::X::target(pixel.x, phased.phase_x());
  const bool in_rows = Layer::Y::WHOLE || unsigned(y) < shape.dx_height;
  const bool inside = in_rows & (Layer::X::WHOLE || unsigned(x) < shape.dx_width);
  const Layout<Layer::GROUPS * Phased::CHANNELS, Layer::CHANNELS_LAST> layout{shape.dx_height, shape.dx_width};
  if (inside) store(dx + layout.offset({pixel.image, y, x}, group * Phased::CHANNELS + phased.channel()), sums);
}
