#include "stridewise/tools/cli/checkpoint/loader.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "stridewise/tools/cli/checkpoint/names.h"

namespace stridewise::cli {
namespace {

// Past these a model or a tensor counts as unknown. Published ones are far below both, and
// std::regex takes stack in proportion to the length of a name.
constexpr int kMaxDepth = 4;
constexpr size_t kMaxNameBytes = 512;

std::string Join(std::string_view path, std::string_view name) {
  return absl::StrCat(path, path.empty() || name.empty() ? "" : ".", name);
}

// What follows the module `path` in `name`, if `name` lies inside it.
std::optional<std::string_view> Inside(std::string_view path, std::string_view name) {
  if (path.empty() || (absl::ConsumePrefix(&name, path) && absl::ConsumePrefix(&name, "."))) {
    return name;
  }
  return std::nullopt;
}

// Nothing if the name is already the model's own, and a rule garbles it. The loader then goes back
// to the name in the file, but only if the model has such a parameter: for a weight, not its
// scales.
std::optional<std::string> Renamed(const ModelClass& model, std::string name) {
  for (const Rule& rule : model.rules) {
    if (rule.kind() != Rule::kRename) continue;
    std::vector<std::string> names = rule.Apply(name, model.base_prefix);
    if (names.empty()) continue;
    if (rule.MatchesItsOwnResult(name, model.base_prefix)) return std::nullopt;
    name = std::move(names.front());
  }
  return name;
}

// Higher where the scales arrive in fewer ways of loading.
int Severity(Scales scales) {
  switch (scales) {
    case Scales::kFollow:
      return 0;
    case Scales::kStacked:
      return 1;
    case Scales::kLazyOnly:
      return 2;
    case Scales::kLost:
      return 3;
  }
  __builtin_unreachable();
}

Scales WorseOf(Scales a, Scales b) { return std::ranges::max(a, b, {}, Severity); }

// The parameters that a tensor becomes in one class. After the renamings, at most one rule applies.
std::vector<std::string> ParametersOf(const ModelClass& model, std::string_view tensor_name,
                                      Destination& destination) {
  const auto at_best = [&](Scales scales) {
    destination.scales = WorseOf(destination.scales, scales);
  };
  const std::string name =
      Renamed(model, std::string(tensor_name)).value_or(std::string(tensor_name));
  if (Renamed(model, ScaleName(tensor_name)) != ScaleName(name)) at_best(Scales::kLost);
  for (const Rule& rule : model.rules) {
    if (rule.kind() == Rule::kRename) continue;
    std::vector<std::string> names = rule.Apply(name, model.base_prefix);
    if (names.empty()) continue;
    at_best(rule.kind() == Rule::kStack   ? Scales::kStacked
            : rule.kind() == Rule::kSplit ? Scales::kLazyOnly
                                          : Scales::kLost);
    if (ModuleOf(name) && rule.Apply(ScaleName(name), model.base_prefix).empty()) {
      destination.decoded_as_expert = true;
    }
    return names;
  }
  return {name};
}

std::optional<ModelConfig> NestedConfig(std::optional<ModelConfig> config, std::string_view key) {
  for (const std::string_view level : absl::StrSplit(key, '.')) {
    if (config) config = config->ObjectOf(level);
  }
  return config;
}

}  // namespace

bool HidesScales(std::string_view module) {
  const std::string parts = absl::StrCat(module, ".");
  return std::ranges::any_of(
      std::array{"", "_global_scale", "_packed", "_scale", "_shape", "_zero_point"},
      [&](const char* suffix) {
        return absl::StrContains(parts, absl::StrCat("weight", suffix, "."));
      });
}

std::string WithoutIndices(std::string_view name) {
  std::vector<std::string_view> parts = absl::StrSplit(name, '.');
  for (std::string_view& part : parts) {
    if (!part.empty() && std::ranges::all_of(part, absl::ascii_isdigit)) part = "#";
  }
  return absl::StrJoin(parts, ".");
}

std::optional<Loader> Loader::For(const ModelConfig& config) {
  const std::unique_ptr<Loader> loader = Make(config, "", 0);
  if (loader == nullptr) return std::nullopt;
  loader->gpt_oss_ = config.StringOf("model_type") == "gpt_oss";
  return std::move(*loader);
}

std::unique_ptr<Loader> Loader::Make(const std::optional<ModelConfig>& config,
                                     std::string_view default_type, int depth) {
  const std::string_view type = config ? config->StringOf("model_type") : "";
  std::optional<Architecture> architecture = FindArchitecture(type.empty() ? default_type : type);
  if (!architecture || depth > kMaxDepth) return nullptr;
  std::unique_ptr<Loader> loader(new Loader(*std::move(architecture), depth));
  for (const ModelClass& model : loader->architecture_.classes) {
    for (const NestedModel& nested : model.nested) {
      if (loader->nested_.contains(nested.key)) continue;
      loader->nested_[nested.key] =
          Make(NestedConfig(config, nested.key), nested.default_type, depth + 1);
    }
  }
  return loader;
}

Destination Loader::Follow(std::string_view tensor_name) const {
  if (tensor_name.size() > kMaxNameBytes) return {ModuleKind::kUnknown};
  Destination destination;
  Trace(tensor_name, "", destination);
  if (std::ranges::any_of(destination.modules, HidesScales)) {
    destination.scales = WorseOf(destination.scales, Scales::kLazyOnly);
  }
  return destination;
}

void Loader::Trace(std::string_view tensor_name, const std::string& path,
                   Destination& destination) const {
  for (const ModelClass& model : architecture_.classes) {
    for (const std::string& parameter : ParametersOf(model, tensor_name, destination)) {
      const std::string_view bare = Inside(model.base_prefix, parameter).value_or(parameter);
      if (depth_ > 0) {
        const std::string_view prefix = bare.size() < parameter.size() ? model.base_prefix : "";
        Place(model, bare, Join(path, prefix), destination);
      } else {
        // Only the outermost model has its prefix added or removed.
        Place(model, bare, "", destination);
        Place(model, bare, std::string(model.base_prefix), destination);
      }
    }
  }
}

void Loader::Place(const ModelClass& model, std::string_view parameter, const std::string& path,
                   Destination& destination) const {
  const auto take_kind_of = [&](std::string_view module) {
    const auto found = architecture_.kinds.find(WithoutIndices(module));
    if (found != architecture_.kinds.end()) {
      destination.kind = WorseOf(destination.kind, found->second);
    }
  };
  for (const NestedModel& nested : model.nested) {
    const std::optional<std::string_view> rest = Inside(nested.path, parameter);
    if (!rest) continue;
    take_kind_of(nested.path);  // The whole of it may stay float32.
    if (const std::unique_ptr<Loader>& loader = nested_.at(nested.key)) {
      loader->Trace(*rest, Join(path, nested.path), destination);
    } else {
      destination.kind = ModuleKind::kUnknown;
    }
    return;
  }
  const std::string_view module = parameter.substr(0, parameter.rfind('.'));
  destination.needed_unpacked |=
      std::ranges::count(architecture_.needs, WithoutIndices(module)) > 0;
  take_kind_of(module);
  if (ModuleOf(parameter)) {
    destination.modules.insert(Join(path, module));
  } else {
    destination.parameters.insert(Join(path, parameter));
  }
}

std::set<std::string> Loader::OptionalModules() const {
  std::set<std::string> modules;
  for (const ModelClass& model : architecture_.classes) {
    const auto add = [&](std::string_view module) {
      modules.insert({std::string(module), Join(model.base_prefix, module)});
    };
    std::ranges::for_each(architecture_.optional, add);
    for (const auto& [module, kind] : architecture_.kinds) {
      if (kind == ModuleKind::kTied) add(module);
    }
    for (const NestedModel& nested : model.nested) {
      const std::unique_ptr<Loader>& loader = nested_.at(nested.key);
      for (const auto& module : loader ? loader->OptionalModules() : std::set<std::string>{"*"}) {
        add(Join(WithoutIndices(nested.path), module));
      }
    }
  }
  return modules;
}

std::vector<const Architecture*> Loader::Architectures() const {
  std::vector<const Architecture*> all = {&architecture_};
  for (const auto& [key, loader] : nested_) {
    if (loader != nullptr) std::ranges::copy(loader->Architectures(), std::back_inserter(all));
  }
  return all;
}

bool Loader::CanDecodeOnLoad(std::string_view type) const {
  return std::ranges::none_of(Architectures(), [&](const Architecture* architecture) {
    return std::ranges::count(architecture->lazy, type) > 0;
  });
}

bool Loader::KeepsScalesWide(std::string_view type) const {
  return std::ranges::any_of(Architectures(), [&](const Architecture* architecture) {
    return std::ranges::count(architecture->wide, type) > 0;
  });
}

std::vector<std::string_view> Loader::Demands() const {
  std::vector<std::string_view> suffixes;
  for (const Architecture* architecture : Architectures()) {
    std::ranges::copy(architecture->demands, std::back_inserter(suffixes));
  }
  return suffixes;
}

}  // namespace stridewise::cli
