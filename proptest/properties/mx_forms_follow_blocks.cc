// In every element format, direction and scale layout, a matrix holds exactly the blocks that
// the manual defines, where the format says they are. Padding is written as 0 and not read.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/models/block_grid.h"
#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/models/mx.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using Bytes = std::vector<std::byte>;
using Form = model::BlockGrid;

int64_t Up(int64_t x, int64_t n) { return (x + n - 1) / n * n; }

struct Drawn {
  Drawn(Source& source, const Form& form, Repeats repeats)
      : form(form),
        data(DrawOperand(source, "data", form.data_sizes(), MxDataType(form.format.element),
                         repeats)),
        scales(DrawOperand(source, "scales", form.scale_sizes(), DType::kUInt8, repeats)),
        data_before(data.Snapshot()),
        scales_before(scales.Snapshot()) {}

  MxTensor mx() const { return {data.tensor, scales.tensor, form.direction, form.layout}; }

  Form form;
  Operand data;
  Operand scales;
  Bytes data_before;
  Bytes scales_before;
};

// Within a few exponents of each other, so that blocks in either direction keep most of them, and
// rich in ties.
Bytes DrawValues(Source& source, DType dtype, int64_t count) {
  const int top = source.Pick({0, 12, -20, 125, -118, -128});
  const uint64_t spread = source.Pick({3, 20});
  const bool specials = source.OneIn(3);
  source.Reached("not finite", specials && count > 1000);
  Random random(source);
  const auto format = model::FloatFormat::Of(dtype);
  Bytes bytes(count * ElementSize(dtype));
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t r = random.Next();
    const float nudge = (r >> 8) % 4 == 0 ? 0x1p-18F : 0;
    float value = std::ldexp(static_cast<float>(r % 64) / 16 + nudge,
                             top - static_cast<int>((r >> 16) % spread));
    if (specials && (r >> 32) % 64 == 0) value = (r >> 40) % 2 == 0 ? INFINITY : NAN;
    format.Store(&bytes[i * ElementSize(dtype)], r >> 63 == 0 ? value : -value);
    if (std::isnan(value) && r >> 63 == 1)
      bytes[(i + 1) * ElementSize(dtype) - 1] |= std::byte{0x80};
  }
  return bytes;
}

absl::Status CheckQuantized(const Drawn& out, const Operand& values, MxOptions options) {
  const Form& form = out.form;
  const Bytes input = values.Elements();
  Bytes data(out.data.tensor.numel());
  Bytes scales(out.scales.tensor.numel());
  const auto format = model::FloatFormat::Of(values.tensor.dtype());
  const int64_t size = ElementSize(values.tensor.dtype());
  form.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t) {
    std::array<double, 32> numbers = {};
    for (size_t i = 0; i < indices.size(); ++i) numbers[i] = format.Load(&input[indices[i] * size]);
    const model::MxBlock block = model::Quantize(numbers, options);
    scales[scale] = std::byte{block.scale};
    for (size_t i = 0; i < indices.size(); ++i) form.SetCode(data, indices[i], block.codes[i]);
  });
  SW_RETURN_IF_ERROR(out.scales.CheckElements(scales), "scales");
  SW_RETURN_IF_ERROR(out.data.CheckElements(data), "data");
  SW_CLAIM(out.data.GapsMatch(out.data_before) && out.scales.GapsMatch(out.scales_before));
  return absl::OkStatus();
}

absl::Status CheckQuantize(Source& source, const Context& context, Form form, DType dtype) {
  const MxOptions options{
      form.format.element,
      source.Pick({MxRounding::kRceil, MxRounding::kFloor, MxRounding::kCeil, MxRounding::kEven}),
      source.Pick({MxNonFinite::kPerElement, MxNonFinite::kWholeBlock})};
  source.Log("quantize_mx(rounding=", options.rounding, ", non_finite=", options.non_finite, ")");
  const Operand values = DrawOperand(source, "values", {form.stack, form.rows, form.cols}, dtype);
  values.SetElements(DrawValues(source, dtype, values.tensor.numel()));
  const Drawn out(source, form, Repeats::kNever);
  if (form.rowwise() && source.Bool()) {
    source.Reached("both ways");
    form.direction = MxDirection::kColumnwise;
    const Drawn other(source, form, Repeats::kNever);
    SW_RETURN_IF_ERROR(
        QuantizeMxBothWaysInto(context, {out.mx(), other.mx()}, values.tensor, options));
    SW_RETURN_IF_ERROR(CheckQuantized(other, values, options), "columnwise");
  } else {
    SW_RETURN_IF_ERROR(QuantizeMxInto(context, out.mx(), values.tensor, options));
  }
  return CheckQuantized(out, values, options);
}

// The scales are random, padding included.
absl::Status CheckDequantize(Source& source, const Context& context, const Form& form,
                             DType dtype) {
  const Drawn in(source, form, Repeats::kAllowed);
  Bytes scales = in.scales.Elements();
  if (source.Bool()) {  // Away from both ends, where kernels take their quick path.
    for (std::byte& scale : scales) scale = (scale & std::byte{0x3F}) | std::byte{0x40};
    in.scales.SetElements(scales);
    scales = in.scales.Elements();
  }
  const Bytes data = in.data.Elements();
  const Operand values =
      DrawOperand(source, "values", {form.stack, form.rows, form.cols}, dtype, Repeats::kNever);
  const auto format = model::FloatFormat::Of(dtype);
  Bytes wanted(values.tensor.numel() * ElementSize(dtype));
  form.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t) {
    for (const int64_t i : indices) {
      format.Store(&wanted[i * ElementSize(dtype)],
                   model::Dequantize(form.format.element, form.Code(data, i),
                                     static_cast<uint8_t>(scales[scale])));
    }
  });

  MxTensor mx = in.mx();
  if (source.OneIn(3)) {
    const auto layout = source.PickFrom(kMxScaleLayouts);
    source.Log("convert_mx_scales(", layout, ")");
    source.Reached("converted");
    SW_ASSIGN_OR_RETURN(mx, ConvertMxScales(context, mx, layout));
  }
  const Bytes before = values.Snapshot();
  source.Log("dequantize_mx");
  SW_RETURN_IF_ERROR(DequantizeMxInto(context, values.tensor, mx));
  SW_RETURN_IF_ERROR(values.CheckElements(wanted), "values");
  SW_CLAIM(values.GapsMatch(before));
  return absl::OkStatus();
}

absl::Status MxFormsFollowBlocks(Source& source) {
  const Context& context = source.OneIn(8) ? ReferenceContext() : DrawContext(source);
  Form form{.stack = source.Pick({1, 1, 1, 2, 3, 0}),
            .rows = source.Pick({1, 2, 5, 31, 32, 33, 64, 70, 131, 0}),
            .cols = source.Pick({1, 6, 32, 63, 64, 96, 130, 288, 0}),
            .format = MxFormat(source.PickFrom(kMxElements)),
            .direction = source.PickFrom(kMxDirections),
            .layout = source.PickFrom(kMxScaleLayouts)};
  if (form.rows <= 2 && form.stack == 1 && source.OneIn(4)) form.cols += 4096;
  form.cols = Up(form.cols, form.rowwise() ? 32 : form.per_byte());
  source.Log("element=", form.format.element, ", direction=", form.direction,
             ", layout=", form.layout);
  source.Reached("wide", form.cols > 4096);
  source.Reached("short block", (form.rowwise() ? form.cols : form.rows) % 32 != 0);
  const DType dtype = source.Pick({DType::kBFloat16, DType::kFloat32, DType::kFloat16});
  return source.OneIn(3) ? CheckDequantize(source, context, form, dtype)
                         : CheckQuantize(source, context, form, dtype);
}

}  // namespace

SW_PROPERTY(MxFormsFollowBlocks, "both ways", "converted", "short block", "wide", "not finite",
            "empty", "permuted", "gaps", "negative stride", "stride 0", "misaligned");

}  // namespace stridewise::proptest
