#include "stridewise/tools/cli/model_config.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"

namespace stridewise::cli {
namespace {

using internal::JsonPath;
using internal::JsonValue;

struct Outline {
  // The text with a number of the same length for each NaN and Infinity.
  std::string strict;
  // Where the outer object opens, has a comma, and closes, provided that `strict` is valid.
  std::vector<size_t> separators;
};

Outline Scan(std::string_view text) {
  Outline outline{std::string(text), {}};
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
  bounds.back() = text.find_last_not_of(" \t\r\n", bounds.back() - 1) + 1;
  for (size_t i = 0; i < config.members_.size(); ++i) {
    config.members_[i].text = text.substr(bounds[i] + 1, bounds[i + 1] - bounds[i] - 1);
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

void ModelConfig::Erase(std::string_view key) {
  std::erase_if(members_, [&](const Member& member) { return member.key == key; });
}

void ModelConfig::Set(std::string_view key, std::string_view json) {
  Erase(key);
  const char* new_line = tail_.find('\r') == std::string::npos ? "\n  " : "\r\n  ";
  const std::string text = "\n" + internal::QuoteJson(key) + ": " + std::string(json);
  members_.push_back({.key = std::string(key),
                      .string_value = "",
                      .text = absl::StrReplaceAll(text, {{"\n", new_line}})});
}

std::string ModelConfig::ToString() const {
  std::string text = "{";
  for (const Member& member : members_) {
    if (&member != members_.data()) text += ',';
    text += member.text;
  }
  return text + tail_;
}

}  // namespace stridewise::cli
