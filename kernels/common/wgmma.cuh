// Hopper's `wgmma` instruction: the four warps of a warpgroup multiply 64 x 8 by 8 x COLUMNS, asynchronously.
// The left operand (A) and the sums (the accumulator, D) live in registers, and the right operand (B) in shared memory.
#pragma once

#include "common/async_copy.cuh"

// The right operand is a row of "core matrices" of 8 columns by 4 of the depth, 128 bytes each. The descriptor gives
// its address, then the distances to the next 4 of the depth and to the next 8 columns, all in units of 16 bytes.
__device__ inline unsigned long long describe_operand(const float* operand) {
  constexpr unsigned long long NEXT_DEPTH = 128 / 16;
  constexpr unsigned long long NEXT_COLUMNS = 256 / 16;
  return (shared_address(operand) & 0x3ffff) / 16 | NEXT_DEPTH << 16 | NEXT_COLUMNS << 32;
}

// Comes between the last ordinary write of a register and the first `wgmma` that reads it.
__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_finish() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// The compiler does not know that `wgmma` is asynchronous. This keeps it from moving a register's uses past here.
__device__ inline void pin(float& value) { asm volatile("" : "+f"(value)); }

// A warpgroup gives up registers so that another may take them.
template <int COUNT>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// PTX wants every register spelled out, so the rest of this file is one instruction at nine widths.
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define BITS(i) "r"(__float_as_uint(left[i]))
#define WGMMA(width, sum_names, operand_names, ...)                                                           \
  if constexpr (COLUMNS == width)                                                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k8.f32.tf32.tf32 {" sum_names "}, " operand_names \
               ", 1, 1, 1;"                                                                                   \
               : __VA_ARGS__                                                                                  \
               : BITS(0), BITS(1), BITS(2), BITS(3), "l"(right))

#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_24 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_32 NAMES_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_40 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define NAMES_48 NAMES_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_56 NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define NAMES_64 NAMES_56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128 \
  NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

// sums += left * right
template <int COLUMNS>
__device__ inline void wgmma(float (&sums)[COLUMNS / 2], const float (&left)[4], unsigned long long right) {
  static_assert(COLUMNS % 16 == 0, "only multiples of 16 columns are spelled out here");
  static_assert(COLUMNS <= 256, "no instruction is wider");
  if constexpr (128 < COLUMNS && COLUMNS < 256) {  // as two narrower instructions
    constexpr int FIRST = COLUMNS / 32 * 16, REST = COLUMNS - FIRST;
    wgmma<FIRST>(reinterpret_cast<float(&)[FIRST / 2]>(sums), left, right);
    wgmma<REST>(reinterpret_cast<float(&)[REST / 2]>(sums[FIRST / 2]), left, right + FIRST / 8 * 256 / 16);
  }
  WGMMA(16, NAMES_8, "{%8, %9, %10, %11}, %12", SUMS_8(0));
  WGMMA(32, NAMES_16, "{%16, %17, %18, %19}, %20", SUMS_16(0));
  WGMMA(48, NAMES_24, "{%24, %25, %26, %27}, %28", SUMS_16(0), SUMS_8(16));
  WGMMA(64, NAMES_32, "{%32, %33, %34, %35}, %36", SUMS_32(0));
  WGMMA(80, NAMES_40, "{%40, %41, %42, %43}, %44", SUMS_32(0), SUMS_8(32));
  WGMMA(96, NAMES_48, "{%48, %49, %50, %51}, %52", SUMS_32(0), SUMS_16(32));
  WGMMA(112, NAMES_56, "{%56, %57, %58, %59}, %60", SUMS_32(0), SUMS_16(32), SUMS_8(48));
  WGMMA(128, NAMES_64, "{%64, %65, %66, %67}, %68", SUMS_64(0));
  WGMMA(256, NAMES_128, "{%128, %129, %130, %131}, %132", SUMS_64(0), SUMS_64(64));
}
