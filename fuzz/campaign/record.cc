#include "stridewise/fuzz/campaign/record.h"

#include <string>

#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/json_writer.h"

namespace stridewise::fuzz {

Record Record::Read(const Path& path) {
  using internal::JsonValue;
  Record record;
  internal::WalkJsonObject(ReadFile(path), [&](internal::JsonPath keys, const JsonValue& value) {
    if (value.kind == JsonValue::kString) record.strings[keys[0]] = value.string;
    if (value.kind == JsonValue::kCount) record.counts[keys[0]] = value.count;
    return absl::OkStatus();
  }).IgnoreError();
  return record;
}

internal::Json Record::ToJson() const {
  internal::Json object = strings;
  object.update(counts);
  return object;
}

std::string Record::ToText() const { return internal::FormatJson(ToJson()); }

}  // namespace stridewise::fuzz
