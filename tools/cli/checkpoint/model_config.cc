#include "stridewise/tools/cli/checkpoint/model_config.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/json_writer.h"

namespace stridewise::cli {
namespace {

using internal::JsonPath;
using internal::JsonValue;

constexpr char kSpaces[] = " \t\r\n";

struct Outline {
  // The text with a number of the same length for each NaN and Infinity.
  std::string strict;
  // Where the outer object opens, has a comma, and closes, provided that `strict` is valid.
  std::vector<size_t> separators;
  std::vector<size_t> colons;  // Where each member of the outer object has its colon.
};

Outline Scan(std::string_view text) {
  Outline outline{std::string(text), {}, {}};
  bool quoted = false;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == '{' || c == '[') ++depth;
    if (depth == 1 && (c == '{' || c == ',' || c == '}')) outline.separators.push_back(i);
    if (depth == 1 && c == ':') outline.colons.push_back(i);
    if (c == '}' || c == ']') --depth;
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (text.substr(i).starts_with(word))
        outline.strict.replace(i, word.size(), word.size(), '1');
    }
  }
  return outline;
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Parse(std::string_view text) {
  if (std::ssize(text) > kMaxBytes) {
    return InvalidArgument(text.size(), " bytes exceed the limit of ", kMaxBytes);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  const Outline outline = Scan(text);
  ModelConfig config;
  const auto visit = [&](JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      config.members_.push_back(
          {path[0], std::string(value.string), value.kind == JsonValue::kNull});
    }
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(internal::WalkJsonObject(outline.strict, visit));

  std::vector<size_t> bounds = outline.separators;
  bounds.back() = text.find_last_not_of(kSpaces, bounds.back() - 1) + 1;
  for (size_t i = 0; i < config.members_.size(); ++i) {
    const size_t value = text.find_first_not_of(kSpaces, outline.colons[i] + 1);
    config.members_[i].head = text.substr(bounds[i] + 1, value - bounds[i] - 1);
    config.members_[i].value = text.substr(value, bounds[i + 1] - value);
  }
  config.tail_ = text.substr(bounds.back());
  return config;
}

const ModelConfig::Member* ModelConfig::Find(std::string_view key) const {
  // Of two with the same key, Python takes the last.
  for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
    if (member->key == key) return &*member;
  }
  return nullptr;
}

std::string_view ModelConfig::StringOf(std::string_view key) const {
  const Member* member = Find(key);
  return member == nullptr ? std::string_view() : member->string_value;
}

bool ModelConfig::Has(std::string_view key) const {
  const Member* member = Find(key);
  return member != nullptr && !member->null;
}

std::optional<ModelConfig> ModelConfig::Member::AsObject() const {
  if (!value.starts_with('{')) return std::nullopt;
  absl::StatusOr<ModelConfig> object = Parse(value);
  return object.ok() ? std::optional(*std::move(object)) : std::nullopt;
}

std::optional<ModelConfig> ModelConfig::ObjectOf(std::string_view key) const {
  const Member* member = Find(key);
  return member == nullptr ? std::nullopt : member->AsObject();
}

bool ModelConfig::IsBlank() const {
  return std::ranges::all_of(members_, [](const Member& member) {
    return member.null || member.value.find_first_not_of("{}[] \t\r\n") == std::string::npos;
  });
}

void ModelConfig::EditObjects(absl::FunctionRef<bool(std::string_view, ModelConfig&)> edit) {
  std::vector<Member> kept;
  for (Member& member : members_) {
    if (std::optional<ModelConfig> object = member.AsObject()) {
      if (!edit(member.key, *object)) continue;
      member.value = object->ToString();
    }
    kept.push_back(std::move(member));
  }
  members_ = std::move(kept);
}

void ModelConfig::Erase(std::string_view key) {
  std::erase_if(members_, [&](const Member& member) { return member.key == key; });
}

void ModelConfig::Set(std::string_view key, std::string_view json) {
  Erase(key);
  // Two spaces further in than the closing brace.
  const std::string_view before_brace = std::string_view(tail_).substr(0, tail_.find('}'));
  const size_t last_line = before_brace.rfind('\n');
  const std::string new_line =
      absl::StrCat(tail_.find('\r') == std::string::npos ? "\n" : "\r\n",
                   last_line == std::string::npos ? "" : before_brace.substr(last_line + 1), "  ");
  members_.push_back({.key = std::string(key),
                      .string_value = "",
                      .head = new_line + internal::FormatCompactJson(key) + ": ",
                      .value = absl::StrReplaceAll(json, {{"\n", new_line}})});
}

std::string ModelConfig::ToString() const {
  std::string text = "{";
  for (const Member& member : members_) {
    if (&member != members_.data()) text += ',';
    absl::StrAppend(&text, member.head, member.value);
  }
  return text + tail_;
}

}  // namespace stridewise::cli
