#include "stridewise/tools/cli/checkpoint/selection.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/checkpoint/architecture_table.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"
#include "stridewise/tools/cli/checkpoint/loader_warnings.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"
#include "stridewise/tools/cli/checkpoint/value_types.h"

namespace stridewise::cli {
namespace {

using internal::MentionTensor;

template <typename... Parts>
absl::Status Refusal(const Parts&... cause) {
  return InvalidArgument(cause..., "; for a loader of your own, --trust-names quantizes it anyway");
}

// Nothing for input that names no loader, and so can mislead none.
absl::StatusOr<std::optional<Loader>> IdentifyLoader(const SafetensorsCheckpoint& checkpoint,
                                                     const std::optional<ModelConfig>& config) {
  // A whole model may have a few such layers built in.
  const std::vector<const SafetensorsEntry*> entries = checkpoint.Entries();
  if (2 * std::ranges::count_if(entries, IsAdapterTensor, &SafetensorsEntry::name) >
      std::ssize(entries)) {
    return Refusal("it is an adapter, whose loader reads no scales");
  }
  if (!config) return std::nullopt;
  if (!config->StringOf("model_type").empty()) {
    if (std::optional<Loader> loader = Loader::For(*config)) return loader;
    return Refusal("the model_type ", internal::Mention(config->StringOf("model_type")),
                   " is not among the known architectures of ", LoaderVersion());
  }
  for (const auto& [key, reader] : {std::pair("_class_name", "diffusers"),
                                    {"_diffusers_version", "diffusers"},
                                    {"pretrained_cfg", "timm"},
                                    {"auto_map", "custom code"},
                                    {"architectures", "a model without a model_type"},
                                    {"transformers_version", "a model without a model_type"}}) {
    if (!config->Has(key)) continue;
    return Refusal("config.json is for ", reader, ", which is not known to read scales");
  }
  return std::nullopt;
}

// Some tensors come to harm as soon as there is a quantization_config, whatever it says.
absl::Status CheckSurvivesLoading(const Choice& choice, DType model_type) {
  const Destination& destination = choice.destination;
  const bool narrowed = destination.kind == ModuleKind::kFloat32 && destination.decoded_as_expert &&
                        model_type != DType::kFloat32;
  if (!narrowed && destination.kind != ModuleKind::kRebuilt) return absl::OkStatus();
  return Refusal(LoaderVersion(), narrowed ? " loses the float32 precision of " : " drops ",
                 MentionTensor(choice.entry->name), " in any checkpoint that is quantized");
}

// A matrix that is split off also goes by the name that it has in the input.
bool IsNamed(std::string_view pattern, const Choice& choice) {
  return Matches(pattern, choice.entry->name) ||
         (choice.expert && Matches(pattern, choice.expert->fused.name));
}

bool AnyNames(const std::vector<std::string>& patterns, const Choice& choice) {
  return std::ranges::any_of(patterns, [&](auto& pattern) { return IsNamed(pattern, choice); });
}

// The four functions below give a reason to leave a weight as it is, or null.

const char* ReasonOfHabit(const Selection& selection, const Choice& choice) {
  // The default format is not to make a model unloadable that would load with its experts left.
  if (choice.expert && !choice.expert->rebuilt && selection.format == kMxFp8) {
    return "transformers cannot load MXFP8 experts; see --format and --include";
  }
  switch (LayerTypeOf(ModuleOf(choice.entry->name).value_or(""))) {
    case LayerType::kEmbedding:
      return "embedding";
    case LayerType::kNorm:
      return "norm";
    case LayerType::kRouter:
      return "router";
    case LayerType::kHead:
      return "output head";
    case LayerType::kProjection:
      break;
  }
  switch (choice.destination.kind) {
    case ModuleKind::kEmbedding:
      return "embedding";
    // These two load correctly only if they are decoded on load, which only transformers does.
    case ModuleKind::kTied:
      return "tied to another layer";
    case ModuleKind::kOther:
      return "not a Linear; see --include";
    case ModuleKind::kLinear:
    case ModuleKind::kFloat32:
    case ModuleKind::kRebuilt:
    case ModuleKind::kUnknown:
      break;
  }
  return nullptr;
}

const char* ReasonOfFormat(const Selection& selection, const SafetensorsCheckpoint& checkpoint,
                           const SafetensorsEntry& entry) {
  const BlockFormat& format = selection.format;
  const std::vector<int64_t>& sizes = entry.sizes;
  if (!HoldsValues(entry)) return "not BF16, F16 or F32";
  if (sizes.size() != 2 && sizes.size() != 3) return "not 2-D or 3-D";
  if (selection.gpt_oss) {
    if (sizes[1] % kMxBlockSize != 0) return "middle size is not a multiple of 32";
  } else if (format.microscaled() && sizes.back() % format.block.cols != 0) {
    return IsMx(format) ? "last size is not a multiple of 32" : "last size is not a multiple of 16";
  }
  if (!IsMx(format) && *entry.nbytes() == 0) return "empty";
  if (format == kFp8Rows && sizes.back() > kMaxBoxElements) return "rows too long for one scale";
  // Under any of these names the result would be ambiguous.
  for (const char* suffix : {"_scale", "_blocks", "_g_idx", "_global_scale", "_packed", "_scale_2",
                             "_scale_inv", "_scales", "_zero_point"}) {
    if (checkpoint.Find(entry.name + suffix) != nullptr) return "a name for its scales is taken";
  }
  return nullptr;
}

// The same for what would stay one tensor of fused experts.
const char* ReasonOfFusedForm(const Selection& selection, const SafetensorsEntry& entry) {
  const std::string_view leaf = LeafOf(entry.name);
  if (!selection.loader || (selection.gpt_oss && (leaf == "gate_up_proj" || leaf == "down_proj"))) {
    return nullptr;
  }
  return selection.loader->IsGptOss() ? "transformers reads these experts only in mxfp4"
                                      : "transformers reads no scales for these experts";
}

const char* ReasonOfLoader(const Selection& selection, const Choice& choice) {
  if (!selection.loader) return nullptr;
  const BlockFormat& format = selection.format;
  const ModuleKind kind = choice.destination.kind;
  const Scales scales = choice.destination.scales;
  if (kind == ModuleKind::kUnknown) return "in an unknown architecture";
  if (kind == ModuleKind::kFloat32) return "the model keeps it in float32";
  const bool stacked = scales == Scales::kStacked;
  if (stacked && format == kMxFp4 && selection.model_type != DType::kBFloat16) {
    return "transformers would make this expert bfloat16";
  }
  // The decoder for MXFP8 experts takes a single column of scales for plain factors.
  const bool taken_for_factors =
      stacked && format == kMxFp8 && choice.entry->sizes.back() == format.block.cols;
  // A rule that moves rows does the same to the scales, so each of those must belong to one row.
  const bool by_row = format.block.rows == 1 && !format.has_tensor_scale();
  const bool arrives = scales != Scales::kLazyOnly || (by_row && !selection.decode_on_load);
  const bool decoded =
      selection.decode_on_load || kind == ModuleKind::kLinear || kind == ModuleKind::kEmbedding;
  if (choice.entry->sizes.size() != 2 || scales == Scales::kLost || taken_for_factors || !arrives ||
      !decoded) {
    return "transformers would misread its scales";
  }
  return nullptr;
}

const char* ReasonToLeave(const Request& request, const SafetensorsCheckpoint& checkpoint,
                          const Selection& selection, const Choice& choice) {
  const SafetensorsEntry& entry = *choice.entry;
  const bool fused = IsFusedExperts(entry);
  if (!fused && !ModuleOf(entry.name)) return "not named NAME.weight";
  if (AnyNames(request.exclude, choice)) return "excluded";
  if (fused) {
    const char* reason = ReasonOfFusedForm(selection, entry);
    return reason != nullptr ? reason : ReasonOfFormat(selection, checkpoint, entry);
  }
  if (const char* habit = ReasonOfHabit(selection, choice);
      habit && !AnyNames(request.include, choice)) {
    return habit;
  }
  if (selection.gpt_oss) return "gpt-oss's form quantizes only the experts";
  if (const char* reason = ReasonOfFormat(selection, checkpoint, entry)) return reason;
  return ReasonOfLoader(selection, choice);
}

void Choose(const Request& request, const SafetensorsCheckpoint& checkpoint, Selection& selection) {
  // The decoder for FP8 experts pairs weights and scales by their places in two lists. Those for
  // the other formats raise an error if some scales are missing.
  const auto joined_in = [&](const Choice& choice) -> const std::set<std::string>& {
    const Destination& destination = choice.destination;
    const bool paired = destination.scales == Scales::kStacked && !selection.format.microscaled();
    return paired && destination.modules.empty() ? destination.parameters : destination.modules;
  };
  std::set<std::string_view> left;
  for (Choice& choice : selection.choices) {
    choice.reason = ReasonToLeave(request, checkpoint, selection, choice);
    if (!choice.quantized()) left.insert(joined_in(choice).begin(), joined_in(choice).end());
  }
  for (Choice& choice : selection.choices) {
    const auto is_left = [&](const std::string& name) { return left.contains(name); };
    if (choice.quantized() && std::ranges::any_of(joined_in(choice), is_left)) {
      choice.reason = "joined on loading to a weight that is not quantized";
    }
  }
}

// Decoding on load is the sturdier way, so it is taken unless it fails or would quantize less.
void ChooseWeightsAndDecoding(const Request& request, const SafetensorsCheckpoint& checkpoint,
                              Selection& selection) {
  const auto choose = [&](bool decode_on_load) {
    selection.decode_on_load = decode_on_load;
    Choose(request, checkpoint, selection);
  };
  if (!selection.loader) {
    choose(true);
    selection.decode_on_load = std::ranges::none_of(selection.choices, [](const Choice& choice) {
      return choice.quantized() && HidesScales(ModuleOf(choice.entry->name).value_or(""));
    });
    return;
  }
  if (selection.format == kMxFp4 && selection.loader->IsGptOss()) {
    selection.gpt_oss = true;
    choose(true);
    if (selection.QuantizesAnything()) return;
    selection.gpt_oss = false;
  }
  choose(false);
  const bool gains =
      selection.CanDecodeLazily(selection.format) && selection.Quantizes(Scales::kLazyOnly);
  if (!gains && selection.loader->CanDecodeOnLoad(SafetensorsType(selection.model_type)))
    choose(true);
}

// One for each tensor, or for each matrix of fused experts that the loader takes apart.
std::vector<Choice> ListChoices(const SafetensorsCheckpoint& checkpoint,
                                const std::optional<Loader>& loader) {
  std::vector<Choice> choices;
  for (const SafetensorsEntry* entry : checkpoint.Entries()) {
    const bool follow = loader && entry->sizes.size() >= 2;
    Experts experts = follow ? SplitExperts(*loader, *entry) : Experts();
    const auto is_taken = [&](auto& expert) { return checkpoint.Find(expert->matrix.name); };
    if (experts.empty() || std::ranges::any_of(experts, is_taken)) {
      choices.push_back({entry, follow ? loader->Follow(entry->name) : Destination()});
      continue;
    }
    for (const std::shared_ptr<const Expert>& expert : experts) {
      choices.push_back({&expert->matrix, loader->Follow(expert->matrix.name), nullptr, expert});
    }
  }
  return choices;
}

// Undoes each split that is not needed.
void KeepFused(const SafetensorsCheckpoint& checkpoint, Selection& selection) {
  const bool has_config = selection.QuantizesAnything();
  std::set<std::string> split;
  for (const Choice& choice : selection.choices) {
    if (choice.expert && (choice.quantized() || (choice.expert->rebuilt && has_config))) {
      split.insert(choice.expert->fused.name);
    }
  }
  for (Choice& choice : selection.choices) {
    if (!choice.expert || split.contains(choice.expert->fused.name)) continue;
    const bool first = choice.expert->layout.offset() == 0;
    choice = {first ? checkpoint.Find(choice.expert->fused.name) : nullptr, {}, choice.reason};
  }
  std::erase_if(selection.choices, [](const Choice& choice) { return choice.entry == nullptr; });
}

Rounding ChooseRounding(const Request& request, const Selection& selection) {
  // Decoding lazily keeps FP8's scales in the model's type, which holds a power of two exactly.
  if (selection.RoundsScales()) return request.rounding.value_or(Rounding::kRceil);
  return request.rounding.value_or(DefaultRounding(selection.format));
}

absl::Status CheckHasEffect(const std::string& pattern, const Selection& selection) {
  const Choice* example = nullptr;
  for (const Choice& choice : selection.choices) {
    if (!IsNamed(pattern, choice)) continue;
    if (choice.quantized() && ReasonOfHabit(selection, choice) != nullptr) return absl::OkStatus();
    if (example == nullptr || !ModuleOf(example->entry->name)) example = &choice;
  }
  const std::string start = "--include '" + pattern + "' has no effect: ";
  if (example == nullptr) return InvalidArgument(start, "it matches no tensor");
  return InvalidArgument(start, MentionTensor(example->entry->name),
                         example->quantized() ? " is quantized without it"
                                              : absl::StrCat(" stays as it is: ", example->reason));
}

}  // namespace

bool Selection::QuantizesAnything() const {
  return std::ranges::any_of(choices, &Choice::quantized);
}

bool Selection::Quantizes(Scales scales) const {
  return std::ranges::any_of(choices, [&](const Choice& choice) {
    return choice.quantized() && choice.destination.scales == scales;
  });
}

bool Selection::LoadsLazily(const BlockFormat& as) const {
  return as.elements_per_byte() == 1 || std::ranges::none_of(choices, [](const Choice& choice) {
           return choice.quantized() && choice.destination.needed_unpacked;
         });
}

// MX and NVFP4 are decoded to bfloat16, and FP8 to the type of its scales.
bool Selection::CanDecodeLazily(const BlockFormat& as) const {
  if (!as.microscaled()) return !loader->KeepsScalesWide(SafetensorsType(model_type));
  return model_type == DType::kBFloat16 && LoadsLazily(as);
}

bool Selection::RoundsScales() const {
  if (format.microscaled() || decode_on_load || model_type == DType::kFloat32) return false;
  return std::ranges::any_of(choices, [&](const Choice& choice) {
    // Only a bfloat16 weight gets scales that a narrow type holds.
    return choice.quantized() &&
           (model_type != DType::kBFloat16 || choice.entry->dtype() != DType::kBFloat16);
  });
}

bool Selection::LeavesExpertsAsTheyAre() const {
  return std::ranges::any_of(choices, [](const Choice& choice) {
    return !choice.quantized() && choice.destination.decoded_as_expert;
  });
}

absl::StatusOr<Selection> SelectWeights(const Request& request,
                                        const SafetensorsCheckpoint& checkpoint,
                                        const std::optional<ModelConfig>& config) {
  Selection selection{request.format, TypeOfModel(checkpoint, config)};
  if (!request.trust_names) {
    SW_ASSIGN_OR_RETURN(selection.loader, IdentifyLoader(checkpoint, config));
  }
  selection.choices = ListChoices(checkpoint, selection.loader);
  for (const Choice& choice : selection.choices) {
    SW_RETURN_IF_ERROR(CheckSurvivesLoading(choice, selection.model_type));
  }

  ChooseWeightsAndDecoding(request, checkpoint, selection);
  selection.rounding = ChooseRounding(request, selection);

  for (const std::string& pattern : request.include) {
    SW_RETURN_IF_ERROR(CheckHasEffect(pattern, selection));
  }
  for (const std::string& pattern : request.exclude) {
    const auto is_named = [&](const Choice& choice) { return IsNamed(pattern, choice); };
    if (std::ranges::any_of(selection.choices, is_named)) continue;
    selection.warnings.push_back("--exclude '" + pattern + "' matches no tensor");
  }
  KeepFused(checkpoint, selection);
  if (!selection.QuantizesAnything()) {
    selection.warnings.emplace_back("no tensor qualifies, so the output is a copy");
  } else if (selection.loader && !selection.gpt_oss) {
    std::ranges::move(LoaderWarnings(selection), std::back_inserter(selection.warnings));
  }
  return selection;
}

}  // namespace stridewise::cli
