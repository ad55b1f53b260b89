// min, max and abs of integers, and the intrinsics that count, move and multiply bits.
#pragma once

#define FUSEDLAB_EXTREMES(Result, A, B)                                                             \
  FUSEDLAB_BUILTIN Result min(A a, B b) { return __builtin_elementwise_min((Result)a, (Result)b); } \
  FUSEDLAB_BUILTIN Result max(A a, B b) { return __builtin_elementwise_max((Result)a, (Result)b); }
#define FUSEDLAB_INTEGER(T)                             \
  FUSEDLAB_EXTREMES(T, T, T)                            \
  FUSEDLAB_EXTREMES(unsigned T, unsigned T, unsigned T) \
  FUSEDLAB_EXTREMES(unsigned T, T, unsigned T)          \
  FUSEDLAB_EXTREMES(unsigned T, unsigned T, T)          \
  FUSEDLAB_BUILTIN T abs(T a) { return __builtin_elementwise_abs(a); }

FUSEDLAB_INTEGER(int)
FUSEDLAB_INTEGER(long)
FUSEDLAB_INTEGER(long long)
#undef FUSEDLAB_INTEGER
#undef FUSEDLAB_EXTREMES

FUSEDLAB_BUILTIN long labs(long a) { return abs(a); }
FUSEDLAB_BUILTIN long long llabs(long long a) { return abs(a); }
FUSEDLAB_BUILTIN unsigned umin(unsigned a, unsigned b) { return min(a, b); }
FUSEDLAB_BUILTIN unsigned umax(unsigned a, unsigned b) { return max(a, b); }

FUSEDLAB_BUILTIN int __popc(unsigned a) { return __builtin_popcount(a); }
FUSEDLAB_BUILTIN int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
FUSEDLAB_BUILTIN int __clz(unsigned a) { return __builtin_clzg(a, 32); }
FUSEDLAB_BUILTIN int __clzll(unsigned long long a) { return __builtin_clzg(a, 64); }
FUSEDLAB_BUILTIN int __ffs(int a) { return __builtin_ffs(a); }
FUSEDLAB_BUILTIN int __ffsll(long long a) { return __builtin_ffsll(a); }
FUSEDLAB_BUILTIN unsigned __brev(unsigned a) { return __builtin_bitreverse32(a); }
FUSEDLAB_BUILTIN unsigned long long __brevll(unsigned long long a) { return __builtin_bitreverse64(a); }

FUSEDLAB_BUILTIN int __mulhi(int a, int b) { return (long long)a * b >> 32; }
FUSEDLAB_BUILTIN unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
FUSEDLAB_BUILTIN long long __mul64hi(long long a, long long b) { return __nvvm_mulhi_ll(a, b); }
FUSEDLAB_BUILTIN unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return __nvvm_mulhi_ull(a, b);
}
FUSEDLAB_BUILTIN int __mul24(int a, int b) { return __nvvm_mul24_i(a, b); }
FUSEDLAB_BUILTIN unsigned __umul24(unsigned a, unsigned b) { return __nvvm_mul24_ui(a, b); }

// Means that do not overflow, rounded down or up.
FUSEDLAB_BUILTIN int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
FUSEDLAB_BUILTIN int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
FUSEDLAB_BUILTIN unsigned __uhadd(unsigned a, unsigned b) { return ((long long)a + b) >> 1; }
FUSEDLAB_BUILTIN unsigned __urhadd(unsigned a, unsigned b) { return ((long long)a + b + 1) >> 1; }

#define FUSEDLAB_OF_THREE_WORDS(name, T, opcode)                            \
  FUSEDLAB_BUILTIN T name(T a, T b, T c) {                                  \
    T result;                                                               \
    asm(opcode " %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c)); \
    return result;                                                          \
  }

FUSEDLAB_OF_THREE_WORDS(__funnelshift_l, unsigned, "shf.l.wrap.b32")
FUSEDLAB_OF_THREE_WORDS(__funnelshift_r, unsigned, "shf.r.wrap.b32")
FUSEDLAB_OF_THREE_WORDS(__funnelshift_lc, unsigned, "shf.l.clamp.b32")
FUSEDLAB_OF_THREE_WORDS(__funnelshift_rc, unsigned, "shf.r.clamp.b32")
FUSEDLAB_OF_THREE_WORDS(__fns, unsigned, "fns.b32")
FUSEDLAB_OF_THREE_WORDS(__sad, int, "sad.s32")
FUSEDLAB_OF_THREE_WORDS(__usad, unsigned, "sad.u32")
FUSEDLAB_OF_THREE_WORDS(__dp4a, int, "dp4a.s32.s32")
FUSEDLAB_OF_THREE_WORDS(__dp4a, unsigned, "dp4a.u32.u32")
FUSEDLAB_OF_THREE_WORDS(__dp2a_lo, int, "dp2a.lo.s32.s32")
FUSEDLAB_OF_THREE_WORDS(__dp2a_lo, unsigned, "dp2a.lo.u32.u32")
FUSEDLAB_OF_THREE_WORDS(__dp2a_hi, int, "dp2a.hi.s32.s32")
FUSEDLAB_OF_THREE_WORDS(__dp2a_hi, unsigned, "dp2a.hi.u32.u32")
#undef FUSEDLAB_OF_THREE_WORDS

// The top bit of each of prmt's selectors would spread a byte's sign, which this function does not do.
FUSEDLAB_BUILTIN unsigned __byte_perm(unsigned a, unsigned b, unsigned selectors) {
  return __nvvm_prmt(a, b, selectors & 0x7777);
}
