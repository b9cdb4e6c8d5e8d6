#include "stridewise/core/safetensors/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"
#include "stridewise/core/safetensors/json.h"

namespace stridewise::internal {
namespace {

// `sequence` is the valid UTF-8 of one character outside ASCII.
uint32_t CodePoint(std::string_view sequence) {
  uint32_t code = sequence[0] & (0x7F >> sequence.size());
  for (const char byte : sequence.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

// The C1 controls, the line and paragraph separators, and the marks that set the direction of text.
bool IsControl(uint32_t code) {
  return code <= 0x9F || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const std::string_view sequence = text.substr(0, std::max(1, std::countl_one(lead)));
    if (lead < ' ' || lead == 0x7F || (lead > 0x7F && !IsUtf8(sequence))) {
      absl::StrAppendFormat(&result, "\\x%02x", lead);
      text.remove_prefix(1);
      continue;
    }
    if (lead > 0x7F && IsControl(CodePoint(sequence))) {
      absl::StrAppendFormat(&result, "\\u%04x", CodePoint(sequence));
    } else {
      result += sequence;
    }
    text.remove_prefix(sequence.size());
  }
  return result;
}

}  // namespace stridewise::internal
