#include "stridewise/core/grouped/ragged_mx.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/grouped/ragged_checks.h"
#include "stridewise/core/mx/batch.h"
#include "stridewise/core/mx/kernels/kernels.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise {
namespace {

using enum MxDirection;
using internal::AsGroup;
using internal::ByteStride;
using Work = RaggedMxArgs::Work;

absl::Status CheckEnds(const Tensor& ends) {
  if (ends.dtype() == DType::kInt32 && ends.rank() == 1 && ends.numel() <= kMaxGroupMembers)
    return absl::OkStatus();
  return InvalidArgument("ends are int32 of rank 1, at most ", kMaxGroupMembers, ", not ",
                         ends.dtype(), " of sizes ", FormatInts(ends.sizes()));
}

// An upper bound on the number of scales, for any ends: every member is padded as much as it can
// be.
absl::StatusOr<int64_t> MostScales(const RaggedMx& mx, const BlockFormat& format,
                                   MxDirection direction, MxScaleLayout layout) {
  if (!IsMx(format)) {
    return InvalidArgument("a ragged group is MX, not ", format,
                           "; a GroupedTensor has any format");
  }
  SW_RETURN_IF_ERROR(MxScaleSizes({mx.rows, mx.cols}, direction, layout, format).status());
  if (mx.cols % format.elements_per_byte() != 0)
    return InvalidArgument("E2M1 needs even columns, not ", mx.cols);
  // A member's scales cover a multiple of this many rows.
  const int64_t tile_rows = direction == kRowwise ? kMxTileLines : kMxTileBlocks;
  const int64_t band =
      format.BlockIn(direction).rows * (layout == MxScaleLayout::kCompact ? 1 : tile_rows);
  const CheckedInt rows = CheckedInt(std::min(mx.ends.numel(), mx.rows)) * (band - 1) + mx.rows;
  if (!rows.ok() || !((CheckedInt(rows.value()) + 128) * (CheckedInt(mx.cols) + 128)).ok()) {
    return InvalidArgument("the scales of ", mx.rows, " x ", mx.cols, " overflow int64");
  }
  return MemberScales(rows.value() / band * band, mx.cols, direction, layout, format.block).count;
}

// There are no `values` to requantize.
absl::Status RunOnDevice(const Context& context, Work work, const std::optional<Tensor>& values,
                         const RaggedMx& mx, const MxOptions& options) {
  if (mx.rows == 0 || mx.cols == 0) return absl::OkStatus();
  std::vector<ReadPin> reads;
  std::vector<WritePin> writes;
  const auto pin = [&](const Tensor& tensor, bool write) -> absl::StatusOr<std::byte*> {
    if (write) {
      SW_ASSIGN_OR_RETURN(writes.emplace_back(), tensor.PinWrite(context.stream()));
      return writes.back().data();
    }
    SW_ASSIGN_OR_RETURN(reads.emplace_back(), tensor.PinRead(context.stream()));
    return const_cast<std::byte*>(reads.back().data());
  };

  RaggedMxArgs args{work,
                    {mx.rows, mx.cols, nullptr, 0, 0, {}, {}},
                    {},
                    {},
                    nullptr,
                    ByteStride(mx.ends, 0),
                    mx.ends.numel(),
                    values ? values->dtype() : DType::kFloat32,
                    options};
  SW_ASSIGN_OR_RETURN(args.ends, pin(mx.ends, false), "ends");
  if (values) {
    SW_ASSIGN_OR_RETURN(args.matrix.values, pin(*values, work == Work::kDequantize), "values");
    args.matrix.row_stride = ByteStride(*values, 0);
    args.matrix.col_stride = ByteStride(*values, 1);
  }
  for (const MxDirection direction : {kRowwise, kColumnwise}) {
    const std::optional<MxBuffers>& buffers = mx.form(direction);
    if (!buffers) continue;
    (direction == kRowwise ? args.rowwise_layout : args.columnwise_layout) = buffers->scale_layout;
    MxMatrixBytes<std::byte>& form =
        direction == kRowwise ? args.matrix.rowwise : args.matrix.columnwise;
    form.row_stride = mx.cols / options.format().elements_per_byte();
    form.col_stride = 1;
    const bool written =
        work == Work::kQuantize || (work == Work::kRequantize && direction == kColumnwise);
    SW_ASSIGN_OR_RETURN(form.codes, pin(buffers->data, written), "data");
    SW_ASSIGN_OR_RETURN(form.scales, pin(buffers->scales, written), "scales");
  }
  return context.Run(kRaggedMxKernel, args);
}

absl::Status AddForm(const Context& context, RaggedMx& mx, const MxOptions& options,
                     MxDirection direction, MxScaleLayout layout) {
  const BlockFormat format = options.format();
  SW_RETURN_IF_ERROR(internal::CheckOutputFormat(format, options));
  if (options.rounding == MxRounding::kSearch) {
    return InvalidArgument("a ragged group has no scale search; a GroupedTensor does");
  }
  SW_ASSIGN_OR_RETURN(const int64_t scale_count, MostScales(mx, format, direction, layout));
  SW_ASSIGN_OR_RETURN(Tensor data, Empty(context, {mx.rows * mx.cols / format.elements_per_byte()},
                                         format.data_type()));
  SW_ASSIGN_OR_RETURN(Tensor scales, Zeros(context, {scale_count}, format.scale_type));
  (direction == kRowwise ? mx.rowwise : mx.columnwise) = {std::move(data), std::move(scales),
                                                          layout, format};
  return absl::OkStatus();
}

absl::StatusOr<RaggedMx> Quantize(const Context& context, const Tensor& values, const Tensor& ends,
                                  MxOptions options, absl::Span<const MxDirection> directions,
                                  MxScaleLayout layout) {
  SW_RETURN_IF_ERROR(internal::CheckMxValueType(values.dtype()));
  SW_RETURN_IF_ERROR(CheckEnds(ends));
  if (values.rank() != 2)
    return InvalidArgument("the values are a matrix, not of sizes ", FormatInts(values.sizes()));
  if (directions.empty()) return InvalidArgument("neither direction is given");
  const BlockFormat format = options.format();
  RaggedMx mx{values.sizes()[0], values.sizes()[1], ends};
  for (const MxDirection direction : directions) {
    SW_RETURN_IF_ERROR(AddForm(context, mx, options, direction, layout));
  }
  if (context.stream() != nullptr) {
    SW_RETURN_IF_ERROR(RunOnDevice(context, Work::kQuantize, values, mx, options));
    return mx;
  }

  SW_ASSIGN_OR_RETURN(const GroupedTensor out, AsGroup(mx));
  SW_ASSIGN_OR_RETURN(const Tensor flat, Reshape(context, values, {values.numel()}));
  SW_ASSIGN_OR_RETURN(const GroupedTensor plain, GroupedTensor::Wrap(out.layout(), flat));
  SW_RETURN_IF_ERROR(QuantizeMxInto(context, out, plain, options));
  for (const MxDirection direction : directions) {
    const Tensor& data = out.mx(direction)->data;
    SW_RETURN_IF_ERROR(
        Fill(context,
             *data.Slice(0, out.layout().numel() / format.elements_per_byte(), data.numel()), 0.0));
  }
  return mx;
}

absl::StatusOr<Tensor> Dequantize(const Context& context, RaggedMx mx, DType dtype,
                                  std::optional<MxDirection> wanted) {
  SW_RETURN_IF_ERROR(internal::CheckMxValueType(dtype));
  const MxDirection direction = wanted.value_or(mx.rowwise ? kRowwise : kColumnwise);
  (direction == kRowwise ? mx.columnwise : mx.rowwise).reset();
  SW_RETURN_IF_ERROR(internal::CheckRagged(mx, direction));
  if (context.stream() == nullptr) {
    SW_ASSIGN_OR_RETURN(const GroupedTensor group, AsGroup(mx));
    SW_ASSIGN_OR_RETURN(const GroupedTensor values, DequantizeMx(context, group, dtype));
    return values.values()->View({mx.rows, mx.cols});
  }
  SW_ASSIGN_OR_RETURN(Tensor values, Empty(context, {mx.rows, mx.cols}, dtype));
  SW_RETURN_IF_ERROR(RunOnDevice(context, Work::kDequantize, values, mx,
                                 MxOptions::For(mx.form(direction)->format)));
  return values;
}

absl::StatusOr<RaggedMx> Requantize(const Context& context, RaggedMx mx, MxOptions options,
                                    MxScaleLayout layout) {
  if (!mx.rowwise || mx.columnwise) {
    return InvalidArgument("the group must have a rowwise form and no other");
  }
  SW_RETURN_IF_ERROR(internal::CheckRagged(mx, kRowwise));
  options = options.With(mx.rowwise->format);
  if (context.stream() != nullptr) {
    SW_RETURN_IF_ERROR(AddForm(context, mx, options, kColumnwise, layout));
    SW_RETURN_IF_ERROR(RunOnDevice(context, Work::kRequantize, std::nullopt, mx, options));
    return mx;
  }
  SW_ASSIGN_OR_RETURN(const Tensor values, Dequantize(context, mx, DType::kFloat32, kRowwise));
  SW_ASSIGN_OR_RETURN(const RaggedMx copy,
                      Quantize(context, values, mx.ends, options, {kColumnwise}, layout));
  mx.columnwise = copy.columnwise;
  return mx;
}

}  // namespace

absl::Status internal::CheckRagged(const RaggedMx& mx, MxDirection direction) {
  SW_RETURN_IF_ERROR(CheckEnds(mx.ends));
  if (!mx.form(direction)) {
    return InvalidArgument("the group lacks the direction that was asked for");
  }
  const auto& [data, scales, layout, format, tensor_scale] = *mx.form(direction);
  SW_RETURN_IF_ERROR(CheckBlockTypes(format, data.dtype(), scales.dtype()));
  SW_ASSIGN_OR_RETURN(const int64_t scale_count, MostScales(mx, format, direction, layout));
  const int64_t data_count = mx.rows * mx.cols / format.elements_per_byte();
  if (data.numel() == data_count && data.IsContiguous() && scales.numel() >= scale_count &&
      scales.IsContiguous()) {
    return absl::OkStatus();
  }
  return InvalidArgument(mx.ends.numel(), " members in ", mx.rows, " x ", mx.cols, " need ",
                         data_count, " bytes of data and ", scale_count,
                         " scales, each contiguous, not ", data.layout(), " and ", scales.dtype(),
                         " of ", scales.layout());
}

absl::StatusOr<GroupedTensor> internal::AsGroup(const RaggedMx& mx) {
  SW_ASSIGN_OR_RETURN(const std::vector<int32_t> ends, ToVector<int32_t>(mx.ends), "ends");
  SW_ASSIGN_OR_RETURN(const GroupLayout layout,
                      GroupLayout::FromRowEnds(ends, std::ssize(ends), mx.rows, mx.cols));
  return GroupedTensor::WrapMx(layout, mx.rowwise, mx.columnwise);
}

absl::StatusOr<RaggedMx> RequantizeMxRagged(const Context& context, const RaggedMx& mx,
                                            MxOptions options, MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(RaggedMx both, Requantize(context, mx, options, scale_layout),
                      "requantize_mx_ragged");
  return both;
}

absl::StatusOr<RaggedMx> QuantizeMxRagged(const Context& context, const Tensor& values,
                                          const Tensor& ends, MxOptions options,
                                          absl::Span<const MxDirection> directions,
                                          MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(RaggedMx mx,
                      Quantize(context, values, ends, options, directions, scale_layout),
                      "quantize_mx_ragged");
  return mx;
}

absl::StatusOr<Tensor> DequantizeMxRagged(const Context& context, const RaggedMx& mx, DType dtype,
                                          std::optional<MxDirection> direction) {
  SW_ASSIGN_OR_RETURN(Tensor values, Dequantize(context, mx, dtype, direction),
                      "dequantize_mx_ragged");
  return values;
}

}  // namespace stridewise
