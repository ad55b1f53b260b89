// float4 and its kin, with their make_ functions. Two or four components are aligned to their size, up to 16 bytes.
#pragma once

#define FUSEDLAB_VECTORS(name, T)                                                 \
  struct name##1 { T x; };                                                        \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                  \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  FUSEDLAB_BUILTIN name##1 make_##name##1(T x) { return {x}; }                    \
  FUSEDLAB_BUILTIN name##2 make_##name##2(T x, T y) { return {x, y}; }            \
  FUSEDLAB_BUILTIN name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }    \
  FUSEDLAB_BUILTIN name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

FUSEDLAB_VECTORS(char, signed char)
FUSEDLAB_VECTORS(uchar, unsigned char)
FUSEDLAB_VECTORS(short, short)
FUSEDLAB_VECTORS(ushort, unsigned short)
FUSEDLAB_VECTORS(int, int)
FUSEDLAB_VECTORS(uint, unsigned)
FUSEDLAB_VECTORS(long, long)
FUSEDLAB_VECTORS(ulong, unsigned long)
FUSEDLAB_VECTORS(longlong, long long)
FUSEDLAB_VECTORS(ulonglong, unsigned long long)
FUSEDLAB_VECTORS(float, float)
FUSEDLAB_VECTORS(double, double)
#undef FUSEDLAB_VECTORS

struct dim3 {
  unsigned x, y, z;
  FUSEDLAB_BUILTIN constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  FUSEDLAB_BUILTIN constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  FUSEDLAB_BUILTIN constexpr operator uint3() const { return {x, y, z}; }
};
