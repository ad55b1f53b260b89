// The launch before the Hopper weight gradient, if its producer cannot copy dy in vectors, or if so many tiles read the
// same dy that it is cheaper to round it once. A stage's right operand is then one bulk copy.
#include "common/dependent_launch.cuh"
#include "common/reduce.cuh"
#include "library/conv/steps.cuh"
#include "library/gemm/streamed_product.cuh"

constexpr int PACK_THREADS = 256;

// Four neighbouring positions of one channel, with zeros for those that are not outputs.
template <class Layer>
__device__ inline Vector<4> load_outputs(const float* dy, ConvShape shape, int first, int channel) {
  const auto layout = output_layout<Layer>(shape);
  const Pixel pixel = shape.pixel(first);
  const float* source = dy + layout.offset(pixel, channel);
  const bool together = !Layer::CHANNELS_LAST && first < shape.positions && pixel.x + 4 <= shape.out_width;
  if (together && is_aligned(source, 4)) return load<4>(source);

  Vector<4> values;
#pragma unroll
  for (int index = 0; index < 4; ++index) {
    values[index] = shape.is_output(first + index) ? dy[layout.offset(shape.pixel(first + index), channel)] : 0;
  }
  return values;
}

// Lays dy out as each column tile's right operand, and sums it for the bias's gradient while it passes.
// A block takes 8 columns and `part_size` of the `depth` positions.
template <class Layer, class Tile>
__global__ void __launch_bounds__(PACK_THREADS)
    pack_output_gradient(const float* dy, float* packed, float* bias_partials, ConvShape shape, int depth,
                         int part_size) {
  wait_for_prior_grid();
  constexpr int BLOCKS_PER_TILE = Tile::COLUMNS / 8;
  const ColumnTile<Layer, Tile::COLUMNS> columns{int(blockIdx.x / BLOCKS_PER_TILE)};
  const int column = blockIdx.x % BLOCKS_PER_TILE * 8 + threadIdx.x % 8;
  const int end = min(depth, (blockIdx.y + 1) * part_size);

  float sum = 0;
#pragma unroll 4
  for (int position = blockIdx.y * part_size + threadIdx.x / 8 * 4; position < end; position += PACK_THREADS / 8 * 4) {
    Vector<4> values = {};
    if (columns.has(column)) values = load_outputs<Layer>(dy, shape, position, columns.channel(column));
    Vector<4> low;
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      low[index] = low_part(values[index]);
      sum += values[index];
      values[index] = round_to_tf32(values[index]);
    }
    float* target = packed + (1ll * columns.index * depth + position / LINE * LINE) * (1 + Tile::SPLIT) * Tile::COLUMNS;
    target += swizzled_index<Tile::COLUMNS>(position % LINE, column);
    store(target, values);
    if constexpr (Tile::SPLIT) store(target + Tile::COLUMNS * LINE, low);
  }

  sum = reduce_block<PACK_THREADS, 8>(sum);
  if (threadIdx.x < 8 && columns.has(column))
    bias_partials[1ll * columns.channel(column) * gridDim.y + blockIdx.y] = sum;
}
