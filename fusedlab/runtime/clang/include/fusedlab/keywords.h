// CUDA's keywords, which to clang are attributes, and the types that C takes for granted.
#pragma once

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1  // there is no host code, and no standard library

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__  // there is no host to share it with
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(...) __attribute__((aligned(__VA_ARGS__)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

// A function of these headers. It has no lines of its own, so a fault inside it is reported where it was called.
#define FUSEDLAB_BUILTIN __device__ inline __attribute__((always_inline, nodebug))

typedef decltype(sizeof(0)) size_t;
typedef decltype((char*)0 - (char*)0) ptrdiff_t;

// clang refuses `__shared__ alignas(16) float`, which mixes two styles of attribute, so alignas takes the other style.
template <class T> constexpr size_t fusedlab_alignment() { return alignof(T); }
template <size_t BYTES> constexpr size_t fusedlab_alignment() { return BYTES; }
#define alignas(...) __align__(fusedlab_alignment<__VA_ARGS__>())

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)
