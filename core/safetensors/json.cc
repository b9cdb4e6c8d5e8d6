#include "stridewise/core/safetensors/json.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/printable.h"
#include "stridewise/core/safetensors/signature.h"

namespace stridewise::internal {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxMentionBytes = 200;
constexpr int64_t kMaxLineBreaksInARow = int64_t{1} << 16;

// nlohmann's SAX interface. Returning false stops the parser.
class Walker {
 public:
  explicit Walker(JsonVisitor visit) : visit_(visit) {}

  const absl::Status& status() const { return status_; }

  bool null() { return Visit({JsonValue::kNull}); }
  bool boolean(bool value) { return Visit({.kind = JsonValue::kOther, .boolean = value}); }
  bool number_integer(int64_t value) { return Number(static_cast<double>(value)); }  // Negative.
  bool number_unsigned(uint64_t value) {
    const auto number = static_cast<double>(value);
    if (value > std::numeric_limits<int64_t>::max()) return Number(number);
    return Visit(
        {.kind = JsonValue::kCount, .count = static_cast<int64_t>(value), .number = number});
  }
  bool number_float(double value, const std::string&) { return Number(value); }
  bool string(std::string& value) { return Visit({JsonValue::kString, value}); }
  bool binary(Json::binary_t&) { return Visit({JsonValue::kOther}); }

  bool start_object(size_t) { return Enter(JsonValue::kObject); }
  bool start_array(size_t) { return Enter(JsonValue::kArray); }
  bool end_object() { return Leave(); }
  bool end_array() { return Leave(); }
  bool key(std::string& key) {
    path_.back() = key;
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);  // The library's tag for the error.
    return Check(InvalidArgument("not JSON: ", Printable(message.substr(0, kMaxMentionBytes))));
  }

 private:
  bool Check(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  bool Number(double value) { return Visit({.kind = JsonValue::kOther, .number = value}); }

  bool Visit(const JsonValue& value) {
    if (!path_.empty()) return Check(visit_(path_, value));
    return value.kind == JsonValue::kObject || Check(InvalidArgument("not a JSON object"));
  }

  bool Enter(JsonValue::Kind kind) {
    if (path_.size() == kMaxJsonDepth) {
      return Check(InvalidArgument("JSON nested deeper than the limit of ", kMaxJsonDepth));
    }
    if (!Visit({kind})) return false;
    path_.emplace_back();
    return true;
  }

  bool Leave() {
    path_.pop_back();
    return true;
  }

  JsonVisitor visit_;
  std::vector<std::string> path_;
  absl::Status status_;
};

// Names what the parser would call only a syntax error in the first column.
absl::Status CheckStart(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    return InvalidArgument("not UTF-8 text; if it is UTF-16, save it again as UTF-8");
  }
  // No JSON starts with a signature.
  if (const char* description = RecognizeSignature(text)) {
    return InvalidArgument("not JSON but ", description);
  }
  return absl::OkStatus();
}

// What the parser handles badly: it takes a NUL for the end of the text, and an error message of
// its own spells out every line break since the last string, at eight bytes each.
absl::Status CheckControlBytes(std::string_view text) {
  int64_t breaks = 0;
  for (const char& byte : text) {
    if (byte == '\0') return InvalidArgument("not JSON: byte ", &byte - text.data(), " is NUL");
    if (byte == '"') breaks = 0;
    if (static_cast<unsigned char>(byte) < ' ' && ++breaks > kMaxLineBreaksInARow) {
      return InvalidArgument("more than ", kMaxLineBreaksInARow, " line breaks or tabs in a row");
    }
  }
  return absl::OkStatus();
}

std::string Dump(std::string_view text, bool ascii, Json::error_handler_t on_bad_byte) {
  return Json(text).dump(/*indent=*/-1, ' ', ascii, on_bad_byte);
}

}  // namespace

absl::Status WalkJsonObject(std::string_view text, JsonVisitor visit) {
  SW_RETURN_IF_ERROR(CheckStart(text));
  SW_RETURN_IF_ERROR(CheckControlBytes(text));
  Walker walker(visit);
  Json::sax_parse(text.begin(), text.end(), &walker);
  return walker.status();
}

bool IsUtf8(std::string_view text) {
  return QuoteJson(text) == Dump(text, /*ascii=*/false, Json::error_handler_t::ignore);
}

std::string QuoteJson(std::string_view text, JsonCharset charset) {
  return Dump(text, charset == JsonCharset::kAscii, Json::error_handler_t::replace);
}

std::string Mention(std::string_view text) {
  return Printable(QuoteJson(text.substr(0, kMaxMentionBytes))) +
         (text.size() > kMaxMentionBytes ? "..." : "");
}

}  // namespace stridewise::internal
