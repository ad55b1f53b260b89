// The maths library. Each function comes as in C++: expf for a float, and exp for a float or a double.
#pragma once

#define FUSEDLAB_OF_ONE(name, home)                                    \
  FUSEDLAB_BUILTIN float name##f(float a) { return home##name##f(a); } \
  FUSEDLAB_BUILTIN float name(float a) { return home##name##f(a); }    \
  FUSEDLAB_BUILTIN double name(double a) { return home##name(a); }
#define FUSEDLAB_OF_TWO(name, home)                                                \
  FUSEDLAB_BUILTIN float name##f(float a, float b) { return home##name##f(a, b); } \
  FUSEDLAB_BUILTIN float name(float a, float b) { return home##name##f(a, b); }    \
  FUSEDLAB_BUILTIN double name(double a, double b) { return home##name(a, b); }

// These are one PTX instruction, or a few.
FUSEDLAB_OF_ONE(fabs, __builtin_)
FUSEDLAB_OF_ONE(sqrt, __builtin_)
FUSEDLAB_OF_ONE(floor, __builtin_)
FUSEDLAB_OF_ONE(ceil, __builtin_)
FUSEDLAB_OF_ONE(trunc, __builtin_)
FUSEDLAB_OF_ONE(rint, __builtin_)
FUSEDLAB_OF_ONE(nearbyint, __builtin_)
FUSEDLAB_OF_TWO(fmin, __builtin_)
FUSEDLAB_OF_TWO(fmax, __builtin_)
FUSEDLAB_OF_TWO(copysign, __builtin_)

// These stay calls, which the simulator answers: see sim/instructions/maths.py.
#define FUSEDLAB_EXTERNAL extern "C" __device__ __attribute__((const))
#define FUSEDLAB_CALL_OF_ONE(name)               \
  FUSEDLAB_EXTERNAL float __nv_##name##f(float); \
  FUSEDLAB_EXTERNAL double __nv_##name(double);  \
  FUSEDLAB_OF_ONE(name, __nv_)
#define FUSEDLAB_CALL_OF_TWO(name)                      \
  FUSEDLAB_EXTERNAL float __nv_##name##f(float, float); \
  FUSEDLAB_EXTERNAL double __nv_##name(double, double); \
  FUSEDLAB_OF_TWO(name, __nv_)

FUSEDLAB_CALL_OF_ONE(exp) FUSEDLAB_CALL_OF_ONE(exp2) FUSEDLAB_CALL_OF_ONE(exp10) FUSEDLAB_CALL_OF_ONE(expm1)
FUSEDLAB_CALL_OF_ONE(log) FUSEDLAB_CALL_OF_ONE(log2) FUSEDLAB_CALL_OF_ONE(log10) FUSEDLAB_CALL_OF_ONE(log1p)
FUSEDLAB_CALL_OF_ONE(cbrt) FUSEDLAB_CALL_OF_ONE(rcbrt) FUSEDLAB_CALL_OF_ONE(rsqrt) FUSEDLAB_CALL_OF_ONE(round)
FUSEDLAB_CALL_OF_ONE(sin) FUSEDLAB_CALL_OF_ONE(cos) FUSEDLAB_CALL_OF_ONE(tan)
FUSEDLAB_CALL_OF_ONE(sinpi) FUSEDLAB_CALL_OF_ONE(cospi)
FUSEDLAB_CALL_OF_ONE(asin) FUSEDLAB_CALL_OF_ONE(acos) FUSEDLAB_CALL_OF_ONE(atan)
FUSEDLAB_CALL_OF_ONE(sinh) FUSEDLAB_CALL_OF_ONE(cosh) FUSEDLAB_CALL_OF_ONE(tanh)
FUSEDLAB_CALL_OF_ONE(asinh) FUSEDLAB_CALL_OF_ONE(acosh) FUSEDLAB_CALL_OF_ONE(atanh)
FUSEDLAB_CALL_OF_ONE(erf) FUSEDLAB_CALL_OF_ONE(erfc) FUSEDLAB_CALL_OF_ONE(normcdf)
FUSEDLAB_CALL_OF_ONE(tgamma) FUSEDLAB_CALL_OF_ONE(lgamma) FUSEDLAB_CALL_OF_ONE(logb)
FUSEDLAB_CALL_OF_TWO(pow) FUSEDLAB_CALL_OF_TWO(atan2) FUSEDLAB_CALL_OF_TWO(hypot) FUSEDLAB_CALL_OF_TWO(fdim)
FUSEDLAB_CALL_OF_TWO(fmod) FUSEDLAB_CALL_OF_TWO(remainder) FUSEDLAB_CALL_OF_TWO(nextafter)
FUSEDLAB_EXTERNAL float __nv_ldexpf(float, int);
FUSEDLAB_EXTERNAL double __nv_ldexp(double, int);
#undef FUSEDLAB_CALL_OF_TWO
#undef FUSEDLAB_CALL_OF_ONE
#undef FUSEDLAB_EXTERNAL
#undef FUSEDLAB_OF_TWO
#undef FUSEDLAB_OF_ONE

// The rest follow from those.
#define FUSEDLAB_OVERLOADS(T)                                                  \
  FUSEDLAB_BUILTIN T abs(T a) { return fabs(a); }                              \
  FUSEDLAB_BUILTIN T min(T a, T b) { return fmin(a, b); }                      \
  FUSEDLAB_BUILTIN T max(T a, T b) { return fmax(a, b); }                      \
  FUSEDLAB_BUILTIN T pow(T a, int b) { return pow(a, T(b)); }                  \
  FUSEDLAB_BUILTIN bool isnan(T a) { return a != a; }                          \
  FUSEDLAB_BUILTIN bool isinf(T a) { return fabs(a) == T(__builtin_inf()); }   \
  FUSEDLAB_BUILTIN bool isfinite(T a) { return fabs(a) < T(__builtin_inf()); } \
  FUSEDLAB_BUILTIN bool signbit(T a) { return __builtin_signbit(a); }
// `f` is the suffix of T's functions in C, and `suffix` that of the names to define.
#define FUSEDLAB_NAMED(T, f, suffix)                                                                        \
  FUSEDLAB_BUILTIN T fma##suffix(T a, T b, T c) { return __builtin_fma##f(a, b, c); }                       \
  FUSEDLAB_BUILTIN T ldexp##suffix(T a, int exponent) { return __nv_ldexp##f(a, exponent); }                \
  FUSEDLAB_BUILTIN T scalbn##suffix(T a, int exponent) { return __nv_ldexp##f(a, exponent); }               \
  FUSEDLAB_BUILTIN long lrint##suffix(T a) { return rint(a); }                                              \
  FUSEDLAB_BUILTIN long lround##suffix(T a) { return round(a); }                                            \
  FUSEDLAB_BUILTIN long long llrint##suffix(T a) { return rint(a); }                                        \
  FUSEDLAB_BUILTIN long long llround##suffix(T a) { return round(a); }                                      \
  FUSEDLAB_BUILTIN void sincos##suffix(T a, T* sine, T* cosine) { *sine = sin(a), *cosine = cos(a); }       \
  FUSEDLAB_BUILTIN void sincospi##suffix(T a, T* sine, T* cosine) { *sine = sinpi(a), *cosine = cospi(a); } \
  FUSEDLAB_BUILTIN T modf##suffix(T a, T* whole) {                                                          \
    *whole = trunc(a);                                                                                      \
    return copysign(isinf(a) ? 0 : a - *whole, a);                                                          \
  }                                                                                                         \
  FUSEDLAB_BUILTIN T frexp##suffix(T a, int* exponent) {                                                    \
    *exponent = a != 0 && isfinite(a) ? int(logb(a)) + 1 : 0;                                               \
    return __nv_ldexp##f(a, -*exponent);                                                                    \
  }

FUSEDLAB_OVERLOADS(float)
FUSEDLAB_OVERLOADS(double)
FUSEDLAB_NAMED(float, f, f)
FUSEDLAB_NAMED(float, f, )
FUSEDLAB_NAMED(double, , )
#undef FUSEDLAB_NAMED
#undef FUSEDLAB_OVERLOADS

FUSEDLAB_BUILTIN double min(float a, double b) { return __builtin_fmin(a, b); }
FUSEDLAB_BUILTIN double min(double a, float b) { return __builtin_fmin(a, b); }
FUSEDLAB_BUILTIN double max(float a, double b) { return __builtin_fmax(a, b); }
FUSEDLAB_BUILTIN double max(double a, float b) { return __builtin_fmax(a, b); }
FUSEDLAB_BUILTIN float nanf(const char*) { return __builtin_nanf(""); }
FUSEDLAB_BUILTIN double nan(const char*) { return __builtin_nan(""); }
FUSEDLAB_BUILTIN float fdividef(float a, float b) { return a / b; }

// The fast intrinsics. A GPU's differ from the accurate functions by a few units in the last place; these do not.
FUSEDLAB_BUILTIN float __expf(float a) { return expf(a); }
FUSEDLAB_BUILTIN float __exp10f(float a) { return exp10f(a); }
FUSEDLAB_BUILTIN float __logf(float a) { return logf(a); }
FUSEDLAB_BUILTIN float __log2f(float a) { return log2f(a); }
FUSEDLAB_BUILTIN float __log10f(float a) { return log10f(a); }
FUSEDLAB_BUILTIN float __sinf(float a) { return sinf(a); }
FUSEDLAB_BUILTIN float __cosf(float a) { return cosf(a); }
FUSEDLAB_BUILTIN float __tanf(float a) { return tanf(a); }
FUSEDLAB_BUILTIN float __tanhf(float a) { return tanhf(a); }
FUSEDLAB_BUILTIN void __sincosf(float a, float* sine, float* cosine) { sincosf(a, sine, cosine); }
FUSEDLAB_BUILTIN float __powf(float a, float b) { return a < 0 ? nanf("") : powf(a, b); }  // it goes by a logarithm
FUSEDLAB_BUILTIN float __frsqrt_rn(float a) { return rsqrtf(a); }
FUSEDLAB_BUILTIN float __fdividef(float a, float b) { return __nvvm_div_approx_f(a, b); }
FUSEDLAB_BUILTIN float __saturatef(float a) { return __nvvm_saturate_f(a); }
