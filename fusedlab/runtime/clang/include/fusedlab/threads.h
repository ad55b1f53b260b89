// Who a thread is, and the barriers of its block.
#pragma once

// `threadIdx.x` is no variable but a read of a register, so each of x, y and z is a property that calls a function.
#define FUSEDLAB_AXIS(axis, special)                                                                   \
  static FUSEDLAB_BUILTIN unsigned read_##axis() { return __nvvm_read_ptx_sreg_##special##_##axis(); } \
  __declspec(property(get = read_##axis)) unsigned axis;
#define FUSEDLAB_COORDINATES(name, special)                       \
  struct fusedlab_##name {                                        \
    FUSEDLAB_AXIS(x, special)                                     \
    FUSEDLAB_AXIS(y, special)                                     \
    FUSEDLAB_AXIS(z, special)                                     \
    FUSEDLAB_BUILTIN operator uint3() const { return {x, y, z}; } \
    FUSEDLAB_BUILTIN operator dim3() const { return {x, y, z}; }  \
  };                                                              \
  static constexpr __device__ fusedlab_##name name{};

FUSEDLAB_COORDINATES(threadIdx, tid)
FUSEDLAB_COORDINATES(blockIdx, ctaid)
FUSEDLAB_COORDINATES(blockDim, ntid)
FUSEDLAB_COORDINATES(gridDim, nctaid)
#undef FUSEDLAB_COORDINATES
#undef FUSEDLAB_AXIS

constexpr __device__ int warpSize = 32;

// clang has __syncthreads() itself.
FUSEDLAB_BUILTIN int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
FUSEDLAB_BUILTIN int __syncthreads_and(int vote) { return __nvvm_bar0_and(vote); }
FUSEDLAB_BUILTIN int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }

FUSEDLAB_BUILTIN void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" ::"r"(time)); }
FUSEDLAB_BUILTIN void __trap() { asm volatile("trap;"); }
FUSEDLAB_BUILTIN long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
FUSEDLAB_BUILTIN long clock() { return clock64(); }
