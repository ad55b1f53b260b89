// printf, assert, memcpy and memset.
#pragma once

extern "C" __device__ int printf(const char* format, ...);  // clang turns a call of it into one of the driver's vprintf
extern "C" __device__ void __assertfail(const char* text, const char* file, unsigned line, const char* function,
                                        size_t character_size);

#define assert(...) ((__VA_ARGS__) ? void() : __assertfail(#__VA_ARGS__, __FILE__, __LINE__, __func__, sizeof(char)))

FUSEDLAB_BUILTIN void* memcpy(void* target, const void* source, size_t bytes) {
  return __builtin_memcpy(target, source, bytes);
}

FUSEDLAB_BUILTIN void* memset(void* target, int byte, size_t bytes) { return __builtin_memset(target, byte, bytes); }

// What a class's table holds for a pure virtual function.
extern "C" __device__ inline __attribute__((nodebug)) void __cxa_pure_virtual() { asm volatile("trap;"); }

// The simulator has no heap, and says so when a thread calls one of these.
extern "C" __device__ void* malloc(size_t bytes);
extern "C" __device__ void free(void* pointer);
