// Reading JSON. It builds no document, so memory follows what the caller keeps, whatever the file
// holds. json_writer.h is for writing.

#ifndef STRIDEWISE_CORE_INTERNAL_JSON_H_
#define STRIDEWISE_CORE_INTERNAL_JSON_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"

namespace stridewise::internal {

// Deeper values are checked and not visited, since a path takes far more memory than its brackets.
inline constexpr size_t kMaxVisitedJsonDepth = 64;

struct JsonValue {
  // A count is an integer in [0, INT64_MAX].
  enum Kind : uint8_t { kObject, kArray, kString, kCount, kNull, kOther };

  Kind kind;
  std::string_view string = {};
  int64_t count = 0;
  std::optional<double> number = std::nullopt;  // Of any number, counts included.
  std::optional<bool> boolean = std::nullopt;
};

// The keys that lead from the root to a value. An element of an array has the empty key.
using JsonPath = absl::Span<const std::string>;
using JsonVisitor = absl::FunctionRef<absl::Status(JsonPath, const JsonValue&)>;

// Visits every value inside the object `text`, in order and each container before its contents.
// Stops at the visitor's first error. InvalidArgument unless `text` is one JSON object in UTF-8,
// with or without a byte order mark. A number too large for a double reads as infinity, and half a
// surrogate pair as U+FFFD.
absl::Status WalkJsonObject(std::string_view text, JsonVisitor visit);

// Text from a file, quoted, cut short and made printable for an error message.
std::string Mention(std::string_view text);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_JSON_H_
