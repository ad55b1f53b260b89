// One warp reads shared memory with elements of type T, lane i at index i / GROUP * STRIDE.
// The lessons' solutions have few bank conflicts, so these try the counting rules where there are many.
template <class T, int STRIDE, int GROUP>
__global__ void pattern(const float* x, float* y) {
  constexpr int FLOATS = sizeof(T) / sizeof(float);
  __shared__ T tile[32 * STRIDE];
  const int lane = threadIdx.x;
  tile[lane * STRIDE] = reinterpret_cast<const T*>(x)[lane * STRIDE];
  __syncthreads();
  reinterpret_cast<T*>(y + FLOATS)[lane] = tile[(31 - lane) / GROUP * STRIDE];
}
