// Index arithmetic, and memory accesses of several floats at once.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ constexpr int ceil_div(int count, int size) { return (count + size - 1) / size; }
__device__ constexpr int round_up(int count, int size) { return ceil_div(count, size) * size; }

// Division by a run-time value costs some twenty instructions. With a multiplier from the host it costs three.
struct Divisor {
  int value;
  unsigned multiplier;
  int shift;
};

// Exact for every dividend from 0 to 2^31 - 1.
__device__ inline int operator/(int dividend, Divisor divisor) {
  return (__umulhi(dividend, divisor.multiplier) + dividend) >> divisor.shift;
}
__device__ inline int operator%(int dividend, Divisor divisor) { return dividend - dividend / divisor * divisor.value; }

// A number as a type, so that a generic lambda can take it as a compile-time constant.
template <int VALUE>
struct Constant {
  static constexpr int value = VALUE;
};

// WIDTH floats that move in one instruction. Their address must be a multiple of their size.
template <int WIDTH>
struct alignas(4 * WIDTH) Vector {
  float values[WIDTH];

  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

template <int WIDTH>
__device__ inline Vector<WIDTH> load(const float* source) {
  return *reinterpret_cast<const Vector<WIDTH>*>(source);
}

template <int WIDTH>
__device__ inline void store(float* target, Vector<WIDTH> vector) {
  *reinterpret_cast<Vector<WIDTH>*>(target) = vector;
}

__device__ inline bool is_aligned(const float* address, int floats) {
  return reinterpret_cast<unsigned long long>(address) % (4 * floats) == 0;
}
