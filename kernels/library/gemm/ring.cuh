// Lesson 18's two stages, for any number of them: a ring in shared memory that every thread helps to fill with
// `cp.async`. So the copies of the next STAGES - 1 steps are in flight while the warps multiply this one.
#pragma once

#include "common/async_copy.cuh"

// `copy_async`, which does nothing unless it is `wanted`. An `if` would cut the main loop into pieces, and the
// assembler overlaps only the instructions of one piece.
template <int WIDTH>
__device__ inline void copy_async_if(bool wanted, float* target, const float* source, bool exists) {
  const int bytes = exists ? 4 * WIDTH : 0;
  if constexpr (WIDTH == 4) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %2;}"
                 :
                 : "r"(shared_address(target)), "l"(source), "r"(bytes), "r"(int(wanted)));
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.ca.shared.global [%0], [%1], %4, %2;}"
                 :
                 : "r"(shared_address(target)), "l"(source), "r"(bytes), "r"(int(wanted)), "n"(4 * WIDTH));
  }
}

// Closes a group: the copies that this thread has started since the last one, which may be none.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest PENDING.
template <int PENDING>
__device__ inline void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

template <class Element>
__device__ inline Element* shared_memory() {
  extern __shared__ __align__(128) char dynamic_memory[];
  return reinterpret_cast<Element*>(dynamic_memory);
}

// Each step passes through three of the `work`'s functions.
// - `fill(stage, step, wanted)` starts this thread's copies. Those past the last step are not wanted.
// - `landed(stage, step)` may change what they brought, before any other thread sees it.
// - `use(stage, step)` multiplies.
template <class Stage, int STAGES, class Work>
__device__ inline void run_ring(Work& work, int steps) {
  static_assert(STAGES >= 2, "one stage fills while another is used");
  constexpr int AHEAD = STAGES - 1;
  const auto stage_of = [](unsigned step) -> Stage& { return shared_memory<Stage>()[step % STAGES]; };
  const auto fill = [&](int step) {
    work.fill(stage_of(step), step, step < steps);
    commit_copies();
  };

#pragma unroll 1
  for (int step = 0; step < AHEAD; ++step) fill(step);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    wait_for_copy_groups<AHEAD - 1>();
    work.landed(stage_of(step), step);
    __syncthreads();  // everyone's copies for this step are in, and no warp still reads the stage before
    fill(step + AHEAD);
    work.use(stage_of(step), step);
  }
}
