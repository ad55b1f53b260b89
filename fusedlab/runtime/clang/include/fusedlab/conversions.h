// The same bits as another type, and conversions with a stated rounding, such as __float2int_rn.
#pragma once

FUSEDLAB_BUILTIN int __float_as_int(float a) { return __builtin_bit_cast(int, a); }
FUSEDLAB_BUILTIN unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
FUSEDLAB_BUILTIN float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
FUSEDLAB_BUILTIN float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
FUSEDLAB_BUILTIN long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
FUSEDLAB_BUILTIN double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
FUSEDLAB_BUILTIN int __double2loint(double a) { return __double_as_longlong(a); }
FUSEDLAB_BUILTIN int __double2hiint(double a) { return __double_as_longlong(a) >> 32; }
FUSEDLAB_BUILTIN double __hiloint2double(int high, int low) { return __nvvm_lohi_i2d(low, high); }

// clang has each as a builtin, and calls the directions rm and rp where CUDA says rd and ru.
#define FUSEDLAB_CONVERSION(name, builtin, From, To)                             \
  FUSEDLAB_BUILTIN To __##name##_rn(From a) { return __nvvm_##builtin##_rn(a); } \
  FUSEDLAB_BUILTIN To __##name##_rz(From a) { return __nvvm_##builtin##_rz(a); } \
  FUSEDLAB_BUILTIN To __##name##_rd(From a) { return __nvvm_##builtin##_rm(a); } \
  FUSEDLAB_BUILTIN To __##name##_ru(From a) { return __nvvm_##builtin##_rp(a); }
#define FUSEDLAB_BOTH_WAYS(Real, real, name, integer, Integer)        \
  FUSEDLAB_CONVERSION(Real##2##name, real##2##integer, Real, Integer) \
  FUSEDLAB_CONVERSION(name##2##Real, integer##2##real, Integer, Real)

FUSEDLAB_BOTH_WAYS(float, f, int, i, int)
FUSEDLAB_BOTH_WAYS(float, f, uint, ui, unsigned)
FUSEDLAB_BOTH_WAYS(float, f, ll, ll, long long)
FUSEDLAB_BOTH_WAYS(float, f, ull, ull, unsigned long long)
FUSEDLAB_BOTH_WAYS(double, d, int, i, int)
FUSEDLAB_BOTH_WAYS(double, d, uint, ui, unsigned)
FUSEDLAB_BOTH_WAYS(double, d, ll, ll, long long)
FUSEDLAB_BOTH_WAYS(double, d, ull, ull, unsigned long long)
FUSEDLAB_CONVERSION(double2float, d2f, double, float)
#undef FUSEDLAB_BOTH_WAYS
#undef FUSEDLAB_CONVERSION
