// A gradient is the same whichever of the other operands require theirs.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "stridewise/core/autograd/attention.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/grouped.h"
#include "stridewise/core/autograd/matmul.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;
using Variables = std::vector<Variable>;

struct Call {
  std::vector<IntVector> sizes;
  std::function<absl::StatusOr<Variable>(const Context&, const Variables&)> run;
  size_t narrow = 0;  // How many operands, from the first, are FP8.
};

Call DrawCall(Source& source) {
  const int64_t kind = source.Int(0, 3);
  source.Log("call ", kind);
  if (kind == 0) {
    return {{{2, 3}, {3, 4}},
            [](const Context& context, const Variables& x) { return Matmul(context, x[0], x[1]); }};
  }
  if (kind == 1) {
    return {{{2, 3}, {3, 4}, {2, 1}, {1, 4}},
            [](const Context& context, const Variables& x) {
              return ScaledMm(context, x[0], x[1], x[2], x[3], std::nullopt, DType::kFloat32);
            },
            2};
  }
  if (kind == 2) {
    return {{{6}, {6}}, [](const Context& context, const Variables& x) {
              const GroupLayout layout = *GroupLayout::VaryingFirst({1, 2}, 2);
              return GroupedMmWeightGrad(context, *Wrap(layout, x[0]), *Wrap(layout, x[1]));
            }};
  }
  return {{{2, 4}, {3, 4}, {3, 2}, {2, 3}}, [](const Context& context, const Variables& x) {
            return ScaledDotProductAttention(context, x[0], x[1], x[2], x[3]);
          }};
}

Tensor Counting(IntSpan sizes, DType dtype) {
  std::vector<float> values(Layout::RowMajor(sizes)->numel());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 5 + 1) / 4;
  return *Cast(ReferenceContext(), *FromValues<float>(ReferenceContext(), sizes, values), dtype);
}

// Bit i of `wanted` says whether operand i requires a gradient. Any other gets an empty list.
absl::StatusOr<std::vector<std::vector<float>>> GradientsOf(const Context& context,
                                                            const Call& call, int64_t wanted) {
  Variables operands;
  for (const IntVector& sizes : call.sizes) {
    const size_t i = operands.size();
    operands.emplace_back(Counting(sizes, i < call.narrow ? DType::kFloat8E4M3 : DType::kFloat32));
    SW_RETURN_IF_ERROR(operands[i].SetRequiresGrad((wanted >> i & 1) != 0));
  }
  SW_ASSIGN_OR_RETURN(const Variable y, call.run(context, operands));
  SW_RETURN_IF_ERROR(
      Backward(context, y, {.gradient = Counting(y.tensor().sizes(), DType::kFloat32)}));
  std::vector<std::vector<float>> gradients;
  for (const Variable& x : operands) {
    gradients.push_back(x.grad() ? *ToVector<float>(*Cast(context, *x.grad(), DType::kFloat32))
                                 : std::vector<float>());
  }
  return gradients;
}

absl::Status GradientsDoNotDependOnOthers(Source& source) {
  const Context& context = ReferenceContext();
  const Call call = DrawCall(source);
  const int64_t all = (int64_t{1} << call.sizes.size()) - 1;
  const int64_t some = source.Int(1, all - 1);
  source.Log("wanted ", some);
  SW_ASSIGN_OR_RETURN(auto wanted, GradientsOf(context, call, all));
  for (size_t i = 0; i < wanted.size(); ++i) {
    SW_CLAIM(!wanted[i].empty());
    if ((some >> i & 1) == 0) wanted[i].clear();
  }
  SW_ASSIGN_OR_RETURN(const auto got, GradientsOf(context, call, some));
  source.Reached("only some");
  SW_CLAIM(got == wanted);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(GradientsDoNotDependOnOthers, "only some");

}  // namespace stridewise::proptest
