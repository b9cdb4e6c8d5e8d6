#include "stridewise/tools/cli/checkpoint/commands/convert.h"

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/checkpoint/commands/model_folder.h"
#include "stridewise/tools/cli/checkpoint/commands/plan.h"
#include "stridewise/tools/cli/checkpoint/commands/transcoder.h"
#include "stridewise/tools/cli/files/output.h"

namespace stridewise::cli {
namespace {

std::vector<OutputContents::Shard> ShardsOf(const Plan& plan) {
  std::vector<OutputContents::Shard> shards(plan.shards.size());
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].metadata = plan.shards[i].metadata;
    for (const Step& step : plan.shards[i].steps) {
      for (SafetensorsEntry& entry : OutputsOf(step)) shards[i].entries.push_back(std::move(entry));
    }
  }
  return shards;
}

void Rehearse(const Plan& plan, Conversion& result) {
  for (const Plan::Shard& shard : plan.shards) {
    for (const Step& step : shard.steps) {
      result.rows.push_back({step, {}});
      for (const SafetensorsEntry& entry : OutputsOf(step)) result.output_bytes += *entry.nbytes();
    }
  }
}

}  // namespace

absl::StatusOr<Conversion> Convert(const Options& options,
                                   const SafetensorsCheckpoint& checkpoint) {
  const auto start = std::chrono::steady_clock::now();
  const bool one_file = checkpoint.shards().front().path() == options.input;
  const bool quantize = options.command == Command::kQuantize;
  std::optional<ModelConfig> config;
  if (!one_file) {
    SW_ASSIGN_OR_RETURN(config, ReadModelConfig(checkpoint));
  }
  SW_ASSIGN_OR_RETURN(const Plan plan, (quantize ? PlanQuantize : PlanDequantize)(
                                           options, checkpoint, std::move(config)));
  Conversion result;
  result.warnings = plan.warnings;
  result.rounding = plan.rounding;
  result.input_bytes = TotalBytes(checkpoint);
  if (quantize && !one_file && !plan.config) {
    result.warnings.emplace_back("there is no config.json to tell a loader about the scales");
  }
  if (options.dry_run) {
    Rehearse(plan, result);
    return result;
  }

  const OutputContents contents{.shards = ShardsOf(plan),
                                .rewritten = RewrittenFiles(checkpoint, plan)};
  Transcoder transcoder(checkpoint, plan, options.threads);
  const auto fill = [&](size_t shard, SafetensorsWriter& writer) -> absl::Status {
    const std::vector<Step>& steps = plan.shards[shard].steps;
    SW_ASSIGN_OR_RETURN(const auto deviations, transcoder.WriteShard(shard, writer));
    for (size_t i = 0; i < steps.size(); ++i) result.rows.push_back({steps[i], deviations[i]});
    return absl::OkStatus();
  };
  const auto write = one_file ? WriteOutputFile : WriteOutputFolder;
  SW_ASSIGN_OR_RETURN(const WrittenOutput written,
                      write(checkpoint, options.output, contents, fill));
  result.output_bytes = written.shard_bytes;
  result.warnings.insert(result.warnings.end(), written.warnings.begin(), written.warnings.end());

  for (const auto& [step, deviation] : result.rows) {
    if (deviation.finite()) continue;
    result.warnings.push_back(internal::MentionTensor(step.source->name) +
                              " holds NaN or infinity");
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace stridewise::cli
