// nvcuda::wmma for TF32, whose tiles are 16 x 16 x 8.
#pragma once

// The toolkit's header brings 16-bit floats too. Using one is an `unsupported` error here.
struct __attribute__((unavailable)) half;
struct __attribute__((unavailable)) half2;

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}

// One lane's share of a tile.
template <class T, int COUNT>
struct share {
  using element_type = T;
  using storage_element_type = T;
  static constexpr int num_elements = COUNT, num_storage_elements = COUNT;
  T x[COUNT];
};

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment;
template <> struct fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> : share<float, 4> {};
template <> struct fragment<matrix_a, 16, 16, 8, precision::tf32, col_major> : share<float, 4> {};
template <> struct fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> : share<float, 4> {};
template <> struct fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> : share<float, 4> {};
template <> struct fragment<accumulator, 16, 16, 8, float> : share<float, 8> {};

FUSEDLAB_BUILTIN float __float_to_tf32(float value) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=f"(value) : "f"(value));
  return value;
}

#define FUSEDLAB_FOUR(mode, x) mode(x[0]), mode(x[1]), mode(x[2]), mode(x[3])
#define FUSEDLAB_EIGHT(mode, x) FUSEDLAB_FOUR(mode, x), mode(x[4]), mode(x[5]), mode(x[6]), mode(x[7])
#define FUSEDLAB_SUMS "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define FUSEDLAB_OPERAND(which, order) fragment<matrix_##which, 16, 16, 8, precision::tf32, order##_major>
#define FUSEDLAB_ACCUMULATOR fragment<accumulator, 16, 16, 8, float>

template <class T, int COUNT>
FUSEDLAB_BUILTIN void fill_fragment(share<T, COUNT>& tile, typename share<T, COUNT>::element_type value) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) tile.x[i] = value;
}

#define FUSEDLAB_LOAD(which, order)                                                                       \
  FUSEDLAB_BUILTIN void load_matrix_sync(FUSEDLAB_OPERAND(which, order)& tile, const float* source,       \
                                         unsigned stride) {                                               \
    asm volatile("wmma.load." #which ".sync.aligned." #order ".m16n16k8.tf32 {%0, %1, %2, %3}, [%4], %5;" \
                 : FUSEDLAB_FOUR("=f", tile.x) : "l"(source), "r"(stride) : "memory");                    \
  }
FUSEDLAB_LOAD(a, row)
FUSEDLAB_LOAD(a, col)
FUSEDLAB_LOAD(b, row)
FUSEDLAB_LOAD(b, col)
#undef FUSEDLAB_LOAD

#define FUSEDLAB_LOAD(order)                                                                  \
  asm volatile("wmma.load.c.sync.aligned." order ".m16n16k8.f32 " FUSEDLAB_SUMS ", [%8], %9;" \
               : FUSEDLAB_EIGHT("=f", tile.x) : "l"(source), "r"(stride) : "memory")
FUSEDLAB_BUILTIN void load_matrix_sync(FUSEDLAB_ACCUMULATOR& tile, const float* source, unsigned stride,
                                       layout_t order) {
  if (order == mem_row_major) FUSEDLAB_LOAD("row");
  else FUSEDLAB_LOAD("col");
}
#undef FUSEDLAB_LOAD

#define FUSEDLAB_STORE(order)                                                                  \
  asm volatile("wmma.store.d.sync.aligned." order ".m16n16k8.f32 [%8], " FUSEDLAB_SUMS ", %9;" \
               :: FUSEDLAB_EIGHT("f", tile.x), "l"(target), "r"(stride) : "memory")
FUSEDLAB_BUILTIN void store_matrix_sync(float* target, const FUSEDLAB_ACCUMULATOR& tile, unsigned stride,
                                        layout_t order) {
  if (order == mem_row_major) FUSEDLAB_STORE("row");
  else FUSEDLAB_STORE("col");
}
#undef FUSEDLAB_STORE

// d = a * b + c
#define FUSEDLAB_MULTIPLY(left, right)                                                                       \
  FUSEDLAB_BUILTIN void mma_sync(FUSEDLAB_ACCUMULATOR& d, const FUSEDLAB_OPERAND(a, left)& a,                \
                                 const FUSEDLAB_OPERAND(b, right)& b, const FUSEDLAB_ACCUMULATOR& c) {       \
    asm volatile("wmma.mma.sync.aligned." #left "." #right ".m16n16k8.f32.tf32.tf32.f32 " FUSEDLAB_SUMS ", " \
                 "{%8, %9, %10, %11}, {%12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23};"       \
                 : FUSEDLAB_EIGHT("=f", d.x)                                                                 \
                 : FUSEDLAB_FOUR("f", a.x), FUSEDLAB_FOUR("f", b.x), FUSEDLAB_EIGHT("f", c.x));              \
  }
FUSEDLAB_MULTIPLY(row, row)
FUSEDLAB_MULTIPLY(row, col)
FUSEDLAB_MULTIPLY(col, row)
FUSEDLAB_MULTIPLY(col, col)
#undef FUSEDLAB_MULTIPLY

#undef FUSEDLAB_ACCUMULATOR
#undef FUSEDLAB_OPERAND
#undef FUSEDLAB_SUMS
#undef FUSEDLAB_EIGHT
#undef FUSEDLAB_FOUR

}  // namespace nvcuda::wmma
