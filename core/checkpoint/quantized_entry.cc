#include "stridewise/core/checkpoint/quantized_entry.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise::internal {
namespace {

using Sizes = std::vector<int64_t>;

Sizes DataSizes(const QuantizedEntry& entry) {
  Sizes sizes = entry.sizes;
  sizes.back() /= entry.format.elements_per_byte();
  return sizes;
}

Sizes StackSizes(const QuantizedEntry& entry) {
  return entry.sizes.size() < 2 ? Sizes() : Sizes(entry.sizes.begin(), entry.sizes.end() - 2);
}

// One number stands for all.
absl::StatusOr<Tensor> WithSizes(const Tensor& tensor, IntSpan sizes) {
  return tensor.numel() == 1 ? tensor.Squeeze().Expand(sizes) : tensor.View(sizes);
}

}  // namespace

absl::StatusOr<QuantizedEntry> DescribeQuantized(const std::string& name, IntSpan sizes,
                                                 const BlockFormat& format, MxDirection direction,
                                                 MxScaleLayout scale_layout) {
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes,
                      MxScaleSizes(sizes, direction, scale_layout, format));
  QuantizedEntry entry{name, Sizes(sizes.begin(), sizes.end()), format, direction, scale_layout};
  const bool model_opt = format == kNvFp4;
  const bool packed = format.elements_per_byte() > 1 && !model_opt;
  entry.parts = {
      {name + (packed ? "_packed" : ""), SafetensorsType(format.data_type()), DataSizes(entry)},
      {name + "_scale", SafetensorsType(IsMx(format) ? DType::kUInt8 : format.scale_type),
       Sizes(scale_sizes.begin(), scale_sizes.end())}};
  if (format.has_tensor_scale()) {
    Sizes stack = StackSizes(entry);
    if (!model_opt) stack.push_back(1);
    entry.parts.push_back({name + (model_opt ? "_scale_2" : "_global_scale"),
                           SafetensorsType(DType::kFloat32), std::move(stack)});
  }
  return entry;
}

absl::StatusOr<QuantizedEntry> DescribeGptOssExperts(const std::string& name, IntSpan sizes) {
  SW_ASSIGN_OR_RETURN(QuantizedEntry entry, DescribeQuantized(name, sizes, kMxFp4));
  entry.transposed = true;
  SafetensorsEntry& data = entry.parts[0];
  SafetensorsEntry& scales = entry.parts[1];
  data.name = name + "_blocks";
  data.sizes = scales.sizes;
  data.sizes.push_back(kMxFp4.block.cols / kMxFp4.elements_per_byte());
  scales.name = name + "_scales";
  return entry;
}

absl::StatusOr<MxTensor> ViewParts(const QuantizedEntry& entry, absl::Span<const Tensor> parts) {
  const BlockFormat& format = entry.format;
  SW_ASSIGN_OR_RETURN(Tensor data, parts[0].ViewAsDType(format.data_type()));
  SW_ASSIGN_OR_RETURN(data, data.View(DataSizes(entry)));
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes,
                      MxScaleSizes(entry.sizes, entry.direction, entry.scale_layout, format));
  SW_ASSIGN_OR_RETURN(Tensor scales, WithSizes(parts[1], scale_sizes));
  if (scales.dtype() == DType::kUInt8) {
    SW_ASSIGN_OR_RETURN(scales, scales.ViewAsDType(format.scale_type));
  }
  MxTensor mx{std::move(data), std::move(scales), entry.direction, entry.scale_layout, format};
  if (format.has_tensor_scale()) {
    SW_ASSIGN_OR_RETURN(mx.tensor_scale, WithSizes(parts[2], StackSizes(entry)));
  }
  return mx;
}

absl::StatusOr<MxTensor> WidenScales(const Context& context, MxTensor mx) {
  if (ElementSize(mx.scales.dtype()) == 2) {
    SW_ASSIGN_OR_RETURN(mx.scales, Cast(context, mx.scales, DType::kFloat32));
  }
  return mx;
}

}  // namespace stridewise::internal
