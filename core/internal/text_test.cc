#include "stridewise/core/internal/text.h"

#include <string>

#include "gtest/gtest.h"
#include "stridewise/core/internal/json.h"

namespace stridewise::internal {
namespace {

// The JSON parser has a UTF-8 decoder of its own.
bool ParserAccepts(const std::string& text) {
  const auto ignore = [](JsonPath, const JsonValue&) { return absl::OkStatus(); };
  return WalkJsonObject("{\"" + text + "\":0}", ignore).ok();
}

TEST(Text, IsUtf8AgreesWithTheJsonParser) {
  // Both sides of each boundary in Unicode's table of well-formed byte sequences.
  const std::string later = "\x7F\x80\x8F\x90\x9F\xA0\xBF\xC0";
  for (int lead = 0x7F; lead <= 0xFF; ++lead) {
    for (const char second : later) {
      for (const char* rest : {"", "a", "\x80", "\xC0", "\xBF\xBF", "\x80z", "\x80\x80\x80"}) {
        const std::string text = std::string{static_cast<char>(lead), second} + rest;
        EXPECT_EQ(IsUtf8(text), ParserAccepts(text)) << Printable(text);
      }
    }
  }
  EXPECT_TRUE(IsUtf8(std::string("a\0b", 3)));
  EXPECT_FALSE(IsUtf8("a\xC3"));
}

TEST(Text, PrintableEscapesAllButText) {
  EXPECT_EQ(Printable("größe 重み 🙂"), "größe 重み 🙂");
  EXPECT_EQ(Printable("\xD8\x9C\xE2\x80\x8F"), R"(\u061c\u200f)");
  EXPECT_EQ(Printable("\t\x7F\xC2\x85\xE2\x80\xA8\x9B\xE2\x80"),
            R"(\x09\x7f\u0085\u2028\x9b\xe2\x80)");
}

}  // namespace
}  // namespace stridewise::internal
