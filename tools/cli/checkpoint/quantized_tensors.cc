#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/tools/cli/checkpoint/names.h"

namespace stridewise::cli {
namespace {

// A name before and after its last dot.
std::string_view OwnerOf(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }
std::string_view LeafOf(std::string_view name) { return name.substr(OwnerOf(name).size()); }

bool Mentions(std::string_view leaf, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words,
                             [&](auto word) { return absl::StrContainsIgnoreCase(leaf, word); });
}

bool DescribesCodes(std::string_view leaf) {
  return Mentions(leaf, {"scale", "absmax", "codebook", "comfy_quant", "quant_map"}) ||
         leaf == "SCB";
}

bool IsNarrowFloat(const SafetensorsEntry& entry) {
  return entry.type.starts_with("F8") || entry.type.starts_with("F6") || entry.type == "F4";
}

// Masks and tables of positions are integer matrices too.
bool MayHoldCodes(const SafetensorsEntry& entry) {
  const std::string_view leaf = LeafOf(entry.name);
  if (DescribesCodes(leaf) || Mentions(leaf, {"bias", "ids", "index", "mask"})) return false;
  const bool integer = entry.type.starts_with('I') || entry.type.starts_with('U');
  return (integer && !entry.type.ends_with("64")) || IsNarrowFloat(entry);
}

// Whether `entry` has the name, type and sizes of a weight in `format`, and so do its scales.
bool IsWeightOf(const BlockFormat& format, const SafetensorsCheckpoint& checkpoint,
                const SafetensorsEntry& entry) {
  if (entry.dtype() != format.data_type() || entry.sizes.empty()) return false;
  const int64_t per_byte = format.elements_per_byte();
  const bool named = per_byte > 1
                         ? FindEntry(checkpoint, UnpackedName(entry.name)) == nullptr &&
                               entry.sizes.back() <= std::numeric_limits<int64_t>::max() / per_byte
                         : ModuleOf(entry.name).has_value();
  const int64_t block_bytes = format.block.cols / per_byte;
  std::vector<int64_t> scale_sizes = entry.sizes;
  scale_sizes.back() /= block_bytes;
  const SafetensorsEntry* scale = FindEntry(checkpoint, ScaleName(entry.name));
  return named && entry.sizes.back() % block_bytes == 0 && scale != nullptr && scale->dtype() &&
         format.AcceptsScales(*scale->dtype()) && scale->sizes == scale_sizes;
}

}  // namespace

const SafetensorsEntry* FindEntry(const SafetensorsCheckpoint& checkpoint, std::string_view name) {
  const SafetensorsFile* shard = checkpoint.FindShard(name);
  return shard == nullptr ? nullptr : shard->Find(name);
}

std::vector<const SafetensorsEntry*> EntriesOf(const SafetensorsCheckpoint& checkpoint) {
  std::vector<const SafetensorsEntry*> entries;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    for (const SafetensorsEntry& entry : shard.entries()) entries.push_back(&entry);
  }
  return entries;
}

bool HoldsValues(const SafetensorsEntry& entry) {
  const std::optional<DType> dtype = entry.dtype();
  return dtype == DType::kBFloat16 || dtype == DType::kFloat16 || dtype == DType::kFloat32;
}

std::optional<BlockFormat> MxWeightFormat(const SafetensorsCheckpoint& checkpoint,
                                          const SafetensorsEntry& entry) {
  for (const auto& [name, format] : kBlockFormats) {
    if (IsMx(format) && IsWeightOf(format, checkpoint, entry)) return format;
  }
  return std::nullopt;
}

bool IsMxScale(const SafetensorsCheckpoint& checkpoint, const SafetensorsEntry& entry) {
  if (!entry.name.ends_with(".weight_scale")) return false;
  const std::string name = entry.name.substr(0, entry.name.rfind('_'));
  const SafetensorsEntry* weight = FindEntry(checkpoint, name);
  if (weight == nullptr) weight = FindEntry(checkpoint, name + "_packed");
  return weight != nullptr && MxWeightFormat(checkpoint, *weight);
}

std::vector<const SafetensorsEntry*> QuantizedWeights(const SafetensorsCheckpoint& checkpoint) {
  const std::vector<const SafetensorsEntry*> entries = EntriesOf(checkpoint);
  std::set<std::string_view> described;
  int64_t narrow_bytes = 0;
  int64_t other_bytes = 0;
  for (const SafetensorsEntry* entry : entries) {
    if (DescribesCodes(LeafOf(entry->name))) described.insert(OwnerOf(entry->name));
    (IsNarrowFloat(*entry) ? narrow_bytes : other_bytes) += *entry->nbytes();
  }
  const auto is_quantized = [&](const SafetensorsEntry& entry) {
    const std::string_view leaf = LeafOf(entry.name);
    if (leaf == "weight_packed" || leaf == "qweight" || leaf == "trellis") return true;
    // bitsandbytes hangs its scales under the weight's own name, and packs codes into any type.
    if (leaf == "weight" && described.contains(entry.name + ".")) return true;
    // Quanto nests its codes there too, and Marlin names them and their scales B and s.
    if (absl::StrContains(entry.name, ".weight._data")) return true;
    if (leaf == "B" && MayHoldCodes(entry))
      return FindEntry(checkpoint, absl::StrCat(OwnerOf(entry.name), "s")) != nullptr;
    return MayHoldCodes(entry) && described.contains(OwnerOf(entry.name));
  };
  std::vector<const SafetensorsEntry*> weights;
  for (const SafetensorsEntry* entry : entries) {
    if (is_quantized(*entry)) weights.push_back(entry);
  }
  // Some checkpoints are cast to 8-bit floats with no scale at all.
  if (weights.empty() && narrow_bytes > other_bytes) {
    std::ranges::copy_if(entries, std::back_inserter(weights),
                         [](auto* entry) { return IsNarrowFloat(*entry); });
  }
  return weights;
}

}  // namespace stridewise::cli
