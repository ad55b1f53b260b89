// The `Layer` and `Tile` that fusedlab/ops/conv generates for Conv2d(64, 128, (5, 7), bias=False) on a large image,
// with comments added. Nothing includes this file. A test compiles it, and holds it to the generated text.
#include "library/conv/wgmma.cu"

struct Layer {
  using Y = Axis<5, 1, 1, 0>;  // taps, stride, dilation, padding
  using X = Axis<7, 1, 1, 0>;
  using Prologue = Chain<>;  // the pointwise links applied on load, such as BatchNorm and ReLU
  using Epilogue = Chain<>;  // and those applied on store
  static constexpr int GROUPS = 1;
  static constexpr int IN_CHANNELS = 64;  // of one group, as are the next
  static constexpr int OUT_CHANNELS = 128;
  static constexpr bool CHANNELS_LAST = false;  // of input and output alike
  static constexpr bool PADDED = false;         // whether a tap can fall outside the input
  static constexpr bool BIAS = false;
  static constexpr bool ADDS_INPUT = false;  // whether the epilogue starts by adding the input, which the stages hold
  static constexpr bool MOMENTS = false;     // whether the output's mean and variance are wanted
};

struct Tile {
  static constexpr int COLUMNS = 128;          // output channels: wgmma's N
  static constexpr int SLABS = 2;              // of 64 rows, for each consumer warpgroup
  static constexpr int IN_FLIGHT = 14;         // the most wgmma instructions in one commit group
  static constexpr int CHANNELS = 8;           // input channels in a stage
  static constexpr int TAPS = 7;               // taps along x in a stage
  static constexpr int POSITIONS = 256;        // rows: 2 consumers x SLABS x 64
  static constexpr int STAGE_BYTES = 37632;    // that the launch reserves for a stage
  static constexpr int UNROLLED = 7;           // taps in one iteration of the loop over a stage
  static constexpr bool SPLIT = false;         // 3xTF32: each operand as a high and a low part
  static constexpr int EDIT_LAG = 0;           // if not 0, the producer applies the prologue, this many steps late
  static constexpr bool SHARES_DEPTH = false;  // whether several blocks split a tile's depth
  static constexpr int STAGES = 6;             // in the ring: as many as fit in shared memory
};
