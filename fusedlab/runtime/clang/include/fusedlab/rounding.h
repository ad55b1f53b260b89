// Arithmetic with a stated rounding, such as __fadd_rn. It is assembly, so that clang never fuses two of them.
#pragma once

// `held` is the letter by which inline assembly asks for a register that fits T.
#define FUSEDLAB_OF_ONE(name, opcode, T, held)      \
  FUSEDLAB_BUILTIN T name(T a) {                    \
    asm(opcode " %0, %1;" : "=" held(a) : held(a)); \
    return a;                                       \
  }
#define FUSEDLAB_OF_TWO(name, opcode, T, held)                   \
  FUSEDLAB_BUILTIN T name(T a, T b) {                            \
    asm(opcode " %0, %1, %2;" : "=" held(a) : held(a), held(b)); \
    return a;                                                    \
  }
#define FUSEDLAB_OF_THREE(name, opcode, T, held)                              \
  FUSEDLAB_BUILTIN T name(T a, T b, T c) {                                    \
    asm(opcode " %0, %1, %2, %3;" : "=" held(a) : held(a), held(b), held(c)); \
    return a;                                                                 \
  }
#define FUSEDLAB_BOTH_WIDTHS(define, operation, suffix, mode)               \
  define(__f##operation##_##suffix, #operation "." mode ".f32", float, "f") \
  define(__d##operation##_##suffix, #operation "." mode ".f64", double, "d")
#define FUSEDLAB_ROUNDED(suffix, mode)                               \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_ONE, rcp, suffix, mode)           \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_ONE, sqrt, suffix, mode)          \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_TWO, add, suffix, mode)           \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_TWO, sub, suffix, mode)           \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_TWO, mul, suffix, mode)           \
  FUSEDLAB_BOTH_WIDTHS(FUSEDLAB_OF_TWO, div, suffix, mode)           \
  FUSEDLAB_OF_THREE(__fmaf_##suffix, "fma." mode ".f32", float, "f") \
  FUSEDLAB_OF_THREE(__fma_##suffix, "fma." mode ".f64", double, "d")

FUSEDLAB_ROUNDED(rn, "rn")
FUSEDLAB_ROUNDED(rz, "rz")
FUSEDLAB_ROUNDED(rd, "rm")
FUSEDLAB_ROUNDED(ru, "rp")
#undef FUSEDLAB_ROUNDED
#undef FUSEDLAB_BOTH_WIDTHS
#undef FUSEDLAB_OF_THREE
#undef FUSEDLAB_OF_TWO
#undef FUSEDLAB_OF_ONE
