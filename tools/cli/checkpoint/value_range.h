// Quantized values at the ends of the range of bfloat16, float16 or float32.
//
// Quantizing rounds, so a value close to the largest of its type can become the next power of two,
// which that type lacks: in MXFP8 the float16 64,000 becomes 65,536. That power is called the edge.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_RANGE_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_RANGE_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise::cli {

// Consecutive blocks, as codes and one scale for each block. Nothing need be aligned.
struct MxBlocks {
  MxElement element;
  const std::byte* codes;
  const std::byte* scales;
  int64_t count;
};

// Calls `use` with the blocks of `mx`, which is rowwise MX with contiguous data and scales.
absl::Status WithMxBlocks(const MxTensor& mx, absl::FunctionRef<void(const MxBlocks&)> use);

// How finite values fail to fit a type. Neither holds for what was quantized from that type.
struct Misfit {
  bool too_large = false;  // Beyond the edge, and finite in float32.
  bool too_small = false;  // Not a multiple of the type's smallest value.
};

Misfit FindMisfit(const MxBlocks& blocks, DType dtype);

// Gives each element at the edge of `dtype` the next code toward zero, so that every reader decodes
// it to a finite value. `codes` are those of `blocks`.
void LowerCodesAtEdge(const MxBlocks& blocks, DType dtype, std::byte* codes);

// In `values`, which were decoded from `blocks`, gives each element at the edge the largest finite
// magnitude in place of infinity.
void SaturateValuesAtEdge(const MxBlocks& blocks, DType dtype, std::byte* values);

// The rest is for formats whose scales need not be powers of two.

// The least magnitude that rounds to infinity in `dtype`, and the least with all its precision.
double OverflowFrom(DType dtype);
double SmallestNormal(DType dtype);

// Gives the next code toward zero to each of `count` elements whose float32 value in `decoded`
// overflows `dtype`.
void LowerOverflowingCodes(const std::byte* decoded, int64_t count, MxElement element, DType dtype,
                           std::byte* codes);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_RANGE_H_
