// A short path from 8-bit and 4-bit weights to panels. With few tokens, decoding the weights is
// most of a product's work.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_WEIGHTS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_WEIGHTS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {

// Packs a strip of the right operand, one panel wide, a square at a time from the top.
class RightStrip {
 public:
  // The strip is `shape` from (row, col) on, which are multiples of kPackSide.
  RightStrip(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, bool paired);

  // Does what PackSquare would for the next square, and then PairRight if `paired`. Returns where
  // the square after it belongs.
  float* PackNext(float* panel, Lookahead& ahead);

 private:
  static constexpr int64_t kGatheredBlocks = 64;

  void GatherScales();

  alignas(64) std::byte scales_[kGatheredBlocks * kPanelCols];  // A row for each block.
  const MatmulInput& input_;
  const int64_t row_;
  const int64_t col_;
  const TileShape shape_;
  const bool paired_;
  const bool has_short_path_;
  int64_t done_ = 0;  // Rows.
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_WEIGHTS_H_
