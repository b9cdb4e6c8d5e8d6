// Decodes a square of any operand into row-major floats, the one form that panel.h reads.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_PACK_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_PACK_H_

#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/lookahead.h"

namespace stridewise::cpu {

inline constexpr int64_t kPackSide = 64;
inline constexpr int64_t kPackSteps = 8;

// Sets packed[r * stride + c] to input.At(row + r, col + c) within `shape`, and the rest of those
// rows, up to kPackSide columns, to zero. `row` and `col` are multiples of kPackSide, and `shape`
// is neither empty nor larger than that. A whole square steps `ahead` kPackSteps times.
void PackSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, float* packed,
                int64_t stride, Lookahead& ahead);

// PackSquare into a panel, and then PairRight. The panel needs room for the square as floats.
void PackPairedSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                      float* panel, Lookahead& ahead);

// Whether the scales are MX's, which decoding applies as it goes. Any others are left to
// ScaleSquare, which multiplies a packed square of unscaled elements by them.
inline bool HasMxScales(const MatmulInput& input) {
  return input.scales != nullptr && IsMx(input.format);
}
void ScaleSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, float* packed,
                 int64_t stride);

// For an input of 8 bits or fewer.
inline MxElement ElementOf(const MatmulInput& input) {
  if (input.scales != nullptr) return input.format.element;
  return input.dtype == DType::kFloat8E5M2 ? MxElement::kE5M2 : MxElement::kE4M3;
}

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_PACK_H_
