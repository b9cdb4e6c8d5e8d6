// Whatever the bytes of a config.json, they are refused or the object comes back exactly, in memory
// that is linear in their length. Setting one member changes no other, and opening the nested
// objects changes nothing.

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "stridewise/core/testing/counting_new.h"
#include "stridewise/proptest/property.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::proptest {
namespace {

using cli::ModelConfig;

constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";

std::string DrawText(Source& source) {
  std::string text = source.Pick({"{}", "{ }\n", R"({"a": "x", "b": [NaN, {"c": -Infinity}]})",
                                  "{\r\n  \"a\": \"},\\\"\",\r\n  \"new\": null\r\n}", ""});
  while (source.Bool()) {
    const int64_t at = source.Int(0, std::ssize(text));
    const int64_t erased = source.Int(0, 2);
    const Tape bytes = source.Bytes(source.Pick({0, 0, 1, 255}));
    const std::string piece =
        source.Pick({"", " ", ",", "\"", "\\", "[", "NaN", R"("a":1,)", kByteOrderMark});
    text.replace(at, erased, piece + std::string(bytes.begin(), bytes.end()));
  }
  return text;
}

absl::Status ModelConfigIsSafe(Source& source) {
  const std::string text = DrawText(source);
  SW_LOG(source, "parse(b\"", absl::CHexEscape(text), "\")");
  const testing::HeapQuota quota(std::numeric_limits<int64_t>::max(),
                                 65536 + 1024 * std::ssize(text));
  absl::StatusOr<ModelConfig> config = ModelConfig::Parse(text);
  source.Reached(config.ok() ? "accepted" : "refused");
  if (!config.ok())
    return absl::IsInvalidArgument(config.status()) ? absl::OkStatus() : config.status();
  SW_CLAIM(config->ToString() == text.substr(text.find('{')), config->ToString());
  const std::string before = config->ToString();
  config->EditObjects([](std::string_view, ModelConfig&) { return true; });
  SW_CLAIM(config->ToString() == before, config->ToString());
  const std::string a(config->StringOf("a"));
  config->Set("new", R"("value")");
  SW_ASSIGN_OR_RETURN(const ModelConfig again, ModelConfig::Parse(config->ToString()));
  SW_CLAIM(again.StringOf("new") == "value" && again.StringOf("a") == a, config->ToString());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ModelConfigIsSafe, "accepted", "refused");

}  // namespace stridewise::proptest
