// Streams permuting copies that are too large for the cache.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_PERMUTE_H_
#define STRIDEWISE_CORE_OPS_KERNELS_PERMUTE_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/ops/kernels/permutation.h"

namespace stridewise::cpu {

// The part of a permutation that begins at (row, col). `dst` and `src` are at its (0, 0).
struct PermutedTile {
  std::byte* dst;
  const std::byte* src;
  int64_t row;
  int64_t col;
  TileShape shape;
};

// The largest tile that PermuteTile takes.
TileShape PermutedTileShape(const Permutation& permutation);

// Keeps 334 KiB for each thread that calls it, and is slow if there is no such memory to be had.
// The caller must fence before another thread reads the result.
void PermuteTile(const Permutation& permutation, const PermutedTile& tile);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_OPS_KERNELS_PERMUTE_H_
