// An estimate on a mesh is accepted only if each device's own operation is, and is that of the
// busiest. The devices' FLOPs add up. And the CPU's rules accept exactly what its kernels run.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/strings/match.h"
#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/measure.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/models/sharding.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using cost::Estimate;
using cost::Operation;
using Specs = std::vector<cost::TensorSpec>;
using enum DType;

constexpr Placement kR = Replicate();

struct Case {
  const char* name;
  std::vector<IntVector> sizes;
  DType dtype;
  // The ways to cut it along one mesh dimension: a placement for each operand, then the result's.
  std::vector<Placements> cuts;
  double flops;
  std::function<Operation(const Specs&)> make;
};

// `size(unit)` draws a size, which is often a multiple of `unit`.
Case DrawCase(Source& source, const std::function<int64_t(int64_t)>& size) {
  const DType wide = source.Pick({kBFloat16, kFloat32, kFloat16});
  const bool mx = source.Bool();
  const DType narrow = mx && source.Bool() ? kUInt8 : kFloat8E4M3;
  const auto product = [](IntSpan factors) {
    double result = 2;
    for (int64_t factor : factors) result *= static_cast<double>(factor);
    return result;
  };
  const int64_t m = size(1), k = size(32), n = size(16), g = size(1);
  const int64_t kind = source.Int(0, 6);
  if (kind == 0) {
    return {"scaled_mm",
            {{m, k}, {k, n}},
            narrow,
            {{Shard(0), kR, Shard(0)}, {kR, Shard(1), Shard(1)}, {Shard(1), Shard(0), Partial()}},
            product({m, k, n, narrow == kUInt8 ? 2 : 1}),
            [mx](const Specs& x) {
              return cost::ScaledMmOp{x[0], x[1], mx ? cost::Scaling::kMx : cost::Scaling::kRow};
            }};
  }
  if (kind == 1) {
    return {
        "matmul",
        {{g, m, k}, {g, k, n}},
        wide,
        {{Shard(0), Shard(0), Shard(0)}, {kR, Shard(2), Shard(2)}, {Shard(2), Shard(1), Partial()}},
        product({g, m, k, n}),
        [](const Specs& x) { return cost::MatmulOp{x[0], x[1]}; }};
  }
  if (kind == 2) {
    return {
        "grouped_mm",
        {{m, k}, {g, k, n}},
        mx ? narrow : wide,
        {{Shard(0), Shard(0), Shard(0)}, {Shard(0), kR, Shard(0)}, {Shard(1), Shard(1), Partial()}},
        product({m, k, n, narrow == kUInt8 ? 2 : 1}),
        [mx](const Specs& x) { return cost::GroupedMmOp{x[0], x[1], mx}; }};
  }
  if (kind == 3) {
    const int64_t key_heads = source.Int(2, 4);
    const int64_t heads = key_heads * source.Int(1, 3);
    return {"attention",
            {{heads, m, n}, {key_heads, g, n}, {key_heads, g, n}},
            wide,
            {Placements(4, Shard(0)), {Shard(1), kR, kR, Shard(1)}},
            product({heads, m, g, n, 2}),
            [](const Specs& x) {
              return cost::AttentionOp{x[0], x[1], x[2], {}, {.enable_gqa = true}};
            }};
  }
  if (kind == 4) {
    const auto format =
        source.Pick({EmbeddingFormat::kInt8, EmbeddingFormat::kInt2, EmbeddingFormat::kFp16});
    return {"embedding_lookup",
            {{k, n}, {m, g}},
            source.Pick({kInt32, kInt64}),
            {{Shard(1), kR, Shard(1)}, {kR, Shard(0), Shard(0)}, {kR, Shard(1), Partial()}},
            product({m, g, n}),
            [format](const Specs& x) {
              return cost::EmbeddingLookupOp{
                  {x[0].layout.size(0), x[0].layout.size(1), format}, x[1], x[0].placements};
            }};
  }
  const std::vector<Placements> any = {{Shard(0), Shard(0)}, {Shard(1), Shard(1)}};
  if (kind == 5) {
    const auto element = source.Pick({MxElement::kE4M3, MxElement::kE2M1});
    const auto direction = source.Pick({MxDirection::kRowwise, MxDirection::kColumnwise});
    return {"quantize", {{n, k}},
            wide,       any,
            0,          [=](const Specs& x) { return cost::QuantizeOp{x[0], element, direction}; }};
  }
  return {"copy", {{m, n}}, DrawDType(source),
          any,    0,        [wide](const Specs& x) { return cost::CopyOp{x[0], wide}; }};
}

absl::Status CheckAgainstEachDevice(Source& source, const Case& drawn, const Specs& specs,
                                    const Mesh& mesh, const cost::DeviceProfile& device,
                                    const absl::StatusOr<Estimate>& estimate, double copies) {
  const bool strided = std::ranges::any_of(specs, [](const cost::TensorSpec& spec) {
    return std::ranges::any_of(spec.placements, &Placement::is_strided_shard);
  });
  source.Reached("strided", strided && estimate.ok());
  bool is_of_a_device = false;
  double flops = 0;
  for (int64_t number = 0; number < mesh.devices(); ++number) {
    Specs shards;
    for (const cost::TensorSpec& spec : specs) {
      SW_ASSIGN_OR_RETURN(const LocalShard shard, LocalLayout(spec.layout, mesh, spec.placements,
                                                              mesh.CoordinateOf(number)));
      const bool cut = std::ranges::any_of(spec.placements, &Placement::is_shard);
      shards.push_back({cut ? shard.layout : spec.layout, spec.dtype});
    }
    const absl::StatusOr<Estimate> own = EstimateOperation(drawn.make(shards), device);
    if (!own.ok()) {
      source.Reached("refused by a later device", number > 0);
      SW_CLAIM(!estimate.ok(), "device ", number, " says ", own.status().message());
      return absl::OkStatus();
    }
    if (!estimate.ok()) continue;
    // Under strided shards, the device with the most FLOPs need not have the most bytes.
    const bool fewer_flops = strided && own->flops < estimate->flops;
    SW_CLAIM(own->flops <= estimate->flops && (fewer_flops || own->bytes <= estimate->bytes),
             "on device ", number);
    is_of_a_device |= (number == 0 || strided) && own->time_us == estimate->time_us &&
                      own->shards == estimate->shards;
    flops += own->flops;
  }
  // If every device accepts its part, the estimate may be refused only for a cut through a block or
  // a group of heads, which no single device can see.
  SW_CLAIM(estimate.ok() || absl::StrContains(estimate.status().message(), "must be cut at"),
           estimate.status().message());
  SW_CLAIM(!estimate.ok() || is_of_a_device);
  SW_CLAIM(!estimate.ok() || flops == drawn.flops * copies, flops);
  return absl::OkStatus();
}

absl::Status EstimatesHoldOnEveryDevice(Source& source) {
  const Mesh mesh = DrawMesh(source);
  const bool huge = source.OneIn(8);
  const Case drawn = DrawCase(source, [&](int64_t unit) {
    if (huge)
      return source.OneIn(3) ? source.HostileInt() & INT64_MAX : source.Pick<int64_t>({1, 0, unit});
    return source.OneIn(4) ? source.Int(0, 40) : unit * source.Pick({2, 4, 3, 1, 6});
  });
  cost::DeviceProfile device = *cost::BuiltinDevice("B200");
  if (source.Bool()) device.rules = cost::LayoutRules::kCpu;

  Specs specs;
  for (const IntVector& sizes : drawn.sizes) {
    const absl::StatusOr<Layout> packed =
        Layout::Packed(sizes, DrawPermutation(source, std::ssize(sizes)));
    if (!packed.ok()) return absl::OkStatus();
    specs.push_back({!huge && source.OneIn(4) ? DrawLayout(source, sizes) : *packed, drawn.dtype});
  }
  Placements result(mesh.rank());
  double copies = 1;
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    const bool whole = mesh.size(m) == 1 || source.OneIn(4);
    const Placements cut = whole ? Placements(specs.size() + 1) : source.PickFrom(drawn.cuts);
    for (size_t i = 0; i < specs.size(); ++i) specs[i].placements.push_back(cut[i]);
    result[m] = cut.back();
    if (whole) copies *= static_cast<double>(mesh.size(m));
  }
  const bool stray = source.OneIn(6);
  if (stray) {
    cost::TensorSpec& spec = specs[source.Int(0, std::ssize(specs) - 1)];
    spec.placements = DrawPlacements(source, mesh, spec.layout.rank());
  }
  for (int64_t m = 0; m < mesh.rank() && source.Bool(); ++m) {
    const int64_t split_factor = source.Pick({2, 1, 3, 5});
    if (result[m].is_shard()) result[m].split_factor = split_factor;
    for (cost::TensorSpec& spec : specs) {
      if (spec.placements[m].is_shard()) spec.placements[m].split_factor = split_factor;
    }
  }
  for (const cost::TensorSpec& spec : specs) {
    SW_LOG(source, spec.dtype, ", ", spec.layout, ", [", FormatPlacements(spec.placements), "]");
  }
  SW_LOG(source, drawn.name, device.rules == cost::LayoutRules::kCpu ? " on a CPU" : " on a GPU");

  const Operation operation = drawn.make(specs);
  const absl::StatusOr<Estimate> estimate = EstimateOperation(operation, device, mesh);
  SW_CLAIM(estimate.ok() || absl::IsInvalidArgument(estimate.status()),
           estimate.status().message());
  if (estimate.ok()) {
    source.Reached(huge ? "huge" : drawn.name);
    SW_CLAIM(std::isfinite(estimate->time_us) && estimate->bytes >= 0);
    SW_CLAIM(estimate->time_us >= std::max(estimate->compute_us, estimate->memory_us));
    SW_CLAIM(stray || estimate->result.placements == result);
    const auto gathered = EstimateRedistribution(estimate->result, {}, device, mesh);
    SW_CLAIM(gathered.ok() ? std::isfinite(gathered->time_us) : stray);
  }
  if (huge) return absl::OkStatus();
  if (device.rules == cost::LayoutRules::kCpu) {
    const auto measured = cost::Measure(DrawContext(source), operation, mesh, {.seconds = 0});
    SW_CLAIM(measured.status() == estimate.status(), measured.status().message());
  }
  // An operation that is refused whole may still have shards that pass.
  Specs uncut = specs;
  for (cost::TensorSpec& spec : uncut) spec.placements.clear();
  if (stray || (!estimate.ok() && !EstimateOperation(drawn.make(uncut), device).ok())) {
    return absl::OkStatus();
  }
  return CheckAgainstEachDevice(source, drawn, specs, mesh, device, estimate, copies);
}

}  // namespace

SW_PROPERTY(EstimatesHoldOnEveryDevice, "matmul", "scaled_mm", "grouped_mm", "attention",
            "embedding_lookup", "quantize", "copy", "huge", "strided", "refused by a later device");

}  // namespace stridewise::proptest
