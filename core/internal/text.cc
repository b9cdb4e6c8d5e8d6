#include "stridewise/core/internal/text.h"

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include <algorithm>
#include <cstddef>
#include <optional>
#include "absl/strings/str_cat.h"

namespace stridewise::internal {
namespace {

struct Character {
  uint32_t code;
  size_t bytes;
};

// The first character of `text`, which is not empty. Null if its bytes are not UTF-8.
std::optional<Character> DecodeFirst(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead <= 0x7F) return Character{lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return std::nullopt;
  uint32_t code = lead & (0x7F >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t kSmallestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallestOfLength[bytes] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, bytes};
}

bool IsPrintableAscii(char byte) { return byte >= ' ' && byte <= '~'; }

// The C1 controls, the line and paragraph separators, and the marks that set the direction of text.
bool IsControl(uint32_t code) {
  return code <= 0x9F || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const std::optional<Character> first = DecodeFirst(text);
    if (!first) return false;
    text.remove_prefix(first->bytes);
  }
  return true;
}

std::string Printable(std::string_view text) {
  std::string result(text.begin(), std::ranges::find_if_not(text, IsPrintableAscii));
  text.remove_prefix(result.size());
  while (!text.empty()) {
    const std::optional<Character> first = DecodeFirst(text);
    const size_t bytes = first ? first->bytes : 1;
    if (!first || (bytes == 1 && !IsPrintableAscii(text[0]))) {
      absl::StrAppend(&result, "\\x",
                      absl::Hex(static_cast<unsigned char>(text[0]), absl::kZeroPad2));
    } else if (bytes > 1 && IsControl(first->code)) {
      absl::StrAppend(&result, "\\u", absl::Hex(first->code, absl::kZeroPad4));
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace stridewise::internal
