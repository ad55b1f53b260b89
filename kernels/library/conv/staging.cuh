// How the producer fills a tile's windows. What lies outside the input arrives as zeros.
#pragma once

#include "library/conv/steps.cuh"
#include "library/conv/window.cuh"
#include "library/gemm/pipeline.cuh"

// Computing a slot's address costs several times more than copying it, so each of the three ways to copy computes few.
template <class Layer, class Inputs>
class Staging {
  static constexpr int CHANNELS = Inputs::CHANNELS;
  static constexpr int SLOTS = Inputs::SLOTS;
  using Steps = Step<Layer, CHANNELS, Inputs::TAPS>;

 public:
  __device__ Staging(const float* x, ConvShape shape, int first_position, int group)
      : x(x), shape(shape), first_position(first_position), group(group) {}

  // Called by each thread of the producer, for one step or for several that follow each other.
  __device__ void start_copies(Inputs& inputs, Steps step, Barrier& landed, int thread) {
    const bool vectorizes = Layer::CHANNELS_LAST ? Layer::IN_CHANNELS % 4 == 0 : Inputs::ALIGNS && shape.width % 4 == 0;
    if (!vectorizes || !is_aligned(x, 4)) return copy_slots<1>(inputs, step, thread);
    if constexpr (Layer::CHANNELS_LAST && PIXELS <= MOST_PIXELS) {
      copy_pixels(inputs, step, thread);
    } else if (!Inputs::ALIGNS || CHANNELS > WARP || !copy_rows(inputs, step, landed, thread)) {
      copy_slots<4>(inputs, step, thread);
    }
  }

 private:
  using Source = typename Inputs::Source;

  __device__ Source locate(int slot, Steps step) const {
    return Inputs::locate(x, shape, first_position, group, slot, step);
  }

  __device__ long long channel_stride() const { return input_layout<Layer>(shape).channel_stride(); }

  // The threads that go along `copies` slots: a power of two, of which more than three quarters have work.
  __device__ static constexpr int threads_along(int copies) {
    int threads = WARPGROUP;
    while (threads > 8 && 4 * copies <= 3 * threads) threads /= 2;
    return threads;
  }

  // The general way: a thread copies many channels of each slot that it locates. To coalesce, SIDE_BY_SIDE
  // neighbouring threads go along the slots or, with the channels last, along one 32-byte sector of channels.
  // A stage waits for its slowest warp, so a few slots that are left over are shared out afresh, from FIRST on.
  template <int WIDTH, int FIRST = 0>
  __device__ void copy_slots(Inputs& inputs, Steps step, int thread) const {
    constexpr bool LAST = Layer::CHANNELS_LAST;
    constexpr int COPIES = (SLOTS - FIRST) / WIDTH;  // of one channel
    constexpr int ALONG_SLOTS = threads_along(COPIES);
    constexpr int END = LAST || COPIES < ALONG_SLOTS ? SLOTS : SLOTS - COPIES % ALONG_SLOTS * WIDTH;
    constexpr int ALONG_CHANNELS = CHANNELS < 8 ? 1 : Layer::IN_CHANNELS < 8 ? 2 : 8 / WIDTH;
    constexpr int SIDE_BY_SIDE = LAST ? ALONG_CHANNELS : ALONG_SLOTS;
    constexpr int SLOT_STRIDE = LAST ? WARPGROUP / SIDE_BY_SIDE : SIDE_BY_SIDE * WIDTH;
    constexpr int CHANNEL_STRIDE = LAST ? SIDE_BY_SIDE * WIDTH : WARPGROUP / SIDE_BY_SIDE;
    const int along = thread % SIDE_BY_SIDE * WIDTH;
    const int first_slot = LAST ? thread / SIDE_BY_SIDE : FIRST + along;
    const int first_channel = LAST ? along : thread / SIDE_BY_SIDE;

#pragma unroll 3
    for (int nth = 0; nth < ceil_div(END - FIRST, SLOT_STRIDE); ++nth) {
      const int slot = first_slot + nth * SLOT_STRIDE;
      const Source source = locate(slot, step);
      const float* input = source.input + first_channel * channel_stride();
      float* target = &inputs.values[Inputs::index(first_channel, slot)];
      if ((END - FIRST) % SLOT_STRIDE != 0 && slot >= END) continue;
#pragma unroll 16
      for (int ahead = 0; ahead < CHANNELS; ahead += CHANNEL_STRIDE, input += CHANNEL_STRIDE * channel_stride()) {
        if (CHANNELS % CHANNEL_STRIDE != 0 && first_channel + ahead >= CHANNELS) break;
        copy_async<WIDTH>(target + Inputs::index(ahead, 0), input, source.exists && step.has(first_channel + ahead));
      }
    }
    if constexpr (END < SLOTS) copy_slots<WIDTH, END>(inputs, step, thread);
  }

  // Where a channel's slots lie side by side in memory, they are one copy by the copy engine: in the middle of a long
  // row, or of an image whose rows have no spare positions. Returns false anywhere else.
  __device__ bool copy_rows(Inputs& inputs, Steps step, Barrier& landed, int thread) const {
    const Source first = locate(0, step);
    const bool rows_touch = Layer::Y::STRIDE == 1 && shape.row_pitch.value * Inputs::STRIDE == shape.width;
    const int rows = rows_touch ? min(shape.height - first.y, shape.out_height.value - first.out_y) : 1;
    if (!first.exists || first.x + SLOTS > rows * shape.width || !step.has(CHANNELS - 1)) return false;
    const int channel = thread % WARP * (WARPGROUP / WARP) + thread / WARP;  // a warp starts its copies one by one
    if (channel < CHANNELS) {
      auto& row = reinterpret_cast<float(&)[SLOTS]>(inputs.values[Inputs::index(channel, 0)]);
      copy_bulk(row, first.input + channel * channel_stride(), landed);
    }
    return true;
  }

  // With the channels last, the next step wants the same pixels' next channels, so a thread remembers its PIXELS.
  // Neighbouring threads copy two sectors of a pixel if that leaves each at most 5 pointers to keep, or else one.
  static constexpr int MOST_SLOTS_FOR_TWO_SECTORS = 5 * WARPGROUP / 4;
  static constexpr int CHANNELS_AT_ONCE = CHANNELS % 16 == 0 && SLOTS <= MOST_SLOTS_FOR_TWO_SECTORS ? 16 : 8;
  static constexpr int SLOTS_AT_ONCE = WARPGROUP * 4 / CHANNELS_AT_ONCE;
  static constexpr int PIXELS = ceil_div(SLOTS, SLOTS_AT_ONCE);
  static constexpr int MOST_PIXELS = 9;  // that the producer has registers for

  __device__ void copy_pixels(Inputs& inputs, Steps step, int thread) {
    const int first_slot = thread * 4 / CHANNELS_AT_ONCE;
    const int first_channel = thread * 4 % CHANNELS_AT_ONCE;
    if (is_first_step || step.first_channel() == 0) {
#pragma unroll
      for (int own = 0; own < PIXELS; ++own) {
        const Source source = locate(first_slot + own * SLOTS_AT_ONCE, step);
        pixels[own] = source.exists ? source.input + first_channel : nullptr;
      }
    }
    is_first_step = false;

#pragma unroll
    for (int own = 0; own < PIXELS; ++own) {
      const int slot = first_slot + own * SLOTS_AT_ONCE;
      if (own == PIXELS - 1 && slot >= SLOTS) break;
      float* target = &inputs.values[Inputs::index(first_channel, slot)];
#pragma unroll
      for (int ahead = 0; ahead < CHANNELS; ahead += CHANNELS_AT_ONCE) {
        copy_async<4>(target + ahead, pixels[own] + ahead, pixels[own] && step.has(first_channel + ahead));
      }
      if (pixels[own]) pixels[own] += CHANNELS;
    }
  }

  const float* x;
  ConvShape shape;
  int first_position;
  int group;
  bool is_first_step = true;
  const float* pixels[MOST_PIXELS] = {};
};
