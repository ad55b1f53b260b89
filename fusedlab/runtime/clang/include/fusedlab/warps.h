// What the lanes of a warp do together: shuffles, votes, matches and reductions.
#pragma once

FUSEDLAB_BUILTIN void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
FUSEDLAB_BUILTIN unsigned __activemask() { return __nvvm_activemask(); }
FUSEDLAB_BUILTIN unsigned __ballot_sync(unsigned mask, int vote) { return __nvvm_vote_ballot_sync(mask, vote); }
FUSEDLAB_BUILTIN int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }
FUSEDLAB_BUILTIN int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
FUSEDLAB_BUILTIN int __uni_sync(unsigned mask, int vote) { return __nvvm_vote_uni_sync(mask, vote); }

// `shfl` takes the width as a mask of the lane's bits that pick the segment, above the lane at which a segment ends.
// It moves one word, so a wider value goes in two.
#define FUSEDLAB_WORD_SHUFFLE(name, mode, edge, T, suffix)                                  \
  FUSEDLAB_BUILTIN T name(unsigned mask, T value, int lane, int width = 32) {               \
    return __nvvm_shfl_sync_##mode##_##suffix(mask, value, lane, (32 - width) << 8 | edge); \
  }
#define FUSEDLAB_WIDE_SHUFFLE(name, T)                                             \
  FUSEDLAB_BUILTIN T name(unsigned mask, T value, int lane, int width = 32) {      \
    const unsigned long long bits = __builtin_bit_cast(unsigned long long, value); \
    const unsigned long long low = name(mask, unsigned(bits), lane, width);        \
    const unsigned long long high = name(mask, unsigned(bits >> 32), lane, width); \
    return __builtin_bit_cast(T, high << 32 | low);                                \
  }
#define FUSEDLAB_SHUFFLE(name, mode, edge)               \
  FUSEDLAB_WORD_SHUFFLE(name, mode, edge, int, i32)      \
  FUSEDLAB_WORD_SHUFFLE(name, mode, edge, unsigned, i32) \
  FUSEDLAB_WORD_SHUFFLE(name, mode, edge, float, f32)    \
  FUSEDLAB_WIDE_SHUFFLE(name, long)                      \
  FUSEDLAB_WIDE_SHUFFLE(name, unsigned long)             \
  FUSEDLAB_WIDE_SHUFFLE(name, long long)                 \
  FUSEDLAB_WIDE_SHUFFLE(name, unsigned long long)        \
  FUSEDLAB_WIDE_SHUFFLE(name, double)

FUSEDLAB_SHUFFLE(__shfl_sync, idx, 31)
FUSEDLAB_SHUFFLE(__shfl_up_sync, up, 0)
FUSEDLAB_SHUFFLE(__shfl_down_sync, down, 31)
FUSEDLAB_SHUFFLE(__shfl_xor_sync, bfly, 31)
#undef FUSEDLAB_SHUFFLE
#undef FUSEDLAB_WIDE_SHUFFLE
#undef FUSEDLAB_WORD_SHUFFLE

#define FUSEDLAB_MATCH(T, Bits, suffix)                                                     \
  FUSEDLAB_BUILTIN unsigned __match_any_sync(unsigned mask, T value) {                      \
    return __nvvm_match_any_sync_##suffix(mask, __builtin_bit_cast(Bits, value));           \
  }                                                                                         \
  FUSEDLAB_BUILTIN unsigned __match_all_sync(unsigned mask, T value, int* alike) {          \
    return __nvvm_match_all_sync_##suffix##p(mask, __builtin_bit_cast(Bits, value), alike); \
  }

FUSEDLAB_MATCH(int, int, i32)
FUSEDLAB_MATCH(unsigned, int, i32)
FUSEDLAB_MATCH(float, int, i32)
FUSEDLAB_MATCH(long, long long, i64)
FUSEDLAB_MATCH(unsigned long, long long, i64)
FUSEDLAB_MATCH(long long, long long, i64)
FUSEDLAB_MATCH(unsigned long long, long long, i64)
FUSEDLAB_MATCH(double, long long, i64)
#undef FUSEDLAB_MATCH

#define FUSEDLAB_REDUCE(operation, T, type)                                                                 \
  FUSEDLAB_BUILTIN T __reduce_##operation##_sync(unsigned mask, T value) {                                  \
    T result;                                                                                               \
    asm volatile("redux.sync." #operation "." #type " %0, %1, %2;" : "=r"(result) : "r"(value), "r"(mask)); \
    return result;                                                                                          \
  }

FUSEDLAB_REDUCE(add, int, s32)
FUSEDLAB_REDUCE(min, int, s32)
FUSEDLAB_REDUCE(max, int, s32)
FUSEDLAB_REDUCE(add, unsigned, u32)
FUSEDLAB_REDUCE(min, unsigned, u32)
FUSEDLAB_REDUCE(max, unsigned, u32)
FUSEDLAB_REDUCE(and, unsigned, b32)
FUSEDLAB_REDUCE(or, unsigned, b32)
FUSEDLAB_REDUCE(xor, unsigned, b32)
#undef FUSEDLAB_REDUCE
