#include "stridewise/tools/cli/checkpoint/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace stridewise::cli {
namespace {

// The last part that is not an index: "embeddings" for "audio.embeddings.3".
std::string Leaf(std::string_view module) {
  const size_t last = module.find_last_not_of("0123456789.");
  if (last == std::string_view::npos) return "";
  module = module.substr(0, module.find('.', last));
  return std::string(module.substr(module.rfind('.') + 1));
}

template <typename Patterns = std::initializer_list<const char*>>
bool MatchesAny(const Patterns& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return Matches(pattern, name); });
}

}  // namespace

std::optional<std::string_view> ModuleOf(std::string_view tensor_name) {
  constexpr std::string_view kSuffix = ".weight";
  if (!tensor_name.ends_with(kSuffix)) return std::nullopt;
  return tensor_name.substr(0, tensor_name.size() - kSuffix.size());
}

std::string_view OwnerOf(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }
std::string_view LeafOf(std::string_view name) { return name.substr(OwnerOf(name).size()); }

std::string ScaleName(std::string_view weight_name) { return absl::StrCat(weight_name, "_scale"); }

std::string JoinedName(std::string_view weight_name) {
  // Each projection, and the first of those that it is joined to.
  constexpr std::pair<std::string_view, std::string_view> kJoined[] = {
      {"k_proj", "q_proj"},
      {"v_proj", "q_proj"},
      {"key", "query"},
      {"value", "query"},
      {"wk", "wq"},
      {"wv", "wq"},
      {"k", "q"},
      {"v", "q"},
      {"up_proj", "gate_proj"},
      {"w3", "w1"},
      {"fc3", "fc1"},
      {"kv_a_proj_with_mqa", "q_a_proj"},
      {"wkv_a", "wq_a"},
      {"wkv", "wq_a"},
      {"in_proj_z", "in_proj_qkv"},
      {"in_proj_a", "in_proj_b"}};
  const std::string_view module = ModuleOf(weight_name).value_or("");
  for (const auto& [projection, first] : kJoined) {
    if (LeafOf(module) == projection) return absl::StrCat(OwnerOf(module), first, ".weight");
  }
  return std::string(weight_name);
}

bool DescribesActivations(std::string_view leaf) {
  constexpr std::string_view kLeaves[] = {"activation_scale",  "input_global_scale", "input_scale",
                                          "input_scale_ub",    "input_zero_point",   "output_scale",
                                          "output_zero_point", "qscale_act"};
  return std::ranges::count(kLeaves, leaf) > 0;
}

LayerType LayerTypeOf(std::string_view module) {
  if (MatchesAny(kHeadModules, module) || std::ranges::count(kTopLevelHeadModules, module) > 0) {
    return LayerType::kHead;
  }
  const std::string leaf = Leaf(module);
  if (MatchesAny({"*embed*", "emb", "*_emb", "wte", "wpe", "shared", "relative_attention_bias"},
                 leaf)) {
    return LayerType::kEmbedding;
  }
  if (MatchesAny({"*[Nn]orm*", "ln", "ln[_0-9]*"}, leaf)) return LayerType::kNorm;
  if (MatchesAny({"gate", "router", "shared_expert_gate"}, module)) return LayerType::kRouter;
  return LayerType::kProjection;
}

bool IsAdapterTensor(std::string_view name) {
  return name.starts_with("base_model.model.") || name == "prompt_embeddings" ||
         (name.find("lora") != std::string_view::npos &&
          MatchesAny({"lora_[AB]", "lora[_.]down", "lora[_.]up"}, name));
}

bool Matches(std::string_view pattern, std::string_view name) {
  const std::string parts = "*." + std::string(pattern) + ".*";
  return fnmatch(parts.c_str(), ("." + std::string(name) + ".").c_str(), 0) == 0;
}

}  // namespace stridewise::cli
