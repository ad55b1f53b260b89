// Included before every source. Neither compiler has a C or C++ library, so this stands in for what kernels use of it.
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
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define FLT_EPSILON 1.19209289550781250000e-7f
#define FLT_MAX 3.40282346638528859812e+38f
#define FLT_MIN 1.17549435082228750797e-38f
#define FLT_MANT_DIG 24
#define DBL_EPSILON 2.22044604925031308085e-16
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_MIN 2.22507385850720138309e-308
#define DBL_MANT_DIG 53
#define CHAR_BIT 8
#define SHRT_MAX 32767
#define SHRT_MIN (-SHRT_MAX - 1)
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffU
#define LLONG_MAX 0x7fffffffffffffffLL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 0xffffffffffffffffULL
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LLONG_MAX
#define INT64_MIN LLONG_MIN
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX

#ifdef __clang__
#define FUSEDLAB_INLINE __host__ __device__ inline __attribute__((always_inline, nodebug))
#else
#define FUSEDLAB_INLINE __host__ __device__ __forceinline__
#endif

#ifdef __clang__  // NVRTC has these built in
namespace std {
template <class T> struct remove_reference { using type = T; };
template <class T> struct remove_reference<T&> { using type = T; };
template <class T> struct remove_reference<T&&> { using type = T; };
template <class T> constexpr typename remove_reference<T>::type&& move(T&& value) {
  return static_cast<typename remove_reference<T>::type&&>(value);
}
template <class T> constexpr T&& forward(typename remove_reference<T>::type& value) { return static_cast<T&&>(value); }
template <class T> class initializer_list {
  const T* first;
  size_t count;

 public:
  FUSEDLAB_INLINE constexpr const T* begin() const { return first; }
  FUSEDLAB_INLINE constexpr const T* end() const { return first + count; }
  FUSEDLAB_INLINE constexpr size_t size() const { return count; }
};
}  // namespace std
#endif

namespace fusedlab_numbers {

template <class T, class... Among> constexpr bool is_among = false;
template <class T, class... Rest> constexpr bool is_among<T, T, Rest...> = true;
template <class T, class Other, class... Rest> constexpr bool is_among<T, Other, Rest...> = is_among<T, Rest...>;

template <class T>
constexpr bool is_integer = is_among<T, int, unsigned, long, unsigned long, long long, unsigned long long, short,
                                     unsigned short, char, signed char, unsigned char, bool>;
template <class T> constexpr bool is_float = is_among<T, float, double>;

template <bool CONDITION, class T> struct Enabled {};
template <class T> struct Enabled<true, T> { using type = T; };
template <class Result, class... T>
using IfNumbers = typename Enabled<((is_float<T> || is_integer<T>) && ...), Result>::type;

#ifndef FUSEDLAB_WITHOUT_STD  // which shortens the compile of a source that never names it
template <class T, bool INTEGER = is_integer<T>> struct Limits {
  static constexpr bool is_specialized = false, is_integer = false, is_signed = false, is_iec559 = false;
};

template <class T> struct Limits<T, true> {
  static constexpr bool is_specialized = true, is_integer = true, has_infinity = false, has_quiet_NaN = false;
  static constexpr bool is_signed = T(-1) < T(1), is_exact = true, is_iec559 = false;
  static constexpr int digits = is_among<T, bool> ? 1 : CHAR_BIT * sizeof(T) - is_signed;
  FUSEDLAB_INLINE static constexpr T max() { return T(ULLONG_MAX >> (64 - digits)); }
  FUSEDLAB_INLINE static constexpr T min() { return is_signed ? T(-1 - max()) : T(0); }
  FUSEDLAB_INLINE static constexpr T lowest() { return min(); }
  FUSEDLAB_INLINE static constexpr T epsilon() { return 0; }
  FUSEDLAB_INLINE static constexpr T infinity() { return 0; }
  FUSEDLAB_INLINE static constexpr T quiet_NaN() { return 0; }
};

template <class T> struct FloatLimits {
  static constexpr bool is_specialized = true, is_integer = false, has_infinity = true, has_quiet_NaN = true;
  static constexpr bool is_signed = true, is_exact = false, is_iec559 = true;
  static constexpr int max_exponent = sizeof(T) == 4 ? 128 : 1024, min_exponent = 3 - max_exponent;
  static constexpr int digits = sizeof(T) == 4 ? FLT_MANT_DIG : DBL_MANT_DIG;
  FUSEDLAB_INLINE static constexpr T max() { return digits == FLT_MANT_DIG ? T(FLT_MAX) : T(DBL_MAX); }
  FUSEDLAB_INLINE static constexpr T min() { return digits == FLT_MANT_DIG ? T(FLT_MIN) : T(DBL_MIN); }
  FUSEDLAB_INLINE static constexpr T lowest() { return -max(); }
  FUSEDLAB_INLINE static constexpr T epsilon() { return digits == FLT_MANT_DIG ? T(FLT_EPSILON) : T(DBL_EPSILON); }
  FUSEDLAB_INLINE static constexpr T denorm_min() { return min() * epsilon(); }
  FUSEDLAB_INLINE static constexpr T infinity() { return INFINITY; }
  FUSEDLAB_INLINE static constexpr T quiet_NaN() { return NAN; }
};
template <> struct Limits<float, false> : FloatLimits<float> {};
template <> struct Limits<double, false> : FloatLimits<double> {};
#endif

}  // namespace fusedlab_numbers

// As in <cmath>, a call with an integer, or with a float and a double, is computed in double.
#ifdef FUSEDLAB_WITHOUT_STD
#define FUSEDLAB_IN_STD(name)
#else
#define FUSEDLAB_IN_STD(name) \
  namespace std {             \
  using ::name, ::name##f;    \
  }
#endif
#define FUSEDLAB_OF_ONE(name)                                                                               \
  template <class A> FUSEDLAB_INLINE fusedlab_numbers::IfNumbers<double, A> name(A a) { return name(double(a)); } \
  FUSEDLAB_IN_STD(name)
#define FUSEDLAB_OF_TWO(name)                                                                             \
  template <class A, class B> FUSEDLAB_INLINE fusedlab_numbers::IfNumbers<double, A, B> name(A a, B b) { \
    return name(double(a), double(b));                                                                    \
  }                                                                                                       \
  FUSEDLAB_IN_STD(name)

FUSEDLAB_OF_ONE(fabs) FUSEDLAB_OF_ONE(sqrt) FUSEDLAB_OF_ONE(cbrt) FUSEDLAB_OF_ONE(erf) FUSEDLAB_OF_ONE(erfc)
FUSEDLAB_OF_ONE(floor) FUSEDLAB_OF_ONE(ceil) FUSEDLAB_OF_ONE(trunc) FUSEDLAB_OF_ONE(round) FUSEDLAB_OF_ONE(rint)
FUSEDLAB_OF_ONE(nearbyint) FUSEDLAB_OF_ONE(exp) FUSEDLAB_OF_ONE(exp2) FUSEDLAB_OF_ONE(expm1) FUSEDLAB_OF_ONE(log)
FUSEDLAB_OF_ONE(log2) FUSEDLAB_OF_ONE(log10) FUSEDLAB_OF_ONE(log1p) FUSEDLAB_OF_ONE(logb) FUSEDLAB_OF_ONE(tgamma)
FUSEDLAB_OF_ONE(lgamma) FUSEDLAB_OF_ONE(sin) FUSEDLAB_OF_ONE(cos) FUSEDLAB_OF_ONE(tan) FUSEDLAB_OF_ONE(asin)
FUSEDLAB_OF_ONE(acos) FUSEDLAB_OF_ONE(atan) FUSEDLAB_OF_ONE(sinh) FUSEDLAB_OF_ONE(cosh) FUSEDLAB_OF_ONE(tanh)
FUSEDLAB_OF_ONE(asinh) FUSEDLAB_OF_ONE(acosh) FUSEDLAB_OF_ONE(atanh)
FUSEDLAB_OF_TWO(pow) FUSEDLAB_OF_TWO(fmin) FUSEDLAB_OF_TWO(fmax) FUSEDLAB_OF_TWO(fdim) FUSEDLAB_OF_TWO(fmod)
FUSEDLAB_OF_TWO(remainder) FUSEDLAB_OF_TWO(atan2) FUSEDLAB_OF_TWO(hypot) FUSEDLAB_OF_TWO(copysign)
FUSEDLAB_OF_TWO(nextafter)

template <class A, class B, class C> FUSEDLAB_INLINE fusedlab_numbers::IfNumbers<double, A, B, C> fma(A a, B b, C c) {
  return fma(double(a), double(b), double(c));
}
template <class A> FUSEDLAB_INLINE auto ldexp(A a, int exponent) ->
    typename fusedlab_numbers::Enabled<fusedlab_numbers::is_integer<A>, double>::type {
  return ldexp(double(a), exponent);
}

FUSEDLAB_IN_STD(fma) FUSEDLAB_IN_STD(ldexp) FUSEDLAB_IN_STD(scalbn) FUSEDLAB_IN_STD(frexp) FUSEDLAB_IN_STD(modf)
FUSEDLAB_IN_STD(lrint) FUSEDLAB_IN_STD(lround) FUSEDLAB_IN_STD(llrint) FUSEDLAB_IN_STD(llround)
#undef FUSEDLAB_OF_TWO
#undef FUSEDLAB_OF_ONE
#undef FUSEDLAB_IN_STD

#ifndef FUSEDLAB_WITHOUT_STD
// Apart from `std`, so that a source may still define any of these there for itself.
namespace fusedlab_std {

template <class T> struct numeric_limits : fusedlab_numbers::Limits<T> {};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

template <class T, T VALUE> struct integral_constant {
  static constexpr T value = VALUE;
  FUSEDLAB_INLINE constexpr operator T() const { return VALUE; }
};
template <bool VALUE> using bool_constant = integral_constant<bool, VALUE>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class A, class B> constexpr bool is_same_v = fusedlab_numbers::is_among<A, B>;
template <class A, class B> struct is_same : bool_constant<is_same_v<A, B>> {};
template <bool CONDITION, class T = void> struct enable_if : fusedlab_numbers::Enabled<CONDITION, T> {};
template <bool CONDITION, class T = void> using enable_if_t = typename enable_if<CONDITION, T>::type;
template <bool CONDITION, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool CONDITION, class A, class B> using conditional_t = typename conditional<CONDITION, A, B>::type;

// Unlike CUDA's own min and max, these give the first argument when either is a NaN.
template <class T> FUSEDLAB_INLINE constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> FUSEDLAB_INLINE constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T, class Less> FUSEDLAB_INLINE constexpr T min(T a, T b, Less less) { return less(b, a) ? b : a; }
template <class T, class Less> FUSEDLAB_INLINE constexpr T max(T a, T b, Less less) { return less(a, b) ? b : a; }
template <class T> FUSEDLAB_INLINE constexpr T clamp(T value, T low, T high) {
  return min<T>(max<T>(value, low), high);
}

template <class T> FUSEDLAB_INLINE constexpr T min(std::initializer_list<T> values) {
  T least = *values.begin();
  for (T value : values) least = min<T>(least, value);
  return least;
}
template <class T> FUSEDLAB_INLINE constexpr T max(std::initializer_list<T> values) {
  T greatest = *values.begin();
  for (T value : values) greatest = max<T>(greatest, value);
  return greatest;
}

// Two types that CUDA's own take, such as a float and a double. The empty pack keeps these out of `max<int>(a, b)`.
template <int..., class A, class B, class = enable_if_t<!is_same_v<A, B>>>
FUSEDLAB_INLINE auto min(A a, B b) -> decltype(::min(a, b)) { return ::min(a, b); }
template <int..., class A, class B, class = enable_if_t<!is_same_v<A, B>>>
FUSEDLAB_INLINE auto max(A a, B b) -> decltype(::max(a, b)) { return ::max(a, b); }

template <class T> FUSEDLAB_INLINE void swap(T& a, T& b) {
  T held = std::move(a);
  a = std::move(b);
  b = std::move(held);
}
template <class T, size_t N> FUSEDLAB_INLINE void swap(T (&a)[N], T (&b)[N]) {
  for (size_t i = 0; i < N; ++i) fusedlab_std::swap(a[i], b[i]);
}

}  // namespace fusedlab_std

namespace std {
using namespace ::fusedlab_std;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::abs, ::labs, ::llabs, ::isnan, ::isinf, ::isfinite, ::signbit, ::printf, ::memcpy, ::memset;
}  // namespace std
#endif

#undef FUSEDLAB_INLINE
