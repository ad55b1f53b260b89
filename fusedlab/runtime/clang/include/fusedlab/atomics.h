// atomicAdd and its kin, for the whole GPU and, with the suffixes _block and _system, for those scopes.
#pragma once

// `held` is the letter by which inline assembly asks for a register that fits T.
#define FUSEDLAB_ATOMIC(name, opcode, T, held)                                                    \
  FUSEDLAB_BUILTIN T name(T* address, T value) {                                                  \
    T old;                                                                                        \
    asm volatile(opcode " %0, [%1], %2;" : "=" held(old) : "l"(address), held(value) : "memory"); \
    return old;                                                                                   \
  }
#define FUSEDLAB_SWAP(name, opcode, T, held)                                              \
  FUSEDLAB_BUILTIN T name(T* address, T expected, T value) {                              \
    T old;                                                                                \
    asm volatile(opcode " %0, [%1], %2, %3;"                                              \
                 : "=" held(old) : "l"(address), held(expected), held(value) : "memory"); \
    return old;                                                                           \
  }
#define FUSEDLAB_ON_BITS(define, name, opcode) \
  define(name, opcode ".b32", int, "r")        \
  define(name, opcode ".b32", unsigned, "r")   \
  define(name, opcode ".b64", unsigned long long, "l")
#define FUSEDLAB_ON_INTEGERS(name, opcode)            \
  FUSEDLAB_ATOMIC(name, opcode ".s32", int, "r")      \
  FUSEDLAB_ATOMIC(name, opcode ".u32", unsigned, "r") \
  FUSEDLAB_ATOMIC(name, opcode ".u64", unsigned long long, "l")

#define FUSEDLAB_ATOMICS(suffix, atom)                                             \
  FUSEDLAB_ON_INTEGERS(atomicAdd##suffix, atom ".add")                             \
  FUSEDLAB_ATOMIC(atomicAdd##suffix, atom ".add.f32", float, "f")                  \
  FUSEDLAB_ATOMIC(atomicAdd##suffix, atom ".add.f64", double, "d")                 \
  FUSEDLAB_ON_INTEGERS(atomicMin##suffix, atom ".min")                             \
  FUSEDLAB_ATOMIC(atomicMin##suffix, atom ".min.s64", long long, "l")              \
  FUSEDLAB_ON_INTEGERS(atomicMax##suffix, atom ".max")                             \
  FUSEDLAB_ATOMIC(atomicMax##suffix, atom ".max.s64", long long, "l")              \
  FUSEDLAB_ATOMIC(atomicInc##suffix, atom ".inc.u32", unsigned, "r")               \
  FUSEDLAB_ATOMIC(atomicDec##suffix, atom ".dec.u32", unsigned, "r")               \
  FUSEDLAB_ON_BITS(FUSEDLAB_ATOMIC, atomicAnd##suffix, atom ".and")                \
  FUSEDLAB_ON_BITS(FUSEDLAB_ATOMIC, atomicOr##suffix, atom ".or")                  \
  FUSEDLAB_ON_BITS(FUSEDLAB_ATOMIC, atomicXor##suffix, atom ".xor")                \
  FUSEDLAB_ON_BITS(FUSEDLAB_ATOMIC, atomicExch##suffix, atom ".exch")              \
  FUSEDLAB_ATOMIC(atomicExch##suffix, atom ".exch.b32", float, "f")                \
  FUSEDLAB_ON_BITS(FUSEDLAB_SWAP, atomicCAS##suffix, atom ".cas")                  \
  FUSEDLAB_SWAP(atomicCAS##suffix, atom ".cas.b16", unsigned short, "h")           \
  FUSEDLAB_BUILTIN int atomicSub##suffix(int* address, int value) {                \
    return atomicAdd##suffix(address, 0u - value);                                 \
  }                                                                                \
  FUSEDLAB_BUILTIN unsigned atomicSub##suffix(unsigned* address, unsigned value) { \
    return atomicAdd##suffix(address, 0u - value);                                 \
  }

FUSEDLAB_ATOMICS(, "atom")
FUSEDLAB_ATOMICS(_block, "atom.cta")
FUSEDLAB_ATOMICS(_system, "atom.sys")
#undef FUSEDLAB_ATOMICS
#undef FUSEDLAB_ON_INTEGERS
#undef FUSEDLAB_ON_BITS
#undef FUSEDLAB_SWAP
#undef FUSEDLAB_ATOMIC
