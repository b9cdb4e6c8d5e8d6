// Shards, estimates and device profiles.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/measure.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/models/sharding.h"

namespace stridewise::proptest {
namespace {

using enum DType;

// If invalid, any placements, which need not fit the mesh.
Placements Placed(CallChecker& checker, Placements valid) {
  if (!checker.DrawInvalid()) return valid;
  Source& source = checker.source();
  valid.resize(source.OneIn(8) ? source.Int(0, 3) : 2);
  for (Placement& placement : valid) {
    const auto reduction = DrawReduction(source);
    placement = source.Pick({Shard(source.HostileInt()), Replicate(), Partial(reduction)});
  }
  SW_LOG(source, "# Placed ", FormatPlacements(valid));
  return valid;
}

std::optional<Mesh> SmallMesh(CallChecker& checker) {
  const IntVector sizes = Ints(checker, {2, checker.source().Pick({1, 2})});
  return SW_TRY(checker, Mesh::Make(sizes));
}

EmbeddingFormat DrawFormat(Source& source) {
  using enum EmbeddingFormat;
  return source.Pick({kFp32, kFp16, kInt8, kInt4, kInt2});
}

// Row-major, or with the last two dimensions swapped in memory.
cost::TensorSpec Spec(CallChecker& checker, IntSpan valid, DType dtype, Placement first = {},
                      bool column_major = false) {
  const IntVector sizes = Ints(checker, valid);
  Layout layout = Layout::RowMajor(sizes).value_or(Layout());
  if (column_major && layout.rank() >= 2) {
    IntVector order = {layout.rank() - 2, layout.rank() - 1};
    for (int64_t d = layout.rank() - 3; d >= 0; --d) order.push_back(d);
    layout = Layout::Packed(sizes, order).value();
  }
  if (layout.numel() < 1 << 16 && !layout.empty() && checker.DrawInvalid())
    layout = DrawLayout(checker.source(), layout.sizes());
  SW_LOG(checker.source(), "# An operand of ", layout);
  return {layout, Type(checker, {dtype}), Placed(checker, {first, Replicate()})};
}

cost::DeviceProfile Device(CallChecker& checker) {
  cost::DeviceProfile device = cost::BuiltinDevice("B200").value();
  if (checker.source().Bool()) device.rules = cost::LayoutRules::kCpu;
  if (checker.DrawInvalid()) device.memory_gb_per_s = -1;
  if (checker.DrawInvalid()) device.tflops = {};
  if (checker.DrawInvalid()) device.devices_per_node = checker.source().HostileInt();
  if (checker.DrawInvalid()) device.node_link = device.network_link = {};
  return device;
}

cost::Operation DrawOperation(CallChecker& checker) {
  Source& source = checker.source();
  const int64_t m = Size(checker, {2, 64});
  const int64_t k = Size(checker, {32, 64});
  switch (source.Int(0, 6)) {
    case 0:
      return cost::CopyOp{
          Spec(checker, {m, k}, kFloat32, Shard(0)), DrawDType(source),
          source.Bool() ? std::optional(Spec(checker, {m, k}, kInt8).layout) : std::nullopt};
    case 1:
      return cost::MatmulOp{Spec(checker, {m, k}, kBFloat16, Shard(1)),
                            Spec(checker, {k, 16}, kBFloat16, Shard(0))};
    case 2:
      return cost::ScaledMmOp{Spec(checker, {m, k}, kFloat8E4M3, Shard(0)),
                              Spec(checker, {k, 16}, kFloat8E4M3, {}, /*column_major=*/true),
                              static_cast<cost::Scaling>(source.Int(0, 2)), WideFloat(checker)};
    case 3: {
      const DType dtype = source.Pick({kBFloat16, kFloat8E4M3});
      return cost::GroupedMmOp{Spec(checker, {m, k}, dtype, Shard(0)),
                               Spec(checker, {2, k, 16}, dtype, Shard(0), /*column_major=*/true),
                               dtype == kFloat8E4M3 ? source.Bool() : checker.DrawInvalid()};
    }
    case 4: {
      const auto heads = [&] { return Spec(checker, {2, 2, m, 8}, kFloat16, Shard(1)); };
      return cost::AttentionOp{
          heads(), heads(), heads(),
          source.Bool() ? std::optional(Spec(checker, {m, m}, kFloat16)) : std::nullopt};
    }
    case 5:
      return cost::EmbeddingLookupOp{{m, k, DrawFormat(source)},
                                     Spec(checker, {2, 3}, kInt32),
                                     Placed(checker, {Shard(source.Int(0, 1)), Replicate()}),
                                     Size(checker, {16})};
    default:
      const MxForm form = MxForm::Draw(checker);
      return cost::QuantizeOp{Spec(checker, {64, k}, kBFloat16, Shard(0)), form.options.element,
                              form.direction, form.scale_layout};
  }
}

void Shards(CallChecker& checker) {
  const std::optional<Mesh> mesh = SmallMesh(checker);
  if (!mesh) return;
  const cost::TensorSpec x =
      Spec(checker, {3, 4}, kFloat32, checker.source().Pick({Shard(0), Partial()}));
  const IntVector coordinate = Ints(checker, {1, 0});
  SW_TRY(checker, LocalLayout(x.layout, *mesh, x.placements, coordinate));
  const Placements to = Placed(checker, {Shard(1), Shard(-1)});
  const int64_t rank = Int(checker, 2);
  SW_TRY(checker, PlanRedistribution(rank, *mesh, x.placements, to));
  const cost::DeviceProfile device = Device(checker);
  SW_TRY(checker, cost::EstimateRedistribution(x, to, device, *mesh));
}

void Estimates(CallChecker& checker) {
  const std::optional<Mesh> mesh = SmallMesh(checker);
  if (!mesh) return;
  const cost::Operation operation = DrawOperation(checker);
  const cost::DeviceProfile device = Device(checker);
  SW_TRY(checker, cost::EstimateOperation(operation, device, *mesh));
  // One run, so that the outcome does not depend on the clock.
  const cost::MeasureOptions once{
      .seconds = checker.DrawInvalid() ? -1.0 : 0, .max_bytes = 1e6, .max_flops = 1e7};
  SW_TRY(checker, cost::Measure(checker.context(), operation, *mesh, once));
}

void Strategies(CallChecker& checker) {
  const IntVector sizes = Ints(checker, {2});
  const std::optional<Mesh> mesh = SW_TRY(checker, Mesh::Make(sizes));
  if (!mesh || (mesh->rank() > 2 && mesh->rank() <= cost::kMaxLinearMeshRank)) return;
  const cost::LinearLayer layer{
      Size(checker, {64}),     Size(checker, {64, 96}),
      Size(checker, {32}),     static_cast<cost::Precision>(checker.source().Int(0, 5)),
      checker.source().Bool(), Placed(checker, {Shard(0)}),
      Placed(checker, {})};
  const cost::DeviceProfile device = Device(checker);
  SW_TRY(checker, cost::RankLinearStrategies(layer, device, *mesh));
}

void Parsers(CallChecker& checker) {
  Source& source = checker.source();
  const std::string placement =
      Text(checker, source.Pick({"S(1)", "Partial(max)", "R", "P", "S0"}));
  SW_TRY(checker, ParsePlacement(placement));
  const std::string placements = Text(checker, source.Pick({"S0, Replicate", ""}));
  SW_TRY(checker, ParsePlacements(placements));
  const std::string precision = Text(checker, source.Pick({"mxfp8", "BF16"}));
  SW_TRY(checker, cost::ParsePrecision(precision));
  const std::string name = Text(checker, "h100");
  SW_TRY(checker, cost::BuiltinDevice(name));
  const std::string json = Text(checker, R"({"base":"A100","name":"x","tflops":{"fp8":2}})");
  SW_TRY(checker, cost::ParseDeviceProfile(json));
}

}  // namespace

std::vector<Scenario> CostScenarios() {
  return {{"shards", Shards},
          {"estimates", Estimates},
          {"strategies", Strategies},
          {"parsers", Parsers}};
}

}  // namespace stridewise::proptest
