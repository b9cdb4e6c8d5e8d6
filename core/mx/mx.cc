#include "stridewise/core/ops/mx.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/kernel/loop_order.h"
#include "stridewise/core/mx/batch.h"
#include "stridewise/core/mx/kernels/kernels.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using internal::CheckMxValueType;
using internal::PrepareToWrite;

absl::Status CheckOperands(const Tensor& values, const MxTensor& mx) {
  SW_RETURN_IF_ERROR(CheckMxValueType(values.dtype()));
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes,
                      MxScaleSizes(values.sizes(), mx.direction, mx.scale_layout, mx.format));
  SW_RETURN_IF_ERROR(mx.Check());
  if (values.sizes() == mx.sizes()) return absl::OkStatus();
  return InvalidArgument("values of sizes ", FormatInts(values.sizes()),
                         " need data of the same sizes and scales of ", FormatInts(scale_sizes),
                         ", not ", FormatInts(mx.sizes()), " and ", FormatInts(mx.scales.sizes()));
}

absl::Status CheckOutput(const MxTensor& out, const Tensor& values, MxOptions options) {
  SW_RETURN_IF_ERROR(CheckOperands(values, out));
  if (out.shares_scales) {
    return InvalidArgument("the output is a view that shares a scale with elements outside it");
  }
  return internal::CheckOutputFormat(out.format, options);
}

absl::StatusOr<MxTensor> EmptyMx(const Context& context, IntVector sizes, const BlockFormat& format,
                                 MxDirection direction, MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes,
                      MxScaleSizes(sizes, direction, scale_layout, format));
  if (sizes.back() % format.elements_per_byte() != 0) {
    return InvalidArgument("the last of sizes ", FormatInts(sizes), " must be even for E2M1");
  }
  sizes.back() /= format.elements_per_byte();
  SW_ASSIGN_OR_RETURN(Tensor data, Empty(context, sizes, format.data_type()));
  SW_ASSIGN_OR_RETURN(Tensor scales, Empty(context, scale_sizes, format.scale_type));
  MxTensor mx{std::move(data), std::move(scales), direction, scale_layout, format};
  if (format.has_tensor_scale()) {
    SW_ASSIGN_OR_RETURN(mx.tensor_scale,
                        Empty(context, internal::StackSizes(mx.data), DType::kFloat32));
  }
  return mx;
}

absl::StatusOr<MxTensor> EmptyMx(const Context& context, const Tensor& values,
                                 const BlockFormat& format, MxDirection direction,
                                 MxScaleLayout scale_layout) {
  SW_RETURN_IF_ERROR(CheckMxValueType(values.dtype()));
  return EmptyMx(context, IntVector(values.sizes().begin(), values.sizes().end()), format,
                 direction, scale_layout);
}

absl::StatusOr<MxTensor> RequantizeDirectly(const Context& context, const MxTensor& mx,
                                            MxOptions options, MxScaleLayout scale_layout) {
  SW_RETURN_IF_ERROR(internal::CheckOutputFormat(mx.format, options));
  SW_ASSIGN_OR_RETURN(MxTensor result, EmptyMx(context, mx.sizes(), mx.format,
                                               MxDirection::kColumnwise, scale_layout));
  SW_ASSIGN_OR_RETURN(const auto operands, internal::MxOperands::Requantizing(mx, result));
  SW_RETURN_IF_ERROR(internal::QuantizeMxBatch(context, {operands}, options));
  return result;
}

// Whether the blocks form one loop nest, which lets the planner merge and order all dimensions.
bool FitsLoop(const MxTensor& mx) {
  return mx.direction == MxDirection::kRowwise && mx.scale_layout == MxScaleLayout::kCompact &&
         IsMx(mx.format) && mx.format.elements_per_byte() == 1;
}

// The CPU's kernel for matrices turns these, which the loop cannot.
bool IsTransposeOnCpu(const Tensor& values) {
  const int64_t rows = values.rank() - 2;
  return values.device() == Device() && rows >= 0 && values.strides()[rows] == 1 &&
         values.sizes()[rows] >= kMxBlockSize;
}

// Orders and merges the dimensions of the walk over blocks. `mx` must pass FitsLoop and not be
// empty.
MxLoop Plan(const Tensor& unquantized, const MxTensor& mx) {
  const Layout& values = unquantized.layout();
  const Layout& codes = mx.data.layout();
  const Layout& scales = mx.scales.layout();
  const int64_t block = mx.format.block.cols;
  const int64_t value_size = ElementSize(unquantized.dtype());
  const int64_t last = values.rank() - 1;
  MxLoop plan{};
  plan.value_stride = values.stride(last) * value_size;
  plan.code_stride = codes.stride(last);
  Loop<3>& loop = plan.blocks;
  loop.dims[loop.rank++] = {scales.size(last),
                            {block * plan.value_stride, block * plan.code_stride,
                             scales.size(last) == 1 ? 1 : scales.stride(last)}};
  for (int64_t d = last - 1; d >= 0; --d) {
    if (values.size(d) == 1) continue;
    loop.dims[loop.rank++] = {values.size(d),
                              {values.stride(d) * value_size, codes.stride(d), scales.stride(d)}};
  }
  SortDims(loop, 1, MxLoop::kValues);
  MergeDims(loop);
  return plan;
}

internal::MxOperands AsMatrices(Tensor values, MxTensor mx) {
  if (values.rank() == 1) {
    for (Tensor* tensor : {&values, &mx.data, &mx.scales}) *tensor = *tensor->Unsqueeze(0);
  }
  if (mx.direction == MxDirection::kRowwise) return {std::move(values), std::move(mx), {}};
  return {std::move(values), {}, std::move(mx)};
}

absl::Status Quantize(const Context& context, const MxTensor& out, Tensor values,
                      MxOptions options) {
  SW_RETURN_IF_ERROR(CheckOutput(out, values, options));
  if (values.empty() && IsMx(out.format)) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(values, PrepareToWrite(context, out.buffers(), values));
  if (!FitsLoop(out) || IsTransposeOnCpu(values))
    return internal::QuantizeMxBatch(context, {AsMatrices(values, out)}, options);

  SW_ASSIGN_OR_RETURN(const ReadPin input, values.PinRead(context.stream()), "values");
  SW_ASSIGN_OR_RETURN(const WritePin codes, out.data.PinWrite(context.stream()), "data");
  SW_ASSIGN_OR_RETURN(const WritePin scales, out.scales.PinWrite(context.stream()), "scales");
  return context.Run(kQuantizeMxKernel, {Plan(values, out), input.data(), codes.data(),
                                         scales.data(), values.dtype(), options});
}

absl::Status QuantizeBothWays(const Context& context, const MxPair& out, Tensor values,
                              MxOptions options) {
  const auto& [rowwise, columnwise] = out;
  if (rowwise.direction != MxDirection::kRowwise ||
      columnwise.direction != MxDirection::kColumnwise) {
    return InvalidArgument("the outputs must be one rowwise and one columnwise, in that order");
  }
  SW_RETURN_IF_ERROR(CheckOutput(rowwise, values, options), "rowwise");
  SW_RETURN_IF_ERROR(CheckOutput(columnwise, values, options), "columnwise");
  auto outputs = rowwise.buffers();
  for (const Tensor& buffer : columnwise.buffers()) outputs.push_back(buffer);
  SW_ASSIGN_OR_RETURN(values, PrepareToWrite(context, outputs, values));
  return internal::QuantizeMxBatch(context, {{values, rowwise, columnwise}}, options);
}

absl::Status Dequantize(const Context& context, const Tensor& out, MxTensor mx) {
  SW_RETURN_IF_ERROR(CheckOperands(out, mx));
  if (out.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(mx.data, PrepareToWrite(context, {out}, mx.data));
  SW_ASSIGN_OR_RETURN(mx.scales, PrepareToWrite(context, {out}, mx.scales));
  if (mx.tensor_scale) {
    SW_ASSIGN_OR_RETURN(mx.tensor_scale, PrepareToWrite(context, {out}, *mx.tensor_scale));
  }
  if (!FitsLoop(mx)) return internal::DequantizeMxBatch(context, {AsMatrices(out, mx)});

  SW_ASSIGN_OR_RETURN(const ReadPin codes, mx.data.PinRead(context.stream()), "data");
  SW_ASSIGN_OR_RETURN(const ReadPin scales, mx.scales.PinRead(context.stream()), "scales");
  SW_ASSIGN_OR_RETURN(const WritePin values, out.PinWrite(context.stream()), "values");
  return context.Run(kDequantizeMxKernel, {Plan(out, mx), values.data(), codes.data(),
                                           scales.data(), out.dtype(), mx.format});
}

constexpr char kQuantize[] = "quantize_mx";
constexpr char kDequantize[] = "dequantize_mx";

}  // namespace

absl::Status QuantizeMxInto(const Context& context, const MxTensor& out, const Tensor& values,
                            MxOptions options) {
  return Annotate(Quantize(context, out, values, options), kQuantize);
}

absl::Status QuantizeMxBothWaysInto(const Context& context, const MxPair& out, const Tensor& values,
                                    MxOptions options) {
  return Annotate(QuantizeBothWays(context, out, values, options), kQuantize);
}

absl::Status DequantizeMxInto(const Context& context, const Tensor& out, const MxTensor& mx) {
  return Annotate(Dequantize(context, out, mx), kDequantize);
}

absl::StatusOr<MxTensor> QuantizeMx(const Context& context, const Tensor& values, MxOptions options,
                                    MxDirection direction, MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(MxTensor result,
                      EmptyMx(context, values, options.format(), direction, scale_layout),
                      kQuantize);
  SW_RETURN_IF_ERROR(QuantizeMxInto(context, result, values, options));
  return result;
}

absl::StatusOr<MxPair> QuantizeMxBothWays(const Context& context, const Tensor& values,
                                          MxOptions options, MxScaleLayout scale_layout) {
  const auto empty = [&](MxDirection direction) {
    return EmptyMx(context, values, options.format(), direction, scale_layout);
  };
  SW_ASSIGN_OR_RETURN(MxTensor rowwise, empty(MxDirection::kRowwise), kQuantize);
  SW_ASSIGN_OR_RETURN(MxTensor columnwise, empty(MxDirection::kColumnwise), kQuantize);
  MxPair result{std::move(rowwise), std::move(columnwise)};
  SW_RETURN_IF_ERROR(QuantizeMxBothWaysInto(context, result, values, options));
  return result;
}

absl::StatusOr<Tensor> DequantizeMx(const Context& context, const MxTensor& mx, DType dtype) {
  SW_RETURN_IF_ERROR(CheckMxValueType(dtype), kDequantize);
  SW_RETURN_IF_ERROR(mx.Check(), kDequantize);
  SW_ASSIGN_OR_RETURN(Tensor result, Empty(context, mx.sizes(), dtype), kDequantize);
  SW_RETURN_IF_ERROR(DequantizeMxInto(context, result, mx));
  return result;
}

absl::StatusOr<MxTensor> RequantizeMx(const Context& context, const MxTensor& mx, MxOptions options,
                                      MxDirection direction, MxScaleLayout scale_layout) {
  if (mx.Check().ok() && mx.data.rank() >= 2 && !mx.data.empty() &&
      mx.direction == MxDirection::kRowwise && direction == MxDirection::kColumnwise &&
      options.format() == mx.format) {
    const IntSpan matrix = mx.data.sizes().last(2);
    if (internal::RequantizesDirectly(context, options, mx.data.numel() / matrix[0] / matrix[1])) {
      SW_ASSIGN_OR_RETURN(MxTensor result, RequantizeDirectly(context, mx, options, scale_layout),
                          "requantize_mx");
      return result;
    }
  }
  SW_ASSIGN_OR_RETURN(const Tensor values, DequantizeMx(context, mx));
  return QuantizeMx(context, values, options, direction, scale_layout);
}

absl::StatusOr<Tensor> LargestMagnitudes(const Context& context, const Tensor& values) {
  constexpr char kName[] = "largest_magnitudes";
  SW_RETURN_IF_ERROR(CheckMxValueType(values.dtype()), kName);
  const IntSpan sizes = internal::StackSizes(values);
  if (values.empty()) return Zeros(context, sizes, DType::kFloat32);
  if (values.numel() > kMaxTerms) {
    return InvalidArgument(kName, ": ", values.numel(), " elements are more than 2^40");
  }
  Tensor stack = values;
  while (stack.rank() < 2) stack = *stack.Unsqueeze(0);
  SW_ASSIGN_OR_RETURN(const Tensor flat, internal::LargestFinite(context, stack), kName);
  return flat.View(sizes);
}

}  // namespace stridewise
