// In every element format, direction and scale layout, a matrix holds exactly the blocks that
// the manual defines, where the format says they are. Padding is written as 0 and not read.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/ops/copy.h"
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

absl::Status CheckBlocks(const Form& form, const Operand& got_data, const Operand& got_scales,
                         const std::vector<double>& values, MxOptions options) {
  Bytes data(got_data.tensor.numel());
  Bytes scales(got_scales.tensor.numel());
  form.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t) {
    std::array<double, 32> numbers = {};
    for (size_t i = 0; i < indices.size(); ++i) numbers[i] = values[indices[i]];
    const model::MxBlock block = model::Quantize(numbers, options);
    scales[scale] = std::byte{block.scale};
    for (size_t i = 0; i < indices.size(); ++i) form.SetCode(data, indices[i], block.codes[i]);
  });
  SW_RETURN_IF_ERROR(got_scales.CheckElements(scales), "scales");
  return Annotate(got_data.CheckElements(data), "data");
}

absl::Status CheckQuantized(const Drawn& out, const Operand& values, MxOptions options) {
  const Bytes input = values.Elements();
  const auto format = model::FloatFormat::Of(values.tensor.dtype());
  const size_t size = ElementSize(values.tensor.dtype());
  std::vector<double> numbers(values.tensor.numel());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = format.Load(&input[i * size]);
  SW_RETURN_IF_ERROR(CheckBlocks(out.form, out.data, out.scales, numbers, options));
  SW_CLAIM(out.data.GapsMatch(out.data_before) && out.scales.GapsMatch(out.scales_before));
  return absl::OkStatus();
}

MxOptions DrawOptions(Source& source, const Form& form) {
  const MxOptions options{
      form.format.element,
      source.Pick({MxRounding::kRceil, MxRounding::kFloor, MxRounding::kCeil, MxRounding::kEven}),
      source.Pick({MxNonFinite::kPerElement, MxNonFinite::kWholeBlock})};
  source.Log("quantize_mx(rounding=", options.rounding, ", non_finite=", options.non_finite, ")");
  return options;
}

absl::Status CheckQuantize(Source& source, const Context& context, Form form, DType dtype) {
  const MxOptions options = DrawOptions(source, form);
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

// Codes whose columns differ in size, under scales that differ by row, so that elements move to
// every binade and below the last.
void SetRowwiseBlocks(Source& source, const Drawn& in) {
  const Form& form = in.form;
  const int top = source.Pick({127, 45, 40, 39, 20, 230, 231, 255});
  const uint64_t spread = source.Pick({3, 1, 12, 20});
  const uint64_t stride = source.Pick({1, 3});
  const int64_t zero_cols = source.Pick({0, 5});
  const bool specials = source.OneIn(8);
  const model::FloatFormat& format = model::FormatOf(form.format.element);
  const int sign = form.per_byte() == 1 ? 128 : 8;
  int finite = 0;
  while (finite < sign && std::isfinite(format.Decode(finite))) ++finite;
  Random random(source);
  Bytes data(in.data.tensor.numel());
  Bytes scales(in.scales.tensor.numel());
  form.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t) {
    const bool zero_row = spread == 20 && random.Next() % 8 == 0;
    scales[scale] = std::byte(zero_row ? 0 : top - random.Next() % spread);
    for (const int64_t i : indices) {
      const uint64_t r = random.Next();
      uint64_t magnitude = r % (finite - i % form.cols % stride * finite / 3);
      if (zero_row || i % 32 < zero_cols) magnitude = 0;
      if (specials && (r >> 32) % 512 == 0) magnitude = std::min(finite, sign - 1);
      form.SetCode(data, i, magnitude + (r >> 63) * sign);
    }
  });
  in.data.SetElements(data);
  in.scales.SetElements(scales);
}

absl::Status CheckRequantize(Source& source, const Context& context, Form form) {
  const Drawn in(source, form, Repeats::kNever);
  SetRowwiseBlocks(source, in);
  const Bytes data = in.data.Elements();
  const Bytes scales = in.scales.Elements();
  std::vector<double> values(form.stack * form.rows * form.cols);
  form.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t) {
    for (const int64_t i : indices) {
      values[i] = model::Dequantize(form.format.element, form.Code(data, i),
                                    static_cast<uint8_t>(scales[scale]));
    }
  });
  const MxOptions options = DrawOptions(source, form);
  form.direction = MxDirection::kColumnwise;
  form.layout = source.PickFrom(kMxScaleLayouts);
  source.Log("requantize_mx(", form.layout, ")");
  source.Reached("requantized", values.size() >= 2048);
  SW_ASSIGN_OR_RETURN(const MxTensor got,
                      RequantizeMx(context, in.mx(), options, form.direction, form.layout));
  const Operand out_data = DenseOperand(form.data_sizes(), got.data.dtype());
  const Operand out_scales = DenseOperand(form.scale_sizes(), got.scales.dtype());
  SW_RETURN_IF_ERROR(Copy(context, out_data.tensor, got.data));
  SW_RETURN_IF_ERROR(Copy(context, out_scales.tensor, got.scales));
  return CheckBlocks(form, out_data, out_scales, values, options);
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
  if (!source.OneIn(3)) return CheckQuantize(source, context, form, dtype);
  return form.rowwise() && source.Bool() ? CheckRequantize(source, context, form)
                                         : CheckDequantize(source, context, form, dtype);
}

}  // namespace

SW_PROPERTY(MxFormsFollowBlocks, "both ways", "converted", "requantized", "short block", "wide",
            "not finite", "empty", "permuted", "gaps", "negative stride", "stride 0", "misaligned");

}  // namespace stridewise::proptest
