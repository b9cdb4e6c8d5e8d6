// In every block format, a view, a member of a group and a factor of a product act as the values
// that they stand for. block_formats_follow_model holds those values to the manual.

#include <cmath>
#include <cstdint>
#include <vector>

#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/generators/groups.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum MxDirection;

const Context& CpuContext() {
  static const Context& context = *new Context({.threads = 1});
  return context;
}

Tensor DrawValues(Source& source, IntSpan sizes) {
  const Operand values = DenseOperand(sizes, DType::kBFloat16);
  values.SetElements(DrawBlockValues(source, DType::kBFloat16, values.tensor.numel(), true));
  return values.tensor;
}

absl::StatusOr<MxTensor> DrawQuantized(Source& source, IntSpan sizes) {
  const MxOptions options = DrawBlockOptions(source);
  const bool fits = !options.format().microscaled() || sizes.back() % options.block.cols == 0;
  const MxDirection direction = source.Bool() && fits ? kRowwise : kColumnwise;
  const MxScaleLayout layout = DrawScaleLayout(source, options.format());
  source.Log("quantize_mx(", FormatInts(sizes), ", direction=", direction, ", layout=", layout,
             ")");
  return QuantizeMx(CpuContext(), DrawValues(source, sizes), options, direction, layout);
}

absl::StatusOr<std::vector<float>> ValuesOf(const MxTensor& mx) {
  SW_ASSIGN_OR_RETURN(const Tensor values, DequantizeMx(CpuContext(), mx));
  return ToVector<float>(values);
}

// The manual's rule for a cut of one of the last two dimensions.
bool MayCut(const MxTensor& mx, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = mx.sizes()[dim];
  const bool along = (dim == 2) == (mx.direction == kRowwise);
  if (length == size) return true;
  if (along && mx.scale_layout == MxScaleLayout::kSwizzled) return false;
  int64_t unit = along ? mx.format.block.cols : mx.format.block.rows;
  if (unit == kWholeExtent) unit = 1;
  if (mx.scale_layout != MxScaleLayout::kCompact) unit *= along ? 4 : 128;
  if (unit == 1 && dim == 2 && mx.element() == MxElement::kE2M1) unit = 2;
  return length == 0 || (start % unit == 0 && (length % unit == 0 || start + length == size));
}

// Split cuts as Narrow does, and Select gives a row of each matrix or refuses.
absl::Status CheckOtherViews(const MxTensor& whole, const Tensor& values, int64_t dim,
                             int64_t start, int64_t length) {
  const int64_t size = values.sizes()[dim];
  const IntVector lengths = {start, length, size - start - length};
  const bool valid =
      dim == 0 || (MayCut(whole, dim, 0, start) && MayCut(whole, dim, start, length) &&
                   MayCut(whole, dim, start + length, lengths[2]));
  const absl::StatusOr<std::vector<MxTensor>> parts = whole.SplitWithSizes(lengths, dim - 3);
  SW_CLAIM(!parts.ok() || valid);
  SW_CLAIM(parts.ok() || (dim > 0 && absl::IsInvalidArgument(parts.status())), parts.status());
  if (parts.ok()) {
    SW_CLAIM(*ValuesOf((*parts)[1]) == *ToVector<float>(*values.Narrow(dim, start, length)));
  }
  SW_CLAIM(!whole.SplitWithSizes({size, 1}, dim).ok() && !whole.Split(-1, dim).ok());
  SW_CLAIM(!whole.Narrow(dim, start, size + 1).ok() && !whole.Select(dim, size).ok());

  const absl::StatusOr<MxTensor> selected = whole.Select(dim - 3, -1);
  SW_CLAIM(dim == 1 || selected.ok() == (dim == 0), selected.status());
  if (selected.ok()) SW_CLAIM(*ValuesOf(*selected) == *ToVector<float>(*values.Select(dim, -1)));
  return absl::OkStatus();
}

absl::Status CheckViews(Source& source) {
  const int64_t dim = source.Int(0, 2);
  IntVector sizes = {source.Pick({1, 2, 3}), source.Pick({2, 1, 18}), source.Pick({32, 2, 16})};
  if (dim > 0) sizes[dim] = source.Pick({32, 130, 160, 288});
  SW_ASSIGN_OR_RETURN(const MxTensor whole, DrawQuantized(source, sizes));
  SW_ASSIGN_OR_RETURN(const Tensor values, DequantizeMx(CpuContext(), whole));
  const int64_t step = dim == 0 ? 1 : source.Pick({128, 32, 16, 1});
  const int64_t start = source.Int(0, sizes[dim] / step) * step;
  const int64_t left = sizes[dim] - start;
  const int64_t length = source.Bool() ? left : source.Int(0, left / step) * step;
  source.Log("narrow(", dim, ", ", start, ", ", length, ")");
  absl::StatusOr<MxTensor> view = whole.Narrow(dim, start, length);
  SW_CLAIM(view.ok() == (dim == 0 || MayCut(whole, dim, start, length)), view.status());
  source.Reached(view.ok() ? "view" : "refused view");
  SW_RETURN_IF_ERROR(CheckOtherViews(whole, values, dim, start, length));
  if (!view.ok()) return absl::OkStatus();
  Tensor part = *values.Narrow(dim, start, length);
  while (!part.empty() && part.rank() > 1 && source.Bool()) {
    const int64_t index = source.Int(-part.sizes()[0], part.sizes()[0] - 1);
    source.Log("select(0, ", index, ")");
    const absl::StatusOr<MxTensor> next = view->Select(0, index);
    SW_CLAIM(next.ok() || part.rank() == 2, next.status());
    if (!next.ok()) break;
    view = next;
    part = *part.Select(0, index);
  }
  SW_CLAIM(view->sizes() == part.sizes());
  SW_CLAIM(view->data.storage() == whole.data.storage() &&
           view->scales.storage() == whole.scales.storage());
  SW_ASSIGN_OR_RETURN(const std::vector<float> seen, ValuesOf(*view));
  SW_CLAIM(seen == *ToVector<float>(part));

  // Writing through the view changes nothing outside it, or is refused.
  const absl::Status written = QuantizeMxInto(CpuContext(), *view, DrawValues(source, part.sizes()),
                                              MxOptions::For(whole.format));
  SW_CLAIM(written.ok() != view->shares_scales, written);
  source.Reached("shared scale", view->shares_scales);
  SW_RETURN_IF_ERROR(DequantizeMxInto(CpuContext(), part, *view));
  SW_ASSIGN_OR_RETURN(const std::vector<float> after, ValuesOf(whole));
  SW_CLAIM(after == *ToVector<float>(values));
  return absl::OkStatus();
}

absl::Status CheckGroup(Source& source, const Context& context) {
  const MxOptions options = DrawBlockOptions(source);
  const MxScaleLayout scale_layout = DrawScaleLayout(source, options.format());
  const GroupLayout layout = DrawGroupLayout(source);
  SW_ASSIGN_OR_RETURN(const GroupedTensor plain,
                      GroupedTensor::Wrap(layout, DrawValues(source, {layout.capacity()})));
  SW_ASSIGN_OR_RETURN(const GroupedTensor group,
                      QuantizeMxBothWays(context, plain, options, scale_layout));
  if (source.Bool() && layout.numel() > 0) {
    source.Reached("restored");
    SW_ASSIGN_OR_RETURN(const GroupedTensor copy,
                        QuantizeMxBothWays(context, plain, options, scale_layout));
    SW_RETURN_IF_ERROR(group.Detach().Release());
    for (const Tensor& buffer : group.mx(kColumnwise)->buffers())
      SW_CLAIM(buffer.storage().released());
    SW_RETURN_IF_ERROR(group.Restore(CpuContext(), copy));
  }
  const MxDirection direction = source.PickFrom(kMxDirections);
  SW_ASSIGN_OR_RETURN(const GroupedTensor back,
                      DequantizeMx(context, group, DType::kFloat32, direction));
  for (int64_t i = 0; i < layout.members(); ++i) {
    SW_ASSIGN_OR_RETURN(const MxTensor alone, QuantizeMx(CpuContext(), *plain.Member(i), options,
                                                         direction, scale_layout));
    SW_ASSIGN_OR_RETURN(const std::vector<float> wanted, ValuesOf(alone));
    SW_CLAIM(*ValuesOf(*group.MxMember(i, direction)) == wanted, "member ", i);
    SW_CLAIM(*ToVector<float>(*back.Member(i)) == wanted, "member ", i);
  }
  return absl::OkStatus();
}

// A factor of (rows, cols) in either order, and its values.
struct Factor {
  MatmulOperand operand;
  std::vector<float> values;
};

absl::StatusOr<Factor> DrawFactor(Source& source, int64_t rows, int64_t cols, bool quantized) {
  const bool transposed = source.Bool();
  const IntVector sizes = transposed ? IntVector{cols, rows} : IntVector{rows, cols};
  Tensor values = DrawValues(source, sizes);
  MatmulOperand operand = values;
  if (quantized) {
    SW_ASSIGN_OR_RETURN(const MxTensor mx, DrawQuantized(source, sizes));
    SW_ASSIGN_OR_RETURN(values, DequantizeMx(CpuContext(), mx));
    operand = mx;
  }
  SW_ASSIGN_OR_RETURN(
      values, Cast(CpuContext(), transposed ? *values.Transpose(0, 1) : values, DType::kFloat32));
  return Factor{transposed ? Transposed(operand) : operand, *ToVector<float>(values)};
}

absl::Status CheckProduct(Source& source, const Context& context) {
  const int64_t rows = source.Pick({2, 2, 6, 130});
  const int64_t cols = rows > 6 ? 2 : source.Pick({64, 2, 130});
  const int64_t depth = source.Pick({64, 32, 2, 160});
  const int64_t sides = source.Int(1, 3);
  SW_ASSIGN_OR_RETURN(const Factor a, DrawFactor(source, rows, depth, sides >= 2));
  SW_ASSIGN_OR_RETURN(const Factor b, DrawFactor(source, depth, cols, sides != 2));
  SW_ASSIGN_OR_RETURN(const Tensor product, Matmul(context, a.operand, b.operand, DType::kFloat32));
  SW_ASSIGN_OR_RETURN(const std::vector<float> got, ToVector<float>(product));
  for (int64_t i = 0; i < rows * cols; ++i) {
    double sum = 0;
    double magnitude = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term = double{a.values[i / cols * depth + k]} * b.values[k * cols + i % cols];
      sum += term;
      magnitude += std::abs(term);
    }
    const auto terms = static_cast<double>(depth);
    SW_CLAIM(std::abs(got[i] - sum) <= (terms + 5) * 0x1p-23 * magnitude + terms * 0x1p-100,
             "element ", i, " is ", got[i], ", not ", sum);
  }
  return absl::OkStatus();
}

absl::Status QuantizedActsAsItsValues(Source& source) {
  const int64_t kind = source.Int(0, 2);
  if (kind == 0) return CheckViews(source);
  const Context& context = source.OneIn(8) ? ReferenceContext() : DrawContext(source);
  return kind == 1 ? CheckGroup(source, context) : CheckProduct(source, context);
}

// ScaledMm is given codes and scales apart, and must tell their format from types and sizes alone.
absl::Status ScaledMmInfersTheFormat(Source& source) {
  const Context& context = CpuContext();
  const int64_t family = source.Int(0, 3);
  const int64_t depth = source.Pick({32, 160, 256});
  const auto draw = [&](int64_t lines) -> absl::StatusOr<MxTensor> {
    const BlockShape block = family == 0 ? source.Pick({kBlockMatrix, kBlockRow})
                                         : source.Pick({kBlock1x128, kBlock128x128});
    const BlockFormat format = family < 2 ? Fp8Format(block)
                               : family == 2
                                   ? MxFormat(source.Pick({MxElement::kE4M3, MxElement::kE2M1}))
                                   : kNvFp4;
    const MxScaleLayout layout =
        family >= 2 && source.Bool() ? MxScaleLayout::kSwizzled : MxScaleLayout::kCompact;
    source.Log(format, " of ", lines, " x ", depth, ", layout ", layout);
    SW_ASSIGN_OR_RETURN(MxTensor mx, QuantizeMx(context, DrawValues(source, {lines, depth}),
                                                MxOptions::For(format), kRowwise, layout));
    if (mx.tensor_scale) SW_RETURN_IF_ERROR(Fill(context, *mx.tensor_scale, 1.0));
    return mx;
  };
  const int64_t rows = source.Pick({1, 3});
  const int64_t cols = source.Pick({2, 5, 130});
  SW_ASSIGN_OR_RETURN(const MxTensor a, draw(rows));
  SW_ASSIGN_OR_RETURN(const MxTensor b, draw(cols));
  const Tensor codes = *b.data.Transpose(0, 1);
  const Tensor scales = b.scales.rank() == 2 ? *b.scales.Transpose(0, 1) : b.scales;
  SW_ASSIGN_OR_RETURN(const Tensor product, ScaledMm(context, a.data, codes, a.scales, scales,
                                                     {.dtype = DType::kFloat32}));
  const std::vector<float> got = *ToVector<float>(product);
  const std::vector<float> left = *ValuesOf(a);
  const std::vector<float> right = *ValuesOf(b);
  for (int64_t i = 0; i < rows * cols; ++i) {
    double sum = 0;
    double magnitude = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term = double{left[i / cols * depth + k]} * right[i % cols * depth + k];
      sum += term;
      magnitude += std::abs(term);
    }
    SW_CLAIM(std::abs(got[i] - sum) <= 0x1p-15 * magnitude + 0x1p-100, got[i], " for ", sum);
  }

  SW_ASSIGN_OR_RETURN(const Tensor misfit, Zeros(context, {7, 7}, scales.dtype()));
  SW_CLAIM(!ScaledMm(context, a.data, codes, misfit, scales).ok() &&
           !ScaledMm(context, a.data, codes, a.scales, misfit).ok());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ScaledMmInfersTheFormat);
SW_PROPERTY(QuantizedActsAsItsValues, "view", "refused view", "shared scale", "restored");

}  // namespace stridewise::proptest
