#include "stridewise/tools/cli/checkpoint/commands/worker.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/tools/cli/checkpoint/value_range.h"

namespace stridewise::cli {
namespace {

// Elements that are quantized and then measured while they are still in the core's own cache. A
// format other than MX needs room for their decoded values too.
constexpr int64_t kMxSliceElements = int64_t{128} << 10;
constexpr int64_t kSliceElements = int64_t{32} << 10;

absl::StatusOr<Deviation> FinishMx(const Tensor& values, const MxTensor& mx) {
  SW_ASSIGN_OR_RETURN(const ReadPin originals, values.PinRead());
  SW_ASSIGN_OR_RETURN(const WritePin codes, mx.data.PinWrite());
  Deviation deviation;
  SW_RETURN_IF_ERROR(WithMxBlocks(mx, [&](const MxBlocks& blocks) {
    LowerCodesAtEdge(blocks, values.dtype(), codes.data());
    deviation = MeasureDeviation(originals.data(), values.dtype(), blocks.codes, blocks.element,
                                 blocks.scales, blocks.count);
  }));
  return deviation;
}

// All of a tensor of these sizes and this entry.
Window WholeOf(const SafetensorsEntry& entry, const Box& whole) {
  return {entry.name, *entry.dtype(), *Layout::RowMajor(whole.sizes)};
}

}  // namespace

absl::StatusOr<Tensor> Worker::Read(const Step& step, const Box& box) const {
  const Window window = SourceOf(step);
  SW_ASSIGN_OR_RETURN(const Tensor bytes,
                      checkpoint_.FindShard(window.name)->ReadBytes(window.name));
  SW_ASSIGN_OR_RETURN(const Layout layout, Crop(window.layout, box));
  return Tensor::Make(bytes.storage(), layout, window.dtype);
}

absl::Status Worker::Evict(const Step& step, const Box& box) const {
  if (step.stored) return step.stored->Evict(box);
  SW_ASSIGN_OR_RETURN(const Tensor values, Read(step, box));
  checkpoint_.FindShard(SourceOf(step).name)->Evict(values);
  return absl::OkStatus();
}

absl::StatusOr<float> Worker::LargestMagnitude(const Step& step, const Box& box) const {
  SW_ASSIGN_OR_RETURN(Tensor values, Read(step, box));
  if (values.strides()[2] != 1) {
    SW_ASSIGN_OR_RETURN(values, values.Transpose(1, 2));
  }
  SW_ASSIGN_OR_RETURN(const Tensor each, LargestMagnitudes(context_, values));
  SW_ASSIGN_OR_RETURN(const ReadPin pin, each.PinRead());
  float largest = 0;
  for (int64_t i = 0; i < each.numel(); ++i) {
    largest = std::max(largest, LoadUnaligned<float>(pin.data() + i * sizeof(float)));
  }
  return largest;
}

absl::StatusOr<Tensor> Worker::Pack(const Tensor& values, DType dtype) {
  if (values.IsContiguous() && values.dtype() == dtype) return values;
  SW_ASSIGN_OR_RETURN(Tensor copy, packed_.Get(values.sizes(), dtype));
  SW_RETURN_IF_ERROR(Copy(context_, copy, values));
  return copy;
}

absl::Status Worker::Write(const Window& window, const Box& box, Tensor values,
                           SafetensorsWriter& writer) {
  SW_ASSIGN_OR_RETURN(Layout place, Crop(window.layout, box));
  if (window.transposed()) {
    SW_ASSIGN_OR_RETURN(place, Transpose(place, 1, 2));
    SW_ASSIGN_OR_RETURN(values, values.Transpose(1, 2));
  }
  SW_ASSIGN_OR_RETURN(values, Pack(values, window.dtype));
  if (place.IsContiguous()) return writer.Write(context_, window.name, values, place.offset());
  for (int64_t matrix = 0; matrix < place.sizes()[0]; ++matrix) {
    for (int64_t row = 0; row < place.sizes()[1]; ++row) {
      const Box line = {{matrix, row, 0}, {1, 1, place.sizes()[2]}};
      SW_ASSIGN_OR_RETURN(const Tensor run, Crop(values, line));
      SW_ASSIGN_OR_RETURN(const Layout target, Crop(place, line));
      SW_RETURN_IF_ERROR(writer.Write(context_, window.name, run, target.offset()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Deviation> Worker::Finish(const Tensor& values, const MxTensor& mx) {
  if (IsMx(mx.format)) return FinishMx(values, mx);
  SW_ASSIGN_OR_RETURN(const Tensor floats, floats_.Get(values.sizes(), DType::kFloat32));
  SW_ASSIGN_OR_RETURN(const ReadPin originals, values.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin decoded, floats.PinRead());
  const auto measure = [&]() -> absl::StatusOr<Deviation> {
    SW_RETURN_IF_ERROR(DequantizeMxInto(context_, floats, mx));
    return CompareValues(originals.data(), values.dtype(), decoded.data(), values.numel());
  };
  SW_ASSIGN_OR_RETURN(const Deviation deviation, measure());
  // The norm bounds every value. Half the limit leaves room for the rounding of the sums.
  const double bound = std::sqrt(deviation.squared_signal) + deviation.max_error;
  if (deviation.finite() && bound < OverflowFrom(values.dtype()) / 2) return deviation;
  SW_ASSIGN_OR_RETURN(const WritePin codes, mx.data.PinWrite());
  LowerOverflowingCodes(decoded.data(), values.numel(), mx.element(), values.dtype(), codes.data());
  return measure();
}

absl::StatusOr<Deviation> Worker::Quantize(const Step& step, const MxOptions& options,
                                           const Box& box, SafetensorsWriter& writer) {
  SW_ASSIGN_OR_RETURN(Tensor values, Read(step, box));
  SW_ASSIGN_OR_RETURN(values, Pack(values, values.dtype()));
  const BlockFormat format = options.format();
  const Box codes_box = BytesOf(box, format);
  const Box scales_box = ScalesOf(box, format.block);
  SW_ASSIGN_OR_RETURN(Tensor codes, result_.Get(codes_box.sizes, format.data_type()));
  SW_ASSIGN_OR_RETURN(Tensor scales, scales_.Get(scales_box.sizes,
                                                 IsMx(format) ? DType::kUInt8 : format.scale_type));
  MxTensor mx{std::move(codes), std::move(scales), MxDirection::kRowwise, MxScaleLayout::kCompact,
              format};
  if (format.has_tensor_scale()) {
    SW_ASSIGN_OR_RETURN(mx.tensor_scale, tensor_scales_.Get({box.sizes[0]}, DType::kFloat32));
  }

  Deviation total;
  for (const Box& slice :
       CutIntoBoxes(box.sizes, format.block, IsMx(format) ? kMxSliceElements : kSliceElements)) {
    SW_ASSIGN_OR_RETURN(const Tensor from, Crop(values, slice));
    SW_ASSIGN_OR_RETURN(const MxTensor to, Crop(mx, slice));
    SW_RETURN_IF_ERROR(QuantizeMxInto(context_, to, from, options));
    SW_ASSIGN_OR_RETURN(Deviation deviation, Finish(from, to));
    if (!deviation.finite() && options.rounding == MxRounding::kEven) {
      // That rule makes NaN of a finite block whose largest magnitude rounds past float32's.
      SW_RETURN_IF_ERROR(QuantizeMxInto(context_, to, from, MxOptions::For(format)));
      SW_ASSIGN_OR_RETURN(deviation, Finish(from, to));
    }
    total += deviation;
  }

  const internal::QuantizedEntry entry = CodesOf(step);
  const Box whole = {{}, AsStack(entry.sizes)};
  SW_RETURN_IF_ERROR(
      Write(WholeOf(entry.parts[0], BytesOf(whole, format)), codes_box, mx.data, writer));
  SW_RETURN_IF_ERROR(
      Write(WholeOf(entry.parts[1], ScalesOf(whole, format.block)), scales_box, mx.scales, writer));
  if (mx.tensor_scale && box.start[1] == 0 && box.start[2] == 0) {
    SW_RETURN_IF_ERROR(writer.Write(context_, entry.parts[2].name, *mx.tensor_scale, box.start[0]));
  }
  return total;
}

absl::StatusOr<Deviation> Worker::Convert(const Step& step, const MxOptions& options,
                                          const Box& box, SafetensorsWriter& writer) {
  switch (step.action) {
    case Action::kQuantize:
      return Quantize(step, options, box, writer);
    case Action::kSkip: {
      SW_ASSIGN_OR_RETURN(Tensor values, Read(step, box));
      SW_RETURN_IF_ERROR(Write(TargetOf(step), box, std::move(values), writer));
      break;
    }
    case Action::kDequantize: {
      SW_ASSIGN_OR_RETURN(Tensor values, result_.Get(box.sizes, step.value_dtype));
      SW_RETURN_IF_ERROR(step.stored->Decode(context_, box, values, floats_));
      SW_RETURN_IF_ERROR(Write(TargetOf(step), box, std::move(values), writer));
      break;
    }
    case Action::kRemove:
      break;
  }
  return Deviation();
}

}  // namespace stridewise::cli
