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
#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/tools/cli/files/output.h"
#include "stridewise/tools/cli/model_config.h"
#include "stridewise/tools/cli/names.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kConfigFile[] = "config.json";
constexpr char kQuantizationKey[] = "quantization_config";

// Weights only: activations stay in the model's own type.
constexpr char kQuantizationConfig[] = R"({
  "quant_method": "compressed-tensors",
  "format": "%s",
  "quantization_status": "compressed",
  "config_groups": {
    "group_0": {
      "format": "%s",
      "targets": [%s],
      "weights": {
        "num_bits": %d,
        "type": "float",
        "strategy": "group",
        "group_size": 32,
        "symmetric": true,
        "dynamic": false,
        "scale_dtype": "torch.uint8"
      }
    }
  },
  "ignore": [
    %s
  ]
})";

// Python reads these files in the locale's encoding more often than it should.
std::string Quote(std::string_view text) {
  return internal::QuoteJson(text, internal::JsonCharset::kAscii);
}

// Nothing if the plan quantizes nothing.
std::optional<std::string> QuantizationConfig(const Options& options, const Plan& plan) {
  std::vector<std::string> targets = {Quote("Linear")};
  std::vector<std::string> ignore;
  std::vector<std::string_view> quantized;
  for (const std::vector<Step>& steps : plan.shards) {
    for (const Step& step : steps) {
      const std::optional<std::string_view> module = ModuleOf(step.source->name);
      if (step.action == Action::kQuantize) {
        quantized.push_back(*module);
        if (RoleOf(*module) == Role::kEmbedding) targets.push_back(Quote(*module));
      } else if (module && step.source->sizes.size() == 2) {
        ignore.push_back(Quote(*module));
      }
    }
  }
  if (quantized.empty()) return std::nullopt;

  // A head that is tied to the embedding is a Linear with no tensor in the checkpoint.
  const auto untouched = [&](const char* head) {
    return std::ranges::none_of(quantized, [&](auto module) { return Matches(head, module); });
  };
  std::vector<std::string> heads;
  for (const char* head : kHeadModules) {
    if (untouched(head)) heads.push_back(absl::StrReplaceAll(head, {{".", "\\."}}));
  }
  if (!heads.empty())
    ignore.push_back(Quote("re:(.*\\.)?(" + absl::StrJoin(heads, "|") + ")(\\.|$)"));
  for (const char* head : kTopLevelHeadModules) {
    if (std::ranges::count(quantized, head) == 0 && std::ranges::count(ignore, Quote(head)) == 0) {
      ignore.push_back(Quote(head));
    }
  }
  const bool pairs = options.element == MxElement::kE2M1;
  const char* format = pairs ? "mxfp4-pack-quantized" : "mxfp8-quantized";
  return absl::StrFormat(kQuantizationConfig, format, format, absl::StrJoin(targets, ", "),
                         pairs ? 4 : 8, absl::StrJoin(ignore, ",\n    "));
}

// Why transformers can load the result only with dequantize=True, or null.
const char* LoadingCaveat(const ModelConfig& config) {
  const std::string_view type = config.StringOf("model_type");
  if (type == "gpt2" || type == "imagegpt" || type == "openai-gpt") {
    return "compressed-tensors ignores the scales of this model's Conv1D modules; load it with "
           "dequantize=True";
  }
  if (config.StringOf(config.Has("dtype") ? "dtype" : "torch_dtype").starts_with("float")) {
    return "compressed-tensors computes in bfloat16, and this model does not; load it with "
           "dtype=bfloat16 or dequantize=True";
  }
  return nullptr;
}

absl::Status RewriteConfig(const Options& options, const Plan& plan, Companions& companions) {
  SW_ASSIGN_OR_RETURN(
      const std::string text,
      internal::ReadWholeFile(companions.source / kConfigFile, ModelConfig::kMaxBytes));
  SW_ASSIGN_OR_RETURN(ModelConfig config, ModelConfig::Parse(text));
  if (options.command == Command::kDequantize) {
    config.Erase(kQuantizationKey);
  } else if (config.Has(kQuantizationKey)) {
    return InvalidArgument("already quantized: it has a ", kQuantizationKey);
  } else if (const std::optional<std::string> json = QuantizationConfig(options, plan)) {
    config.Set(kQuantizationKey, *json);
    if (const char* caveat = LoadingCaveat(config)) companions.warnings.emplace_back(caveat);
  }
  companions.rewritten.emplace_back(kConfigFile, config.ToString());
  return absl::OkStatus();
}

std::string IndexText(const SafetensorsCheckpoint& checkpoint, const Plan& plan) {
  std::vector<std::string> lines;
  int64_t total_size = 0;
  for (size_t i = 0; i < plan.shards.size(); ++i) {
    const std::string shard = Quote(checkpoint.shards()[i].path().filename().string());
    for (const Step& step : plan.shards[i]) {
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

absl::StatusOr<Companions> PlanCompanions(const Options& options,
                                          const SafetensorsCheckpoint& checkpoint,
                                          const Plan& plan) {
  Companions companions;
  companions.source = FolderOf(checkpoint);
  const fs::path config = companions.source / kConfigFile;
  if (std::error_code ignored; fs::exists(config, ignored)) {
    SW_RETURN_IF_ERROR(RewriteConfig(options, plan, companions), config.string());
  } else if (options.command == Command::kQuantize) {
    companions.warnings.emplace_back("there is no config.json to tell a loader about the scales");
  }
  if (!checkpoint.index_path().empty()) {
    companions.rewritten.emplace_back(checkpoint.index_path().filename(),
                                      IndexText(checkpoint, plan));
  }
  return companions;
}

}  // namespace stridewise::cli
