#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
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

}  // namespace

bool HoldsValues(const SafetensorsEntry& entry) {
  const std::optional<DType> dtype = entry.dtype();
  return dtype == DType::kBFloat16 || dtype == DType::kFloat16 || dtype == DType::kFloat32;
}

std::vector<const SafetensorsEntry*> QuantizedWeights(
    const SafetensorsCheckpoint& checkpoint, const std::set<const SafetensorsEntry*>& known) {
  std::vector<const SafetensorsEntry*> entries;
  std::set<std::string_view> described;
  int64_t narrow_bytes = 0;
  int64_t other_bytes = 0;
  for (const SafetensorsEntry* entry : checkpoint.Entries()) {
    if (known.contains(entry)) {
      other_bytes += *entry->nbytes();
      continue;
    }
    entries.push_back(entry);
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
      return checkpoint.Find(absl::StrCat(OwnerOf(entry.name), "s")) != nullptr;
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
