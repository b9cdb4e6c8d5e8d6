// The shortest paths for a right operand whose columns are packed, as the weights of a forward pass
// are. With few rows, decoding them is most of a product's work. No bit of the result changes.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_COLUMN_STRIP_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_COLUMN_STRIP_H_

#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/panel.h"
#include "stridewise/core/mx/kernels/scales.h"

namespace stridewise::cpu {

// A strip of such an operand, one panel wide, taken from the top.
class ColumnStrip {
 public:
  // Whether this processor has a short path for `input`, in a product of `rows` rows that uses
  // bfloat16 dot products if `paired`.
  static bool Takes(const MatmulInput& input, int64_t rows, bool paired);

  // The strip is `shape` from (row, col) on. `row` is a multiple of kMaxPairedDepth, and `col` of
  // kPanelCols.
  ColumnStrip(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, bool paired);

  // Multiplies by the next rows of the strip, in the place of product.b and product.depth, and
  // returns their number. `panel` is scratch memory. A result of 0 ends the strip, and leaves the
  // rest to the general path: a ragged edge, a NaN or an extreme scale.
  int64_t MultiplyNext(PanelProduct product, float* panel, Lookahead& ahead);

 private:
  static constexpr int64_t kBlocks = kMaxBlocksAtOnce / kPanelCols;

  bool LoadFactors();
  void FetchNextScales() const;

  alignas(64) float factors_[kMaxBlocksAtOnce];  // A row for each block, from `first_block_` on.
  const MatmulInput& input_;
  const int64_t col_;
  const int64_t cols_;
  const int64_t end_;
  const int block_shift_;
  const bool paired_;
  int64_t row_;
  int64_t first_block_;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_COLUMN_STRIP_H_
