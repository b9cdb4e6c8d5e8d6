// JSON strings decode to their characters, and an error in JSON names its line and column.

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

absl::Status JsonStringsAreDecoded(Source& source) {
  constexpr char kReplacement[] = "\uFFFD";
  const auto [escaped, wanted] =
      source.Pick<std::pair<std::string, std::string>>({{"\\uD7FF", "\uD7FF"},
                                                        {"\\uD800", kReplacement},
                                                        {"\\uDBFF", kReplacement},
                                                        {"\\uDC00", kReplacement},
                                                        {"\\uDFFF", kReplacement},
                                                        {"\\uE000", "\uE000"},
                                                        {"\\uD800\\uDC00", "\U00010000"},
                                                        {"\\uDBFF\\uDFFF", "\U0010FFFF"},
                                                        {"\\uD800\\uE000", "\uFFFD\uE000"},
                                                        {"\\uDC00\\uDC00", "\uFFFD\uFFFD"},
                                                        {"\\\\uD800", "\\uD800"},
                                                        {"\\nD8000", "\nD8000"}});
  const std::string pad(source.Int(0, 7), 'x');
  source.Log(pad, escaped);
  std::string got;
  SW_RETURN_IF_ERROR(
      internal::WalkJsonObject(absl::StrCat(R"({"a": ")", pad, escaped, pad, "\"}"),
                               [&](internal::JsonPath, const internal::JsonValue& value) {
                                 got = value.string;
                                 return absl::OkStatus();
                               }));
  SW_CLAIM(got == pad + wanted + pad, got);
  return absl::OkStatus();
}

absl::Status JsonErrorsNameTheirPlace(Source& source) {
  const int64_t line = source.Int(1, 3);
  const int64_t column = source.Int(2, 5);
  std::string text = "{";
  for (int64_t i = 1; i < line; ++i) text += source.Pick({"\n", "\t\r\n"});
  text.append(column - (line == 1 ? 2 : 1), source.Pick({' ', '\t', '\r'}));
  source.Log("an error at line ", line, ", column ", column);
  const absl::Status status =
      internal::WalkJsonObject(text + "?}", [](auto, const auto&) { return absl::OkStatus(); });
  SW_CLAIM(absl::StrContains(status.message(),
                             absl::StrCat("line ", line, ", column ", column, ": syntax error")),
           status);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(JsonStringsAreDecoded);
SW_PROPERTY(JsonErrorsNameTheirPlace);

}  // namespace stridewise::proptest
