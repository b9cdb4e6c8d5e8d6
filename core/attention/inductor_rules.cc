// A model of the layouts that PyTorch's compiler gives the operands of attention, faults included.

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "stridewise/core/attention/rules.h"
#include "stridewise/core/base/status.h"

namespace stridewise::internal {
namespace {

constexpr int64_t kMultiple = 8;  // In elements, whatever their size.

// The traced order if that makes rows contiguous, else row-major. Unlike in DimOrder, a stride of 0
// counts as the smallest.
IntVector WantedOrder(const PlacedOperand& placement) {
  const Layout& traced = placement.operand().traced();
  const bool is_output = placement.role() == AttentionRole::kOutput ||
                         placement.role() == AttentionRole::kOutputGradient;
  if (is_output && traced.rank() == 4) return {3, 1, 2, 0};
  IntVector order = RowMajorOrder(traced.rank());
  std::ranges::stable_sort(order, {}, [&](int64_t d) { return traced.stride(d); });
  return order.empty() || order[0] == traced.rank() - 1 ? order : RowMajorOrder(traced.rank());
}

bool IsInOrder(const Layout& layout, IntVector order) {
  order.erase(
      std::remove_if(order.begin(), order.end(), [&](int64_t d) { return layout.size(d) == 1; }),
      order.end());
  return std::ranges::is_sorted(order, {}, [&](int64_t d) { return layout.stride(d); });
}

absl::StatusOr<AttentionOperandPlan> RequireOrder(const PlacedOperand& placement) {
  const AttentionOperand& operand = placement.operand();
  const IntVector order = WantedOrder(placement);
  const std::string wanted = absl::StrCat("the order ", FormatInts(order), ", fastest first");
  if (!operand.has_strides())
    return placement.Store({order}, "it has no strides, so gets " + wanted);
  if (!IsInOrder(operand.traced(), order))
    return placement.Store({order}, "it is not in " + wanted);
  return placement.Keep(operand.traced(), "it is in " + wanted);
}

// Strides of dimensions of size 1 count too, and the offset does not.
bool LooksAligned(const Layout& layout) {
  const IntSpan outer = layout.strides().first(layout.rank() - 1);
  return std::ranges::all_of(outer, [](int64_t stride) { return stride % kMultiple == 0; }) &&
         (layout.strides().back() == 1 || layout.sizes().back() == 1);
}

// Broadcasts over batch and heads survive. Those over queries and keys are written out.
absl::StatusOr<AttentionOperandPlan> RequirePaddedRows(const PlacedOperand& placement) {
  const Layout& traced = placement.operand().traced();
  BufferRecipe recipe{RowMajorOrder(traced.rank()), {}, kMultiple};
  for (int64_t d = 0; d < traced.rank() - 2; ++d) recipe.repeated[d] = traced.stride(d) == 0;
  SW_ASSIGN_OR_RETURN(
      AttentionOperandPlan padded,
      placement.Store(recipe, "a forward mask must be row-major, with rows padded to 8 elements"));
  bool same = placement.operand().has_strides();
  for (int64_t d = 0; d < traced.rank(); ++d) {
    same &= traced.size(d) == 1 || traced.stride(d) == padded.layout.stride(d);
  }
  if (!same) return padded;
  return placement.Keep(*Layout::Make(traced.sizes(), padded.layout.strides(), traced.offset()),
                        "it has the padded strides wherever its size is not 1");
}

bool HasWholeVectors(const Layout& layout) {
  return layout.rank() > 0 && layout.sizes().back() % kMultiple == 0;
}

}  // namespace

absl::StatusOr<AttentionOperandPlan> InductorRules(const PlacedOperand& placement,
                                                   AttentionPass pass, bool cuda) {
  const AttentionOperand& operand = placement.operand();
  const Layout& traced = operand.traced();
  if (!cuda) return RequireOrder(placement);
  if (traced.rank() != 3 && traced.rank() != 4) {
    constexpr char kReason[] = "only ranks 3 and 4 are examined";
    return operand.addresses_base() ? placement.AsTraced(kReason)
                                    : placement.Store({RowMajorOrder(traced.rank())}, kReason);
  }
  if (operand.has_strides() && LooksAligned(traced)) {
    return placement.Keep(traced, "its strides are multiples of 8 elements");
  }
  if (placement.role() == AttentionRole::kMask && pass == AttentionPass::kForward) {
    return RequirePaddedRows(placement);
  }
  if (operand.addresses_base() && !HasWholeVectors(traced) && HasWholeVectors(operand.base())) {
    return placement.AsTraced("the last size of its base is a multiple of 8, and its own is not");
  }
  return RequireOrder(placement);
}

}  // namespace stridewise::internal
