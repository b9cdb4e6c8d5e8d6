// Any text gives a sound device profile or InvalidArgument. A profile that is accepted is written
// and read back unchanged, and prices a layer in finite time.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

std::string RawText(Source& source, size_t most) {
  const Tape bytes = source.Bytes(most);
  return {bytes.begin(), bytes.end()};
}

const char* DrawValue(Source& source) {
  if (!source.OneIn(4))
    return source.Pick({"1", "0.5", "1e-6", "0.30000000000000004", "0", "null"});
  return source.Pick({"1e7", "1e-9", "-0.0", "-1", "1e999", "4.9e-324", "18446744073709551616",
                      "true", "\"cpu\"", "\"\\u0000\\u001b\\ud83d\\ude00\"", "\"\"", "{}", "[[1]]",
                      "{\"\": 1}"});
}

// Mostly members of the format, which raw bytes would rarely spell.
std::string DrawDocument(Source& source) {
  std::string text =
      source.Pick({R"({"base": "H100")", R"({"name": "x", "memory_gb_per_s": 1e-9)"});
  for (int64_t members = source.Int(0, 4); members > 0; --members) {
    const std::string opening =
        source.Pick({R"("launch_us")", R"("memory_gb_per_s")", R"("collective_us")",
                     R"("devices_per_node")", R"("tflops": {"bf16")", R"("efficiency": {"compute")",
                     R"("node_link": {"gb_per_s")", R"("network_link": {"hop_us")",
                     R"("kernels": {"matmul": {"memory")", R"("kernels": {"copy")", R"("source")",
                     R"("rules")", R"("overlaps")", R"("name")", R"("base")"});
    absl::StrAppend(&text, ", ", opening, ": ", DrawValue(source),
                    std::string(std::ranges::count(opening, '{'), '}'));
  }
  return text + "}";
}

std::string DrawText(Source& source) {
  const int64_t kind = source.Int(0, 3);
  if (kind == 0) return RawText(source, 4096);
  std::string text = kind == 1 ? cost::FormatDeviceProfile(source.PickFrom(cost::BuiltinDevices()))
                               : DrawDocument(source);
  if (source.OneIn(3)) {
    const int64_t at = source.Int(0, std::ssize(text));
    const int64_t erased = source.Int(0, 8);
    text.replace(at, erased, RawText(source, source.Int(0, 8)));
  }
  return text;
}

absl::Status DeviceProfileParserIsSafe(Source& source) {
  const std::string text = DrawText(source);
  SW_LOG(source, "parse(\"", absl::CHexEscape(text), "\")");
  const absl::StatusOr<cost::DeviceProfile> profile = cost::ParseDeviceProfile(text);
  source.Reached(profile.ok() ? "accepted" : "refused");
  SW_CLAIM(cost::ParseDeviceProfile(text + "\r\n").ok() == profile.ok());
  if (!profile.ok()) {
    SW_CLAIM(absl::IsInvalidArgument(profile.status()), profile.status().message());
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const cost::DeviceProfile again,
                      cost::ParseDeviceProfile(cost::FormatDeviceProfile(*profile)));
  SW_CLAIM(again == *profile, cost::FormatDeviceProfile(*profile));

  const auto ranking =
      cost::RankLinearStrategies({1 << 20, 1 << 20, 1 << 20}, *profile, *Mesh::Make({16}));
  SW_CLAIM(ranking.ok() == (profile->tflops[cost::Precision::kBFloat16] > 0));
  if (!ranking.ok()) return absl::OkStatus();
  source.Reached("priced");
  for (const cost::LinearStrategy& strategy : *ranking) {
    SW_CLAIM(!strategy.refusal.ok() || (std::isfinite(strategy.time_us) && strategy.time_us > 0));
  }
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(DeviceProfileParserIsSafe, "accepted", "refused", "priced");

}  // namespace stridewise::proptest
