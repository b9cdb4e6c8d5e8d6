// What quantizing a tensor and quantizing a group have in common. Not part of the public API.

#ifndef STRIDEWISE_CORE_MX_BATCH_H_
#define STRIDEWISE_CORE_MX_BATCH_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise::internal {

absl::Status CheckMxValueType(DType dtype);

// `input`, or a copy of it if writing `outputs` could change it. Those are either values, or pairs
// of data and scales. An error unless they are writable and apart from each other.
absl::StatusOr<Tensor> PrepareToWrite(const Context& context, absl::Span<const Tensor> outputs,
                                      const Tensor& input);

// Values and their MX forms, all of rank 2 or more, and checked to fit each other.
struct MxOperands {
  Tensor values;
  std::optional<MxTensor> rowwise;
  std::optional<MxTensor> columnwise;
};

// These hand many matrices to the backend at once, so that small ones share its threads. The items
// agree in their types, no output overlaps another operand, and dequantizing takes one direction.
absl::Status QuantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch,
                             MxOptions options);
absl::Status DequantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MX_BATCH_H_
