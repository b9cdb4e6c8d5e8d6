#include "stridewise/tools/cli/ranking.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {
namespace {

using cost::LinearStrategy;
using Cells = std::vector<std::string>;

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
std::string Align(const std::vector<Cells>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Cells& row : rows) {
    absl::StrAppendFormat(&text, "%-*s", widths[0], row[0]);
    for (size_t i = 1; i + 1 < row.size(); ++i)
      absl::StrAppendFormat(&text, "  %*s", widths[i], row[i]);
    absl::StrAppend(&text, row.back().empty() ? "" : "  ", row.back(), "\n");
  }
  return text;
}

std::string Table(const Ranking& ranking) {
  const cost::LinearLayer& layer = ranking.layer;
  std::vector<Cells> rows = {{"strategy"}};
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
    Cells& row = rows.emplace_back(Cells{strategy.Name()});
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

std::string Quote(std::string_view text) {
  return internal::QuoteJson(text, internal::JsonCharset::kAscii);
}

std::string List(const Cells& items, const char* indent) {
  if (items.empty()) return "[]";
  const std::string start = absl::StrCat("\n", indent, "  ");
  return absl::StrCat("[", start, absl::StrJoin(items, "," + start), "\n", indent, "]");
}

std::string IntList(IntSpan values) { return absl::StrCat("[", absl::StrJoin(values, ", "), "]"); }

std::string PlacementList(PlacementSpan placements) {
  return absl::StrCat("[\"", absl::StrJoin(placements, "\", \""), "\"]");
}

// `measured_us` may be null.
std::string StrategyAsJson(const LinearStrategy& strategy, const double* measured_us) {
  std::string text = absl::StrCat(R"({"strategy": )", Quote(strategy.Name()));
  if (!strategy.refusal.ok()) {
    return absl::StrCat(text, R"(, "reason": )", Quote(std::string(strategy.refusal.message())),
                        "}");
  }
  for (const auto& [name, us] : TimesOf(strategy)) {
    absl::StrAppendFormat(&text, R"(, "%s_us": %.3f)", name, us);
  }
  if (measured_us != nullptr)
    absl::StrAppendFormat(&text, R"(, "measured_us": %.3f)", *measured_us);
  Cells collectives;
  for (const auto& [tensor, move] : MovesOf(strategy)) {
    for (const cost::StepEstimate& step : move->steps) {
      if (step.collective == Collective::kNone) continue;
      collectives.push_back(absl::StrFormat(
          R"({"tensor": "%s", "collective": "%s", "mesh_dim": %d, "bytes": %.0f, "us": %.3f})",
          tensor, CollectiveName(step.collective), step.mesh_dim, step.bytes, step.collective_us));
    }
  }
  return text + absl::StrFormat(
                    R"(, "stored_bytes": %.0f, "weight_shape": %s, "weight_stride": %s, )"
                    R"("collectives": [%s]})",
                    strategy.weight_bytes, IntList(strategy.weight_shard.sizes()),
                    IntList(strategy.weight_shard.strides()), absl::StrJoin(collectives, ", "));
}

std::string LayerAsJson(const Ranking& ranking) {
  Cells ranked;
  Cells refused;
  for (size_t i = 0; i < ranking.strategies.size(); ++i) {
    const LinearStrategy& strategy = ranking.strategies[i];
    (strategy.refusal.ok() ? ranked : refused)
        .push_back(StrategyAsJson(
            strategy, i < ranking.measured_us.size() ? &ranking.measured_us[i] : nullptr));
  }
  const cost::LinearLayer& layer = ranking.layer;
  return absl::StrFormat(R"({
      "name": %s, "tokens": %d, "in_features": %d, "out_features": %d,
      "format": "%s", "weight": "%s", "input": %s, "output": %s,
      "strategies": %s,
      "refused": %s
    })",
                         Quote(ranking.name), layer.tokens, layer.in_features, layer.out_features,
                         cost::PrecisionName(layer.precision), WeightOrder(layer),
                         PlacementList(layer.input), PlacementList(layer.output),
                         List(ranked, "      "), List(refused, "      "));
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
  Cells layers;
  for (const Ranking& ranking : rankings) layers.push_back(LayerAsJson(ranking));
  return absl::StrFormat("{\n  \"device\": %s,\n  \"mesh\": %s,\n  \"layers\": %s\n}\n",
                         Quote(device.name), IntList(mesh.sizes()), List(layers, "  "));
}

}  // namespace stridewise::cli
