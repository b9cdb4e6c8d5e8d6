#include "stridewise/core/matmul/kernels/outer_scales.h"

#include <cstdint>

#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {
namespace {

bool ScalesWholeRows(const MatmulInput& input) {
  return input.scales != nullptr && input.format.BlockIn(input.blocks).cols == kWholeExtent;
}

bool HasOuterScale(const MatmulInput& input) {
  return input.tensor_scale != nullptr || ScalesWholeRows(input);
}

// In float64, where the product of two cannot overflow.
double OuterScale(const MatmulInput& input, int64_t row) {
  if (ScalesWholeRows(input)) return input.Multiplier(row, 0);
  if (input.tensor_scale == nullptr) return 1;
  return input.format.WithTensorScale<double>(1, LoadUnaligned<float>(input.tensor_scale));
}

}  // namespace

OuterScales::OuterScales(MatmulProduct& product)
    : left_(product.a), right_(product.b.Transposed()) {
  if (ScalesWholeRows(left_)) product.a.scales = nullptr;
  if (ScalesWholeRows(right_)) product.b.scales = nullptr;
  product.a.tensor_scale = product.b.tensor_scale = nullptr;
}

void OuterScales::Apply(float* sums, int64_t row, int64_t col, TileShape shape) const {
  if (!HasOuterScale(left_) && !HasOuterScale(right_)) return;
  double of_cols[kPanelCols];
  for (int64_t c = 0; c < shape.cols; ++c) of_cols[c] = OuterScale(right_, col + c);
  for (int64_t r = 0; r < shape.rows; ++r, sums += kPanelCols) {
    const double of_row = OuterScale(left_, row + r);
    for (int64_t c = 0; c < shape.cols; ++c) {
      sums[c] = static_cast<float>(sums[c] * (of_row * of_cols[c]));
    }
  }
}

}  // namespace stridewise::cpu
