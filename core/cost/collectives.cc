#include "stridewise/core/cost/collectives.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/stand_ins.h"
#include "stridewise/core/sharding/cut.h"
#include "stridewise/core/sharding/local_layout.h"

namespace stridewise::cost {
namespace {

using internal::TouchedBytes;

constexpr char kName[] = "redistribute";

// The devices along one mesh dimension.
struct Group {
  double devices;
  double per_node;
  double nodes;
};

Group GroupAlong(const Mesh& mesh, int64_t mesh_dim, int64_t devices_per_node) {
  const int64_t size = mesh.size(mesh_dim);
  int64_t spacing = 1;
  for (int64_t inner : mesh.sizes().subspan(mesh_dim + 1)) spacing *= inner;
  int64_t per_node = size;
  // Unless nodes hold whole blocks of the mesh, some group straddles two, and all wait for it.
  if (devices_per_node != 0 && mesh.devices() > devices_per_node &&
      devices_per_node % (size * spacing) != 0) {
    per_node = std::clamp<int64_t>(devices_per_node / spacing, 1, size - 1);
  }
  return {static_cast<double>(size), static_cast<double>(per_node),
          static_cast<double>(CeilDiv(size, per_node))};
}

// A ring inside each node, and one between nodes in which every member uses its own network port.
// Their latencies add, and their transfers overlap.
absl::StatusOr<double> CollectiveMicroseconds(Collective collective, double bytes, Group group,
                                              const DeviceProfile& device) {
  // The fractions of `bytes` that a device sends over each link.
  double inside = (group.per_node - 1) / group.per_node;
  double between = (group.nodes - 1) / group.nodes / group.per_node;
  double network_hops = group.nodes - 1;
  switch (collective) {
    case Collective::kAllToAll:
      inside = (group.per_node - 1) / group.devices;
      between = (group.devices - group.per_node) / group.devices;
      network_hops = std::min(network_hops, 1.0);
      break;
    case Collective::kAllReduce:
      inside *= 2;
      between *= 2;
      // If the switch reduces, a device sends the tensor once, and then its own reduced piece.
      if (device.switch_reduces) inside = std::min(inside, 1 + 1 / group.per_node);
      network_hops = std::ceil(std::log2(group.nodes));  // A tree.
      break;
    case Collective::kNone:
    case Collective::kReduceScatter:
    case Collective::kAllGather:
      break;
  }
  const struct {
    const char* name;
    const Link& link;
    double fraction;
    double hops;
  } legs[] = {{"node_link", device.node_link, inside, group.per_node - 1},
              {"network_link", device.network_link, between, network_hops}};
  double latency_us = device.collective_us;
  double transfer_us = 0;
  for (const auto& leg : legs) {
    if (leg.hops == 0) continue;
    if (leg.link.gb_per_s == 0) {
      return InvalidArgument(device.name, " has no ", leg.name, " for the ",
                             CollectiveName(collective));
    }
    latency_us += leg.hops * leg.link.hop_us;
    transfer_us = std::max(transfer_us, leg.fraction * bytes / (leg.link.gb_per_s * 1e3));
  }
  return latency_us + transfer_us;
}

// Whether the pieces of `dim` lie one after another in `packed`.
bool IsSlowest(const Layout& packed, int64_t dim) {
  for (int64_t d = 0; d < packed.rank(); ++d) {
    if (packed.size(d) > 1 && packed.stride(d) > packed.stride(dim)) return false;
  }
  return true;
}

absl::StatusOr<Placements> StoredPlacements(PlacementSpan placements, const Layout& layout,
                                            const Mesh& mesh) {
  if (placements.empty()) return Placements(mesh.rank());
  SW_ASSIGN_OR_RETURN(Placements wrapped, WrapPlacements(placements, mesh, layout.rank()), kName);
  for (Placement& placement : wrapped) {
    if (placement.is_shard() && layout.stride(placement.dim) == 0) placement = Replicate();
  }
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (mesh.size(m) == 1 && wrapped[m].is_shard()) wrapped[m] = Replicate();
  }
  return wrapped;
}

class Pricer {
 public:
  Pricer(const TensorSpec& tensor, const DeviceProfile& device, const Mesh& mesh)
      : tensor_(tensor), device_(device), mesh_(mesh) {}

  // Estimates `step`, and applies it to `placements`. All devices wait for the largest shard.
  absl::StatusOr<StepEstimate> Take(const RedistributionStep& step, Placements& placements,
                                    bool first) const {
    const bool uncut = std::ranges::none_of(placements, &Placement::is_shard);
    const Layout before = ShardUnder(placements);
    placements[step.mesh_dim] = step.to;
    const Layout after = ShardUnder(placements);

    StepEstimate estimate{step};
    if (before.empty()) return estimate;
    const int64_t count = mesh_.size(step.mesh_dim);
    const bool has_gaps = first && uncut && BytesOf(before) != SpanBytes();
    // Whether the pieces of `cut` lie one after another in `joined`. A strided shard that moves
    // while others cut inside it has one block left, and so does not interleave.
    const auto consecutive = [&](Placement cut, const Layout& joined) {
      const auto nests = [&](Placement inner) { return inner.cuts(cut.dim); };
      return IsSlowest(joined, cut.dim) &&
             (!cut.is_strided_shard() ||
              std::any_of(placements.begin() + step.mesh_dim + 1, placements.end(), nests));
    };
    if (step.collective == Collective::kNone) {
      // A partial sum is never a view of a replica, since each device must divide its copy.
      const bool views =
          step.to.is_shard() ? consecutive(step.to, before) && !has_gaps : step.to != Partial();
      if (!views) estimate.copy_us = MoveMicroseconds(2 * BytesOf(after), device_);
      return estimate;
    }
    const auto needs_copy = [&](Placement cut, const Layout& joined) {
      return cut.is_shard() && (joined.size(cut.dim) % count != 0 || !consecutive(cut, joined));
    };
    if (has_gaps || needs_copy(step.to, before)) {
      estimate.copy_us += MoveMicroseconds(2 * BytesOf(before), device_);
    }
    if (needs_copy(step.from, after))
      estimate.copy_us += MoveMicroseconds(2 * BytesOf(after), device_);

    estimate.bytes = BytesOf(before);
    if (step.collective == Collective::kAllGather) estimate.bytes *= static_cast<double>(count);
    if (step.to.is_shard() && step.from.cuts(step.to.dim)) {
      estimate.bytes = std::max(estimate.bytes, BytesOf(after));
    } else if (step.to.is_shard()) {
      estimate.bytes = estimate.bytes / static_cast<double>(before.size(step.to.dim)) *
                       static_cast<double>(after.size(step.to.dim)) * static_cast<double>(count);
    }
    SW_ASSIGN_OR_RETURN(estimate.collective_us,
                        CollectiveMicroseconds(
                            step.collective, estimate.bytes,
                            GroupAlong(mesh_, step.mesh_dim, device_.devices_per_node), device_));
    return estimate;
  }

 private:
  Layout ShardUnder(PlacementSpan placements) const {
    const IntVector largest =
        stridewise::internal::LargestShardAt(tensor_.layout.sizes(), mesh_, placements);
    return LocalLayout(tensor_.layout, mesh_, placements, largest)->layout;
  }

  double BytesOf(const Layout& layout) const { return TouchedBytes(layout, tensor_.dtype); }

  double SpanBytes() const {
    return static_cast<double>(tensor_.layout.span_end() - tensor_.layout.span_begin()) *
           static_cast<double>(ElementSize(tensor_.dtype));
  }

  const TensorSpec& tensor_;
  const DeviceProfile& device_;
  const Mesh& mesh_;
};

}  // namespace

absl::StatusOr<RedistributionEstimate> EstimateRedistribution(const TensorSpec& tensor,
                                                              PlacementSpan to,
                                                              const DeviceProfile& device,
                                                              const Mesh& mesh) {
  SW_RETURN_IF_ERROR(device.Check(), "device profile");
  SW_ASSIGN_OR_RETURN(Placements placements,
                      StoredPlacements(tensor.placements, tensor.layout, mesh));
  SW_ASSIGN_OR_RETURN(const Placements goal, StoredPlacements(to, tensor.layout, mesh));
  SW_ASSIGN_OR_RETURN(const std::vector<RedistributionStep> steps,
                      PlanRedistribution(tensor.layout, mesh, placements, goal));
  const Pricer pricer(tensor, device, mesh);
  RedistributionEstimate total;
  for (const RedistributionStep& step : steps) {
    SW_ASSIGN_OR_RETURN(const StepEstimate estimate,
                        pricer.Take(step, placements, /*first=*/total.steps.empty()), kName);
    total.steps.push_back(estimate);
    total.time_us += estimate.collective_us + estimate.copy_us;
  }
  return total;
}

}  // namespace stridewise::cost
