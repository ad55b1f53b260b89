// ReLU and TF32 rounding, both of which let a NaN through.
#pragma once

// Not fmaxf(value, 0), which turns a NaN into 0 and so hides a diverging network.
__device__ inline float relu(float value) { return value < 0 ? 0 : value; }

// Tensor cores read a float's top 19 bits and drop the rest, which shrinks every operand a little. Rounding first
// removes that bias.
__device__ inline float round_to_tf32(float value) {
  unsigned bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return __uint_as_float(bits);
}

// What rounding to TF32 lost. With it, three products reach FP32's accuracy: high * high + high * low + low * high.
__device__ inline float low_part(float value) { return round_to_tf32(value - round_to_tf32(value)); }

// Hopper does ReLU and rounding in one instruction.
__device__ inline float relu_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rn.relu.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}
