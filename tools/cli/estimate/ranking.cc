#include "stridewise/tools/cli/estimate/ranking.h"

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <cmath>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/table.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {
namespace {

using cost::LinearStrategy;
using internal::Json;
using support::Row;

auto MovesOf(const LinearStrategy& strategy) {
  return std::array{std::pair("input", &strategy.input), std::pair("weight", &strategy.weight),
                    std::pair("output", &strategy.output)};
}

auto TimesOf(const LinearStrategy& strategy) {
  return std::array{
      std::pair("total", strategy.time_us),         std::pair("input", strategy.input.time_us),
      std::pair("weight", strategy.weight.time_us), std::pair("quantize", strategy.quantize_us),
      std::pair("product", strategy.product_us),    std::pair("output", strategy.output.time_us)};
}

const char* WeightOrder(const cost::LinearLayer& layer) {
  return layer.column_major_weight ? "column-major" : "row-major";
}

// The first and last columns are text, and those between them numbers.
std::string Align(const std::vector<Row>& rows) {
  std::vector<support::Column> columns(rows.front().size(), support::Column::Right());
  columns.front() = columns.back() = support::Column::Left();
  return support::FormatTable(std::move(columns), rows);
}

std::string Table(const Ranking& ranking) {
  const cost::LinearLayer& layer = ranking.layer;
  std::vector<Row> rows = {{"strategy"}};
  for (const auto& time : TimesOf(ranking.strategies.front())) rows[0].emplace_back(time.first);
  if (!ranking.measured_us.empty()) rows[0].emplace_back("measured");
  rows[0].insert(rows[0].end(), {"stored", "collectives"});

  std::string refusals;
  for (size_t i = 0; i < ranking.strategies.size(); ++i) {
    const LinearStrategy& strategy = ranking.strategies[i];
    if (!strategy.refusal.ok()) {
      absl::StrAppend(&refusals, strategy.Name(),
                      " is refused: ", internal::Printable(std::string(strategy.refusal.message())),
                      "\n");
      continue;
    }
    Row& row = rows.emplace_back(Row{strategy.Name()});
    for (const auto& time : TimesOf(strategy)) {
      row.push_back(time.second == 0 ? "-" : absl::StrFormat("%.1f", time.second));
    }
    if (!ranking.measured_us.empty())
      row.push_back(absl::StrFormat("%.1f", ranking.measured_us[i]));
    row.push_back(support::FormatBytes(strategy.weight_bytes));
    std::vector<absl::string_view> collectives;
    for (const auto& move : MovesOf(strategy)) {
      for (const cost::StepEstimate& step : move.second->steps) {
        if (step.collective != Collective::kNone)
          collectives.push_back(CollectiveName(step.collective));
      }
    }
    row.push_back(absl::StrJoin(collectives, ", "));
  }
  return absl::StrFormat(
      "\n%s: (%d, %d) [%s] times %s %s (%d, %d) into [%s]\n%s%s", internal::Printable(ranking.name),
      layer.tokens, layer.in_features, FormatPlacements(layer.input), WeightOrder(layer),
      cost::PrecisionName(layer.precision), layer.in_features, layer.out_features,
      FormatPlacements(layer.output), rows.size() > 1 ? Align(rows) : "", refusals);
}

// Rounded to nanoseconds.
Json Microseconds(double us) { return std::round(us * 1000) / 1000; }

Json Bytes(double bytes) { return internal::JsonNumber(std::nearbyint(bytes)); }

Json PlacementList(PlacementSpan placements) {
  Json list = Json::array();
  for (const Placement& placement : placements) list.push_back(absl::StrCat(placement));
  return list;
}

// `measured_us` may be null.
Json StrategyAsJson(const LinearStrategy& strategy, const double* measured_us) {
  Json object = {{"strategy", strategy.Name()}};
  if (!strategy.refusal.ok()) {
    object["reason"] = std::string(strategy.refusal.message());
    return object;
  }
  for (const auto& [name, us] : TimesOf(strategy))
    object[absl::StrCat(name, "_us")] = Microseconds(us);
  if (measured_us != nullptr) object["measured_us"] = Microseconds(*measured_us);
  object["stored_bytes"] = Bytes(strategy.weight_bytes);
  object["weight_shape"] = strategy.weight_shard.sizes();
  object["weight_stride"] = strategy.weight_shard.strides();
  Json& collectives = object["collectives"] = Json::array();
  for (const auto& [tensor, move] : MovesOf(strategy)) {
    for (const cost::StepEstimate& step : move->steps) {
      if (step.collective == Collective::kNone) continue;
      collectives.push_back({{"tensor", tensor},
                             {"collective", std::string(CollectiveName(step.collective))},
                             {"mesh_dim", step.mesh_dim},
                             {"bytes", Bytes(step.bytes)},
                             {"us", Microseconds(step.collective_us)}});
    }
  }
  return object;
}

Json LayerAsJson(const Ranking& ranking) {
  Json ranked = Json::array();
  Json refused = Json::array();
  for (size_t i = 0; i < ranking.strategies.size(); ++i) {
    const LinearStrategy& strategy = ranking.strategies[i];
    (strategy.refusal.ok() ? ranked : refused)
        .push_back(StrategyAsJson(
            strategy, i < ranking.measured_us.size() ? &ranking.measured_us[i] : nullptr));
  }
  const cost::LinearLayer& layer = ranking.layer;
  return {{"name", ranking.name},
          {"tokens", layer.tokens},
          {"in_features", layer.in_features},
          {"out_features", layer.out_features},
          {"format", std::string(cost::PrecisionName(layer.precision))},
          {"weight", WeightOrder(layer)},
          {"input", PlacementList(layer.input)},
          {"output", PlacementList(layer.output)},
          {"strategies", std::move(ranked)},
          {"refused", std::move(refused)}};
}

}  // namespace

std::string RankingsAsTables(const std::vector<Ranking>& rankings,
                             const cost::DeviceProfile& device, const Mesh& mesh) {
  std::string text =
      absl::StrCat("Mesh of ", absl::StrJoin(mesh.sizes(), " x "), " ",
                   internal::Printable(device.name), ". Times are in microseconds.\n");
  for (const Ranking& ranking : rankings) text += Table(ranking);
  return text;
}

std::string RankingsAsJson(const std::vector<Ranking>& rankings, const cost::DeviceProfile& device,
                           const Mesh& mesh) {
  Json layers = Json::array();
  for (const Ranking& ranking : rankings) layers.push_back(LayerAsJson(ranking));
  return internal::FormatJson(
      {{"device", device.name}, {"mesh", mesh.sizes()}, {"layers", std::move(layers)}});
}

}  // namespace stridewise::cli
