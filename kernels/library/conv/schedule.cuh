// Which work each persistent block takes. The blocks go through the tiles in waves, one tile each.
//
// A last wave of few tiles would leave most multiprocessors idle, and a small input has no other wave. With
// SHARES_DEPTH, several blocks therefore share the depth of each of those tiles (split-K). They store their sums as
// they are, and wgmma_finish.cu adds them up.
#pragma once

#include "library/conv/geometry.cuh"

struct LastWave {
  int first_tile;
  int shares;  // of each tile's depth
};

template <class Tile, class Columns, class Steps>
struct Work {
  int first_position;
  Columns columns;
  int first_step, end_step;
  bool is_share;

  // Calls `visit(work)` for this block's. Tiles of the same inputs run side by side.
  template <class Visit>
  __device__ static void for_each(ConvShape shape, LastWave last, Visit visit) {
    const int tiles = ceil_div(shape.positions, Tile::POSITIONS) * Columns::COUNT;
    const int count = Tile::SHARES_DEPTH ? last.first_tile + (tiles - last.first_tile) * last.shares : tiles;
    for (int index = blockIdx.x; index < count; index += gridDim.x) {
      const bool is_share = Tile::SHARES_DEPTH && index >= last.first_tile;
      const int tile = is_share ? last.first_tile + blockIdx.x / last.shares : index;
      const int shares = is_share ? last.shares : 1;
      const int share = is_share ? blockIdx.x % last.shares : 0;
      const int first_step = Steps::COUNT * share / shares, end_step = Steps::COUNT * (share + 1) / shares;
      const Columns columns{tile % Columns::COUNT};
      visit(Work{tile / Columns::COUNT * Tile::POSITIONS, columns, first_step, end_step, is_share});
    }
  }
};
