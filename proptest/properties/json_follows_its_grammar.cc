// A text is read exactly if it is an object by the grammar of RFC 8259, and a number keeps its
// value.

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// For ASCII text. Each method takes what it names from the front, or returns false.
struct Grammar {
  bool OneOf(std::string_view bytes) {
    if (rest.empty() || bytes.find(rest[0]) == std::string_view::npos) return false;
    rest.remove_prefix(1);
    return true;
  }

  bool Many(std::string_view bytes) {
    const bool any = OneOf(bytes);
    while (OneOf(bytes)) continue;
    return any;
  }

  bool Space() {
    Many(" \t\r\n");
    return true;
  }

  bool Number() {
    constexpr char kDigits[] = "0123456789";
    const char* start = rest.data();
    OneOf("-");
    if (!OneOf("0") && !Many(kDigits)) return false;
    if (OneOf(".") && !Many(kDigits)) return false;
    if (OneOf("eE")) {
      OneOf("+-");
      if (!Many(kDigits)) return false;
    }
    numbers.push_back(std::strtod(std::string(start, rest.data()).c_str(), nullptr));
    return true;
  }

  bool RestOfString() {
    constexpr char kHex[] = "0123456789abcdefABCDEF";
    while (!OneOf("\"")) {
      if (rest.empty() || rest[0] < ' ') return false;
      if (!OneOf("\\")) {
        rest.remove_prefix(1);
      } else if (OneOf("u")) {
        for (int i = 0; i < 4; ++i) {
          if (!OneOf(kHex)) return false;
        }
      } else if (!OneOf("\"\\/bfnrt")) {
        return false;
      }
    }
    return true;
  }

  bool RestOfContainer(bool keyed) {
    const char* close = keyed ? "}" : "]";
    if (Space() && OneOf(close)) return true;
    do {
      if (keyed && !(Space() && OneOf("\"") && RestOfString() && Space() && OneOf(":")))
        return false;
      if (!(Space() && Value() && Space())) return false;
    } while (OneOf(","));
    return OneOf(close);
  }

  bool Value() {
    if (OneOf("{")) return RestOfContainer(true);
    if (OneOf("[")) return RestOfContainer(false);
    if (OneOf("\"")) return RestOfString();
    for (const std::string_view word : {"true", "false", "null"}) {
      if (!rest.starts_with(word)) continue;
      rest.remove_prefix(word.size());
      return true;
    }
    return Number();
  }

  std::string_view rest;
  std::vector<double> numbers = {};
};

std::string DrawValue(Source& source) {
  if (source.Bool()) {
    std::string number = source.Pick({"1", "0", "-2.5", "0.001", "17"});
    if (source.OneIn(4)) number.append(source.Int(305, 310), '0');
    return number + source.Pick({"", "e2", "E308", "e+309", "E999", "e-999"});
  }
  std::string text = "\"";
  while (source.Bool())
    text += source.Pick({"\\ud83d", "\\uDE42", "\\\\", "\\\"", "1E999", "\\u0041", "\\uD800",
                         "\\uDC00", "\\udbff", "\\udfff", "\\uD7FF", "\\uE000"});
  return text + '"';
}

absl::Status JsonFollowsItsGrammar(Source& source) {
  const int64_t depth = source.Pick({1, 2, 70});
  std::string text = DrawValue(source);
  for (int64_t i = source.Int(0, 2); i > 0; --i) text += ",\r\n\t" + DrawValue(source);
  while (source.OneIn(3)) {
    const int64_t at = source.Int(0, std::ssize(text));
    const int64_t erased = source.Int(0, 2);
    const int64_t byte =
        source.Bool() ? source.Int(0, 127) : source.Pick({'"', '\\', '0', '.', 'E', '\n', ']'});
    text.replace(at, erased, 1, static_cast<char>(byte));
  }
  text = "{\"a\":" + std::string(depth, '[') + text + std::string(depth, ']') + "}";
  while (source.OneIn(4)) text += source.Pick({' ', '\n', '\0', '}', ',', '1', '\f'});
  SW_LOG(source, "walk(b\"", absl::CHexEscape(text), "\")");

  std::vector<double> numbers;
  const absl::Status status =
      internal::WalkJsonObject(text, [&](internal::JsonPath, const internal::JsonValue& value) {
        if (value.number) numbers.push_back(*value.number);
        return absl::OkStatus();
      });
  Grammar grammar{text};
  const bool valid = grammar.Value() && grammar.Space() && grammar.rest.empty();
  source.Reached(valid ? "valid" : "invalid");
  SW_CLAIM(status.ok() == valid, status.ToString());
  if (valid && depth <= 2) SW_CLAIM(numbers == grammar.numbers);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(JsonFollowsItsGrammar, "valid", "invalid");

}  // namespace stridewise::proptest
