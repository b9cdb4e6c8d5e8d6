// Matrix products take exactly the operands that their headers allow, and so does a GPU.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/matmul/gpu_rules.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

GroupedTensor GroupOf(IntSpan rows, int64_t cols) {
  const GroupLayout layout = GroupLayout::VaryingFirst(rows, cols).value();
  return GroupedTensor::Wrap(layout, ZerosOf(layout.sizes())).value();
}

absl::Status GroupedProductsTakeFittingSizes(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  if (source.Bool()) {
    constexpr char kCause[] = "b must have sizes";
    IntVector b = {args.Draw({2}, {3}, kCause), args.Draw({4}, {3}, kCause), 5};
    if (args.Spoil(kCause)) b.push_back(1);
    const GroupedTensor out =
        GroupOf({1, args.Draw({2}, {3}, "out must")}, args.Draw({5}, {6}, "out must"));
    return args.Check(GroupedMmInto(context, out, GroupOf({1, 2}, 4), ZerosOf(b)));
  }
  const auto operand = [&] { return ZerosOf(IntVector(args.Draw({2}, {1, 4}, "rank 2 or 3"), 2)); };
  const Tensor a = operand();
  const Tensor b = operand();
  return args.Check(GroupedMm(context, a, b, args.OfRank({2}, kInt32, "offs: must be")));
}

absl::Status ProductsChooseTheirType(Source& source) {
  Arguments args(source);
  const auto type = [&] { return source.Pick({kFloat32, kBFloat16, kFloat16, kFloat8E4M3}); };
  const DType left = type();
  const DType right = type();
  const Tensor b = ZerosOf({2}, right);
  const auto y = Matmul(ReferenceContext(), ZerosOf({2, 2}, left),
                        args.Spoil("needs rank 2") ? Transposed(b) : b);
  DType wanted = left == right || right == kFloat8E4M3 ? left
                 : left == kFloat8E4M3                 ? right
                                                       : kFloat32;
  if (wanted == kFloat8E4M3) wanted = kBFloat16;
  SW_CLAIM(!y.ok() || y->dtype() == wanted, left, " and ", right);
  return args.Check(y);
}

absl::Status ScalesCoverLinesOrTensors(Source& source) {
  Arguments args(source);
  const auto scale = [&](IntSpan lines) {
    if (args.Spoil("scale"))
      return ZerosOf(
          source.Pick<IntVector>({{3, 5}, {lines[1], lines[0]}, {3}, {lines[0], lines[1], 1}}));
    return ZerosOf(source.Bool() ? lines : IntSpan());
  };
  const Tensor scale_a = scale({3, 1});
  const Tensor scale_b = scale({1, 5});
  const Tensor a = ZerosOf({3, 4}, kFloat8E4M3);
  const Tensor b = ZerosOf({4, 5}, kFloat8E4M3);
  SW_CLAIM(HasBlockScales(a, b, scale_a, scale_b) != args.valid());
  return args.Check(ScaledMm(ReferenceContext(), a, b, scale_a, scale_b));
}

absl::Status GpusTakeTheirOwnLayouts(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  if (source.Bool()) {
    const auto operand = [&] {
      const MxElement element = args.Spoil("must be E2M1") ? MxElement::kE2M1 : MxElement::kE4M3;
      const MxScaleLayout layout =
          args.Spoil("swizzled") ? MxScaleLayout::kCompact : MxScaleLayout::kSwizzled;
      return QuantizeMx(context, ZerosOf({16, 32}), {element}, MxDirection::kRowwise, layout)
          .value();
    };
    const MxTensor a = operand();
    return args.Check(CheckGpuScaledMm(a, Transposed(operand())));
  }
  const auto operand = [&](int64_t lines, DType dtype) {
    if (args.Spoil("8-bit floats")) dtype = kFloat16;
    const int64_t pitch = lines == 1 ? 0 : args.Draw({32, 48}, {16}, "leading stride");
    return *ZerosOf({1024}, dtype)
                .AsStrided({lines, args.Draw({32}, {16}, "are not (M, K)")}, {pitch, 1});
  };
  const bool both = args.Spoil("only one may be E5M2");
  const int64_t wide = source.Int(0, 2);
  Tensor a = operand(source.Pick({1, 3}), both || wide == 1 ? kFloat8E5M2 : kFloat8E4M3);
  Tensor b = *operand(16, both || wide == 2 ? kFloat8E5M2 : kFloat8E4M3).Transpose(0, 1);
  if (args.Spoil("are not (M, K)")) a = *a.Select(0, 0);
  if (args.Spoil("are not (M, K)")) b = *b.Select(1, 0);
  return args.Check(CheckGpuScaledMm(a, b));
}

// The result may lie over either operand, which is then read first.
absl::Status ProductsReadBeforeTheyWrite(Source& source) {
  const Context& context = DrawContext(source);
  const int64_t kind = source.Int(0, 3);
  const bool over_a = source.Bool();
  source.Log("product ", kind, over_a ? " over a" : " over b");
  const auto counting = [&](float step) {
    std::vector<float> values = {1};
    while (values.size() < 8) values.push_back(values.back() + step);
    return FromValues<float>(context, {2, 2, 2}, values).value();
  };
  const Tensor a = counting(1);
  const Tensor b = counting(-2);
  const auto group = [](const Tensor& x) {
    return *GroupedTensor::Wrap(*GroupLayout::VaryingFirst({2, 2}, 2), x);
  };
  const auto multiply = [&](const Tensor& out) {
    if (kind == 0) return MatmulInto(context, out, a, b);
    if (kind == 1) return GroupedMmInto(context, out, a, b, std::nullopt);
    if (kind == 2) return GroupedMmInto(context, group(*out.Flip({1, 2})), group(a), b);
    return GroupedMmWeightGradInto(context, out, group(a), group(b));
  };
  // Backwards, so that the first product lands on what the second reads.
  const IntVector dims = kind == 2 ? IntVector{0} : IntVector{0, 1};
  const Tensor apart = *counting(0).Flip(dims);
  const Tensor over = *(over_a ? a : b).Flip(dims);
  SW_RETURN_IF_ERROR(multiply(apart));
  SW_RETURN_IF_ERROR(multiply(over));
  SW_CLAIM(*ToVector<float>(over) == *ToVector<float>(apart));
  source.Reached("accepted");
  return absl::OkStatus();
}

// Each matrix is one number, so the result shows which two met.
absl::Status StacksBroadcast(Source& source) {
  const Context& context = ReferenceContext();
  const IntVector stack = {source.Int(1, 3), source.Int(1, 3), source.Int(1, 2)};
  std::vector<Tensor> operands;
  std::vector<float> wanted(stack[0] * stack[1] * stack[2], 1);
  for (const float step : {1.0F, 19.0F}) {
    IntVector sizes(stack.begin() + (step == 1 ? 0 : source.Int(0, 2)), stack.end());
    for (int64_t& size : sizes) size = source.OneIn(3) ? 1 : size;
    sizes.insert(sizes.end(), {1, 1});
    source.Log(FormatInts(sizes));
    std::vector<float> values(Layout::RowMajor(sizes)->numel());
    for (size_t i = 0; i < values.size(); ++i) values[i] = 1 + step * static_cast<float>(i);
    operands.push_back(*FromValues<float>(context, sizes, values));
    const auto each =
        ToVector<float>(*operands.back().Expand({stack[0], stack[1], stack[2], 1, 1}));
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] *= (*each)[i];
  }
  const bool swapped = source.Bool();
  SW_ASSIGN_OR_RETURN(const Tensor y, Matmul(context, operands[swapped], operands[!swapped]));
  SW_CLAIM(*ToVector<float>(*y.Expand({stack[0], stack[1], stack[2], 1, 1})) == wanted);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(GroupedProductsTakeFittingSizes, "accepted", "refused");
SW_PROPERTY(ProductsChooseTheirType, "accepted", "refused");
SW_PROPERTY(ScalesCoverLinesOrTensors, "accepted", "refused");
SW_PROPERTY(GpusTakeTheirOwnLayouts, "accepted", "refused");
SW_PROPERTY(ProductsReadBeforeTheyWrite, "accepted");
SW_PROPERTY(StacksBroadcast);

}  // namespace stridewise::proptest
