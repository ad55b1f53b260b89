// How the producer fills a window. What lies outside the input arrives as zeros.
#pragma once

#include "common/async_copy.cuh"
#include "conv/steps.cuh"
#include "conv/window.cuh"
#include "gemm/pipeline.cuh"

template <class Layer, class Inputs>
struct Staging {
  static constexpr int CHANNELS = Inputs::CHANNELS;
  static constexpr int SLOTS = Inputs::SLOTS;

  const float* x;
  ConvShape shape;
  int first_position;
  int group;
  Step<Layer, CHANNELS, Inputs::TAPS> step;

  // Called by each thread of the producer.
  __device__ void start_copies(Inputs& inputs, Barrier& landed, int thread) const {
    if constexpr (Layer::CHANNELS_LAST) {
      Layer::IN_CHANNELS % 4 == 0 && is_aligned(x, 4) ? copy_pixels<4>(inputs, thread) : copy_pixels<1>(inputs, thread);
    } else if (!(Inputs::ALIGNS && shape.width % 4 == 0 && is_aligned(x, 4))) {
      copy_slots<1>(inputs, thread);
    } else if (!copy_rows(inputs, landed, thread)) {
      copy_slots<4>(inputs, thread);
    }
  }

 private:
  struct Found {
    const float* input;  // in the step's first channel, or just somewhere harmless
    int x;
    bool exists;
  };

  // No branches, so that several slots' arithmetic can overlap.
  __device__ Found find(int slot) const {
    using X = typename Layer::X;
    constexpr int STRIDE = Inputs::STRIDE;
    constexpr int BEFORE = Inputs::SLIDES ? X::PADDING + Inputs::SKEW : 0;
    constexpr int LEAD = ceil_div(BEFORE, STRIDE);  // positions, so that no negative number is divided
    const unsigned ahead = LEAD * STRIDE - BEFORE + (Inputs::SLIDES ? step.first_tap_x() * X::DILATION : 0) + slot;
    const int position = first_position - LEAD + ahead / STRIDE;

    Pixel pixel = shape.pixel(position);
    pixel.y = Layer::Y::source(pixel.y, step.tap_y(), shape.height);
    pixel.x = Inputs::SLIDES ? pixel.x * STRIDE + ahead % STRIDE : X::source(pixel.x, step.first_tap_x(), shape.width);
    const bool exists = (unsigned(position) < shape.positions) & (pixel.y != OUTSIDE) & (unsigned(pixel.x) < shape.width);
    const int channel = group * Layer::IN_CHANNELS + step.first_channel();
    return {x + (exists ? input_layout<Layer>(shape).offset(pixel, channel) : 0), pixel.x, exists};
  }

  __device__ long long channel_stride() const { return input_layout<Layer>(shape).channel_stride(); }

  // In the middle of a long row, a channel's slots are one copy by the copy engine. Returns false anywhere else.
  __device__ bool copy_rows(Inputs& inputs, Barrier& landed, int thread) const {
    const Found first = find(0);
    if (!first.exists || first.x + SLOTS > shape.width || !step.has(CHANNELS - 1)) return false;
    if (CHANNELS > WARP) return false;
    const int channel = thread % WARP * (WARPGROUP / WARP) + thread / WARP;  // a warp starts its copies one by one
    if (channel < CHANNELS) {
      auto& row = reinterpret_cast<float(&)[SLOTS]>(inputs.values[Inputs::index(channel, 0)]);
      copy_bulk(row, first.input + channel * channel_stride(), landed);
    }
    return true;
  }

  // Finding a slot costs more than a copy, so a thread finds few and copies many channels of each. Neighbouring
  // threads still copy neighbours in memory: SIDE_BY_SIDE of them along the slots.
  template <int WIDTH>
  __device__ void copy_slots(Inputs& inputs, int thread) const {
    constexpr int SIDE_BY_SIDE = SLOTS / WIDTH > 48 ? WARPGROUP : SLOTS / WIDTH > 24 ? WARP : 8;
    constexpr int CHANNEL_STRIDE = WARPGROUP / SIDE_BY_SIDE;
    const int first_channel = thread / SIDE_BY_SIDE;

#pragma unroll 3
    for (int turn = 0; turn < ceil_div(SLOTS, SIDE_BY_SIDE * WIDTH); ++turn) {
      const int slot = (turn * SIDE_BY_SIDE + thread % SIDE_BY_SIDE) * WIDTH;
      const Found found = find(slot);
      const float* input = found.input + first_channel * channel_stride();
      float* target = &inputs.values[Inputs::index(first_channel, slot)];
      if (slot >= SLOTS) continue;
#pragma unroll 16
      for (int ahead = 0; ahead < CHANNELS; ahead += CHANNEL_STRIDE, input += CHANNEL_STRIDE * channel_stride()) {
        if (CHANNELS % CHANNEL_STRIDE != 0 && first_channel + ahead >= CHANNELS) break;
        copy_async<WIDTH>(target + Inputs::index(ahead, 0), input, found.exists && step.has(first_channel + ahead));
      }
    }
  }

  // With the channels last, the neighbours in memory are a slot's channels. So each lane finds a slot, and then the
  // warp copies them together, SIDE_BY_SIDE lanes to each.
  template <int WIDTH>
  __device__ void copy_pixels(Inputs& inputs, int thread) const {
    constexpr int TOGETHER = CHANNELS % 32 == 0 ? 32 : CHANNELS % 16 == 0 ? 16 : 8;  // channels
    constexpr int SIDE_BY_SIDE = TOGETHER / WIDTH;
    const int lane = thread % WARP;
    const int first_channel = lane % SIDE_BY_SIDE * WIDTH;

#pragma unroll 1
    for (int first_slot = thread - lane; first_slot < SLOTS; first_slot += WARPGROUP) {
      const Found own = find(first_slot + lane);
      const long long own_offset = own.exists ? own.input - x : OUTSIDE;
#pragma unroll 8
      for (int turn = 0; turn < SIDE_BY_SIDE; ++turn) {
        const int finder = turn * (WARP / SIDE_BY_SIDE) + lane / SIDE_BY_SIDE;
        const long long offset = __shfl_sync(ALL_LANES, own_offset, finder);
        if (first_slot + finder >= SLOTS) continue;
#pragma unroll
        for (int ahead = 0; ahead < CHANNELS; ahead += TOGETHER) {
          const int channel = first_channel + ahead;
          copy_async<WIDTH>(&inputs.values[Inputs::index(channel, first_slot + finder)], x + max(offset, 0ll) + channel,
                            offset != OUTSIDE && step.has(channel));
        }
      }
    }
  }
};
