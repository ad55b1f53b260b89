// A chain of pointwise links as one functor, which a kernel applies to a value that is already in a register.
// `Chain<Normalize, AddResidual, Relu>` is the end of a ResNet block. A link is one of the first two, or an activation.
//
// A chain is its first link and then a shorter chain, so each function here is a recursion that the compiler unrolls.
#pragma once

#include "library/batchnorm/coefficients.cuh"
#include "library/pointwise/activations.cuh"

struct Normalize {};
struct AddResidual {};

template <class Link, class Wanted>
constexpr bool IS_LINK = false;
template <class Link>
constexpr bool IS_LINK<Link, Link> = true;

template <class... Links>
struct Chain {
  static constexpr bool IS_EMPTY = true, HAS_NORM = false, HAS_ADD = false;

  __device__ static float apply(float value, Coefficients, float = 0) { return value; }
  __device__ static float apply_to_tf32(float value, Coefficients) { return round_to_tf32(value); }

  template <class AtNorm, class AtAdd>
  __device__ static float backward(float, float dy, Coefficients, float, AtNorm, AtAdd) {
    return dy;
  }
};

template <class First, class... Others>
struct Chain<First, Others...> {
  using Rest = Chain<Others...>;
  static constexpr bool IS_EMPTY = false;
  static constexpr bool HAS_NORM = IS_LINK<First, Normalize> || Rest::HAS_NORM;
  static constexpr bool HAS_ADD = IS_LINK<First, AddResidual> || Rest::HAS_ADD;

  __device__ static float apply(float value, Coefficients norm, float residual = 0) {
    return Rest::apply(apply_first(value, norm, residual), norm, residual);
  }

  // The result as an operand of the tensor cores. On Hopper, a last ReLU comes free with the rounding.
  __device__ static float apply_to_tf32(float value, Coefficients norm) {
#if __CUDA_ARCH__ >= 900
    if constexpr (Rest::IS_EMPTY && IS_LINK<First, Relu>) return relu_to_tf32(value);
#endif
    return Rest::apply_to_tf32(apply_first(value, norm, 0), norm);
  }

  // The gradient at the input `value`, from `dy` at the output. Each link's input is computed again on the way in,
  // which is cheaper than having stored it. Two links concern other values too, so the kernel does their part:
  // `at_norm(input, gradient)` returns the gradient at the norm's input, and `at_add(gradient)` gets the residual's.
  template <class AtNorm, class AtAdd>
  __device__ static float backward(float value, float dy, Coefficients norm, float residual, AtNorm at_norm,
                                   AtAdd at_add) {
    const float gradient = Rest::backward(apply_first(value, norm, residual), dy, norm, residual, at_norm, at_add);
    if constexpr (IS_LINK<First, Normalize>) {
      return at_norm(value, gradient);
    } else if constexpr (IS_LINK<First, AddResidual>) {
      at_add(gradient);
      return gradient;
    } else {
      return First::backward(value, gradient);
    }
  }

 private:
  __device__ static float apply_first(float value, Coefficients norm, float residual) {
    if constexpr (IS_LINK<First, Normalize>) {
      return norm.apply(value);
    } else if constexpr (IS_LINK<First, AddResidual>) {
      return __fadd_rn(value, residual);  // never fused into a product, so that every kernel finds the same kinks
    } else {
      return First::apply(value);
    }
  }
};
