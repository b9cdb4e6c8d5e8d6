// MX quantization of packed runs of blocks, and of strips of columns. The bits are those of
// numeric/mx_block.h.

#ifndef STRIDEWISE_CORE_MX_KERNELS_RUNS_H_
#define STRIDEWISE_CORE_MX_KERNELS_RUNS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise::cpu {

// Quantizing finds the scales of up to this many blocks at once, so shorter runs waste work.
inline constexpr int64_t kMxBlocksPerGroup = 32;

// Returns `visitor.operator()<T>()` for the type T of the unquantized values.
template <typename Visitor>
decltype(auto) VisitMxValueType(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kBFloat16) return visitor.template operator()<BFloat16>();
  if (dtype == DType::kFloat16) return visitor.template operator()<Float16>();
  return visitor.template operator()<float>();
}

void QuantizeMxRun(std::byte* codes, std::byte* scales, const std::byte* values, DType value_dtype,
                   int64_t blocks, MxOptions options, Stores stores);

void DequantizeMxRun(std::byte* values, DType value_dtype, const std::byte* codes,
                     const std::byte* scales, int64_t blocks, MxElement element, Stores stores);

// A strip has at most 32 rows, each packed, and one scale for each column. `shape` counts elements.
void QuantizeMxColumns(OutputTile codes, std::byte* scales, InputTile values, DType value_dtype,
                       TileShape shape, MxOptions options, Stores stores);

void DequantizeMxColumns(OutputTile values, DType value_dtype, InputTile codes,
                         const std::byte* scales, TileShape shape, MxElement element,
                         Stores stores);

inline constexpr int64_t kMaxRecodedCols = 1024;
inline constexpr int64_t kRecodedScaleSlack = 16;

// QuantizeMxColumns of the values that a strip of rowwise blocks holds. `row_scales` is packed, and
// may be read kRecodedScaleSlack bytes past its end. Returns false, with no code written, for a
// strip that must go through its values: it is narrower than a vector, has an element that is not
// finite or an extreme scale, or has a column far below its neighbours.
bool RecodeMxColumns(OutputTile codes, std::byte* scales, InputTile row_codes,
                     const std::byte* row_scales, TileShape shape, MxOptions options,
                     Stores stores);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_RUNS_H_
