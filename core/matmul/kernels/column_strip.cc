#include "stridewise/core/matmul/kernels/column_strip.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "stridewise/core/matmul/kernels/float16_square.h"
#include "stridewise/core/matmul/kernels/pack.h"
#include "stridewise/core/matmul/kernels/paired_columns.h"

namespace stridewise::cpu {
namespace {

// With more, widening each float16 once for every tile of rows costs more than it saves.
constexpr int64_t kMaxFloat16Rows = 12;

// Without scales, each square is a block whose factors are 1.
BlockShape BlockOf(const MatmulInput& input) {
  return input.scales == nullptr ? BlockShape{kPackSide, 1} : input.format.BlockIn(input.blocks);
}

// How many of a strip's rows the short paths take.
int64_t WholeRows(const MatmulInput& input, TileShape shape, bool paired) {
  if (!paired) return shape.cols == kPanelCols ? shape.rows / kPackSide * kPackSide : 0;
  const bool whole_words = input.dtype == DType::kBFloat16 || shape.rows % 8 == 0;
  return whole_words ? shape.rows : shape.rows / kPackSide * kPackSide;
}

}  // namespace

bool ColumnStrip::Takes(const MatmulInput& input, int64_t rows, bool paired) {
  const BlockShape block = BlockOf(input);
  if (input.row_stride != ElementSize(input.dtype) || block.rows == 1 ||
      block.rows > 2 * kPackSide || (input.paired() && input.pairs == MxDirection::kRowwise))
    return false;
  if (paired) return TakesPairedColumns(input.dtype);
  return ElementSize(input.dtype) == 1 && rows <= kMaxFloat16Rows && HasFloat16Panels();
}

ColumnStrip::ColumnStrip(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                         bool paired)
    : input_(input),
      col_(col),
      cols_(shape.cols),
      end_(row + WholeRows(input, shape, paired)),
      block_shift_(std::countr_zero(static_cast<uint64_t>(BlockOf(input).rows))),
      paired_(paired),
      row_(row),
      first_block_((row >> block_shift_) - kBlocks) {}

int64_t ColumnStrip::MultiplyNext(PanelProduct product, float* panel, Lookahead& ahead) {
  const bool has_factors = input_.dtype != DType::kBFloat16;
  if (row_ == end_) return 0;
  if (has_factors && (row_ >> block_shift_) == first_block_ + kBlocks && !LoadFactors()) return 0;
  const std::byte* const codes = input_.Address(row_, col_);
  const float* const factors =
      has_factors ? factors_ + ((row_ >> block_shift_) - first_block_) * kPanelCols : nullptr;
  if (paired_) {
    product.depth = std::min(kMaxPairedDepth, end_ - row_);
    MultiplyPairedColumns(product, {input_, codes, factors, block_shift_}, panel, ahead);
  } else {
    alignas(64) uint16_t float16[kPackSide * kPanelCols];
    if (!WidenToFloat16(codes, input_.col_stride, ElementOf(input_), float16, ahead)) return 0;
    product.depth = kPackSide;
    MultiplyFloat16Panel(product, {float16, factors, block_shift_});
  }
  row_ += product.depth;
  return product.depth;
}

// Those of the same rows in the next strip, which may not exist.
void ColumnStrip::FetchNextScales() const {
  if (cols_ < kPanelCols || BlockOf(input_).cols > 1) return;
  const auto scales = reinterpret_cast<uintptr_t>(input_.scales);
  for (int64_t col = col_ + kPanelCols; col < col_ + 2 * kPanelCols; ++col) {
    const uintptr_t address = scales + input_.scale_map.Offset(col, first_block_);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, /*second level*/ 2);
  }
}

bool ColumnStrip::LoadFactors() {
  first_block_ += kBlocks;
  const int64_t rows = std::min(end_, (first_block_ + kBlocks) << block_shift_) - row_;
  const Rectangle blocks = BlocksCovering({row_, col_, {rows, cols_}}, BlockOf(input_));
  const int64_t count = blocks.shape.rows * kPanelCols;
  if (input_.scales == nullptr) {
    std::fill_n(factors_, count, 1.0F);
  } else {
    LoadMultipliers({nullptr, 0, 0, input_.scales, input_.scale_map, input_.tensor_scale},
                    input_.format, input_.blocks, blocks, factors_);
    FetchNextScales();
    // The last factor of a row fills it: a block may be as wide as the strip, or the strip narrow.
    const int64_t given = blocks.shape.cols;
    for (int64_t block = blocks.shape.rows - 1; given < kPanelCols && block >= 0; --block) {
      float* const row = factors_ + block * kPanelCols;
      if (block > 0)
        std::copy_backward(factors_ + block * given, factors_ + (block + 1) * given, row + given);
      std::fill(row + given, row + kPanelCols, row[given - 1]);
    }
  }
  return paired_ ? PreparePairedFactors(input_, factors_, count)
                 : PrepareFloat16Factors(ElementOf(input_), factors_, count);
}

}  // namespace stridewise::cpu
