// Attention and its plans take exactly the operands that their headers allow.

#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "stridewise/core/attention/attention.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/attention/repair.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

absl::Status AttentionTakesFittingOperands(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  const Tensor x = ZerosOf({2, 3, 4});
  const double most = std::numeric_limits<float>::max();
  AttentionOptions options{.scale = source.Pick({1.0, most, -most})};
  if (args.Spoil("not a finite float32"))
    options.scale = source.Pick({double{NAN}, std::nextafter(most, HUGE_VAL)});
  const AttentionResult forward{args.Exactly({2, 3, 4}, kFloat32, "output"),
                                args.Exactly({2, 3, 2}, kFloat32, "statistics")};
  const Tensor gradient = args.Exactly({2, 3, 4}, kFloat32, "output_gradient");
  return args.Check(AttentionBackward(context, x, x, x, std::nullopt, options, forward, gradient));
}

absl::Status PlansStoreOnlyTheirOperand(Source& source) {
  Arguments args(source);
  const AttentionOperand base =
      AttentionOperand::Realized(*Layout::Make({3, 5}, {5, 1}, 2), kFloat32);
  const int64_t offset = args.Draw({2, 7}, {1, 8}, "reaches outside its base");
  const absl::StatusOr<AttentionOperand> view =
      base.WithTrace(*Layout::Make({2, 5}, {5, 1}, offset), true);
  SW_CLAIM(base.WithTrace(*Layout::RowMajor({99}), false).ok() &&
           base.WithTrace(*Layout::Make({0}, {1}, 99), true).ok());
  if (!view.ok()) return args.Check(view);
  SW_ASSIGN_OR_RETURN(const auto plan, PlanAttentionOperand(*view, AttentionRole::kQuery));
  return args.Check(StoreAttentionOperand(ReferenceContext(), plan,
                                          args.Exactly({2, 5}, kFloat32, "the plan stores")));
}

// Batch dimensions reach the kernel together only where every operand steps through them evenly.
absl::Status BatchesKeepTheirPlaces(Source& source) {
  const Context& context = ReferenceContext();
  const IntVector sizes = {source.Int(1, 3), source.Int(1, 3), source.Int(1, 3), 1, 1, 4};
  IntVector strides = {0, 0, 0, 4, 4, 1};
  int64_t stride = 4;
  for (const int64_t d : source.Bool() ? IntVector{2, 1, 0} : DrawPermutation(source, 3)) {
    strides[d] = stride;
    stride *= sizes[d] + source.Pick({0, 0, 1});
  }
  source.Log("values of ", FormatInts(sizes), " and ", FormatInts(strides));
  std::vector<float> counting(stride);
  std::iota(counting.begin(), counting.end(), 0.0F);
  const Tensor value = *FromValues<float>(context, {stride}, counting)->AsStrided(sizes, strides);
  // With one key, the result is the value.
  SW_ASSIGN_OR_RETURN(const Tensor y,
                      ScaledDotProductAttention(context, ZerosOf(sizes), ZerosOf(sizes), value));
  SW_CLAIM(*ToVector<float>(y) == *ToVector<float>(value));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(AttentionTakesFittingOperands, "accepted", "refused");
SW_PROPERTY(PlansStoreOnlyTheirOperand, "accepted", "refused");
SW_PROPERTY(BatchesKeepTheirPlaces);

}  // namespace stridewise::proptest
