#include "stridewise/tools/cli/report.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {
namespace {

// Wider cells push their own row aside, and leave the others alone.
constexpr size_t kMaxColumnWidth = 80;

std::string Quote(std::string_view text) {
  return internal::QuoteJson(text, internal::JsonCharset::kAscii);
}

std::string Shape(const SafetensorsEntry& entry) {
  return absl::StrCat("[", absl::StrJoin(entry.sizes, ", "), "]");
}

std::string Count(int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Lines that each describe a tensor, in aligned columns. Keeps no line, since there may be a
// million.
class TensorTable {
 public:
  void Fit(const SafetensorsEntry& entry) {
    const auto widen = [](int& width, const std::string& cell) {
      width = std::max(width, static_cast<int>(std::min(cell.size(), kMaxColumnWidth)));
    };
    widen(name_width_, internal::Printable(entry.name));
    widen(type_width_, entry.type);
    widen(shape_width_, Shape(entry));
  }

  void Print(const SafetensorsEntry& entry, const std::string& remark) const {
    absl::PrintF("%-*s  %-*s  %-*s  %s\n", name_width_, internal::Printable(entry.name),
                 type_width_, entry.type, shape_width_, Shape(entry), remark);
  }

 private:
  int name_width_ = 0;
  int type_width_ = 0;
  int shape_width_ = 0;
};

// An element of the JSON array "tensors". `details` are further members.
void PrintTensorJson(const SafetensorsEntry& entry, const std::string& details, bool& first) {
  absl::PrintF(R"(%s    {"name": %s, "dtype": "%s", "shape": %s, %s})", first ? "\n" : ",\n",
               Quote(entry.name), entry.type, Shape(entry), details);
  first = false;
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
  TensorTable table;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    for (const SafetensorsEntry& entry : shard.entries()) table.Fit(entry);
  }
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    absl::PrintF("%s\n", internal::Printable(shard.path().string()));
    for (const auto& [key, value] : shard.metadata()) {
      absl::PrintF("  %s: %s\n", internal::Printable(key), internal::Printable(value));
    }
    for (const SafetensorsEntry& entry : shard.entries()) {
      table.Print(entry, support::FormatBytes(static_cast<double>(*entry.nbytes())));
    }
    absl::PrintF("\n");
  }
  const Totals totals = CountContents(checkpoint);
  absl::PrintF("%s in %s, %s\n", Count(totals.tensors, "tensor"),
               Count(std::ssize(checkpoint.shards()), "file"),
               support::FormatBytes(static_cast<double>(totals.bytes)));
}

void PrintContentsJson(const SafetensorsCheckpoint& checkpoint) {
  std::vector<std::string> files;
  bool first = true;
  absl::PrintF("{\n  \"tensors\": [");
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    const std::string file = Quote(shard.path().filename().string());
    for (const SafetensorsEntry& entry : shard.entries()) {
      PrintTensorJson(entry, absl::StrFormat(R"("bytes": %d, "file": %s)", *entry.nbytes(), file),
                      first);
    }
    std::vector<std::string> metadata;
    for (const auto& [key, value] : shard.metadata()) {
      metadata.push_back(Quote(key) + ": " + Quote(value));
    }
    files.push_back(absl::StrFormat(R"({"name": %s, "bytes": %d, "metadata": {%s}})", file,
                                    shard.nbytes(), absl::StrJoin(metadata, ", ")));
  }
  absl::PrintF("\n  ],\n  \"files\": [\n    %s\n  ],\n  \"tensor_bytes\": %d\n}\n",
               absl::StrJoin(files, ",\n    "), CountContents(checkpoint).bytes);
}

std::string Remark(const Conversion::Row& row) {
  const auto& [step, deviation] = row;
  if (step.action == Action::kSkip) return absl::StrCat("skipped: ", step.reason);
  if (step.action == Action::kDequantize) return "to " + SafetensorsType(step.value_dtype);
  if (!deviation.finite()) return "error not finite";
  return absl::StrFormat("error %.2f%%, max %.3g", 100 * deviation.relative(), deviation.max_error);
}

std::string Details(const Conversion::Row& row) {
  const auto& [step, deviation] = row;
  if (step.action == Action::kSkip)
    return R"("action": "skipped", "reason": )" + Quote(step.reason);
  if (step.action == Action::kDequantize) {
    return R"("action": "dequantized", "to": )" + Quote(SafetensorsType(step.value_dtype));
  }
  const auto number = [finite = deviation.finite()](double value) {
    return finite ? absl::StrFormat("%.6g", value) : "null";
  };
  return absl::StrFormat(R"("action": "quantized", "relative_error": %s, "max_error": %s)",
                         number(deviation.relative()), number(deviation.max_error));
}

double BytesPerSecond(const Conversion& conversion) {
  return static_cast<double>(conversion.input_bytes) / conversion.seconds;
}

// Of the tensors that were copied as they are.
struct SkippedBytes {
  int64_t total = 0;
  std::map<std::string_view, int64_t> by_reason;
  int64_t others = 0;  // Of those that were not.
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
  TensorTable table;
  for (const Conversion::Row& row : conversion.rows) table.Fit(*row.step.source);
  int64_t converted = 0;
  Deviation overall;
  for (const Conversion::Row& row : conversion.rows) {
    table.Print(*row.step.source, Remark(row));
    if (row.step.action != Action::kSkip) ++converted;
    overall += row.deviation;
  }
  const bool quantized = options.command == Command::kQuantize;
  absl::PrintF("\n%s %d of %s", quantized ? "Quantized" : "Dequantized", converted,
               Count(std::ssize(conversion.rows), "tensor"));
  if (quantized && converted > 0 && overall.finite()) {
    absl::PrintF(" with a relative RMS error of %.2f%%", 100 * overall.relative());
  }
  absl::PrintF(".\n");
  if (quantized) PrintIfMostWasSkipped(CountSkipped(conversion));
  absl::PrintF("Wrote %s: %s to %s in %.2f s, %s/s.\n",
               internal::Printable(options.output.string()),
               support::FormatBytes(static_cast<double>(conversion.input_bytes)),
               support::FormatBytes(static_cast<double>(conversion.output_bytes)),
               conversion.seconds, support::FormatBytes(BytesPerSecond(conversion)));
}

void PrintConversionJson(const Options& options, const Conversion& conversion) {
  bool first = true;
  absl::PrintF("{\n  \"tensors\": [");
  for (const Conversion::Row& row : conversion.rows) {
    PrintTensorJson(*row.step.source, Details(row), first);
  }
  std::vector<std::string> warnings = conversion.warnings;
  for (std::string& warning : warnings) warning = Quote(warning);
  absl::PrintF(R"(
  ],
  "warnings": [%s],
  "input": %s,
  "output": %s,
  "input_bytes": %d,
  "output_bytes": %d,
  "skipped_bytes": %d,
  "seconds": %.6f,
  "bytes_per_second": %.0f
}
)",
               absl::StrJoin(warnings, ", "), Quote(options.input.string()),
               Quote(options.output.string()), conversion.input_bytes, conversion.output_bytes,
               CountSkipped(conversion).total, conversion.seconds, BytesPerSecond(conversion));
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
