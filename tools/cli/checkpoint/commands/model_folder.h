// The files of a model folder that describe its shards: the configuration and the index.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_MODEL_FOLDER_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_MODEL_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/tools/cli/checkpoint/commands/plan.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {

// The config.json beside the shards, or nothing if there is none.
absl::StatusOr<std::optional<ModelConfig>> ReadModelConfig(const SafetensorsCheckpoint& checkpoint);

// The name and the text of each such file that goes with the shards that `plan` writes.
std::vector<std::pair<std::filesystem::path, std::string>> RewrittenFiles(
    const SafetensorsCheckpoint& checkpoint, const Plan& plan);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_MODEL_FOLDER_H_
