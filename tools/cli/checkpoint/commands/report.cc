#include "stridewise/tools/cli/checkpoint/commands/report.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <cmath>
#include <utility>
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/cli/checkpoint/formats.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/support/table.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {
namespace {

using internal::Json;

std::string Shape(const SafetensorsEntry& entry) {
  return absl::StrCat("[", absl::StrJoin(entry.sizes, ", "), "]");
}

std::string Count(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

support::Table TensorTable() { return support::Table(std::vector(4, support::Column::Left())); }

support::Row TensorRow(const SafetensorsEntry& entry, std::string remark = "") {
  return {entry.name, entry.type, Shape(entry), std::move(remark)};
}

// Makes `object` describe a tensor. A caller may reuse it, which saves most allocations.
void DescribeTensor(const SafetensorsEntry& entry, Json& object) {
  object["name"] = entry.name;
  object["dtype"] = entry.type;
  object["shape"] = entry.sizes;
}

struct Totals {
  int64_t tensors = 0;
  int64_t bytes = 0;
};

Totals CountContents(const SafetensorsCheckpoint& checkpoint) {
  Totals totals;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    totals.tensors += std::ssize(shard.entries());
    for (const SafetensorsEntry& entry : shard.entries()) totals.bytes += *entry.nbytes();
  }
  return totals;
}

void PrintContentsText(const SafetensorsCheckpoint& checkpoint) {
  support::Table table = TensorTable();
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    for (const SafetensorsEntry& entry : shard.entries()) table.Fit(TensorRow(entry));
  }
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    absl::PrintF("%s\n", internal::Printable(shard.path().string()));
    for (const auto& [key, value] : shard.metadata()) {
      absl::PrintF("  %s: %s\n", internal::Printable(key), internal::Printable(value));
    }
    for (const SafetensorsEntry& entry : shard.entries()) {
      const std::string size = support::FormatBytes(static_cast<double>(*entry.nbytes()));
      absl::PrintF("%s", table.Format(TensorRow(entry, size)));
    }
    absl::PrintF("\n");
  }
  const Totals totals = CountContents(checkpoint);
  absl::PrintF("%s in %s, %s\n", Count(totals.tensors, "tensor"),
               Count(std::ssize(checkpoint.shards()), "file"),
               support::FormatBytes(static_cast<double>(totals.bytes)));
}

void PrintContentsJson(const SafetensorsCheckpoint& checkpoint) {
  internal::JsonListPrinter tensors(stdout, "tensors");
  Json files = Json::array();
  Json tensor;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    const std::string file = shard.path().filename().string();
    for (const SafetensorsEntry& entry : shard.entries()) {
      DescribeTensor(entry, tensor);
      tensor["bytes"] = *entry.nbytes();
      tensor["file"] = file;
      tensors.Add(tensor);
    }
    files.push_back({{"name", file}, {"bytes", shard.nbytes()}, {"metadata", shard.metadata()}});
  }
  std::move(tensors).Finish(
      {{"files", std::move(files)}, {"tensor_bytes", CountContents(checkpoint).bytes}});
}

// Says which tensor of fused experts a step's values come from or go into.
std::string FusedNote(const Step& step) {
  if (step.split) return absl::StrCat(", from ", LeafOf(step.split->fused.name));
  return step.joined ? absl::StrCat(", into ", LeafOf(step.joined->fused.name)) : "";
}

std::string Remark(const Options& options, const Conversion::Row& row) {
  const auto& [step, deviation] = row;
  switch (step.action) {
    case Action::kSkip:
      return absl::StrCat("skipped: ", step.reason);
    case Action::kRemove:
      return absl::StrCat("removed: ", step.reason);
    case Action::kDequantize:
      return absl::StrCat(step.stored->facts().format, " to ", SafetensorsType(step.value_dtype));
    case Action::kQuantize:
      if (options.dry_run) return absl::StrCat("to ", WordFor(step.format));
      if (!deviation.finite()) return "error not finite";
      return absl::StrFormat("error %.2f%%, max %.3g", 100 * deviation.relative(),
                             deviation.max_error);
  }
  __builtin_unreachable();
}

// Rounded to six significant digits, as StrCat prints it.
Json SixDigits(double value) {
  return absl::SimpleAtod(absl::StrCat(value), &value) ? internal::JsonNumber(value) : Json();
}

Json RowAsJson(const Options& options, const Conversion::Row& row) {
  const auto& [step, deviation] = row;
  Json object;
  DescribeTensor(*step.source, object);
  switch (step.action) {
    case Action::kSkip:
    case Action::kRemove:
      object["action"] = step.action == Action::kSkip ? "skipped" : "removed";
      object["reason"] = step.reason;
      break;
    case Action::kDequantize:
      object["action"] = "dequantized";
      object["format"] = step.stored->facts().format;
      object["to"] = SafetensorsType(step.value_dtype);
      break;
    case Action::kQuantize:
      object["action"] = "quantized";
      if (options.dry_run) break;
      object["relative_error"] = deviation.finite() ? SixDigits(deviation.relative()) : Json();
      object["max_error"] = deviation.finite() ? SixDigits(deviation.max_error) : Json();
      break;
  }
  if (const auto& expert = step.split ? step.split : step.joined)
    object["fused"] = expert->fused.name;
  return object;
}

double BytesPerSecond(const Conversion& conversion) {
  return static_cast<double>(conversion.input_bytes) / conversion.seconds;
}

// The bytes of the tensors that were copied unchanged.
struct SkippedBytes {
  int64_t total = 0;
  std::map<std::string_view, int64_t> by_reason;
  int64_t others = 0;  // The bytes of the converted tensors.
};

SkippedBytes CountSkipped(const Conversion& conversion) {
  SkippedBytes skipped;
  for (const auto& [step, deviation] : conversion.rows) {
    const int64_t nbytes = *step.source->nbytes();
    (step.action == Action::kSkip ? skipped.total : skipped.others) += nbytes;
    if (step.action == Action::kSkip) skipped.by_reason[step.reason] += nbytes;
  }
  return skipped;
}

void PrintIfMostWasSkipped(const SkippedBytes& skipped) {
  if (skipped.total <= skipped.others) return;
  const auto percent = [&](int64_t nbytes) {
    return 100 * static_cast<double>(nbytes) / static_cast<double>(skipped.total + skipped.others);
  };
  const auto& [reason, nbytes] =
      *std::ranges::max_element(skipped.by_reason, {}, [](auto& pair) { return pair.second; });
  absl::PrintF("Most bytes, %.0f%%, were passed through. The main reason, for %.0f%%: %s.\n",
               percent(skipped.total), percent(nbytes), reason);
}

void PrintConversionText(const Options& options, const Conversion& conversion) {
  support::Table table = TensorTable();
  for (const Conversion::Row& row : conversion.rows) table.Fit(TensorRow(*row.step.source));
  int64_t converted = 0;
  Deviation overall;
  for (const Conversion::Row& row : conversion.rows) {
    absl::PrintF("%s", table.Format(TensorRow(*row.step.source,
                                              Remark(options, row) + FusedNote(row.step))));
    if (row.step.action == Action::kQuantize || row.step.action == Action::kDequantize) ++converted;
    overall += row.deviation;
  }
  const bool quantized = options.command == Command::kQuantize;
  const char* done = quantized ? "Quantized" : "Dequantized";
  const char* planned = quantized ? "Would quantize" : "Would dequantize";
  absl::PrintF("\n%s %d of %s", options.dry_run ? planned : done, converted,
               Count(std::ssize(conversion.rows), "tensor"));
  if (quantized && converted > 0) {
    absl::PrintF(" to %s (%s)", WordFor(options.format.value_or(kMxFp8)),
                 WordFor(conversion.rounding));
  }
  if (quantized && converted > 0 && overall.finite() && !options.dry_run) {
    absl::PrintF(" with a relative RMS error of %.2f%%", 100 * overall.relative());
  }
  absl::PrintF(".\n");
  if (quantized) PrintIfMostWasSkipped(CountSkipped(conversion));
  const std::string sizes =
      absl::StrCat(support::FormatBytes(static_cast<double>(conversion.input_bytes)), " to ",
                   support::FormatBytes(static_cast<double>(conversion.output_bytes)));
  if (options.dry_run) {
    absl::PrintF("Nothing was written. The size would go from %s.\n", sizes);
    return;
  }
  absl::PrintF("Wrote %s: %s in %.2f s, %s/s.\n", internal::Printable(options.output.string()),
               sizes, conversion.seconds, support::FormatBytes(BytesPerSecond(conversion)));
}

void PrintConversionJson(const Options& options, const Conversion& conversion) {
  internal::JsonListPrinter tensors(stdout, "tensors");
  for (const Conversion::Row& row : conversion.rows) tensors.Add(RowAsJson(options, row));
  Json rest = {{"warnings", conversion.warnings},
               {"input", options.input.string()},
               {"output", options.output.string()},
               {"input_bytes", conversion.input_bytes},
               {"output_bytes", conversion.output_bytes},
               {"skipped_bytes", CountSkipped(conversion).total},
               {"dry_run", options.dry_run}};
  if (options.command == Command::kQuantize) {
    rest["format"] = WordFor(options.format.value_or(kMxFp8));
    rest["rounding"] = WordFor(conversion.rounding);
  }
  if (!options.dry_run) {
    rest["seconds"] = SixDigits(conversion.seconds);
    rest["bytes_per_second"] = internal::JsonNumber(std::round(BytesPerSecond(conversion)));
  }
  std::move(tensors).Finish(rest);
}

}  // namespace

void PrintContents(const Options& options, const SafetensorsCheckpoint& checkpoint) {
  (options.json ? PrintContentsJson : PrintContentsText)(checkpoint);
}

void PrintConversion(const Options& options, const Conversion& conversion) {
  (options.json ? PrintConversionJson : PrintConversionText)(options, conversion);
  std::fflush(stdout);  // The warnings come last, where they are seen.
  for (const std::string& warning : conversion.warnings) {
    absl::FPrintF(stderr, "stridewise: warning: %s\n", internal::Printable(warning));
  }
}

}  // namespace stridewise::cli
