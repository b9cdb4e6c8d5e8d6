// How a checkpoint stores one quantized tensor: as two or three ordinary tensors, its parts.
//
//   SW_ASSIGN_OR_RETURN(const QuantizedEntry entry, DescribeQuantized("w", {64, 32}, kMxFp4));
//   entry.parts;  // w_packed, U8 (64, 16), and w_scale, U8 (64, 1).
//
// namings.h finds the entries of a checkpoint.

#ifndef STRIDEWISE_CORE_CHECKPOINT_QUANTIZED_ENTRY_H_
#define STRIDEWISE_CORE_CHECKPOINT_QUANTIZED_ENTRY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::internal {

struct QuantizedEntry {
  std::string name;            // Of the same tensor in a checkpoint that is not quantized.
  std::vector<int64_t> sizes;  // Of the values, as they were quantized.
  BlockFormat format;
  MxDirection direction = MxDirection::kRowwise;
  MxScaleLayout scale_layout = MxScaleLayout::kCompact;
  // Whether the tensor that is not quantized holds each matrix transposed, as gpt-oss's experts do.
  bool transposed = false;
  // The data, the scales, and the tensor scale if the format has one.
  std::vector<SafetensorsEntry> parts = {};
};

// The entry to write: in ModelOpt's naming for kNvFp4, and otherwise in compressed-tensors'.
// InvalidArgument if the format cannot hold these sizes.
absl::StatusOr<QuantizedEntry> DescribeQuantized(
    const std::string& name, IntSpan sizes, const BlockFormat& format,
    MxDirection direction = MxDirection::kRowwise,
    MxScaleLayout scale_layout = MxScaleLayout::kCompact);

// The same for MXFP4 in the naming that Hugging Face gives gpt-oss.
absl::StatusOr<QuantizedEntry> DescribeGptOssExperts(const std::string& name, IntSpan sizes);

// Views of `parts`, the tensors of entry.parts, with the sizes and types that an MxTensor needs.
// The exception is that scales of 16 bits keep their type until WidenScales.
absl::StatusOr<MxTensor> ViewParts(const QuantizedEntry& entry, absl::Span<const Tensor> parts);

// `mx` itself, or the same with a float32 copy of its bfloat16 or float16 scales.
absl::StatusOr<MxTensor> WidenScales(const Context& context, MxTensor mx);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_CHECKPOINT_QUANTIZED_ENTRY_H_
