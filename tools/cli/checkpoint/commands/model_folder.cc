#include "stridewise/tools/cli/checkpoint/commands/model_folder.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <map>
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"
#include "stridewise/tools/cli/files/output.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kConfigFile[] = "config.json";

std::string IndexText(const SafetensorsCheckpoint& checkpoint, const Plan& plan) {
  std::map<std::string, std::string> weight_map;
  int64_t total_size = 0;
  for (size_t i = 0; i < plan.shards.size(); ++i) {
    const std::string shard = checkpoint.shards()[i].path().filename().string();
    for (const Step& step : plan.shards[i].steps) {
      for (const SafetensorsEntry& entry : OutputsOf(step)) {
        weight_map[entry.name] = shard;
        total_size += *entry.nbytes();
      }
    }
  }
  return internal::FormatJson(
      {{"metadata", {{"total_size", total_size}}}, {"weight_map", weight_map}});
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
