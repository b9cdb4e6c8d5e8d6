// Text is UTF-8 exactly if the standard says so, and Printable escapes just what a terminal obeys.

#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// In `bytes` bytes, even if fewer would do.
std::string Encode(uint32_t code, int64_t bytes) {
  std::string text(bytes, 0);
  for (int64_t i = bytes - 1; i > 0; --i, code /= 64) text[i] = static_cast<char>(128 + code % 64);
  text[0] = static_cast<char>(bytes == 1 ? code : (0xFF00 >> bytes) + code);
  return text;
}

bool IsObeyed(uint32_t code) {
  constexpr uint32_t kRanges[][2] = {{0, 0x1F},        {0x7F, 0x9F},     {0x61C, 0x61C},
                                     {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
  bool obeyed = false;
  for (const auto& [first, last] : kRanges) obeyed |= first <= code && code <= last;
  return obeyed;
}

absl::Status TextIsShownSafely(Source& source) {
  std::string text;
  std::string shown;
  bool valid = true;
  for (int64_t count = source.Int(1, 3); count > 0; --count) {
    const auto code = static_cast<uint32_t>(
        source.Pick({0x20, 0x7F, 0x9F, 0x61C, 0x800, 0x200E, 0x200F, 0x2028, 0x202E, 0x2066, 0x2069,
                     0xD800, 0xDFFF, 0x10000, 0x10FFFF}) +
        source.Int(-1, 1));
    const int64_t least = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    const int64_t flaw = source.Int(0, 7);
    std::string bytes = Encode(code, flaw == 7 ? least + 1 : least);
    const bool cut = flaw == 6 && least > 1 && count == 1;
    if (cut) bytes.pop_back();
    text += bytes;
    const bool sound = flaw != 7 && !cut && code / 0x800 != 0xD800 / 0x800 && code <= 0x10FFFF;
    valid &= sound;
    if (sound && !IsObeyed(code)) {
      shown += bytes;
    } else if (sound && least > 1) {
      absl::StrAppendFormat(&shown, "\\u%04x", code);
    } else {
      for (const char byte : bytes)
        absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(byte));
    }
  }
  SW_LOG(source, "printable(b\"", absl::CHexEscape(text), "\")");
  source.Reached(valid ? "UTF-8" : "not UTF-8");
  SW_CLAIM(internal::IsUtf8(text) == valid);
  SW_CLAIM(internal::Printable(text) == shown, absl::CHexEscape(internal::Printable(text)));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(TextIsShownSafely, "UTF-8", "not UTF-8");

}  // namespace stridewise::proptest
