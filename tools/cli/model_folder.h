// The files of a model folder that describe its shards: the configuration and the index.

#ifndef STRIDEWISE_TOOLS_CLI_MODEL_FOLDER_H_
#define STRIDEWISE_TOOLS_CLI_MODEL_FOLDER_H_

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/tools/cli/options.h"
#include "stridewise/tools/cli/plan.h"

namespace stridewise::cli {

// Paths are relative to the folder.
struct Companions {
  std::filesystem::path source;
  std::vector<std::pair<std::filesystem::path, std::string>> rewritten;  // With their new text.
  std::vector<std::string> warnings;
};

// Decides what goes with the shards that `plan` writes. Changes nothing.
absl::StatusOr<Companions> PlanCompanions(const Options& options,
                                          const SafetensorsCheckpoint& checkpoint,
                                          const Plan& plan);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_MODEL_FOLDER_H_
