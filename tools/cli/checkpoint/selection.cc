#include "stridewise/tools/cli/checkpoint/selection.h"

#include <algorithm>
#include <cstdint>
#include <map>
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
  const std::vector<const SafetensorsEntry*> entries = EntriesOf(checkpoint);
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

bool AnyMatches(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](auto& pattern) { return Matches(pattern, name); });
}

// Reasons are kept as pointers, so the text for each block size is made once.
const char* NotWholeBlocks(const BlockFormat& format) {
  static const auto kReasons = [] {
    std::map<int32_t, std::string> reasons;
    for (const NamedBlockFormat& row : kBlockFormats) {
      const auto cols = static_cast<int32_t>(row.format.block.cols);
      reasons[cols] = absl::StrCat("last size is not a multiple of ", cols);
    }
    return reasons;
  }();
  return kReasons.at(format.block.cols).c_str();
}

// The three functions below give a reason to leave a weight as it is, or null.

const char* ReasonOfHabit(const Choice& choice) {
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

const char* ReasonOfFormat(const BlockFormat& format, const SafetensorsCheckpoint& checkpoint,
                           const SafetensorsEntry& entry) {
  if (!HoldsValues(entry)) return "not BF16, F16 or F32";
  if (entry.sizes.size() != 2 && entry.sizes.size() != 3) return "not 2-D or 3-D";
  if (entry.sizes.back() % format.block.cols != 0) return NotWholeBlocks(format);
  if (FindEntry(checkpoint, ScaleName(entry.name)) != nullptr) return "NAME.weight_scale is taken";
  return nullptr;
}

const char* ReasonOfLoader(const Selection& selection, const Choice& choice) {
  if (!selection.loader) return nullptr;
  const ModuleKind kind = choice.destination.kind;
  const Scales scales = choice.destination.scales;
  if (kind == ModuleKind::kUnknown) return "in an unknown architecture";
  if (kind == ModuleKind::kFloat32) return "the model keeps it in float32";
  const bool packed = selection.format.elements_per_byte() > 1;
  if (scales == Scales::kStacked && packed && selection.model_type != DType::kBFloat16) {
    return "transformers would make this expert bfloat16";
  }
  // The decoder for MXFP8 experts takes a single column of scales for plain factors.
  const bool taken_for_factors = scales == Scales::kStacked && !packed &&
                                 choice.entry->sizes.back() == selection.format.block.cols;
  const bool decoded = selection.decode_on_load
                           ? scales != Scales::kLazyOnly
                           : kind == ModuleKind::kLinear || kind == ModuleKind::kEmbedding;
  if (choice.entry->sizes.size() != 2 || scales == Scales::kLost || taken_for_factors || !decoded) {
    return "transformers would misread its scales";
  }
  return nullptr;
}

const char* ReasonToLeave(const Request& request, const SafetensorsCheckpoint& checkpoint,
                          const Selection& selection, const Choice& choice) {
  const std::string& name = choice.entry->name;
  if (!ModuleOf(name)) return "not named NAME.weight";
  if (AnyMatches(request.exclude, name)) return "excluded";
  if (const char* habit = ReasonOfHabit(choice); habit && !AnyMatches(request.include, name)) {
    return habit;
  }
  if (const char* reason = ReasonOfFormat(request.format, checkpoint, *choice.entry)) return reason;
  return ReasonOfLoader(selection, choice);
}

void Choose(const Request& request, const SafetensorsCheckpoint& checkpoint, Selection& selection) {
  std::set<std::string_view> left;
  for (Choice& choice : selection.choices) {
    choice.reason = ReasonToLeave(request, checkpoint, selection, choice);
    if (choice.quantized()) continue;
    left.insert(choice.destination.modules.begin(), choice.destination.modules.end());
  }
  for (Choice& choice : selection.choices) {
    const auto is_left = [&](const std::string& module) { return left.contains(module); };
    if (choice.quantized() && std::ranges::any_of(choice.destination.modules, is_left)) {
      choice.reason = "joined on loading to a weight that is not quantized";
    }
  }
}

bool Quantizes(const Selection& selection, Scales scales) {
  return std::ranges::any_of(selection.choices, [&](const Choice& choice) {
    return choice.quantized() && choice.destination.scales == scales;
  });
}

// Whether transformers loads the model in bfloat16 if the weights are decoded at its first call.
bool LoadsLazily(const Selection& selection, const BlockFormat& format) {
  return format.elements_per_byte() == 1 ||
         std::ranges::none_of(selection.choices, [](const Choice& choice) {
           return choice.quantized() && choice.destination.needed_unpacked;
         });
}

// The same in the model's own type.
bool CanDecodeLazily(const Selection& selection, const BlockFormat& format) {
  return selection.model_type == DType::kBFloat16 && LoadsLazily(selection, format);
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
      return choice.quantized() && HidesScales(*ModuleOf(choice.entry->name));
    });
    return;
  }
  choose(false);
  const bool gains =
      CanDecodeLazily(selection, selection.format) && Quantizes(selection, Scales::kLazyOnly);
  if (!gains && selection.loader->CanDecodeOnLoad(SafetensorsType(selection.model_type)))
    choose(true);
}

bool MeetsDemands(const Selection& selection) {
  std::vector<std::string_view> demands = selection.loader->Demands();
  for (const Choice& choice : selection.choices) {
    if (!choice.quantized()) continue;
    for (const std::string& module : choice.destination.modules) {
      std::erase_if(demands, [&](std::string_view suffix) { return module.ends_with(suffix); });
    }
  }
  return demands.empty();
}

// Where the result is right, but transformers raises an error on it.
void WarnOfLoader(Selection& selection) {
  const bool packed = selection.format.elements_per_byte() > 1;
  const auto warn = [&](std::string_view what, std::string_view remedies) {
    selection.warnings.push_back(absl::StrCat(LoaderVersion(), " raises an error on ", what,
                                              ". It loads ", remedies,
                                              "the output of `stridewise dequantize`"));
  };
  const auto runs = [&](const BlockFormat& format) {
    return selection.decode_on_load || CanDecodeLazily(selection, format);
  };
  const bool experts = Quantizes(selection, Scales::kStacked);
  if (!MeetsDemands(selection)) {
    warn("this model once it is quantized", "");
  } else if (!runs(kMxFp8)) {
    const bool narrows =
        !experts && !selection.LeavesExpertsAsTheyAre() && LoadsLazily(selection, selection.format);
    warn(absl::StrCat("this architecture in ", selection.model_type, " once it is quantized"),
         narrows ? "this with dtype=torch.bfloat16, or " : "");
  } else if (!runs(selection.format)) {
    warn("this architecture in MXFP4", experts ? "" : "the output of --format mxfp8, or ");
  } else if (experts && (!packed || selection.LeavesExpertsAsTheyAre())) {
    const bool packs = selection.model_type == DType::kBFloat16 && runs(kMxFp4) &&
                       !selection.LeavesExpertsAsTheyAre();
    warn(packed ? "MXFP4 experts unless every weight that it joins is quantized" : "MXFP8 experts",
         absl::StrCat("the output of ", packs ? "--format mxfp4 or " : "",
                      "--exclude experts, or "));
  } else if (!selection.decode_on_load) {
    selection.warnings.push_back(
        absl::StrCat(LoaderVersion(),
                     " decodes this architecture only when the whole model is first called. "
                     "It fails if a part is called first, if `dtype` is not bfloat16, and on some "
                     "embeddings from --include. "
                     "The output of `stridewise dequantize` has no such limits"));
  }
  if (Quantizes(selection, Scales::kLazyOnly)) {
    selection.warnings.emplace_back(
        "load this model without dequantize=True, under which transformers misreads some scales");
  }
}

absl::Status CheckHasEffect(const std::string& pattern, const Selection& selection) {
  const Choice* example = nullptr;
  for (const Choice& choice : selection.choices) {
    if (!Matches(pattern, choice.entry->name)) continue;
    if (choice.quantized() && ReasonOfHabit(choice) != nullptr) return absl::OkStatus();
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
  const std::optional<Loader>& loader = selection.loader;
  for (const SafetensorsEntry* entry : EntriesOf(checkpoint)) {
    const bool follow = loader && entry->sizes.size() >= 2;
    selection.choices.push_back({entry, follow ? loader->Follow(entry->name) : Destination()});
    SW_RETURN_IF_ERROR(CheckSurvivesLoading(selection.choices.back(), selection.model_type));
  }

  ChooseWeightsAndDecoding(request, checkpoint, selection);

  for (const std::string& pattern : request.include) {
    SW_RETURN_IF_ERROR(CheckHasEffect(pattern, selection));
  }
  for (const std::string& pattern : request.exclude) {
    const auto matches = [&](const Choice& choice) { return Matches(pattern, choice.entry->name); };
    if (std::ranges::any_of(selection.choices, matches)) continue;
    selection.warnings.push_back("--exclude '" + pattern + "' matches no tensor");
  }
  if (!selection.QuantizesAnything()) {
    selection.warnings.emplace_back("no tensor qualifies, so the output is a copy");
  } else if (loader) {
    WarnOfLoader(selection);
  }
  return selection;
}

}  // namespace stridewise::cli
