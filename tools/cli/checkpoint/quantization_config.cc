#include "stridewise/tools/cli/checkpoint/quantization_config.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/tools/cli/checkpoint/experts.h"
#include "stridewise/tools/cli/checkpoint/names.h"

namespace stridewise::cli {
namespace {

using internal::Json;
using Names = std::set<std::string>;

constexpr char kKey[] = "quantization_config";
constexpr char kFormerKey[] = "compression_config";
constexpr char kMlxKey[] = "quantization";

// The name that compressed-tensors gives the format.
const char* FormatOf(const BlockFormat& format) {
  if (!format.microscaled()) return "float-quantized";
  if (format.has_tensor_scale()) return "nvfp4-pack-quantized";
  return format == kMxFp4 ? "mxfp4-pack-quantized" : "mxfp8-quantized";
}

// Weights only: activations stay in the model's own type.
Json Group(const BlockFormat& format, const Names& targets) {
  Json weights = {{"num_bits", 8 / format.elements_per_byte()}, {"type", "float"}};
  if (format.microscaled()) {
    weights["strategy"] = format.has_tensor_scale() ? "tensor_group" : "group";
    weights["group_size"] = format.block.cols;
  } else if (format.block == kBlockRow) {
    weights["strategy"] = "channel";
  } else {
    weights["strategy"] = "block";
    weights["block_structure"] = {format.block.rows, format.block.cols};
  }
  weights["symmetric"] = true;
  weights["dynamic"] = false;
  if (format.microscaled()) {
    weights["scale_dtype"] = IsMx(format) ? "torch.uint8" : "torch.float8_e4m3fn";
  }
  return {{"format", FormatOf(format)}, {"targets", targets}, {"weights", weights}};
}

// transformers matches the names of the loaded model, and loaders such as vLLM those of the file.
Names NamesOf(const Choice& choice) {
  Names names = choice.destination.modules;
  if (const auto module = ModuleOf(choice.entry->name)) names.emplace(*module);
  return names;
}

// The Linear modules that may have no tensor, such as a head that is tied to the embedding.
Names AbsentModules(const Loader& loader, const Names& quantized) {
  Names modules = loader.OptionalModules();
  for (const std::string& name : quantized) modules.erase(WithoutIndices(name));
  Names patterns;
  for (const std::string& module : modules) {
    const std::string regex =
        absl::StrReplaceAll(module, {{".", "\\."}, {"#", "\\d+"}, {"*", ".*"}});
    patterns.insert(module.find_first_of("#*") == std::string::npos ? module : "re:" + regex + "$");
  }
  return patterns;
}

// The same where the architecture is unknown.
Names UsualHeads(const Names& quantized) {
  std::vector<std::string> heads;
  for (const char* head : kHeadModules) {
    if (std::ranges::any_of(quantized, [&](auto& name) { return Matches(head, name); })) continue;
    heads.push_back(absl::StrReplaceAll(head, {{".", "\\."}}));
  }
  Names patterns(kTopLevelHeadModules.begin(), kTopLevelHeadModules.end());
  if (!heads.empty()) patterns.insert("re:(.*\\.)?(" + absl::StrJoin(heads, "|") + ")(\\.|$)");
  return patterns;
}

Json DescribeGptOss(const Selection& selection) {
  Names left = {"lm_head"};
  for (const Choice& choice : selection.choices) {
    if (choice.quantized()) continue;
    if (choice.entry->sizes.size() == 2) left.merge(NamesOf(choice));
    const std::string& name = choice.entry->name;
    if (IsFusedExperts(*choice.entry)) left.insert(name.substr(0, name.rfind('.')));
  }
  return {{"quant_method", "mxfp4"}, {"dequantize", true}, {"modules_to_not_convert", left}};
}

Json Describe(const Selection& selection) {
  if (selection.gpt_oss) return DescribeGptOss(selection);
  Names targets = {"Linear"};
  Names quantized;
  Names ignore;
  for (const Choice& choice : selection.choices) {
    if (choice.quantized()) {
      quantized.merge(NamesOf(choice));
      const bool embedding =
          selection.loader
              ? choice.destination.kind == ModuleKind::kEmbedding
              : LayerTypeOf(ModuleOf(choice.entry->name).value_or("")) == LayerType::kEmbedding;
      if (embedding) targets.merge(NamesOf(choice));
    } else if (choice.entry->sizes.size() == 2 || choice.destination.scales == Scales::kLost) {
      ignore.merge(NamesOf(choice));
    }
  }
  ignore.merge(selection.loader ? AbsentModules(*selection.loader, quantized)
                                : UsualHeads(quantized));
  std::erase_if(ignore, [&](const std::string& name) { return quantized.contains(name); });

  Json groups = {{"group_0", Group(selection.format, targets)}};
  const bool packed = selection.format.elements_per_byte() > 1;
  if ((packed && selection.LeavesExpertsAsTheyAre()) ||
      (selection.format.has_tensor_scale() && selection.Quantizes(Scales::kStacked))) {
    // transformers' decoder for 4-bit experts drops a weight that has no scales, and silently
    // leaves out a tensor scale. The one for MXFP8 passes on the first and fails on the second. A
    // target that mentions experts selects the decoder. This one matches nothing.
    groups["plain_experts"] = Group(kMxFp8, {"re:(?!)experts"});
  }
  return {{"quant_method", "compressed-tensors"},
          {"format", FormatOf(selection.format)},
          {"quantization_status", "compressed"},
          {"dequantize", selection.decode_on_load},
          {"config_groups", groups},
          {"ignore", ignore}};
}

// Returns whether anything of use is left in `scheme`, the value of a quantization_config.
bool RemoveWeightGroups(ModelConfig& scheme) {
  if (scheme.StringOf("quant_method") != "compressed-tensors") return false;
  scheme.EditObjects([](std::string_view key, ModelConfig& groups) {
    if (key != "config_groups") return true;
    groups.EditObjects([](std::string_view, ModelConfig& group) { return !group.Has("weights"); });
    return true;
  });
  scheme.Erase("dequantize");
  scheme.Erase("global_compression_ratio");
  scheme.Set("format", R"("dense")");
  ModelConfig rest = scheme;
  for (const char* key : {"format", "ignore", "quant_method", "quantization_status", "version"}) {
    rest.Erase(key);
  }
  return !rest.IsBlank();
}

// Removes the description of quantized weights from `config`, and from the objects up to `levels`
// deep inside it.
void Remove(ModelConfig& config, int levels) {
  config.EditObjects([&](std::string_view key, ModelConfig& object) {
    if (key == kKey || key == kFormerKey) return RemoveWeightGroups(object);
    if (levels > 0) Remove(object, levels - 1);
    return true;
  });
}

}  // namespace

absl::Status CheckNotQuantized(const ModelConfig& config) {
  for (const char* key : {kKey, kFormerKey, kMlxKey}) {
    if (config.ObjectOf(key)) return InvalidArgument("already quantized: it has a ", key);
  }
  return absl::OkStatus();
}

bool IsCompressedTensors(const ModelConfig& config) {
  for (const auto& part : {std::optional(config), config.ObjectOf("text_config")}) {
    for (const char* key : {kKey, kFormerKey}) {
      const std::optional<ModelConfig> scheme = part ? part->ObjectOf(key) : std::nullopt;
      if (scheme && scheme->StringOf("quant_method") == "compressed-tensors") return true;
    }
  }
  return false;
}

void AddQuantizationConfig(const Selection& selection, ModelConfig& config) {
  if (!selection.QuantizesAnything()) return;
  std::string json = internal::FormatJson(Describe(selection));
  json.pop_back();  // The final line break.
  // CLIPTextModel, for one, reads text_config and nothing else of a whole CLIP's configuration.
  config.EditObjects([&](std::string_view key, ModelConfig& part) {
    if (selection.loader && std::ranges::count(selection.loader->parts(), key) > 0) {
      part.Set(kKey, json);
    }
    return true;
  });
  config.Set(kKey, json);
}

// As deep as thinker_config.text_config.
void RemoveQuantizationConfig(ModelConfig& config) { Remove(config, 2); }

}  // namespace stridewise::cli
