#include "stridewise/core/checkpoint/records.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/safetensors/header.h"

namespace stridewise::internal {
namespace {

constexpr std::string_view kPrefix = "stridewise.quantized.";

std::string_view WordFor(MxScaleLayout layout) {
  switch (layout) {
    case MxScaleLayout::kCompact:
      return "compact";
    case MxScaleLayout::kPadded:
      return "padded";
    case MxScaleLayout::kSwizzled:
      return "swizzled";
  }
  __builtin_unreachable();
}

std::string TextOf(const QuantizedEntry& entry) {
  return absl::StrCat(entry.format,
                      entry.direction == MxDirection::kRowwise ? " rowwise " : " columnwise ",
                      WordFor(entry.scale_layout));
}

// An entry with only the fields that TextOf prints.
std::optional<QuantizedEntry> Parse(std::string_view text) {
  const std::optional<BlockFormat> format = ParseBlockFormat(text.substr(0, text.find(' ')));
  if (!format) return std::nullopt;
  for (const MxDirection direction : {MxDirection::kRowwise, MxDirection::kColumnwise}) {
    for (const MxScaleLayout layout :
         {MxScaleLayout::kCompact, MxScaleLayout::kPadded, MxScaleLayout::kSwizzled}) {
      QuantizedEntry entry{"", {}, *format, direction, layout};
      if (TextOf(entry) == text) return entry;
    }
  }
  return std::nullopt;
}

absl::StatusOr<QuantizedEntry> ReadRecord(const SafetensorsCheckpoint& checkpoint,
                                          const std::string& name, std::string_view text) {
  const std::optional<QuantizedEntry> form = Parse(text);
  if (!form) return InvalidArgument("this release has no such format");
  const SafetensorsEntry* data = checkpoint.Find(name);
  if (data == nullptr) data = checkpoint.Find(name + "_packed");
  const int64_t per_byte = form->format.elements_per_byte();
  if (data == nullptr || data->sizes.empty() ||
      data->sizes.back() > std::numeric_limits<int64_t>::max() / per_byte) {
    return InvalidArgument("its data is missing");
  }
  std::vector<int64_t> sizes = data->sizes;
  sizes.back() *= per_byte;
  SW_ASSIGN_OR_RETURN(QuantizedEntry entry, DescribeQuantized(name, sizes, form->format,
                                                              form->direction, form->scale_layout));
  for (const SafetensorsEntry& part : entry.parts) {
    const SafetensorsEntry* stored = checkpoint.Find(part.name);
    if (stored != nullptr && *stored == part) continue;
    return InvalidArgument("that needs a ", MentionTensor(part.name), " of ", part.type, " ",
                           FormatInts(part.sizes));
  }
  return entry;
}

}  // namespace

void Record(const QuantizedEntry& entry, SafetensorsMetadata& metadata) {
  metadata[absl::StrCat(kPrefix, entry.name)] = TextOf(entry);
}

SafetensorsMetadata WithoutRecords(SafetensorsMetadata metadata) {
  std::erase_if(metadata, [](const auto& pair) { return pair.first.starts_with(kPrefix); });
  return metadata;
}

absl::StatusOr<std::vector<QuantizedEntry>> FindRecorded(const SafetensorsCheckpoint& checkpoint) {
  std::vector<QuantizedEntry> found;
  ClaimedNames claimed;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    for (const auto& [key, text] : shard.metadata()) {
      if (!key.starts_with(kPrefix)) continue;
      const std::string name = key.substr(kPrefix.size());
      SW_ASSIGN_OR_RETURN(QuantizedEntry entry, ReadRecord(checkpoint, name, text),
                          absl::StrCat(shard.path().string(), ": the metadata says that ",
                                       MentionTensor(name), " is ", Mention(text)));
      // A program that shards a file may copy its metadata to every shard.
      if (claimed.Claim(entry)) found.push_back(std::move(entry));
    }
  }
  return found;
}

bool ClaimedNames::Claim(const QuantizedEntry& entry) {
  const auto taken = [&](const SafetensorsEntry& part) { return contains(part.name); };
  if (contains(entry.name) || std::ranges::any_of(entry.parts, taken)) return false;
  names_.insert(entry.name);
  for (const SafetensorsEntry& part : entry.parts) names_.insert(part.name);
  return true;
}

}  // namespace stridewise::internal
