// For any operand, realized, unrealized or a lazy view, under any rules: a plan says "aligned"
// exactly if every row is, carrying it out keeps the values, and a second repair copies nothing.
// The kernel's rules always end aligned, never copy what was, keep broadcasts, and give a true
// reason. Inductor's keep exactly the layouts that it does.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/attention/repair.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum AttentionAction;

// The address of every element, by the model.
std::vector<uintptr_t> Addresses(const Tensor& tensor) {
  std::vector<uintptr_t> addresses;
  addresses.reserve(tensor.numel());
  const uintptr_t base = tensor.storage().address();
  for (int64_t offset : ModelOf(tensor.layout()).offsets) {
    addresses.push_back(base + offset * ElementSize(tensor.dtype()));
  }
  return addresses;
}

std::vector<uint64_t> Bits(const Tensor& tensor) {
  std::vector<uint64_t> bits;
  bits.reserve(tensor.numel());
  for (uintptr_t address : Addresses(tensor)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* element = reinterpret_cast<const void*>(address);
    std::memcpy(&bits.emplace_back(), element, ElementSize(tensor.dtype()));
  }
  return bits;
}

bool EveryRowIsAligned(const Tensor& tensor, AttentionRole role) {
  const std::vector<uintptr_t> addresses = Addresses(tensor);
  const size_t length = tensor.rank() == 0 ? 1 : tensor.sizes().back();
  for (size_t i = 0; i < addresses.size(); ++i) {
    const uintptr_t start = addresses[i - i % length];
    const bool contiguous = addresses[i] == start + i % length * ElementSize(tensor.dtype());
    const bool repeated = role == AttentionRole::kMask && addresses[i] == start;
    if (start % 16 != 0 || !(contiguous || repeated)) return false;
  }
  return true;
}

// A lazy operand, with the tensors that evaluating it eagerly would give.
struct Twins {
  AttentionOperand lazy;
  Tensor base;
  Tensor values;
};

// Aligned operands are rare among all layouts, so half are cut from a dense one with whole vectors.
absl::StatusOr<Twins> DrawBase(Source& source) {
  const DType dtype = source.Pick({DType::kFloat16, DType::kFloat32, DType::kBool, DType::kInt64});
  IntVector sizes =
      DrawSizes(source, {.min_rank = source.OneIn(4) ? 0 : 3, .max_rank = 4, .max_elements = 60});
  if (!sizes.empty() && source.Bool()) sizes.back() = 16;
  const bool realized = !source.OneIn(3);
  if (realized && source.Bool()) {
    const Tensor base = DrawOperand(source, "x", sizes, dtype).tensor;
    return Twins{AttentionOperandOf(base), base, base};
  }
  source.Log("x = ", realized ? "dense(" : "unrealized(", dtype, ", ", FormatInts(sizes), ")");
  const Operand dense = DenseOperand(sizes, dtype);
  Random(source).Fill(dense.memory);
  SW_ASSIGN_OR_RETURN(const AttentionOperand unrealized,
                      AttentionOperand::Unrealized(sizes, dtype));
  return Twins{realized ? AttentionOperandOf(dense.tensor) : unrealized, dense.tensor,
               dense.tensor};
}

absl::Status DrawView(Source& source, Twins& twins) {
  const auto become = [&](const absl::StatusOr<AttentionOperand>& lazy,
                          const absl::StatusOr<Tensor>& values) {
    if (!lazy.ok() || !values.ok()) return lazy.ok() ? values.status() : lazy.status();
    twins = {*lazy, twins.base, *values};
    return absl::OkStatus();
  };
  const Tensor x = twins.values;
  IntVector sizes(x.sizes().begin(), x.sizes().end());
  const int64_t kind = x.rank() < 2 ? 1 : source.Int(0, 3);
  if (kind == 0) {
    const int64_t dim = source.Bool() ? source.Int(0, x.rank() - 1) : -1;
    const int64_t start = source.Pick({0, 0, 1, 8});
    const int64_t end = source.Pick({13, 99, 2});
    const int64_t step = source.Pick({1, 1, 2});
    source.Log("x = x.slice(", dim, ", ", start, ", ", end, ", ", step, ")");
    return become(twins.lazy.Slice(dim, start, end, step), x.Slice(dim, start, end, step));
  }
  if (kind == 1) {
    if (sizes.size() < 4) sizes.insert(sizes.begin(), 1);
    for (int64_t& size : sizes) size = size == 1 ? source.Pick({2, 1, 3}) : size;
    source.Log("x = x.expand", FormatInts(sizes));
    return become(twins.lazy.Expand(sizes), x.Expand(sizes));
  }
  if (kind == 2) {
    const IntVector dims = DrawPermutation(source, x.rank());
    source.Log("x = x.permute", FormatInts(dims));
    return become(twins.lazy.Permute(dims), x.Permute(dims));
  }
  const int64_t dim = source.Int(0, x.rank() - 2);
  sizes[dim] *= std::exchange(sizes[dim + 1], 1);
  source.Log("x = x.reshape", FormatInts(sizes));
  return become(twins.lazy.Reshape(sizes), Reshape(ReferenceContext(), x, sizes));
}

absl::Status CheckCosts(const AttentionOperandPlan& plan, const Twins& twins,
                        const Tensor& result) {
  const int64_t size = ElementSize(plan.dtype);
  std::vector<uintptr_t> addresses = Addresses(result);
  std::ranges::sort(addresses);
  const int64_t written = (std::ranges::unique(addresses).begin() - addresses.begin()) * size;
  SW_CLAIM(plan.buffer_bytes == (plan.action == kKeep ? 0 : result.storage().nbytes()));
  SW_CLAIM(plan.copied_bytes ==
           (plan.action != kKeep && twins.lazy.base_is_realized() ? written : 0));
  if (plan.action != kKeep && !plan.stores_base) {
    SW_CLAIM((plan.action == kPadAndSlice) == (plan.buffer_bytes > written));
  }
  return absl::OkStatus();
}

absl::Status CheckKernelRules(const AttentionOperandPlan& plan, const Twins& twins) {
  const Tensor& values = twins.values;
  SW_CLAIM(plan.aligned);
  const bool in_memory = twins.lazy.base_is_realized() && values.storage() == twins.base.storage();
  SW_CLAIM((plan.action == kKeep) == (in_memory && EveryRowIsAligned(values, plan.role)));
  for (int64_t d = 0; d < values.rank() && !values.empty(); ++d) {
    const bool may_repeat = d + 1 < values.rank() || plan.role == AttentionRole::kMask;
    if (may_repeat && values.sizes()[d] > 1 && values.strides()[d] == 0) {
      SW_CLAIM(plan.layout.stride(d) == 0, "it writes out dimension ", d);
    }
  }
  return absl::OkStatus();
}

// Why the kernel's rules move an operand that lies in memory, and by how much they pad it.
absl::Status CheckKernelReason(const AttentionOperandPlan& plan, const Tensor& values) {
  const int64_t size = ElementSize(plan.dtype);
  SW_CLAIM(plan.padding * size < 16);
  std::string cause = absl::StrCat("the address is ", values.address() % 16, " past");
  for (int64_t d = 0; d < values.rank(); ++d) {
    const int64_t stride = values.strides()[d];
    if (values.sizes()[d] == 1) continue;
    if (d + 1 < values.rank()) {
      if (stride * size % 16 != 0) cause = absl::StrCat("dimension ", d, " has stride ", stride);
    } else if (stride != 1 && !(stride == 0 && plan.role == AttentionRole::kMask)) {
      cause = absl::StrCat("the last stride is ", stride);
    }
  }
  SW_CLAIM(absl::StrContains(plan.reason, cause), plan.reason);
  return absl::OkStatus();
}

// The dimensions from the fastest, as Inductor asks for them.
IntVector InductorOrder(const Layout& traced, AttentionRole role) {
  const int64_t rank = traced.rank();
  if (rank == 4 && role >= AttentionRole::kOutput) return {3, 1, 2, 0};
  std::set<std::pair<int64_t, int64_t>> by_stride;
  for (int64_t d = 0; d < rank; ++d) by_stride.emplace(traced.stride(d), -d);
  IntVector order;
  for (const auto& [stride, negated] : by_stride) {
    const bool rows_lead = by_stride.begin()->second == 1 - rank;
    order.push_back(rows_lead ? -negated : rank - 1 - std::ssize(order));
  }
  return order;
}

// Whether `layout` has the strides of a dense one in `order`, where sizes are not 1. Rows are
// padded to `multiple`, and dimensions before `repeatable` that `traced` repeats stay repeated.
bool IsPacked(const Layout& layout, const Layout& traced, IntSpan order, int64_t multiple,
              int64_t repeatable) {
  int64_t step = 1;
  for (const int64_t d : order) {
    const bool repeats = d < repeatable && traced.stride(d) == 0;
    if (layout.size(d) > 1 && layout.stride(d) != (repeats ? 0 : step)) return false;
    if (!repeats) step *= (layout.size(d) + multiple - 1) / multiple * multiple;
    multiple = 1;
  }
  return true;
}

// The first of these rules that applies decides.
absl::Status CheckInductorRules(const AttentionOperandPlan& plan, const AttentionOperand& lazy,
                                AttentionPass pass, bool cuda) {
  const Layout& traced = lazy.traced();
  const int64_t rank = traced.rank();
  const bool as_traced = plan.layout == traced && (plan.action == kKeep) == lazy.has_strides();
  if (cuda && rank != 3 && rank != 4) {
    SW_CLAIM(!lazy.addresses_base() || as_traced);
    return absl::OkStatus();
  }
  bool looks_aligned =
      cuda && lazy.has_strides() && (traced.strides().back() == 1 || traced.sizes().back() == 1);
  for (int64_t d = 0; d + 1 < rank; ++d) looks_aligned &= traced.stride(d) % 8 == 0;
  if (cuda && !looks_aligned && plan.role == AttentionRole::kMask &&
      pass == AttentionPass::kForward) {
    const IntVector rows = rank == 3 ? IntVector{2, 1, 0} : IntVector{3, 2, 1, 0};
    SW_CLAIM(IsPacked(plan.layout, traced, rows, 8, rank - 2));
    SW_CLAIM((plan.action == kKeep) ==
             (lazy.has_strides() && IsPacked(traced, traced, rows, 8, rank - 2)));
    return absl::OkStatus();
  }
  const IntSpan base = lazy.base().sizes();
  if (looks_aligned || (cuda && lazy.addresses_base() && traced.sizes().back() % 8 != 0 &&
                        !base.empty() && base.back() % 8 == 0)) {
    SW_CLAIM(as_traced);
    return absl::OkStatus();
  }
  const IntVector order = InductorOrder(traced, plan.role);
  IntVector strides;
  for (const int64_t d : order) {
    if (traced.size(d) != 1) strides.push_back(traced.stride(d));
  }
  const bool kept = lazy.has_strides() && std::ranges::is_sorted(strides);
  SW_CLAIM(kept ? as_traced : plan.action == kStore && IsPacked(plan.layout, traced, order, 1, 0));
  return absl::OkStatus();
}

absl::Status AttentionRepairIsSound(Source& source) {
  const Context& context = DrawContext(source);
  const auto rules = source.Pick({AttentionRules::kKernel, AttentionRules::kInductor,
                                  AttentionRules::kKernel, AttentionRules::kInductorCpu});
  const auto role = source.Bool() ? source.PickFrom(kAttentionRoles) : AttentionRole::kMask;
  const auto pass = source.Bool() ? AttentionPass::kBackward : AttentionPass::kForward;
  const int64_t views = source.Int(0, 3);
  SW_ASSIGN_OR_RETURN(Twins twins, DrawBase(source));
  for (int64_t i = 0; i < views; ++i) SW_RETURN_IF_ERROR(DrawView(source, twins));

  source.Log("plan(x, ", AttentionRoleName(role), ", pass ", pass, ", rules ", rules, ")");
  SW_ASSIGN_OR_RETURN(const AttentionOperandPlan plan,
                      PlanAttentionOperand(twins.lazy, role, pass, rules));
  SW_LOG(source, "# action ", plan.action, ", ", plan.layout, ": ", plan.reason);
  SW_ASSIGN_OR_RETURN(
      const Tensor result,
      plan.action == kKeep
          ? Tensor::Make(twins.base.storage(), plan.layout, plan.dtype)
          : StoreAttentionOperand(context, plan, plan.stores_base ? twins.base : twins.values));
  if (result.numel() > 16) {
    source.Reached(plan.action == kKeep ? "keep" : plan.action == kStore ? "store" : "pad");
    source.Reached("kept and aligned", plan.action == kKeep && plan.aligned);
    source.Reached("left unaligned", !plan.aligned);
    source.Reached("stores the base", plan.stores_base);
    source.Reached("reshape without strides", !twins.lazy.addresses_base());
  }

  SW_CLAIM(!plan.reason.empty());
  SW_CLAIM(plan.aligned == EveryRowIsAligned(result, role));
  SW_CLAIM(result.sizes() == twins.values.sizes() && Bits(result) == Bits(twins.values));
  SW_RETURN_IF_ERROR(CheckCosts(plan, twins, result));
  if (rules == AttentionRules::kKernel) {
    SW_RETURN_IF_ERROR(CheckKernelRules(plan, twins));
    if (plan.action != kKeep && twins.lazy.has_strides())
      SW_RETURN_IF_ERROR(CheckKernelReason(plan, twins.values));
  } else if (!result.empty()) {
    SW_RETURN_IF_ERROR(
        CheckInductorRules(plan, twins.lazy, pass, rules == AttentionRules::kInductor));
  }

  // Inductor accepts some views from their sizes alone, and rejects them once it sees their
  // strides.
  const bool by_sizes =
      rules == AttentionRules::kInductor && views > 0 && (plan.stores_base || plan.action == kKeep);
  SW_ASSIGN_OR_RETURN(const Tensor again,
                      RepairAttentionOperand(context, result, role, pass, rules));
  SW_CLAIM(by_sizes || again.storage() == result.storage(), "a second repair copied it");
  SW_CLAIM(Bits(again) == Bits(result));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(AttentionRepairIsSound, "keep", "store", "pad", "kept and aligned", "left unaligned",
            "stores the base", "reshape without strides", "empty", "negative stride", "stride 0",
            "misaligned");

}  // namespace stridewise::proptest
