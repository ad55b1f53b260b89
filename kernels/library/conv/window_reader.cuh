// A thread's reads of a window, each as one base address plus a constant.
#pragma once

#include "common/async_copy.cuh"
#include "common/index.cuh"

// Holds a value in its register. To save one, the compiler would otherwise compute it again in every step.
__device__ inline void keep(unsigned& value) { asm volatile("" : "+r"(value)); }
__device__ inline void keep(int& value) { asm volatile("" : "+r"(value)); }
__device__ inline void keep(const float*& value) { asm volatile("" : "+l"(value)); }

// `load`, but never cut into single floats, which would meet in the banks. The compiler merges equal loads, and may
// move them, but not to before `address` is known.
template <int WIDTH>
__device__ inline Vector<WIDTH> load_shared(unsigned address) {
  Vector<WIDTH> loaded;
  if constexpr (WIDTH == 4) {
    asm("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
        : "=f"(loaded[0]), "=f"(loaded[1]), "=f"(loaded[2]), "=f"(loaded[3])
        : "r"(address));
  } else if constexpr (WIDTH == 2) {
    asm("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(loaded[0]), "=f"(loaded[1]) : "r"(address));
  } else {
    asm("ld.shared.f32 %0, [%1];" : "=f"(loaded[0]) : "r"(address));
  }
  return loaded;
}

// One load brings 4 neighbouring slots, for all the taps that overlap there. With the channels last, it brings
// CHANNELS neighbouring channels.
template <class Layer, class Inputs, int CHANNELS>
class WindowReader {
 public:
  // Make one after the barrier that the window has landed by.
  __device__ WindowReader(const Inputs& inputs, int first_channel, int first_run)
      : base(shared_address(&inputs.values[Inputs::index(first_channel, first_run * Inputs::RUN_SLOTS)])) {
    keep(base);
  }

  // The input under `tap`. The channel and the position count from the first, and are known at compile time.
  __device__ float read(int channel, int position, int tap) const {
    const int slot = Inputs::SKEW + position * Inputs::STRIDE + tap * Inputs::X::DILATION;
    if constexpr (Layer::CHANNELS_LAST) return vector<CHANNELS>(channel - channel % CHANNELS, slot)[channel % CHANNELS];
    constexpr int WIDTH = Inputs::RUN_SLOTS % 4 == 0 ? 4 : 2;
    return vector<WIDTH>(channel, slot / WIDTH * WIDTH)[slot % WIDTH];
  }

 private:
  template <int WIDTH>
  __device__ Vector<WIDTH> vector(int channel, int slot) const {
    return load_shared<WIDTH>(base + sizeof(float) * Inputs::index(channel, slot));
  }

  unsigned base;
};
