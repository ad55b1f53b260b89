// y = transpose(x) + bias. A square passes through shared memory, so that both the loads and the stores are coalesced.
#include "common/dependent_launch.cuh"
#include "common/index.cuh"

constexpr int SIDE = 32;
constexpr int LINES_AT_ONCE = 4;  // the block is SIDE x LINES_AT_ONCE

// `y` has matrices of `rows` by `columns`, as many as the grid has squares for.
// `bias` has one value for each column, or is null.
__global__ void transpose_and_add(const float* x, const float* bias, float* y, int rows, int columns) {
  wait_for_prior_grid();
  __shared__ float square[SIDE][SIDE + 1];  // padded, so that a column lies in 32 banks
  const int down = ceil_div(rows, SIDE), across = ceil_div(columns, SIDE);  // squares
  const int first_row = blockIdx.x % down * SIDE;
  const int first_column = blockIdx.x / down % across * SIDE;
  const long long matrix = 1ll * (blockIdx.x / down / across) * rows * columns;
  x += matrix;
  y += matrix;

#pragma unroll
  for (int line = 0; line < SIDE; line += LINES_AT_ONCE) {
    const int row = first_row + threadIdx.x;
    const int column = first_column + line + threadIdx.y;
    if (row < rows && column < columns) square[threadIdx.x][line + threadIdx.y] = x[1ll * column * rows + row];
  }
  __syncthreads();

  const int column = first_column + threadIdx.x;
  if (column >= columns) return;
  const float added = bias ? bias[column] : 0;
#pragma unroll
  for (int line = 0; line < SIDE; line += LINES_AT_ONCE) {
    const int row = first_row + line + threadIdx.y;
    if (row < rows) y[1ll * row * columns + column] = square[line + threadIdx.y][threadIdx.x] + added;
  }
}
