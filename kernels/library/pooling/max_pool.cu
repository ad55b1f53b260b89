// y = max_pool(links(x)), and x's gradient. What the links give is never stored: in ResNet's stem, which is BatchNorm,
// ReLU and this pool, that would be the largest tensor of the network.
//
// The forward pass notes each window's winner: which tap it was, and its x. Only winners get a gradient from y, so
// BatchNorm's gradient sums need only the winners' x, and take the usual kernel on a tensor of y's size.
//
// A cell is the STRIDE_Y by STRIDE_X inputs that one step of the window covers, so each output has a cell. A thread
// takes `Pool::CELLS` cells side by side, or one cell in `Pool::LANES` channels, which lets it move whole vectors.
#include "common/dependent_launch.cuh"
#include "library/batchnorm/gradient_sums.cuh"
#include "library/pointwise/chain.cuh"
#include "library/pooling/patch.cuh"

constexpr int POOL_THREADS = 256;

using Tap = unsigned char;  // counts along the window's rows

// A sample's `threads` are laid out as its memory is: (planes, rows, columns, lanes).
struct PoolShape {
  Images input;
  Images output;
  int threads;
  int planes;
  Divisor rows;
  Divisor columns;
  Divisor lanes;
  Divisor blocks;  // of a sample
};

template <class Pool>
struct PoolThread {
  template <class Around>
  using Inputs = Patch<float, Pool::LANES, Pool::VECTOR / Pool::LANES, Around>;
  template <class Value, class Around>
  using Outputs = Patch<Value, Pool::LANES, Pool::CELLS, Around>;

  __device__ explicit PoolThread(PoolShape shape) {
    const int sample = int(blockIdx.x) / shape.blocks;
    const int index = int(blockIdx.x) % shape.blocks * POOL_THREADS + threadIdx.x;
    const int pixel = index / shape.lanes;
    const int line = pixel / shape.columns;
    const int plane = line / shape.rows;
    const int lane = index % shape.lanes * Pool::LANES;
    exists = index < shape.threads;
    channel = plane + lane;  // each layout has only one of the two
    output = {1ll * sample * shape.planes + plane, line % shape.rows, pixel % shape.columns * Pool::CELLS, lane};
    input = {output.image, output.row * Pool::STRIDE_Y, output.column * Pool::STRIDE_X, lane};
  }

  bool exists;
  int channel;
  Place output;
  Place input;
};

// `winners` and `taps` are null if no gradient is wanted. The taps are bytes, in a tensor of floats.
template <class Pool, class Links>
__global__ void __launch_bounds__(POOL_THREADS)
    max_pool(const float* x, const Coefficients* table, float* y, float* winners, float* taps, PoolShape shape) {
  wait_for_prior_grid();
  using Thread = PoolThread<Pool>;
  const Thread thread(shape);
  if (!thread.exists) return;

  constexpr int TOP = -Pool::PADDING_Y, LEFT = -Pool::PADDING_X, TAPS = Pool::KERNEL_Y * Pool::KERNEL_X;
  constexpr int RIGHT = LEFT + (Pool::CELLS - 1) * Pool::STRIDE_X + Pool::KERNEL_X - 1;
  using Windows = Bounds<TOP, TOP + Pool::KERNEL_Y - 1, LEFT, RIGHT>;
  using Own = Bounds<0, 0, 0, Pool::CELLS - 1>;
  typename Thread::template Inputs<Windows> inputs(shape.input, thread.input);
  typename Thread::template Outputs<float, Own> maxima(shape.output, thread.output), won(shape.output, thread.output);
  typename Thread::template Outputs<Tap, Own> won_at(shape.output, thread.output);
  // A copy of the edge changes no maximum, so the padding needs no test. A tap that lands there counts as the edge's.
  inputs.load_repeating_edges(x);

#pragma unroll
  for (int own = 0; own < Pool::CELLS * Pool::LANES; ++own) {
    const int cell = own / Pool::LANES, lane = own % Pool::LANES;
    const int left = LEFT + cell * Pool::STRIDE_X;
    const Coefficients norm = Links::HAS_NORM ? table[thread.channel + lane] : Coefficients{};
    float& maximum = maxima(0, cell, lane);
    int best_tap = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
      const int row = TOP + tap / Pool::KERNEL_X, column = left + tap % Pool::KERNEL_X;
      const int tap_inside = (inputs.nearest_row(row) - TOP) * Pool::KERNEL_X + inputs.nearest_column(column) - left;
      const float value = Links::apply(inputs(row, column, lane), norm);
      const bool wins = (tap == 0) | (value > maximum) | isnan(value);  // as in PyTorch: the first of equals, any NaN
      maximum = wins ? value : maximum;
      best_tap = wins ? tap_inside : best_tap;
      won(0, cell, lane) = wins ? inputs(row, column, lane) : won(0, cell, lane);
    }
    won_at(0, cell, lane) = best_tap;
  }

  maxima.store(y);
  if (!winners) return;
  won.store(winners);
  won_at.store(reinterpret_cast<Tap*>(taps));
}

// Each input gathers from the windows that it won, so nothing is added to memory. For `dweight` and `dbias`, see
// `GradientMeans`.
template <class Pool, class Links>
__global__ void __launch_bounds__(POOL_THREADS)
    max_pool_gradient(const float* dy, const float* x, const float* taps, const Coefficients* table,
                      const float* dweight, const float* dbias, float* dx, PoolShape shape, int count) {
  wait_for_prior_grid();
  using Thread = PoolThread<Pool>;
  const Thread thread(shape);
  if (!thread.exists) return;

  constexpr int ROWS = Pool::STRIDE_Y, COLUMNS = Pool::CELLS * Pool::STRIDE_X;
  using Own = Bounds<0, ROWS - 1, 0, COLUMNS - 1>;
  using Windows = Bounds<-((Pool::KERNEL_Y - 1 - Pool::PADDING_Y) / Pool::STRIDE_Y),  // all that reach those inputs
                         (ROWS - 1 + Pool::PADDING_Y) / Pool::STRIDE_Y,
                         -((Pool::KERNEL_X - 1 - Pool::PADDING_X) / Pool::STRIDE_X),
                         (COLUMNS - 1 + Pool::PADDING_X) / Pool::STRIDE_X>;
  typename Thread::template Inputs<Own> values(shape.input, thread.input);
  typename Thread::template Outputs<float, Windows> gradients(shape.output, thread.output);
  typename Thread::template Outputs<Tap, Windows> won_at(shape.output, thread.output);
  values.load(x);
  gradients.load(dy);
  won_at.load(reinterpret_cast<const Tap*>(taps));

  // A window that does not exist has a gradient of 0.
  const auto gathered = [&](int row, int column, int lane) {
    float sum = 0;
#pragma unroll
    for (int window_y = Windows::TOP; window_y <= Windows::BOTTOM; ++window_y) {
#pragma unroll
      for (int window_x = Windows::LEFT; window_x <= Windows::RIGHT; ++window_x) {
        const unsigned tap_y = row + Pool::PADDING_Y - window_y * Pool::STRIDE_Y;
        const unsigned tap_x = column + Pool::PADDING_X - window_x * Pool::STRIDE_X;
        if (tap_y >= Pool::KERNEL_Y || tap_x >= Pool::KERNEL_X) continue;
        const bool won = won_at(window_y, window_x, lane) == tap_y * Pool::KERNEL_X + tap_x;
        sum += won ? gradients(window_y, window_x, lane) : 0;
      }
    }
    return sum;
  };

#pragma unroll
  for (int lane = 0; lane < Pool::LANES; ++lane) {
    const Coefficients norm = Links::HAS_NORM ? table[thread.channel + lane] : Coefficients{};
    const GradientMeans means(dweight, dbias, thread.channel + lane, count);
    const auto at_norm = [&](float input, float gradient) { return means.input_gradient(gradient, input, norm); };
#pragma unroll
    for (int own = 0; own < ROWS * COLUMNS; ++own) {
      const int row = own / COLUMNS, column = own % COLUMNS;
      float& value = values(row, column, lane);
      value = Links::backward(value, gathered(row, column, lane), norm, 0, at_norm, [](float) {});
    }
  }
  values.store(dx);
}
