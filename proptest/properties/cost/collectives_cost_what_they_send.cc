// Each step of a change of placement has the size and the time that docs/cost.md defines, and the
// strategies of a linear layer are all there, add up from their parts, and come in order.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/models/sharding.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum Collective;

bool Near(double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(b); }

// How many devices of a group along `dim` count as sharing a node.
int64_t PerNode(const Mesh& mesh, int64_t dim, int64_t node_size) {
  const int64_t spacing = model::Product(ToInts(mesh.sizes().subspan(dim + 1)));
  for (int64_t device = 0; node_size > 0 && device < mesh.devices(); ++device) {
    if (mesh.CoordinateOf(device)[dim] > 0 && device / node_size != (device - spacing) / node_size)
      return std::min(std::max<int64_t>(node_size / spacing, 1), mesh.size(dim) - 1);
  }
  return mesh.size(dim);
}

double Microseconds(Source& source, const cost::StepEstimate& step, const Mesh& mesh,
                    const cost::DeviceProfile& device) {
  const auto n = static_cast<double>(mesh.size(step.mesh_dim));
  const auto near = static_cast<double>(PerNode(mesh, step.mesh_dim, device.devices_per_node));
  const double nodes = std::ceil(n / near);
  source.Reached("several nodes", near > 1 && nodes > 1);
  double inside = 1 - 1 / near;
  double outside = (1 - 1 / nodes) / near;
  double hops = nodes - 1;
  if (step.collective == kAllToAll) {
    inside = (near - 1) / n;
    outside = 1 - near / n;
    hops = nodes > 1 ? 1 : 0;
  } else if (step.collective == kAllReduce) {
    inside = device.switch_reduces && near > 3 ? (near + 1) / near : 2 * inside;
    outside *= 2;
    for (hops = 0; std::exp2(hops) < nodes;) ++hops;
  }
  return device.collective_us + (near - 1) * device.node_link.hop_us +
         hops * device.network_link.hop_us +
         step.bytes * 1e-3 *
             std::max(inside / device.node_link.gb_per_s, outside / device.network_link.gb_per_s);
}

// Whether each piece of `dim` is one run of memory.
bool CutsIntoRuns(const Layout& packed, int64_t dim) {
  return packed.stride(dim) * packed.size(dim) == packed.numel();
}

absl::Status CheckRedistribution(Source& source, const cost::DeviceProfile& device) {
  const Mesh mesh = DrawMesh(source);
  IntVector sizes(source.Int(1, 3));
  for (int64_t& size : sizes) size = source.Pick({48, 96, 50, 49, 48, 0});
  const bool gaps = source.OneIn(4);
  const Layout packed = *Layout::Packed(sizes, DrawPermutation(source, std::ssize(sizes)));
  IntVector strides(packed.strides().begin(), packed.strides().end());
  for (int64_t& stride : strides) stride *= gaps ? 2 : 1;
  const cost::TensorSpec x{*Layout::Make(sizes, strides), DType::kFloat32,
                           DrawPlacements(source, mesh, packed.rank())};
  const Placements to = DrawPlacements(source, mesh, packed.rank());
  SW_LOG(source, x.layout, ": ", FormatPlacements(x.placements), " to ", FormatPlacements(to));
  const auto estimate = EstimateRedistribution(x, to, device, mesh);
  const auto plan = PlanRedistribution(packed.rank(), mesh, x.placements, to);
  SW_CLAIM(estimate.ok() == plan.ok(), estimate.status().ToString());
  if (!plan.ok()) return absl::OkStatus();
  SW_CLAIM(estimate->steps.size() == plan->size());

  Placements now = x.placements;
  const auto held = [&] {
    return LocalLayout(x.layout, mesh, now, IntVector(mesh.rank()))->layout;
  };
  const auto copy_us = [&](const Layout& layout) {
    return cost::MoveMicroseconds(8.0 * static_cast<double>(layout.numel()), device);
  };
  bool must_pack = gaps;  // Unless it is cut already.
  for (int64_t d = 0; d < mesh.rank(); ++d) must_pack &= mesh.size(d) == 1 || !now[d].is_shard();
  double total = 0;
  for (size_t i = 0; i < plan->size(); ++i, must_pack = false) {
    const cost::StepEstimate& step = estimate->steps[i];
    SW_CLAIM(step == (*plan)[i]);
    const Layout before = held();
    now[step.mesh_dim] = step.to;
    const Layout after = held();
    const int64_t n = mesh.size(step.mesh_dim);
    total += step.collective_us + step.copy_us;
    if (before.empty()) continue;
    source.Reached(CollectiveName(step.collective));
    const int64_t pieces = step.collective == kAllGather ? n : 1;
    const int64_t elements =
        step.to.is_shard() ? before.numel() / before.size(step.to.dim) * after.size(step.to.dim) * n
                           : before.numel() * pieces;
    double copies = 0;
    if (step.collective == kNone) {
      SW_CLAIM(step.bytes == 0 && step.collective_us == 0);
      if (step.to.is_shard() ? must_pack || !CutsIntoRuns(before, step.to.dim)
                             : step.to == Partial())
        copies = copy_us(after);
    } else {
      SW_CLAIM(step.bytes == 4 * elements, step.bytes, " for ", elements, " elements");
      SW_CLAIM(Near(step.collective_us, Microseconds(source, step, mesh, device)));
      const auto awkward = [&](Placement cut, const Layout& whole) {
        return cut.is_shard() && !(whole.size(cut.dim) % n == 0 && CutsIntoRuns(whole, cut.dim));
      };
      if (must_pack || awkward(step.to, before)) copies += copy_us(before);
      if (awkward(step.from, after)) copies += copy_us(after);
    }
    SW_CLAIM(Near(step.copy_us, copies), step.copy_us, " for ", copies, " in step ", i);
  }
  SW_CLAIM(Near(estimate->time_us, total) && (!packed.empty() || total == 0));
  return absl::OkStatus();
}

absl::Status CheckStrategy(const cost::LinearStrategy& strategy, const cost::LinearLayer& layer,
                           const cost::DeviceProfile& device, const Mesh& mesh) {
  using enum cost::LinearSplit;
  using enum cost::Precision;
  const double bits = layer.precision == kFloat32                                   ? 32
                      : layer.precision == kFloat16 || layer.precision == kBFloat16 ? 16
                      : layer.precision == kMxFp4                                   ? 4
                                                                                    : 8;
  SW_CLAIM(strategy.refusal.ok() == (bits > 8 || layer.column_major_weight),
           strategy.refusal.ToString());
  if (!strategy.refusal.ok()) return absl::OkStatus();
  const auto weights = static_cast<double>(layer.in_features * layer.out_features);
  double flops = 2 * weights * static_cast<double>(layer.tokens);
  double stored = weights * bits / 8;
  Placements input;
  for (int64_t d = 0; d < mesh.rank(); ++d) {
    const cost::LinearSplit split = strategy.splits[d];
    if (split != kReplicate) flops /= static_cast<double>(mesh.size(d));
    if (split != kReplicate && split != kData) stored /= static_cast<double>(mesh.size(d));
    input.push_back(split == kRow                      ? Shard(1)
                    : split == kData || split == kFsdp ? Shard(0)
                                                       : Replicate());
  }
  SW_CLAIM(strategy.weight_bytes == stored);
  SW_CLAIM(std::ssize(strategy.weight.steps) == std::ranges::count(strategy.splits, kFsdp));
  SW_CLAIM(strategy.operations.size() == (bits > 8 ? 1U : 2U));
  SW_ASSIGN_OR_RETURN(const auto first, EstimateOperation(strategy.operations[0], device, mesh));
  SW_ASSIGN_OR_RETURN(const auto last, EstimateOperation(strategy.operations.back(), device, mesh));
  SW_CLAIM(last.flops == flops && strategy.product_us == last.time_us);
  SW_CLAIM(Near(last.compute_us, flops * 1e-6 / device.tflops[layer.precision] / 0.7));
  SW_CLAIM(strategy.quantize_us == (bits > 8 ? 0 : first.time_us));
  const cost::TensorSpec x{*Layout::RowMajor({layer.tokens, layer.in_features}),
                           bits == 32 ? DType::kFloat32 : DType::kBFloat16, layer.input};
  SW_ASSIGN_OR_RETURN(const auto in, EstimateRedistribution(x, input, device, mesh));
  SW_ASSIGN_OR_RETURN(const auto out,
                      EstimateRedistribution(last.result, layer.output, device, mesh));
  SW_CLAIM(Near(strategy.time_us, in.time_us + strategy.weight.time_us + strategy.quantize_us +
                                      last.time_us + out.time_us));
  return absl::OkStatus();
}

absl::Status CheckLinear(Source& source, const cost::DeviceProfile& device) {
  source.Reached("linear");
  const Mesh mesh = *Mesh::Make(source.Pick<IntVector>({{2}, {4, 1}, {}, {1, 1, 1, 1, 2}, {2, 2}}));
  cost::LinearLayer layer{source.Pick({64, 4096}), source.Pick({256, 1024}),
                          source.Pick({128, 512}), source.PickFrom(cost::kAllPrecisions),
                          !source.OneIn(4)};
  size_t count = 1;
  for (const int64_t size : mesh.sizes()) {
    count *= size == 1 ? 1 : 5;
    for (Placements* placements : {&layer.input, &layer.output})
      placements->push_back(source.Pick({Replicate(), Shard(0), Shard(1)}));
  }
  SW_LOG(source, "linear in ", cost::PrecisionName(layer.precision), " on ",
         FormatInts(mesh.sizes()));
  SW_ASSIGN_OR_RETURN(const auto ranking, RankLinearStrategies(layer, device, mesh));
  std::set<std::string> names;
  for (const cost::LinearStrategy& strategy : ranking) names.insert(strategy.Name());
  SW_CLAIM(ranking.size() == count && names.size() == count);
  SW_CLAIM(std::ranges::is_sorted(ranking, {}, [](const cost::LinearStrategy& strategy) {
    return std::tuple(!strategy.refusal.ok(), strategy.time_us, strategy.weight_bytes);
  }));
  return CheckStrategy(source.PickFrom(ranking), layer, device, mesh);
}

absl::Status CollectivesCostWhatTheySend(Source& source) {
  const bool linear = source.OneIn(8);
  cost::DeviceProfile device = *cost::BuiltinDevice("B200");
  device.launch_us = 0;
  device.devices_per_node = source.Pick({0, 2, 4, 8, 3, 6});
  device.switch_reduces = source.Bool();
  device.network_link.gb_per_s = source.Pick({40, 4000});
  source.Log(device.devices_per_node, " devices to a node");
  return linear ? CheckLinear(source, device) : CheckRedistribution(source, device);
}

}  // namespace

SW_PROPERTY(CollectivesCostWhatTheySend, "none", "reduce_scatter", "all_reduce", "all_to_all",
            "all_gather", "several nodes", "linear");

}  // namespace stridewise::proptest
