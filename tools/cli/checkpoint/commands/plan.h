// Decides what happens to each tensor and to config.json, before anything is written.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_PLAN_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_PLAN_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/tools/cli/checkpoint/commands/options.h"
#include "stridewise/tools/cli/checkpoint/commands/step.h"
#include "stridewise/tools/cli/checkpoint/formats.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {

struct Plan {
  struct Shard {
    std::vector<Step> steps;  // In order. A scale that is dequantized has no step of its own.
    SafetensorsMetadata metadata;
  };

  std::optional<ModelConfig> config;  // As it is to be written.
  std::vector<Shard> shards = {};
  std::vector<std::string> warnings = {};
  Rounding rounding = Rounding::kRceil;  // Of the steps that quantize.
};

// Refuses a checkpoint that is already quantized, and whatever SelectWeights refuses. `config` is
// the input folder's config.json, if there is one.
absl::StatusOr<Plan> PlanQuantize(const Options& options, const SafetensorsCheckpoint& checkpoint,
                                  std::optional<ModelConfig> config);

// Refuses a checkpoint that has no quantized weight, that has one in a format that it cannot read,
// or whose values are too large for the type in `options`.
absl::StatusOr<Plan> PlanDequantize(const Options& options, const SafetensorsCheckpoint& checkpoint,
                                    std::optional<ModelConfig> config);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_PLAN_H_
