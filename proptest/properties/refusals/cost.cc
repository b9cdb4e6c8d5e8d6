// The cost model takes exactly the profiles, operands and placements that its headers allow.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/measure.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using absl::StrCat;
using cost::TensorSpec;
using enum DType;

const cost::DeviceProfile& Gpu() {
  static const cost::DeviceProfile kDevice = cost::BuiltinDevice("B200").value();
  return kDevice;
}

TensorSpec Spec(IntSpan sizes, DType dtype, Placements placements = {}) {
  return {Layout::RowMajor(sizes).value(), dtype, std::move(placements)};
}

absl::Status ProfilesNameTheirMember(Source& source) {
  // A member, and what its refusal says. There is none if that is empty.
  const auto [member, cause] = source.Pick<std::pair<std::string, std::string>>({
      {R"("devices_per_node": 0)", ""},
      {R"("devices_per_node": 1e9)", ""},
      {R"("devices_per_node": 1000000001)", "must be a whole number"},
      {R"("devices_per_node": -1)", "must be a whole number"},
      {R"("devices_per_node": 1.5)", "must be a whole number"},
      {R"("memory_gb_per_s": 1e-9)", ""},
      {R"("memory_gb_per_s": 1e7)", ""},
      {R"("memory_gb_per_s": 2e7)", "memory_gb_per_s must be from"},
      {R"("memory_gb_per_s": 0)", "memory_gb_per_s is missing or 0"},
      {R"("launch_us": "7")", "must be a number, not the string"},
      {R"("tflops": {"BF16": 1, "fp32": 0})", ""},
      {R"("tflops": {"bf16": 1, "bfloat16": 1})", "tflops.bfloat16\" appears twice"},
      {R"("tflops": {"f16": 1, "float16": 1})", "tflops.float16\" appears twice"},
      {R"("node_link": {"speed": 1})", "use one of gb_per_s, hop_us"},
      {R"("kernels": {"sort": {}})", "use one of matmul, scaled_mm,"},
      {R"("kernels": {"copy": {"memory": 1}})", ""},
      {R"("kernels": {"copy": 1})", "must be an object"},
      {R"("speed": 1)", "use one of base, name,"},
  });
  std::string text = StrCat(R"({"base": "H100", )", member, "}");
  source.Log(text);
  Arguments args(source, cause);
  if (args.valid() && source.OneIn(16)) text.resize((1 << 20) + args.Draw({0}, {1}, "exceed"), ' ');
  return args.Check(cost::ParseDeviceProfile(text));
}

absl::Status ProductEstimatesTakeTheirRanks(Source& source) {
  Arguments args(source);
  const bool grouped = source.Bool();
  const bool narrow = !grouped || source.Bool();
  const auto operand = [&](IntVector sizes, bool column_major) {
    if (args.Spoil(grouped ? "(experts, K, N)" : "rank 2")) sizes.insert(sizes.begin(), 1);
    const bool other =
        args.Spoil(grouped ? "8-bit floats or MX, not" : "scaled_mm: both must be 8-bit");
    TensorSpec spec = Spec(sizes, narrow != other ? kFloat8E4M3 : kBFloat16);
    if (column_major) spec.layout = *Transpose(spec.layout, -1, -2);
    return spec;
  };
  const int64_t tokens =
      grouped ? args.Draw({16, INT32_MAX}, {int64_t{1} << 31}, "$ tokens overflow") : 16;
  const TensorSpec a = operand({tokens, 16}, false);
  const TensorSpec b = operand(grouped ? IntVector{2, 16, 16} : IntVector{16, 16}, true);
  if (!grouped) return args.Check(EstimateOperation(cost::ScaledMmOp{a, b}, Gpu()));
  return args.Check(EstimateOperation(cost::GroupedMmOp{a, b, false, kFloat32}, Gpu()));
}

absl::Status PartialOperandsNeedALinearOperation(Source& source) {
  using ReduceOp = Placement::Reduction;
  const ReduceOp reduce = source.Pick({ReduceOp::kSum, ReduceOp::kAvg, ReduceOp::kMax});
  const TensorSpec x = Spec({32, 32}, kBFloat16, {Partial(reduce)});
  const auto [operation, allowed] = source.Pick<std::pair<cost::Operation, bool>>(
      {{cost::CopyOp{x}, true},
       {cost::MatmulOp{x, Spec({32, 32}, kBFloat16)}, reduce != ReduceOp::kMax},
       {cost::QuantizeOp{x}, false}});
  source.Log("operation ", operation.index(), " of ", Partial(reduce));
  return Arguments(source, allowed ? "" : "must be reduced first")
      .Check(EstimateOperation(operation, Gpu(), *Mesh::Make({2})));
}

// The query heads that share a key head must stay on one device.
absl::Status HeadsAreCutInWholeGroups(Source& source) {
  const int64_t key_heads = source.Int(2, 4);
  const int64_t group = source.Int(1, 3);
  const int64_t devices = source.Int(2, 4);
  const bool batched = source.Bool();
  source.Log(key_heads, " key heads in groups of ", group, " on ", devices);
  const auto heads = [&](int64_t count) {
    return batched ? Spec({2, count, 4, 8}, kBFloat16, {Shard(1)})
                   : Spec({count, 4, 8}, kBFloat16, {Shard(0)});
  };
  const cost::AttentionOp op{heads(key_heads * group),
                             heads(key_heads),
                             heads(key_heads),
                             std::nullopt,
                             {.enable_gqa = true}};
  const int64_t query_chunk = (key_heads * group + devices - 1) / devices;
  const int64_t key_chunk = (key_heads + devices - 1) / devices;
  const auto estimate = EstimateOperation(op, Gpu(), *Mesh::Make({devices}));
  source.Reached(estimate.ok() ? "accepted" : "refused");
  SW_CLAIM(estimate.ok() == (query_chunk == key_chunk * group), estimate.status());
  return absl::OkStatus();
}

absl::Status LayersHavePositiveSizes(Source& source) {
  Arguments args(source);
  const auto size = [&] { return args.Draw({1, 16}, {0}, "must be positive"); };
  return args.Check(cost::RankLinearStrategies({size(), size(), size()}, Gpu(), Mesh()));
}

absl::Status MeasurementsKeepTheirLimits(Source& source) {
  Arguments args(source);
  const cost::MatmulOp op{Spec({2, 3}, kFloat32), Spec({3, 5}, kFloat32)};
  const cost::MeasureOptions options{
      .seconds = static_cast<double>(args.Draw({0}, {-1}, "seconds")),
      .max_bytes = static_cast<double>(args.Draw({124}, {123}, "124 bytes exceed")),
      .max_flops = static_cast<double>(args.Draw({60}, {59}, "60 FLOPs exceed"))};
  const auto measured = Measure(ReferenceContext(), op, {}, options);
  SW_CLAIM(!measured.ok() || (measured->runs == 1 && measured->median_us == measured->fastest_us));
  return args.Check(measured);
}

// A CPU multiplies in the wider type, or in that of `a` if they are as wide.
absl::Status ProductsNeedTheirPrecision(Source& source) {
  const auto type = [&] { return source.Pick({kBFloat16, kFloat16, kFloat32}); };
  const DType a = type();
  const DType b = type();
  source.Log(a, " times ", b);
  cost::DeviceProfile device{
      .name = "bfloat16 alone", .rules = cost::LayoutRules::kCpu, .memory_gb_per_s = 1};
  device.tflops[cost::Precision::kBFloat16] = 1;
  const auto estimate = EstimateOperation(cost::MatmulOp{Spec({2, 2}, a), Spec({2, 2}, b)}, device);
  return Arguments(source, a == kBFloat16 && b != kFloat32 ? "" : "float").Check(estimate);
}

}  // namespace

SW_PROPERTY(ProfilesNameTheirMember, "accepted", "refused");
SW_PROPERTY(ProductEstimatesTakeTheirRanks, "accepted", "refused");
SW_PROPERTY(PartialOperandsNeedALinearOperation, "accepted", "refused");
SW_PROPERTY(HeadsAreCutInWholeGroups, "accepted", "refused");
SW_PROPERTY(LayersHavePositiveSizes, "accepted", "refused");
SW_PROPERTY(MeasurementsKeepTheirLimits, "accepted", "refused");
SW_PROPERTY(ProductsNeedTheirPrecision, "accepted", "refused");

}  // namespace stridewise::proptest
