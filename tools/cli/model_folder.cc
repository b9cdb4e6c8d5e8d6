#include "stridewise/tools/cli/model_folder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/tools/cli/files/output.h"
#include "stridewise/tools/cli/model_config.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kConfigFile[] = "config.json";

// Python reads these files in the locale's encoding more often than it should.
std::string Quote(std::string_view text) {
  return internal::QuoteJson(text, internal::JsonCharset::kAscii);
}

std::string IndexText(const SafetensorsCheckpoint& checkpoint, const Plan& plan) {
  std::vector<std::string> lines;
  int64_t total_size = 0;
  for (size_t i = 0; i < plan.shards.size(); ++i) {
    const std::string shard = Quote(checkpoint.shards()[i].path().filename().string());
    for (const Step& step : plan.shards[i].steps) {
      for (const SafetensorsEntry& entry : OutputsOf(step)) {
        lines.push_back(Quote(entry.name) + ": " + shard);
        total_size += *entry.nbytes();
      }
    }
  }
  std::ranges::sort(lines);
  return absl::StrFormat(R"({
  "metadata": {
    "total_size": %d
  },
  "weight_map": {
    %s
  }
}
)",
                         total_size, absl::StrJoin(lines, ",\n    "));
}

}  // namespace

absl::StatusOr<std::optional<ModelConfig>> ReadModelConfig(
    const SafetensorsCheckpoint& checkpoint) {
  const fs::path path = FolderOf(checkpoint) / kConfigFile;
  if (std::error_code ignored; !fs::exists(path, ignored)) return std::nullopt;
  SW_ASSIGN_OR_RETURN(const std::string text, internal::ReadWholeFile(path, ModelConfig::kMaxBytes),
                      path.string());
  SW_ASSIGN_OR_RETURN(ModelConfig config, ModelConfig::Parse(text), path.string());
  return config;
}

std::vector<std::pair<fs::path, std::string>> RewrittenFiles(
    const SafetensorsCheckpoint& checkpoint, const Plan& plan) {
  std::vector<std::pair<fs::path, std::string>> files;
  if (plan.config) files.emplace_back(kConfigFile, plan.config->ToString());
  if (!checkpoint.index_path().empty()) {
    files.emplace_back(checkpoint.index_path().filename(), IndexText(checkpoint, plan));
  }
  return files;
}

}  // namespace stridewise::cli
