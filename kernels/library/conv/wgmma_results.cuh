// What becomes of the consumers' finished sums: the epilogue stores them, and with MOMENTS their statistics are kept.
#pragma once

#include "library/conv/wgmma_epilogue.cuh"
#include "library/gemm/column_moments.cuh"
#include "library/gemm/pipeline.cuh"

// One object for the block, in shared memory. The moments want all its tiles to have the same columns.
template <class Layer, class Product>
class Results {
  using Columns = ColumnTile<Layer, Product::COLUMNS>;

 public:
  // A barrier must follow.
  __device__ void start() {
    if constexpr (Layer::MOMENTS) moments.clear();
  }

  __device__ void write(Product& product, ConvShape shape, int own_position, Columns columns, EpilogueTensors tensors) {
    const auto counts = [&](int row) { return shape.is_output(own_position + row); };
    Epilogue<Layer, Product>(product, shape, own_position, columns).write(tensors, [&] {
      if constexpr (Layer::MOMENTS) moments.add(product, counts);
    });
  }

  // After the last tile, fills the block's part of `partials[channel][part]`.
  __device__ void write_moments(Columns columns, Moments* partials, int part, int parts) const {
    sync_consumers();
    const int out = channel_of<Layer>(threadIdx.x);
    if (out >= Product::COLUMNS || !columns.has(out)) return;
    partials[columns.channel(out) * parts + part] = moments.total(threadIdx.x);
  }

 private:
  ColumnMoments<CONSUMERS * WARPGROUP / WARP, Layer::MOMENTS ? Product::COLUMNS : 1> moments;
};
