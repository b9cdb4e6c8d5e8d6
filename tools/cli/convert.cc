#include "stridewise/tools/cli/convert.h"

#include <chrono>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/files/output.h"
#include "stridewise/tools/cli/model_folder.h"
#include "stridewise/tools/cli/transcoder.h"

namespace stridewise::cli {
namespace {

std::vector<OutputContents::Shard> ShardsOf(const SafetensorsCheckpoint& checkpoint,
                                            const Plan& plan) {
  std::vector<OutputContents::Shard> shards(plan.shards.size());
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].metadata = checkpoint.shards()[i].metadata();
    for (const Step& step : plan.shards[i]) {
      for (SafetensorsEntry& entry : OutputsOf(step)) shards[i].entries.push_back(std::move(entry));
    }
  }
  return shards;
}

void Append(std::vector<std::string>& warnings, const std::vector<std::string>& more) {
  warnings.insert(warnings.end(), more.begin(), more.end());
}

}  // namespace

absl::StatusOr<Conversion> Convert(const Options& options,
                                   const SafetensorsCheckpoint& checkpoint) {
  const auto start = std::chrono::steady_clock::now();
  SW_ASSIGN_OR_RETURN(const Plan plan, options.command == Command::kQuantize
                                           ? PlanQuantize(options, checkpoint)
                                           : PlanDequantize(options, checkpoint));
  Conversion result;
  result.warnings = plan.warnings;
  result.input_bytes = TotalBytes(checkpoint);

  const bool one_file = checkpoint.shards().front().path() == options.input;
  OutputContents contents{.shards = ShardsOf(checkpoint, plan), .rewritten = {}};
  if (!one_file) {
    SW_ASSIGN_OR_RETURN(Companions companions, PlanCompanions(options, checkpoint, plan));
    contents.rewritten = std::move(companions.rewritten);
    Append(result.warnings, companions.warnings);
  }

  Transcoder transcoder(checkpoint, options.threads);
  const auto fill = [&](size_t shard, SafetensorsWriter& writer) -> absl::Status {
    const std::vector<Step>& steps = plan.shards[shard];
    SW_ASSIGN_OR_RETURN(const auto deviations, transcoder.WriteShard(steps, writer));
    for (size_t i = 0; i < steps.size(); ++i) result.rows.push_back({steps[i], deviations[i]});
    return absl::OkStatus();
  };
  const auto write = one_file ? WriteOutputFile : WriteOutputFolder;
  SW_ASSIGN_OR_RETURN(const WrittenOutput written,
                      write(checkpoint, options.output, contents, fill));
  result.output_bytes = written.shard_bytes;
  Append(result.warnings, written.warnings);

  for (const auto& [step, deviation] : result.rows) {
    if (deviation.finite()) continue;
    result.warnings.push_back(internal::MentionTensor(step.source->name) +
                              " holds NaN, infinity or a value that rounds to it");
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace stridewise::cli
