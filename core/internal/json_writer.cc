#include "stridewise/core/internal/json_writer.h"

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

namespace stridewise::internal {
namespace {

constexpr int kOneLine = -1;

std::string Dump(const Json& document, int indent, bool ascii) {
  return document.dump(indent, ' ', ascii, Json::error_handler_t::replace);
}

}  // namespace

Json JsonNumber(double value) {
  const bool whole = std::abs(value) < 0x1p63 && value == std::trunc(value);
  return whole ? Json(static_cast<int64_t>(value)) : Json(value);
}

std::string FormatJson(const Json& document) {
  return Dump(document, /*indent=*/2, /*ascii=*/true) + '\n';
}

std::string FormatCompactJson(const Json& document) {
  return Dump(document, kOneLine, /*ascii=*/false);
}

void JsonObjectWriter::Add(std::string_view key, const Json& value) {
  if (text_.back() != '{') text_ += ',';
  text_.append(FormatCompactJson(key)).append(":").append(FormatCompactJson(value));
}

JsonListPrinter::JsonListPrinter(std::FILE* file, const char* key) : file_(file) {
  std::fprintf(file_, "{\n  %s: [", Dump(key, kOneLine, /*ascii=*/true).c_str());
}

void JsonListPrinter::Add(const Json& element) {
  std::fprintf(file_, "%s\n    %s", std::exchange(separator_, ","),
               Dump(element, kOneLine, /*ascii=*/true).c_str());
}

void JsonListPrinter::Finish(const Json& rest) && {
  std::fprintf(file_, "\n  ],%s", FormatJson(rest).c_str() + 1);  // Without its opening brace.
}

}  // namespace stridewise::internal
