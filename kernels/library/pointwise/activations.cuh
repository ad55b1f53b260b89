// The activations. Each has `apply`, and `backward`, which takes the gradient at its output to that at its input.
//
// They run beside the tensor cores, so they are built on the hardware's own 2^x and 1/x, and have no branches. Each is
// within about 1e-6 of the exact result, and treats NaN, the infinities and its kinks as PyTorch does.
#pragma once

#include "common/numerics.cuh"

constexpr float LOG2_E = 1.44269504f;

// One instruction each, good to two units in the last place. A result under 2^-126 becomes 0.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float fast_exp(float x) { return fast_exp2(x * LOG2_E); }

// e^x - 1, for x <= 0. Near 0 the subtraction would cancel, so Taylor's series takes over.
__device__ inline float fast_expm1(float x) {
  const float series = x * (1 + x * (1 / 2.f + x * (1 / 6.f + x * (1 / 24.f + x * (1 / 120.f + x * (1 / 720.f))))));
  const float difference = fast_exp(x) - 1;
  return x > -0.25f ? series : difference;
}

struct Relu {
  __device__ static float apply(float x) { return relu(x); }
  __device__ static float backward(float x, float dy) { return x <= 0 ? 0 : dy; }
};

// A float cannot be a template argument in C++17, so a parameter comes as its bits.
template <unsigned SLOPE_BITS>
struct LeakyRelu {
  __device__ static float apply(float x) { return x > 0 ? x : x * __uint_as_float(SLOPE_BITS); }
  __device__ static float backward(float x, float dy) { return x > 0 ? dy : dy * __uint_as_float(SLOPE_BITS); }
};

template <unsigned ALPHA_BITS>
struct Elu {
  __device__ static float apply(float x) {
    const float negative = __uint_as_float(ALPHA_BITS) * fast_expm1(x);
    return x <= 0 ? negative : x;
  }
  __device__ static float backward(float x, float dy) {
    const float slope = __uint_as_float(ALPHA_BITS) * fast_exp(x);
    return x <= 0 ? dy * slope : dy;
  }
};

struct Sigmoid {
  __device__ static float apply(float x) { return fast_reciprocal(1 + fast_exp(-x)); }

  // The derivative is even, and on the negative side nothing cancels or overflows.
  __device__ static float backward(float x, float dy) {
    const float power = fast_exp(-fabsf(x));
    const float share = fast_reciprocal(1 + power);
    return dy * (power * share * share);
  }
};

// Not the hardware's `tanh.approx`, which is good to only 11 bits.
struct Tanh {
  __device__ static float apply(float x) {
    const float drop = fast_expm1(-2 * fabsf(x));
    return copysignf(drop * fast_reciprocal(2 + drop), x);
  }
  __device__ static float backward(float x, float dy) { return Sigmoid::backward(2 * x, 4 * dy); }
};

struct Silu {
  __device__ static float apply(float x) { return x * Sigmoid::apply(x); }
  __device__ static float backward(float x, float dy) { return dy * (Sigmoid::apply(x) + Sigmoid::backward(x, x)); }
};

// x * Φ(x), where Φ is the normal distribution's cumulative function.
struct Gelu {
  __device__ static float apply(float x) { return x * cumulative(x); }

  __device__ static float backward(float x, float dy) {
    constexpr float PEAK = 0.398942280f;  // 1 / sqrt(2π)
    const float density = PEAK * fast_exp2(x * x * (-LOG2_E / 2));
    return dy * (cumulative(x) + x * density);
  }

  // The logarithm of the tail Φ(-|x|) is nearly a parabola, so a short polynomial does the work of `erff`. This one is
  // a minimax fit: Φ and x * Φ are within 7e-7, and it falls without end, so that a large x needs no clamp.
  __device__ static float cumulative(float x) {
    const float distance = fabsf(x);
    float exponent = -0.000502870828f;
    exponent = exponent * distance + 0.00730067982f;
    exponent = exponent * distance - 0.052388065f;
    exponent = exponent * distance - 0.459368184f;
    exponent = exponent * distance - 1.15107016f;
    const float tail = fast_exp2(exponent * distance - 1);
    return x > 0 ? 1 - tail : tail;
  }
};

// GELU's tanh form. Since (1 + tanh(u)) / 2 = sigmoid(2u), it is x * sigmoid(LINEAR * x + CUBIC * x³).
struct GeluTanh {
  static constexpr float LINEAR = 1.59576912f, CUBIC = 0.044715f * LINEAR;  // 2 * sqrt(2 / π)

  __device__ static float apply(float x) { return x * Sigmoid::apply(logit(x)); }

  __device__ static float backward(float x, float dy) {
    const float at_logit = Sigmoid::backward(logit(x), x);  // 0 for a huge x, so it goes first: x * x would overflow
    return dy * (Sigmoid::apply(logit(x)) + at_logit * LINEAR + at_logit * x * x * (3 * CUBIC));
  }

  __device__ static float logit(float x) { return x * (LINEAR + CUBIC * x * x); }
};

// x * tanh(log(1 + e^x)). With n = e^x * (e^x + 2), that tanh is n / (n + 2).
struct Mish {
  __device__ static float apply(float x) { return x * gate(x); }

  __device__ static float backward(float x, float dy) {
    const float one_minus_gate = 2 * fast_reciprocal(numerator(x) + 2);
    return dy * (gate(x) + x * one_minus_gate * (1 + gate(x)) * Sigmoid::apply(x));
  }

  __device__ static float numerator(float x) { return fast_exp(x) * (fast_exp(x) + 2); }

  __device__ static float gate(float x) {
    constexpr float SATURATED = 9;  // beyond, the ratio rounds to 1, until n overflows
    const float ratio = numerator(x) * fast_reciprocal(numerator(x) + 2);
    return x > SATURATED ? 1 : ratio;
  }
};

struct Hardswish {
  __device__ static float apply(float x) { return x * __saturatef(x * (1 / 6.f) + 0.5f); }
  __device__ static float backward(float x, float dy) { return x <= -3 ? 0 : x < 3 ? dy * (x * (1 / 3.f) + 0.5f) : dy; }
};
