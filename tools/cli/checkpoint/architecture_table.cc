#include "stridewise/tools/cli/checkpoint/architecture_table.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <regex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "stridewise/tools/cli/checkpoint/architectures.h"

namespace stridewise::cli {
namespace {

using Fields = std::vector<std::string_view>;

constexpr std::pair<std::string_view, ModuleKind> kModuleWords[] = {
    {"linear", ModuleKind::kLinear},   {"embedding", ModuleKind::kEmbedding},
    {"tied", ModuleKind::kTied},       {"other", ModuleKind::kOther},
    {"float32", ModuleKind::kFloat32}, {"rebuilt", ModuleKind::kRebuilt}};
constexpr std::pair<std::string_view, Rule::Kind> kRuleWords[] = {{"rename", Rule::kRename},
                                                                  {"split", Rule::kSplit},
                                                                  {"stack", Rule::kStack},
                                                                  {"convert", Rule::kConvert}};

template <typename Enum, size_t kSize>
std::optional<Enum> EnumOf(const std::pair<std::string_view, Enum> (&words)[kSize],
                           std::string_view word) {
  for (const auto& [name, value] : words) {
    if (name == word) return value;
  }
  return std::nullopt;
}

// Higher for a kind whose weights fewer loaders decode.
int Severity(ModuleKind kind) {
  switch (kind) {
    case ModuleKind::kLinear:
      return 0;
    case ModuleKind::kEmbedding:
      return 1;
    case ModuleKind::kTied:
      return 2;
    case ModuleKind::kOther:
      return 3;
    case ModuleKind::kFloat32:
      return 4;
    case ModuleKind::kRebuilt:
      return 5;
    case ModuleKind::kUnknown:
      return 6;
  }
  __builtin_unreachable();
}

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

// The comment that opens the table, then the lines of each architecture.
Fields Blocks() { return absl::StrSplit(kArchitectures, "\n\n"); }

Fields TypesOf(std::string_view block) {
  const Fields fields = absl::StrSplit(FirstLine(block), '\t');
  return {fields.begin() + 1, fields.end()};
}

void AddLine(std::string_view line, Architecture& architecture) {
  Fields fields = absl::StrSplit(line, '\t');
  const std::string_view word = fields.front();
  fields.erase(fields.begin());
  if (const auto kind = EnumOf(kModuleWords, word)) {
    for (const std::string_view module : fields) {
      ModuleKind& known = architecture.kinds.try_emplace(module, *kind).first->second;
      known = WorseOf(known, *kind);
    }
  } else if (const auto rule = EnumOf(kRuleWords, word)) {
    const auto scope = fields[0] == "*" ? std::nullopt : std::optional(fields[0]);
    architecture.classes.back().rules.emplace_back(*rule, scope, fields[1], fields[2],
                                                   Fields(fields.begin() + 3, fields.end()));
  } else if (word == "nest") {
    architecture.classes.back().nested.push_back({fields[0], fields[1], fields[2]});
  } else if (word == "class") {
    architecture.classes.push_back({fields[0]});
  } else if (word == "optional") {
    architecture.optional = fields;
  } else if (word == "lazy") {
    architecture.lazy = fields;
  } else if (word == "wide") {
    architecture.wide = fields;
  } else if (word == "needs") {
    architecture.needs = fields;
  } else if (word == "demands") {
    architecture.demands = fields;
  } else if (word == "part") {
    architecture.parts = fields;
  }
}

// The length of the part of `name` that names the module `scope`, with or without `base_prefix`.
std::optional<size_t> ScopeLength(std::string_view name, std::string_view base_prefix,
                                  std::string_view scope) {
  const std::string inner = absl::StrCat(scope, scope.empty() ? "" : ".");
  const std::string outer = absl::StrCat(base_prefix, base_prefix.empty() ? "" : ".", inner);
  if (name.starts_with(outer)) return outer.size();
  if (name.starts_with(inner)) return inner.size();
  return std::nullopt;
}

}  // namespace

ModuleKind WorseOf(ModuleKind a, ModuleKind b) { return std::ranges::max(a, b, {}, Severity); }

struct Rule::Patterns {
  std::regex wanted;
  std::optional<std::regex> not_after;

  bool Search(const char* begin, const char* end, std::cmatch& match) const {
    auto flags = std::regex_constants::match_default;
    for (const char* from = begin; from < end && std::regex_search(from, end, match, wanted, flags);
         from = match[0].first + 1) {
      if (!not_after || !std::regex_search(begin, match[0].first, *not_after)) return true;
      flags = std::regex_constants::match_prev_avail;
    }
    return false;
  }
};

Rule::Rule(Kind kind, std::optional<std::string_view> scope, std::string_view not_after,
           std::string_view pattern, std::vector<std::string_view> targets)
    : kind_(kind), scope_(scope), targets_(std::move(targets)) {
  Patterns patterns{std::regex(pattern.begin(), pattern.end()), std::nullopt};
  if (!not_after.empty()) patterns.not_after.emplace(absl::StrCat("(?:", not_after, ")$"));
  patterns_ = std::make_shared<const Patterns>(std::move(patterns));
}

struct Rule::Match {
  std::string_view before;
  std::string_view after;
  std::vector<std::string> targets;  // With the group filled in.
};

std::optional<Rule::Match> Rule::Find(std::string_view name, std::string_view base_prefix) const {
  const std::optional<size_t> start = scope_ ? ScopeLength(name, base_prefix, *scope_) : 0;
  const char* end = name.data() + name.size();
  std::cmatch match;
  if (!start || !patterns_->Search(name.data() + *start, end, match)) return std::nullopt;

  const auto first_group = std::find_if(match.begin() + 1, match.end(),
                                        [](const std::csub_match& part) { return part.matched; });
  const std::string group = first_group == match.end() ? "" : first_group->str();
  Match found = {{name.data(), match[0].first}, {match[0].second, end}, {}};
  for (const std::string_view target : targets_) {
    found.targets.push_back(absl::StrReplaceAll(target, {{"\\1", group}}));
  }
  return found;
}

std::vector<std::string> Rule::Apply(std::string_view name, std::string_view base_prefix) const {
  std::vector<std::string> names;
  if (const std::optional<Match> match = Find(name, base_prefix)) {
    for (const std::string& target : match->targets) {
      names.push_back(absl::StrCat(match->before, target, match->after));
    }
  }
  return names;
}

bool Rule::MatchesItsOwnResult(std::string_view name, std::string_view base_prefix) const {
  const std::optional<Match> match = Find(name, base_prefix);
  if (!match || match->targets.empty()) return false;
  // Whether the match lies within a longer stretch of the name that is the target.
  const std::string& target = match->targets.front();
  const size_t end = name.size() - match->after.size();
  const size_t start = name.rfind(target, match->before.size());
  return target.size() > end - match->before.size() && start != std::string_view::npos &&
         start + target.size() >= end;
}

std::optional<Architecture> FindArchitecture(std::string_view model_type) {
  for (const std::string_view block : Blocks()) {
    if (std::ranges::count(TypesOf(block), model_type) == 0) continue;
    Architecture architecture;
    for (const std::string_view line : absl::StrSplit(block, '\n')) AddLine(line, architecture);
    return architecture;
  }
  return std::nullopt;
}

std::vector<std::string_view> KnownModelTypes() {
  Fields types;
  for (const std::string_view block : Blocks()) {
    for (const std::string_view type : TypesOf(block)) types.push_back(type);
  }
  return types;
}

std::string_view LoaderVersion() {
  const std::string_view comment = FirstLine(kArchitectures);
  return comment.substr(comment.rfind("transformers"));
}

}  // namespace stridewise::cli
