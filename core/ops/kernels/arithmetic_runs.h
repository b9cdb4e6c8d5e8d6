// Arithmetic on tiles with packed rows. Integers wrap.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_
#define STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_

#include <cstddef>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise::cpu {

// Whether the functions below take that type. They compute 16-bit floats in float32.
constexpr bool HasArithmeticRuns(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kBFloat16 || dtype == kFloat16 || dtype == kFloat64 ||
         dtype == kInt64;
}

// dst = a op b. An input may be `dst` itself, and may repeat one element along each row.
void BinaryRows(BinaryOp op, DType dtype, OutputTile dst, InputTile a, InputTile b, TileShape shape,
                Stores stores);

// These add the sum of each column, or of each row, to its total. Totals are packed, and those of
// floats are float64.
void AddColumnSums(std::byte* totals, InputTile terms, DType dtype, TileShape shape);
void AddRowSums(std::byte* totals, InputTile terms, DType dtype, TileShape shape);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_
