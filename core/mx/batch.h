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

// InvalidArgument unless `format` exists, and tensors of these types can hold its data and scales.
absl::Status CheckBlockTypes(const BlockFormat& format, DType data, DType scales);

// InvalidArgument unless it is there just if the format has one, as float32 of `sizes`.
absl::Status CheckTensorScale(const BlockFormat& format, const std::optional<Tensor>& tensor_scale,
                              IntSpan sizes);

// The sizes that count the matrices of a stack.
inline IntSpan StackSizes(const Tensor& stack) {
  return stack.sizes().first(stack.rank() > 2 ? stack.rank() - 2 : 0);
}

// InvalidArgument unless the options suit each other, and give the format of the output.
absl::Status CheckOutputFormat(const BlockFormat& output, MxOptions options);

// `input`, or a copy of it if writing `outputs` could change it. `outputs` is either one tensor of
// values, or the buffers of quantized forms. Fails unless they are writable and do not overlap.
absl::StatusOr<Tensor> PrepareToWrite(const Context& context, absl::Span<const Tensor> outputs,
                                      const Tensor& input);

// Values and their quantized forms, all of rank 2 or more, and checked to fit each other.
struct MxOperands {
  // For quantizing what `rowwise` stands for, where RequantizesDirectly.
  static absl::StatusOr<MxOperands> Requantizing(const MxTensor& rowwise,
                                                 const MxTensor& columnwise);

  const BlockFormat& format() const { return (rowwise ? rowwise : columnwise)->format; }

  Tensor values;
  std::optional<MxTensor> rowwise;
  std::optional<MxTensor> columnwise;
  bool from_rowwise = false;  // That form is then the input, and `values` only gives the sizes.
};

// Whether a stack of so many matrices can go from rowwise to columnwise without a temporary.
bool RequantizesDirectly(const Context& context, const MxOptions& options, int64_t matrices);

// These hand many matrices to the backend at once, so that small ones share its threads. The items
// must have one format and one type of values, no output may overlap another operand, and for
// dequantizing each item has one direction. No tensor scale spans two items.
absl::Status QuantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch,
                             MxOptions options);
absl::Status DequantizeMxBatch(const Context& context, absl::Span<const MxOperands> batch);

// The largest magnitude of each matrix of `values`, which has rank 2 or more, as flat float32.
absl::StatusOr<Tensor> LargestFinite(const Context& context, const Tensor& values);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MX_BATCH_H_
