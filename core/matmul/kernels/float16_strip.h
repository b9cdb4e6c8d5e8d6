// The shortest path from 8-bit and 4-bit weights to a product with few rows. Their panel holds
// float16, which takes half the stores of floats, and they are scaled as they are multiplied. No
// bit of the result changes.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_STRIP_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_STRIP_H_

#include <cstdint>

#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/panel.h"
#include "stridewise/core/mx/kernels/scales.h"

namespace stridewise::cpu {

// A strip of the right operand, a whole panel wide, taken a square at a time from the top.
class Float16Strip {
 public:
  // Whether its columns are packed, and its blocks, if it has any, run down them.
  static bool Takes(const MatmulInput& input);

  // The strip has `depth` rows from (row, col) on, which are multiples of kPackSide.
  Float16Strip(const MatmulInput& input, int64_t row, int64_t col, int64_t depth);

  // MultiplyPanel, with the next square in the place of product.b. Returns false, and leaves the
  // sums as they are, if the square is not whole or may hold a NaN or an overflow. That ends the
  // strip.
  bool MultiplyNext(const PanelProduct& product, Lookahead& ahead);

 private:
  static constexpr int64_t kBlocks = kMaxBlocksAtOnce / kPanelCols;

  bool LoadFactors();

  alignas(64) float factors_[kMaxBlocksAtOnce];  // A row for each block, from `first_block_` on.
  const MatmulInput& input_;
  const int64_t col_;
  const int64_t end_;
  const int block_shift_;
  int64_t row_;
  int64_t first_block_;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_STRIP_H_
