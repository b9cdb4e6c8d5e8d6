// Writing JSON: build a document with nlohmann/json, and format it here, so that every file that we
// write has the same form. Bytes that are not UTF-8 become U+FFFD.

#ifndef STRIDEWISE_CORE_INTERNAL_JSON_WRITER_H_
#define STRIDEWISE_CORE_INTERNAL_JSON_WRITER_H_

#include <string>

#include "nlohmann/json.hpp"  // IWYU pragma: export

namespace stridewise::internal {

// Its objects keep their members in the order in which they were added.
using Json = nlohmann::ordered_json;

// `value`, as an integer if it is one: 128 rather than 128.0. A value that is not finite is null.
Json JsonNumber(double value);

// The text of a file: indented by two spaces, with a final line break. It is ASCII, because Python
// programs often read JSON in the locale's encoding.
std::string FormatJson(const Json& document);

// One line of UTF-8 without spaces.
std::string FormatCompactJson(const Json& document);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_JSON_WRITER_H_
