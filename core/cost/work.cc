#include "stridewise/core/cost/work.h"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"

namespace stridewise::cost::internal {
namespace {

Kernel KernelOf(const MatmulOp&) { return Kernel::kMatmul; }
Kernel KernelOf(const ScaledMmOp&) { return Kernel::kScaledMm; }
Kernel KernelOf(const GroupedMmOp&) { return Kernel::kGroupedMm; }
Kernel KernelOf(const AttentionOp&) { return Kernel::kAttention; }
Kernel KernelOf(const EmbeddingLookupOp&) { return Kernel::kEmbeddingLookup; }
Kernel KernelOf(const QuantizeOp&) { return Kernel::kQuantize; }
Kernel KernelOf(const CopyOp&) { return Kernel::kCopy; }

absl::StatusOr<FirstDevice> PlanAt(const Operation& operation, const Signature& signature,
                                   const Mesh& mesh, IntSpan coordinate, LayoutRules rules,
                                   StandIns& stand_ins) {
  SW_ASSIGN_OR_RETURN(Shards shards, ShardsAt(signature, mesh, coordinate));
  const Site site{shards, rules, stand_ins};
  SW_ASSIGN_OR_RETURN(Work work,
                      std::visit([&](const auto& op) { return WorkOf(op, site); }, operation));
  return FirstDevice{signature.result, std::move(shards), std::move(work)};
}

absl::StatusOr<FirstDevice> PlanAll(const Operation& operation, const Mesh& mesh, LayoutRules rules,
                                    StandIns& stand_ins) {
  SW_ASSIGN_OR_RETURN(Signature signature,
                      std::visit([](const auto& op) { return SignatureOf(op); }, operation));
  SW_RETURN_IF_ERROR(Propagate(signature, mesh));
  const std::vector<IntVector> devices = DistinctDevices(signature, mesh);
  // The origin, unless a strided shard leaves another device more.
  size_t busiest = 0;
  std::pair<double, double> most;
  for (size_t i = 0; devices.size() > 1 && i < devices.size(); ++i) {
    StandIns scratch;
    const auto plan = PlanAt(operation, signature, mesh, devices[i], rules, scratch);
    if (i == 0) SW_RETURN_IF_ERROR(plan.status());
    SW_RETURN_IF_ERROR(plan.status(), absl::StrCat("at coordinate ", FormatInts(devices[i])));
    if (const std::pair work(plan->work.flops, plan->work.bytes); work > most) {
      most = work;
      busiest = i;
    }
  }
  return PlanAt(operation, signature, mesh, devices[busiest], rules, stand_ins);
}

}  // namespace

Precision PrecisionOf(DType dtype) {
  if (dtype == DType::kFloat32) return Precision::kFloat32;
  if (dtype == DType::kFloat16) return Precision::kFloat16;
  return dtype == DType::kBFloat16 ? Precision::kBFloat16 : Precision::kFp8;
}

Kernel MoveKernel(const Layout& source, const Layout& destination, Kernel streaming) {
  for (int64_t d : DimOrder(destination)) {
    if (destination.size(d) <= 1 || destination.stride(d) == 0) continue;
    return source.stride(d) >= -1 && source.stride(d) <= 1 ? streaming : Kernel::kTranspose;
  }
  return streaming;
}

absl::StatusOr<FirstDevice> PlanWork(const Operation& operation, const Mesh& mesh,
                                     LayoutRules rules, StandIns& stand_ins) {
  absl::StatusOr<FirstDevice> first = PlanAll(operation, mesh, rules, stand_ins);
  // An error from the real operation's checks already starts with its name.
  if (first.ok() || absl::StartsWith(first.status().message(), NameOf(operation))) return first;
  return Annotate(first.status(), NameOf(operation));
}

absl::string_view NameOf(const Operation& operation) {
  return KernelName(std::visit([](const auto& op) { return KernelOf(op); }, operation));
}

}  // namespace stridewise::cost::internal
