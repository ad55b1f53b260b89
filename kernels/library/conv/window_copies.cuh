// How all THREADS threads of a block fill a window, by copies of WIDTH floats. What lies outside the input arrives as
// zeros. Each copy must be aligned, and lie wholly inside the input or wholly outside.
//
// Locating a slot costs several times more than copying it. So a thread takes few slots and many channels of each, and
// remembers where they lie: the next step's inputs differ only in their channel and their row.
#pragma once

#include "library/conv/window.cuh"
#include "library/conv/window_reader.cuh"
#include "library/gemm/ring.cuh"

// The number of teams that leaves each thread the least to do, if a slot costs it as much as two copies.
__device__ constexpr int cheapest_teams(int threads, int copies, int channels) {
  constexpr int FEWEST_MEMBERS = 8;  // or their copies would not fill a sector
  const auto cost = [=](int teams) { return ceil_div(copies, threads / teams) * (ceil_div(channels, teams) + 2); };
  int best = 1;
  for (int teams = 2; teams <= threads / FEWEST_MEMBERS; ++teams) best = cost(teams) < cost(best) ? teams : best;
  return best;
}

template <class Layer, class Inputs, int THREADS, int WIDTH>
class WindowCopies {
  using Y = typename Layer::Y;
  using Steps = Step<Layer, Inputs::CHANNELS, Inputs::TAPS>;
  static constexpr bool LAST = Layer::CHANNELS_LAST;
  static_assert(WIDTH == 1 || LAST || Inputs::ALIGNS, "this window does not start at a whole vector");

  static constexpr int SLOT_WIDTH = LAST ? 1 : WIDTH;
  static constexpr int CHANNEL_WIDTH = LAST ? WIDTH : 1;
  static constexpr int COPIES = Inputs::SLOTS / SLOT_WIDTH;  // along the window

  // The threads form TEAMS of MEMBERS: the members share out the slots, and the teams the channels. With the channels
  // last, two teams copy a whole 32-byte sector of a pixel. There are more if each thread still has only one slot.
  static constexpr int TEAMS_IF_LAST = 8 * COPIES <= THREADS ? 8 : 4 * COPIES <= THREADS ? 4 : 2;
  static constexpr int TEAMS = LAST ? TEAMS_IF_LAST : cheapest_teams(THREADS, COPIES, Inputs::CHANNELS);
  static constexpr int MEMBERS = THREADS / TEAMS;
  static constexpr int OWN_SLOTS = ceil_div(COPIES, MEMBERS);

 public:
  __device__ WindowCopies(const float* x, ConvShape shape, int group) : x(x), shape(shape), group(group) {}

  // Locates this thread's slots, for all the steps that have the same taps along x as `step`.
  __device__ void locate(int first_position, Steps step) {
#pragma unroll
    for (int nth = 0; nth < OWN_SLOTS; ++nth) {
      const auto [pixel, exists] = Inputs::place_of(shape, first_position, slot(nth), step);
      const int top = Y::coordinate(pixel.y, 0);
      const long long first = layout().offset({pixel.image, 0, pixel.x}, group * Layer::IN_CHANNELS + first_channel());
      sources[nth] = {x + first + top * row_stride(), exists ? top : shape.height};
    }
  }

  // For a caller that locates only once.
  __device__ void remember() {
#pragma unroll
    for (Source& source : sources) {
      keep(source.input);
      keep(source.top);
    }
  }

  __device__ void start(Inputs& inputs, Steps step, bool wanted) const {
    for_each_copy(inputs, step, [&](Copy copy) {
      copy_async_if<WIDTH>(wanted && copy.is_own, copy.target, copy.source, copy.exists);
    });
  }

  // Once they have landed, a thread puts its own copies through the prologue. So an input pays for that once, and not
  // under every tap. Padding comes after the prologue, and stays 0.
  __device__ void apply_prologue(Inputs& inputs, Steps step, const Coefficients* table) const {
    if constexpr (Layer::Prologue::IS_EMPTY) return;
    for_each_copy(inputs, step, [&](Copy copy) {
      if (!copy.is_own) return;
      const int in_group = step.has(copy.channel) ? step.first_channel() + copy.channel : 0;
      const int channel = group * Layer::IN_CHANNELS + in_group;
      Vector<WIDTH> values = load<WIDTH>(copy.target);
#pragma unroll
      for (int index = 0; index < WIDTH; ++index) {
        const float value = apply_chain<typename Layer::Prologue>(values[index], table, channel + (LAST ? index : 0));
        values[index] = copy.exists ? value : 0;
      }
      store(copy.target, values);
    });
  }

 private:
  struct Source {
    const float* input;  // under the filter's top row, in this thread's first channel
    int top;             // the row that this is in. Below the image, if the slot holds no input
  };

  struct Copy {
    float* target;
    const float* source;
    int channel;  // of the window
    bool exists;  // whether it holds inputs, and not zeros
    bool is_own;  // the threads seldom divide a window evenly, so some have a copy less
  };

  // Neighbouring threads copy what is neighbouring in memory.
  __device__ static int team() { return LAST ? threadIdx.x % TEAMS : threadIdx.x / MEMBERS; }
  __device__ static int member() { return LAST ? threadIdx.x / TEAMS : threadIdx.x % MEMBERS; }
  __device__ static int first_channel() { return team() * CHANNEL_WIDTH; }
  __device__ static int slot(int nth) { return (nth * MEMBERS + member()) * SLOT_WIDTH; }

  __device__ auto layout() const { return input_layout<Layer>(shape); }
  __device__ long long row_stride() const { return layout().offset({0, 1, 0}, 0); }

  template <class Visit>
  __device__ void for_each_copy(Inputs& inputs, Steps step, Visit visit) const {
    constexpr int CHANNELS_AT_ONCE = TEAMS * CHANNEL_WIDTH;
    const int down = step.tap_y() * Y::DILATION;
    const long long onward = step.first_channel() * layout().channel_stride() + down * row_stride();
    const bool in_team = THREADS % TEAMS == 0 || team() < TEAMS;
#pragma unroll
    for (int nth = 0; nth < OWN_SLOTS; ++nth) {
      const bool has_slot = (nth + 1) * MEMBERS <= COPIES || slot(nth) < Inputs::SLOTS;
      const bool in_image = unsigned(sources[nth].top + down) < shape.height;
      const float* source = sources[nth].input + onward;
      float* target = inputs.values + Inputs::index(first_channel(), slot(nth));
#pragma unroll
      for (int ahead = 0; ahead < Inputs::CHANNELS; ahead += CHANNELS_AT_ONCE) {
        const int channel = first_channel() + ahead;
        const bool has_channel = ahead + CHANNELS_AT_ONCE <= Inputs::CHANNELS || channel < Inputs::CHANNELS;
        const bool exists = in_image && step.has(channel);
        const bool is_own = in_team && has_slot && has_channel;
        visit({target + Inputs::index(ahead, 0), source + ahead * layout().channel_stride(), channel, exists, is_own});
      }
    }
  }

  const float* x;
  ConvShape shape;
  int group;
  Source sources[OWN_SLOTS];
};
