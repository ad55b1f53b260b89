// Included before every source. NVRTC has no C library, so this stands in for the parts that kernels use.
#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef long long intptr_t;
typedef unsigned long long uintptr_t;

#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define M_E 2.7182818284590452354
#define M_PI 3.14159265358979323846
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define FLT_EPSILON 1.19209289550781250000e-7f
#define FLT_MAX 3.40282346638528859812e+38f
#define FLT_MIN 1.17549435082228750797e-38f
#define DBL_EPSILON 2.22044604925031308085e-16
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_MIN 2.22507385850720138309e-308
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::abs, ::fabs, ::fmin, ::fmax, ::fma, ::fmod, ::floor, ::ceil, ::round, ::sqrt, ::pow, ::exp, ::log, ::erf;
using ::sin, ::cos, ::tan, ::tanh, ::isnan, ::isinf, ::isfinite, ::min, ::max, ::printf;
}  // namespace std

// The compiler tells us a kernel's parameter types, which PTX cannot: naming `marker<decltype(list_of(kernel))>`
// puts one integer per parameter into a mangled name, where signature.py reads it.
struct __half;
struct __nv_bfloat16;

namespace fusedlab_signature {

enum Kind { OTHER, BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT, POINTER = 8, CONSTANT = 16 };

template <int KIND, int BYTES> struct Type { static constexpr int kind = KIND, bytes = BYTES; };

template <class T> struct Element : Type<OTHER, 0> {};
template <class T> struct Element<const T> : Type<Element<T>::kind | CONSTANT, Element<T>::bytes> {};
template <class T> struct Element<volatile T> : Element<T> {};
template <class T> struct Element<const volatile T> : Element<const T> {};
template <> struct Element<bool> : Type<BOOL, 1> {};
template <> struct Element<char> : Type<SIGNED, 1> {};
template <> struct Element<signed char> : Type<SIGNED, 1> {};
template <> struct Element<short> : Type<SIGNED, 2> {};
template <> struct Element<int> : Type<SIGNED, 4> {};
template <> struct Element<long> : Type<SIGNED, sizeof(long)> {};
template <> struct Element<long long> : Type<SIGNED, 8> {};
template <> struct Element<unsigned char> : Type<UNSIGNED, 1> {};
template <> struct Element<unsigned short> : Type<UNSIGNED, 2> {};
template <> struct Element<unsigned> : Type<UNSIGNED, 4> {};
template <> struct Element<unsigned long> : Type<UNSIGNED, sizeof(long)> {};
template <> struct Element<unsigned long long> : Type<UNSIGNED, 8> {};
template <> struct Element<__nv_bfloat16> : Type<BFLOAT, 2> {};
template <> struct Element<__half> : Type<FLOAT, 2> {};
template <> struct Element<float> : Type<FLOAT, 4> {};
template <> struct Element<double> : Type<FLOAT, 8> {};

// A pointer to vectors takes a tensor of their components.
template <class T> struct Pointee : Element<T> {};
template <> struct Pointee<float2> : Element<float> {};
template <> struct Pointee<float4> : Element<float> {};
template <> struct Pointee<const float2> : Element<const float> {};
template <> struct Pointee<const float4> : Element<const float> {};

template <class T> struct Parameter : Type<__is_enum(T) ? SIGNED : Element<T>::kind, sizeof(T)> {};
template <class T> struct Parameter<T*> : Type<Pointee<T>::kind | POINTER, Pointee<T>::bytes> {};

template <int... CODES> struct List {};
template <class... T> __device__ List<Parameter<T>::bytes * 32 + Parameter<T>::kind...> list_of(void (*)(T...));
template <class Described> __device__ char marker;

}  // namespace fusedlab_signature
