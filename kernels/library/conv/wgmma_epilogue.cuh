// The epilogue: adds the bias to a warp's sums, applies the layer's chain, and stores the results.
//
// A thread holds RUN neighbouring positions, and a pair out of every 8 output channels. It finishes them a band of
// four channels at a time. Stores are fastest when a warp's instruction fills whole sectors, so each layout has its
// own way.
#pragma once

#include "common/reduce.cuh"
#include "library/conv/packed_weights.cuh"
#include "library/gemm/warpgroup_product.cuh"

// A layer uses only those that its bias and its chain call for.
struct EpilogueTensors {
  const float* bias;
  const Coefficients* norm;
  const float* residual;
  float* y;
};

template <class Layer, class Product>
class Epilogue {
  using Links = typename Layer::Epilogue;
  using Columns = ColumnTile<Layer, Product::COLUMNS>;
  static constexpr int RUN = Product::OWN_ROWS;
  static constexpr int BAND = 4, BANDS = Product::OWN_COLUMNS / BAND;
  static constexpr int RESIDUALS_AHEAD = 8 / RUN;  // bands. As many as there are registers for
  static constexpr int KEPT = ceil_div(Product::OWN_COLUMNS, QUADS);
  static constexpr bool LOADS_RESIDUAL = Links::HAS_ADD && !Layer::ADDS_INPUT;

 public:
  __device__ Epilogue(Product& product, ConvShape shape, int first_position, Columns columns)
      : product(product), shape(shape), first_position(first_position), columns(columns),
        channel_stride(output_layout<Layer>(shape).channel_stride()) {
    const auto offset = [&](int row) {
      return output_layout<Layer>(shape).offset(shape.pixel(first_position + row), columns.channel(0));
    };
    int outputs = 0;
#pragma unroll
    for (int row = 0; row < RUN; ++row) {
      rows[row] = {offset(row), shape.is_output(first_position + row)};
      outputs += rows[row].is_output;
    }
    if constexpr (!Layer::CHANNELS_LAST) {
      const bool is_whole = outputs == RUN && rows[RUN - 1].offset == rows[0].offset + RUN - 1;
      const bool is_vector = is_whole && rows[0].offset % RUN == 0;
      transposes = !__all_sync(ALL_LANES, is_vector || outputs == 0) || channel_stride % RUN != 0;
      if (transposes) rows[0] = {offset(threadIdx.x % RUN), shape.is_output(first_position + threadIdx.x % RUN)};
    }
  }

  __device__ void write(EpilogueTensors tensors) {
    write(tensors, [] {});
  }

  // Leaves the results in the product too. With MOMENTS, `look()` sees them there before any is stored.
  template <class Look>
  __device__ void write(EpilogueTensors tensors, Look look) {
    load_parameters(tensors);
    if constexpr (LOADS_RESIDUAL || Layer::MOMENTS) {  // their loads and shuffles would queue behind the stores
      finish_all(tensors.residual);
      look();
#pragma unroll
      for (int band = 0; band < BANDS; ++band) store_band(band, tensors.y);
    } else {  // each band's stores drain while the next is computed
      BandParameters next = share_parameters(0);
#pragma unroll
      for (int band = 0; band < BANDS; ++band) {
        finish(band, next, {});
        if (band + 1 < BANDS) next = share_parameters(band + 1);
        store_band(band, tensors.y);
      }
    }
  }

 private:
  struct Row {
    long long offset;  // in the tile's first channel
    bool is_output;
  };
  struct Band {
    float values[RUN][BAND];
  };
  struct Parameters {
    float bias;
    Coefficients norm;
  };
  using BandParameters = Array<Parameters, BAND>;

  // Which of the tile's channels a thread's `nth` column of `band` stands for.
  __device__ static int column(int band, int nth) {
    return channel_of<Layer>(own_pair()) + channel_of<Layer>(column_offset(band * BAND + nth));
  }

  // A load that followed a store would wait for it. So all come first, and to have registers enough, each of the
  // warp's quads keeps one out of every 8 of a thread's columns.
  __device__ void load_parameters(EpilogueTensors tensors) {
#pragma unroll
    for (int index = 0; index < KEPT; ++index) {
      const int own = index * QUADS + own_quad();
      const int kept_column = column(own / BAND, own % BAND);
      if (own >= Product::OWN_COLUMNS || !columns.has(kept_column)) continue;
      if constexpr (Layer::BIAS) kept[index].bias = tensors.bias[columns.channel(kept_column)];
      if constexpr (Links::HAS_NORM) kept[index].norm = tensors.norm[columns.channel(kept_column)];
    }
  }

  __device__ BandParameters share_parameters(int band) const {
    BandParameters shared;
#pragma unroll
    for (int nth = 0; nth < BAND; ++nth) {
      const int own = band * BAND + nth;
      const auto fetch = [&](float value) { return __shfl_sync(ALL_LANES, value, own % QUADS * 4 + threadIdx.x % 4); };
      const auto& [bias, norm] = kept[own / QUADS];
      shared[nth].bias = Layer::BIAS ? fetch(bias) : 0;
      shared[nth].norm = Links::HAS_NORM ? Coefficients{fetch(norm.mean), fetch(norm.gain), fetch(norm.bias)} : norm;
    }
    return shared;
  }

  __device__ void finish_all(const float* residual) {
    Band residuals[BANDS] = {};
#pragma unroll
    for (int band = -RESIDUALS_AHEAD; band < BANDS; ++band) {
      const int later = band + RESIDUALS_AHEAD;
      if (LOADS_RESIDUAL && later < BANDS) load_band(later, residual, residuals[later]);
      __syncwarp();  // or the compiler starts all the loads at once, and spills
      if (band >= 0) finish(band, share_parameters(band), residuals[band]);
    }
  }

  // The bias comes last: tensor cores truncate, so sums that started from a large one would lose their low bits.
  __device__ void finish(int band, const BandParameters& parameters, Band residual) {
    if (LOADS_RESIDUAL && transposes) transpose(residual);
#pragma unroll
    for (int index = 0; index < RUN * BAND; ++index) {
      const int row = index % RUN, nth = index / RUN;
      float& sum = product.at(row, band * BAND + nth);
      if constexpr (Layer::BIAS) sum += parameters[nth].bias;
      const float addend = LOADS_RESIDUAL ? residual.values[row][nth] : -0.0f;  // adding -0 changes no float
      sum = Links::apply(sum, parameters[nth].norm, addend);
    }
  }

  __device__ void load_band(int band, const float* tensor, Band& values) const {
    const auto load_vector = [&](auto width, long long offset, bool exists, auto value) {
      const Vector<width.value> vector = load<width.value>(tensor + (exists ? offset : 0));  // cheaper than a branch
#pragma unroll
      for (int index = 0; index < width.value; ++index) value(index) = vector[index];
    };
    if constexpr (Layer::CHANNELS_LAST) {
      by_channel_vectors(band, values, load_vector);
    } else {
      transposes ? by_single_floats(band, values, load_vector) : by_position_vectors(band, values, load_vector);
    }
  }

  __device__ void store_band(int band, float* tensor) const {
    Band values;
#pragma unroll
    for (int index = 0; index < RUN * BAND; ++index) {
      values.values[index % RUN][index / RUN] = product.at(index % RUN, band * BAND + index / RUN);
    }
    if constexpr (HAS_PHASES<Layer>) return store_band_of_phases(band, tensor, values);
    const auto store_vector = [&](auto width, long long offset, bool exists, auto value) {
      Vector<width.value> vector;
#pragma unroll
      for (int index = 0; index < width.value; ++index) vector[index] = value(index);
      if (exists) store(tensor + offset, vector);
    };
    if constexpr (Layer::CHANNELS_LAST) {
      by_channel_vectors(band, values, store_vector);
    } else if (transposes) {
      transpose(values);
      if (rows[0].is_output) by_single_floats(band, values, store_vector);
    } else if (rows[0].is_output) {
      by_position_vectors(band, values, store_vector);
    }
  }

  // In a strided layer's input gradient it is neighbouring columns that lie side by side, in either layout. With the
  // channels first, a lane so wants many columns of one position.
  __device__ void store_band_of_phases(int band, float* dx, Band values) const {
    constexpr bool LAST = Layer::CHANNELS_LAST;
    constexpr int WIDTH = PhasedChannel<Layer>::VECTOR;
    if constexpr (!LAST) transpose(values);
#pragma unroll
    for (int index = 0; index < RUN * BAND; index += WIDTH) {
      const int row = LAST ? index / BAND : threadIdx.x % RUN;
      const int pair = band * BAND + index / (2 * RUN) * 2;
      const int transposed = own_pair() - 2 * row + index % (2 * RUN) + column_offset(pair);
      const int first = LAST ? column(band, index % BAND) : transposed;
      Vector<WIDTH> sums;
#pragma unroll
      for (int at = index; at < index + WIDTH; ++at) {
        sums[at - index] = LAST ? values.values[at / BAND][at % BAND]
                                : values.values[at / 2 % RUN][at / (2 * RUN) * 2 + at % 2];
      }
      if (!shape.is_output(first_position + row) || !columns.has(first)) continue;
      store_phases<Layer>(dx, shape, shape.pixel(first_position + row), columns.group(), columns.in_group(first), sums);
    }
  }

  // Each of the three ways calls `visit(width, offset, exists, value)`, where `value(i)` refers to the one of `values`
  // that belongs at `offset + i`, if that output exists.
  template <class Visit>
  __device__ void by_channel_vectors(int band, Band& values, Visit visit) const {
    constexpr int WIDTH = Layer::OUT_CHANNELS % 4 == 0 ? 4 : Layer::OUT_CHANNELS % 2 == 0 ? 2 : 1;
#pragma unroll
    for (int index = 0; index < RUN * BAND; index += WIDTH) {
      const int row = index / BAND, nth = index % BAND;
      const bool exists = rows[row].is_output && columns.has(column(band, nth));
      const auto value = [&](int ahead) -> float& { return values.values[row][nth + ahead]; };
      visit(Constant<WIDTH>(), rows[row].offset + column(band, nth), exists, value);
    }
  }

  template <class Visit>
  __device__ void by_position_vectors(int band, Band& values, Visit visit) const {
#pragma unroll
    for (int nth = 0; nth < BAND; ++nth) {
      const bool exists = rows[0].is_output && columns.has(column(band, nth));
      const auto value = [&](int row) -> float& { return values.values[row][nth]; };
      visit(Constant<RUN>(), rows[0].offset + column(band, nth) * channel_stride, exists, value);
    }
  }

  // Where the image's rows are not aligned, RUN lanes exchange their values, so that each has one position and all
  // their channels. Neighbouring lanes then write neighbouring floats. Doing it again undoes it.
  __device__ static void transpose(Band& band) {
#pragma unroll
    for (int bit = 1; bit < RUN; bit *= 2) {
      const bool upper = threadIdx.x & bit;
#pragma unroll
      for (int index = 0; index < RUN * BAND; ++index) {
        if (index & bit) continue;
        float& low = band.values[index % RUN][index / RUN];
        float& high = band.values[index % RUN + bit][index / RUN];
        const float received = __shfl_xor_sync(ALL_LANES, upper ? low : high, bit);
        low = upper ? received : low;
        high = upper ? high : received;
      }
    }
  }

  template <class Visit>
  __device__ void by_single_floats(int band, Band& values, Visit visit) const {
    const int first_pair = own_pair() - threadIdx.x % RUN * 2;
    const long long first = rows[0].offset + first_pair * channel_stride;
#pragma unroll
    for (int index = 0; index < RUN * BAND; ++index) {
      const int lane = index % RUN, nth = index / RUN;
      const int ahead = 2 * lane + column_offset(band * BAND + nth);
      const auto value = [&](int) -> float& { return values.values[lane][nth]; };
      visit(Constant<1>(), first + ahead * channel_stride, rows[0].is_output && columns.has(first_pair + ahead), value);
    }
  }

  Product& product;
  ConvShape shape;
  int first_position;
  Columns columns;
  long long channel_stride;
  Parameters kept[KEPT] = {};
  Row rows[RUN];            // with the channels first, only the first is used
  bool transposes = false;  // whether some run of the warp is not one aligned vector
};
