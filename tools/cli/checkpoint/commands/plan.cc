#include "stridewise/tools/cli/checkpoint/commands/plan.h"

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/checkpoint/namings.h"
#include "stridewise/core/checkpoint/records.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/checkpoint/quantization_config.h"
#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"
#include "stridewise/tools/cli/checkpoint/selection.h"
#include "stridewise/tools/cli/checkpoint/value_types.h"

namespace stridewise::cli {
namespace {

using internal::MentionTensor;
using Weights = std::vector<std::shared_ptr<const StoredWeight>>;

// With a shard for each of the input's, and no steps.
Plan EmptyPlan(const SafetensorsCheckpoint& checkpoint, std::optional<ModelConfig> config) {
  Plan plan{std::move(config)};
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    plan.shards.push_back({{}, internal::WithoutRecords(WithoutRecordedTypes(shard.metadata()))});
  }
  return plan;
}

Plan::Shard& ShardFor(const SafetensorsCheckpoint& checkpoint, const std::string& name,
                      Plan& plan) {
  return plan.shards[checkpoint.FindShard(name) - checkpoint.shards().data()];
}

std::string Where(const SafetensorsCheckpoint& checkpoint, const SafetensorsEntry& entry) {
  return checkpoint.FindShard(entry.name)->path().string();
}

absl::StatusOr<Weights> FindWeights(const SafetensorsCheckpoint& checkpoint,
                                    const std::optional<ModelConfig>& config) {
  Weights weights;
  SW_ASSIGN_OR_RETURN(auto blocks, internal::FindQuantized(checkpoint));
  for (internal::QuantizedEntry& entry : blocks) {
    SW_ASSIGN_OR_RETURN(weights.emplace_back(), BlockWeight(checkpoint, std::move(entry)));
  }
  SW_ASSIGN_OR_RETURN(auto integers,
                      internal::FindIntegers(checkpoint, config && IsCompressedTensors(*config)));
  for (internal::IntegerEntry& entry : integers) {
    weights.push_back(IntegerWeight(checkpoint, std::move(entry)));
  }
  return weights;
}

std::optional<DType> TypeRecordedFor(const SafetensorsCheckpoint& checkpoint,
                                     const StoredWeight& weight) {
  const StoredWeight::Facts& facts = weight.facts();
  return RecordedType(facts.name, checkpoint.FindShard(facts.parts.front()->name)->metadata());
}

// Makes `step.value_dtype`, which comes as a guess, the type to decode to.
absl::Status ChooseType(const Options& options, const SafetensorsCheckpoint& checkpoint, Step& step,
                        std::vector<std::string>& warnings) {
  const SafetensorsEntry& data = *step.source;
  const std::optional<DType> recorded = TypeRecordedFor(checkpoint, *step.stored);
  DType& dtype = step.value_dtype;
  dtype = options.dtype.value_or(recorded.value_or(dtype));
  if (dtype == recorded || dtype == DType::kFloat32) return absl::OkStatus();

  SW_ASSIGN_OR_RETURN(const Misfit misfit, step.stored->FindMisfit(dtype));
  if (!options.dtype) {
    // Then the guess was wrong, and float32 holds every value.
    if (misfit.too_large || misfit.too_small) dtype = DType::kFloat32;
  } else if (misfit.too_large) {
    return InvalidArgument(MentionTensor(data.name), " has values too large for --dtype ", dtype);
  } else if (misfit.too_small) {
    warnings.push_back(absl::StrCat(MentionTensor(data.name), " has values so small that --dtype ",
                                    dtype, " rounds them"));
  }
  return absl::OkStatus();
}

// Appends the steps to their shards. Those of the experts that `loader` wants fused go to the shard
// of the first expert.
absl::Status Distribute(std::vector<Step> steps, const std::optional<Loader>& loader,
                        const SafetensorsCheckpoint& checkpoint, Plan& plan) {
  std::map<std::string, SafetensorsEntry> tensors;
  std::map<std::string, size_t> step_of;
  for (size_t i = 0; i < steps.size(); ++i) {
    SafetensorsEntry entry = PlainEntryOf(steps[i]);
    if (!loader || steps[i].action == Action::kRemove || !Matches("experts", entry.name)) continue;
    step_of[entry.name] = i;
    tensors[entry.name] = entry;
  }
  SW_ASSIGN_OR_RETURN(const Experts experts, loader ? ExpertsToJoin(*loader, tensors) : Experts());
  std::map<std::string, const SafetensorsEntry*> first_of;
  for (const std::shared_ptr<const Expert>& expert : experts) {
    Step& step = steps[step_of.at(expert->matrix.name)];
    step.joined = expert;
    step.value_dtype = *expert->fused.dtype();
    first_of.emplace(expert->fused.name, step.source);
  }
  for (Step& step : steps) {
    const SafetensorsEntry* home = step.joined ? first_of[step.joined->fused.name] : step.source;
    ShardFor(checkpoint, home->name, plan).steps.push_back(std::move(step));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> PlanQuantize(const Options& options, const SafetensorsCheckpoint& checkpoint,
                                  std::optional<ModelConfig> config) {
  if (const auto weights = QuantizedWeights(checkpoint); !weights.empty()) {
    const SafetensorsEntry& first = *weights.front();
    return InvalidArgument(Where(checkpoint, first),
                           ": already quantized: ", MentionTensor(first.name), " holds ",
                           first.type);
  }
  const std::string input = options.input.string();
  if (config) SW_RETURN_IF_ERROR(CheckNotQuantized(*config), input + ": config.json");
  const Request request = {options.format.value_or(kMxFp8), options.rounding, options.include,
                           options.exclude, options.trust_names};
  SW_ASSIGN_OR_RETURN(const Selection selection, SelectWeights(request, checkpoint, config), input);

  Plan plan = EmptyPlan(checkpoint, std::move(config));
  plan.warnings = selection.warnings;
  plan.rounding = selection.rounding;
  if (plan.config) AddQuantizationConfig(selection, *plan.config);
  for (const Choice& choice : selection.choices) {
    const SafetensorsEntry& entry = *choice.entry;
    auto& [steps, metadata] =
        ShardFor(checkpoint, choice.expert ? choice.expert->fused.name : entry.name, plan);
    if (choice.quantized()) {
      steps.push_back(
          {&entry, Action::kQuantize, "", *entry.dtype(), request.format, selection.gpt_oss});
      RecordType(entry.name, *entry.dtype(), metadata);
    } else {
      steps.push_back({&entry, Action::kSkip, choice.reason});
    }
    steps.back().split = choice.expert;
  }
  return plan;
}

absl::StatusOr<Plan> PlanDequantize(const Options& options, const SafetensorsCheckpoint& checkpoint,
                                    std::optional<ModelConfig> config) {
  SW_ASSIGN_OR_RETURN(const Weights weights, FindWeights(checkpoint, config));
  std::map<const SafetensorsEntry*, std::shared_ptr<const StoredWeight>> by_data;
  std::set<const SafetensorsEntry*> parts;
  // Those that another program may have given scales for activations. In any other module a tensor
  // with such a name is the model's own.
  std::set<std::string_view> modules;
  const bool described = config && !CheckNotQuantized(*config).ok();
  for (const std::shared_ptr<const StoredWeight>& weight : weights) {
    const StoredWeight::Facts& facts = weight->facts();
    by_data[facts.parts.front()] = weight;
    parts.insert(facts.parts.begin(), facts.parts.end());
    const bool ours = TypeRecordedFor(checkpoint, *weight).has_value();
    if (described && !ours && ModuleOf(facts.name)) modules.insert(OwnerOf(facts.name));
  }
  if (const auto others = QuantizedWeights(checkpoint, parts); !others.empty()) {
    return InvalidArgument(
        Where(checkpoint, *others.front()), ": ", MentionTensor(others.front()->name),
        " is quantized, but not in a form that dequantize reads. `stridewise --help` lists those");
  }
  if (weights.empty()) {
    return InvalidArgument(options.input.string(),
                           ": not quantized: no tensor holds narrow codes beside their scales");
  }

  const DType guess = TypeOfModel(checkpoint, config);
  Plan plan = EmptyPlan(checkpoint, std::move(config));
  if (plan.config) RemoveQuantizationConfig(*plan.config);
  std::vector<Step> steps;
  for (const SafetensorsEntry* entry : checkpoint.Entries()) {
    if (const auto weight = by_data.find(entry); weight != by_data.end()) {
      steps.push_back({entry, Action::kDequantize, "", guess});
      steps.back().stored = weight->second;
      SW_RETURN_IF_ERROR(ChooseType(options, checkpoint, steps.back(), plan.warnings));
    } else if (DescribesActivations(LeafOf(entry->name)) &&
               modules.contains(OwnerOf(entry->name))) {
      steps.push_back({entry, Action::kRemove, "it is for quantizing activations"});
    } else if (!parts.contains(entry)) {
      steps.push_back({entry, Action::kSkip, "not quantized"});
    }
  }
  // What is left of a quantization_config makes the loader keep the experts apart.
  const bool plain = plan.config && CheckNotQuantized(*plan.config).ok();
  SW_RETURN_IF_ERROR(Distribute(std::move(steps), plain ? Loader::For(*plan.config) : std::nullopt,
                                checkpoint, plan),
                     options.input.string());
  return plan;
}

}  // namespace stridewise::cli
