#include "stridewise/core/grouped/grouped_mx.h"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/mx/batch.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using internal::CheckMxValueType;
using internal::PrepareToWrite;

constexpr MxDirection kRowwise = MxDirection::kRowwise;
constexpr MxDirection kColumnwise = MxDirection::kColumnwise;

absl::Status CheckPlain(const GroupedTensor& values) {
  if (values.quantized()) return InvalidArgument("the values must be a plain group, not quantized");
  return CheckMxValueType(values.dtype());
}

absl::Status CheckOperands(const GroupedTensor& values, const GroupedTensor& mx) {
  SW_RETURN_IF_ERROR(CheckPlain(values));
  if (!mx.quantized()) return InvalidArgument("the MX operand is a plain group of ", mx.dtype());
  if (values.layout() == mx.layout()) return absl::OkStatus();
  return InvalidArgument("the values have ", values.layout(), " but the MX operand has ",
                         mx.layout());
}

// A buffer whose first `live` elements are uninitialised, and whose others are zero.
absl::StatusOr<Tensor> NewBuffer(const Context& context, int64_t live, int64_t capacity,
                                 DType dtype) {
  SW_ASSIGN_OR_RETURN(Tensor buffer, Empty(context, {capacity}, dtype));
  SW_RETURN_IF_ERROR(Fill(context, *buffer.Narrow(0, live, capacity - live), 0.0));
  return buffer;
}

// Whether scale i belongs to the i-th run of one block's elements in the flat data.
bool ScalesFollowData(const BlockFormat& format, MxDirection direction, MxScaleLayout layout) {
  return format.microscaled() && direction == kRowwise && layout == MxScaleLayout::kCompact;
}

absl::StatusOr<MxBuffers> NewBuffers(const Context& context, const GroupLayout& layout,
                                     const BlockFormat& format, MxDirection direction,
                                     MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets,
                      MxScaleOffsets(layout, direction, scale_layout, format));
  const int64_t per_byte = format.elements_per_byte();
  SW_ASSIGN_OR_RETURN(Tensor data, NewBuffer(context, layout.numel() / per_byte,
                                             layout.capacity() / per_byte, format.data_type()));
  // These scales cover spare rows too, so that both buffers view as matrices of equal height.
  const bool follows_data = ScalesFollowData(format, direction, scale_layout);
  const int64_t capacity = follows_data ? layout.capacity() / format.block.cols : offsets.back();
  SW_ASSIGN_OR_RETURN(Tensor scales,
                      NewBuffer(context, offsets.back(), capacity, format.scale_type));
  MxBuffers buffers{std::move(data), std::move(scales), scale_layout, format};
  if (format.has_tensor_scale()) {
    SW_ASSIGN_OR_RETURN(buffers.tensor_scale, Empty(context, {layout.members()}, DType::kFloat32));
  }
  return buffers;
}

// The members as one long row, if each scale covers the next run of the data.
std::optional<MxTensor> AsOneRow(const GroupedTensor& mx) {
  const std::optional<MxBuffers>& rowwise = mx.mx(kRowwise);
  if (!rowwise || mx.mx(kColumnwise)) return {};
  const auto& [data, scales, scale_layout, format, tensor_scale] = *rowwise;
  if (tensor_scale || !ScalesFollowData(format, kRowwise, scale_layout)) return {};
  const int64_t numel = mx.layout().numel();
  return MxTensor{*data.Narrow(0, 0, numel / format.elements_per_byte()),
                  *scales.Narrow(0, 0, numel / format.block.cols), kRowwise, scale_layout, format};
}

// The values without the spare capacity.
Tensor Live(const GroupedTensor& values) {
  return *values.values()->Narrow(0, 0, values.layout().numel());
}

absl::StatusOr<std::vector<internal::MxOperands>> Members(const GroupedTensor& values,
                                                          const GroupedTensor& mx) {
  std::vector<internal::MxOperands> batch;
  for (int64_t i = 0; i < values.members(); ++i) {
    SW_ASSIGN_OR_RETURN(Tensor member, values.Member(i));
    internal::MxOperands item{std::move(member), {}, {}};
    if (mx.mx(kRowwise)) {
      SW_ASSIGN_OR_RETURN(item.rowwise, mx.MxMember(i, kRowwise));
    }
    if (mx.mx(kColumnwise)) {
      SW_ASSIGN_OR_RETURN(item.columnwise, mx.MxMember(i, kColumnwise));
    }
    batch.push_back(std::move(item));
  }
  return batch;
}

absl::Status QuantizeMembers(const Context& context, const GroupedTensor& out,
                             const GroupedTensor& values, MxOptions options) {
  std::vector<Tensor> outputs;
  for (const MxDirection direction : {kRowwise, kColumnwise}) {
    if (const auto& buffers = out.mx(direction)) {
      for (const Tensor& buffer : buffers->buffers()) outputs.push_back(buffer);
    }
  }
  SW_ASSIGN_OR_RETURN(const Tensor input, PrepareToWrite(context, outputs, *values.values()));
  SW_ASSIGN_OR_RETURN(const auto batch, Members(*GroupedTensor::Wrap(values.layout(), input), out));
  return internal::QuantizeMxBatch(context, batch, options);
}

// A group with only one of the directions of `mx`, in memory that writing `out` leaves alone.
absl::StatusOr<GroupedTensor> Source(const Context& context, const GroupedTensor& out,
                                     const GroupedTensor& mx, std::optional<MxDirection> wanted) {
  const MxDirection direction = wanted.value_or(mx.mx(kRowwise) ? kRowwise : kColumnwise);
  if (!mx.mx(direction)) return InvalidArgument("the group lacks the direction that was asked for");
  MxBuffers buffers = *mx.mx(direction);
  SW_ASSIGN_OR_RETURN(buffers.data, PrepareToWrite(context, {*out.values()}, buffers.data));
  SW_ASSIGN_OR_RETURN(buffers.scales, PrepareToWrite(context, {*out.values()}, buffers.scales));
  if (std::optional<Tensor>& scale = buffers.tensor_scale) {
    SW_ASSIGN_OR_RETURN(scale, PrepareToWrite(context, {*out.values()}, *scale));
  }
  return direction == kRowwise ? GroupedTensor::WrapMx(mx.layout(), buffers)
                               : GroupedTensor::WrapMx(mx.layout(), {}, buffers);
}

constexpr char kQuantize[] = "quantize_mx";
constexpr char kDequantize[] = "dequantize_mx";

absl::StatusOr<GroupedTensor> Quantize(const Context& context, const GroupedTensor& values,
                                       MxOptions options,
                                       std::initializer_list<MxDirection> directions,
                                       MxScaleLayout scale_layout) {
  SW_RETURN_IF_ERROR(CheckPlain(values), kQuantize);
  std::optional<MxBuffers> rowwise;
  std::optional<MxBuffers> columnwise;
  for (const MxDirection direction : directions) {
    std::optional<MxBuffers>& buffers = direction == kRowwise ? rowwise : columnwise;
    SW_ASSIGN_OR_RETURN(
        buffers, NewBuffers(context, values.layout(), options.format(), direction, scale_layout),
        kQuantize);
  }
  SW_ASSIGN_OR_RETURN(GroupedTensor result,
                      GroupedTensor::WrapMx(values.layout(), rowwise, columnwise), kQuantize);
  SW_RETURN_IF_ERROR(QuantizeMxInto(context, result, values, options));
  return result;
}

absl::StatusOr<MxBuffers> RequantizeDirectly(const Context& context, const GroupedTensor& mx,
                                             MxOptions options, MxScaleLayout scale_layout) {
  SW_RETURN_IF_ERROR(internal::CheckOutputFormat(*mx.format(), options));
  SW_ASSIGN_OR_RETURN(MxBuffers buffers,
                      NewBuffers(context, mx.layout(), *mx.format(), kColumnwise, scale_layout));
  SW_ASSIGN_OR_RETURN(const GroupedTensor copy, GroupedTensor::WrapMx(mx.layout(), {}, buffers));
  std::vector<internal::MxOperands> batch;
  for (int64_t i = 0; i < mx.members(); ++i) {
    SW_ASSIGN_OR_RETURN(const MxTensor from, mx.MxMember(i, kRowwise));
    SW_ASSIGN_OR_RETURN(const MxTensor to, copy.MxMember(i, kColumnwise));
    SW_ASSIGN_OR_RETURN(internal::MxOperands item, internal::MxOperands::Requantizing(from, to));
    batch.push_back(std::move(item));
  }
  SW_RETURN_IF_ERROR(internal::QuantizeMxBatch(context, batch, options));
  return buffers;
}

}  // namespace

absl::Status QuantizeMxInto(const Context& context, const GroupedTensor& out,
                            const GroupedTensor& values, MxOptions options) {
  SW_RETURN_IF_ERROR(CheckOperands(values, out), kQuantize);
  SW_RETURN_IF_ERROR(internal::CheckOutputFormat(*out.format(), options), kQuantize);
  if (const auto row = AsOneRow(out)) return QuantizeMxInto(context, *row, Live(values), options);
  return Annotate(QuantizeMembers(context, out, values, options), kQuantize);
}

absl::Status DequantizeMxInto(const Context& context, const GroupedTensor& out,
                              const GroupedTensor& mx, std::optional<MxDirection> direction) {
  SW_RETURN_IF_ERROR(CheckOperands(out, mx), kDequantize);
  SW_ASSIGN_OR_RETURN(const GroupedTensor source, Source(context, out, mx, direction), kDequantize);
  if (const auto row = AsOneRow(source)) return DequantizeMxInto(context, Live(out), *row);
  SW_ASSIGN_OR_RETURN(const auto batch, Members(out, source), kDequantize);
  return Annotate(internal::DequantizeMxBatch(context, batch), kDequantize);
}

absl::StatusOr<GroupedTensor> QuantizeMx(const Context& context, const GroupedTensor& values,
                                         MxOptions options, MxDirection direction,
                                         MxScaleLayout scale_layout) {
  return Quantize(context, values, options, {direction}, scale_layout);
}

absl::StatusOr<GroupedTensor> QuantizeMxBothWays(const Context& context,
                                                 const GroupedTensor& values, MxOptions options,
                                                 MxScaleLayout scale_layout) {
  return Quantize(context, values, options, {kRowwise, kColumnwise}, scale_layout);
}

absl::StatusOr<GroupedTensor> DequantizeMx(const Context& context, const GroupedTensor& mx,
                                           DType dtype, std::optional<MxDirection> direction) {
  SW_RETURN_IF_ERROR(CheckMxValueType(dtype), kDequantize);
  const GroupLayout& layout = mx.layout();
  SW_ASSIGN_OR_RETURN(const Tensor values,
                      NewBuffer(context, layout.numel(), layout.capacity(), dtype), kDequantize);
  GroupedTensor result = *GroupedTensor::Wrap(layout, values);
  SW_RETURN_IF_ERROR(DequantizeMxInto(context, result, mx, direction));
  return result;
}

absl::StatusOr<GroupedTensor> RequantizeMxColumnwise(const Context& context,
                                                     const GroupedTensor& mx, MxOptions options,
                                                     MxScaleLayout scale_layout) {
  if (!mx.mx(kRowwise) || mx.mx(kColumnwise)) {
    return InvalidArgument("requantize_mx: the group must have a rowwise form and no other");
  }
  options = options.With(*mx.format());
  if (internal::RequantizesDirectly(context, options, /*matrices=*/1)) {
    SW_ASSIGN_OR_RETURN(const MxBuffers copy,
                        RequantizeDirectly(context, mx, options, scale_layout), "requantize_mx");
    return mx.WithColumnwise(copy);
  }
  SW_ASSIGN_OR_RETURN(const GroupedTensor values, DequantizeMx(context, mx));
  SW_ASSIGN_OR_RETURN(const GroupedTensor copy,
                      QuantizeMx(context, values, options, kColumnwise, scale_layout));
  return mx.WithColumnwise(*copy.mx(kColumnwise));
}

}  // namespace stridewise
