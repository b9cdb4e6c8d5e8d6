#include "stridewise/core/checkpoint/namings.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/checkpoint/records.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/numeric/bits.h"

namespace stridewise::internal {
namespace {

using Sizes = std::vector<int64_t>;

// The first three follow a common stem in the names of the parts.
struct Naming {
  std::string_view data;
  std::string_view scales;
  std::string_view tensor_scale = {};
  std::optional<BlockFormat> fp4 = std::nullopt;  // The format if the data are bytes.
  bool fp8 = false;
  bool squeezed = false;   // Whether FP8 scales may lack or add dimensions of size 1.
  bool in_blocks = false;  // Whether the bytes of a block are a dimension of their own.
  bool transposed = false;
};

constexpr Naming kNamings[] = {
    {.data = "_packed", .scales = "_scale", .tensor_scale = "_global_scale", .fp4 = kNvFp4Divided},
    {.data = "_packed", .scales = "_scale", .fp4 = kMxFp4},
    {.data = "", .scales = "_scale", .tensor_scale = "_scale_2", .fp4 = kNvFp4},
    {.data = "", .scales = "_scale", .fp8 = true, .squeezed = true},
    {.data = "", .scales = "_scale_inv", .fp4 = kMxFp4, .fp8 = true, .squeezed = true},
    {.data = ".weight", .scales = ".scale", .fp4 = kMxFp4, .fp8 = true},
    {.data = ".weight", .scales = ".qscale_weight", .fp8 = true, .squeezed = true},
    {.data = "_blocks", .scales = "_scales", .fp4 = kMxFp4, .in_blocks = true, .transposed = true},
    {.data = ".blocks", .scales = ".scales", .fp4 = kMxFp4, .in_blocks = true},
};

bool HasType(const SafetensorsEntry& entry, std::initializer_list<DType> types) {
  return std::ranges::count(types, entry.dtype()) > 0;
}

bool HoldsFloats(const SafetensorsEntry& entry) {
  return HasType(entry, {DType::kFloat32, DType::kBFloat16, DType::kFloat16});
}

bool IsOneNumber(const SafetensorsEntry& entry) {
  return std::ranges::count(entry.sizes, 1) == std::ssize(entry.sizes);
}

// Whether `sizes` are `wanted`, but for dimensions of size 1.
bool SameIfSqueezed(Sizes sizes, Sizes wanted) {
  std::erase(sizes, 1);
  std::erase(wanted, 1);
  return sizes == wanted;
}

// Whether something besides `parts` bears on the values of the tensor `name`.
bool HasOtherParts(const SafetensorsCheckpoint& checkpoint, const std::string& name,
                   const std::vector<SafetensorsEntry>& parts) {
  const auto is_other = [&](const std::string& part) {
    return checkpoint.Find(part) != nullptr &&
           std::ranges::count(parts, part, &SafetensorsEntry::name) == 0;
  };
  for (const char* suffix :
       {"", "_g_idx", "_global_scale", "_scale", "_scale_2", "_scale_inv", "_zero_point"}) {
    if (is_other(name + suffix)) return true;
  }
  // ModelOpt's AWQ and SVDQuant change the layer's input. ComfyUI borrows ModelOpt's names for
  // layouts of its own, which it states in a tensor or in the metadata.
  const std::string module = name.substr(0, name.rfind('.') + 1);
  for (const char* leaf : {"comfy_quant", "pre_quant_scale", "svdquant_lora_a"}) {
    if (is_other(module + leaf)) return true;
  }
  return checkpoint.FindShard(parts[0].name)->metadata().contains("_quantization_metadata");
}

// Whether the config.json beside the shards has an FP8 block with a side that is no power of two.
bool StatesOddBlocks(const SafetensorsCheckpoint& checkpoint) {
  constexpr int64_t kMaxBytes = int64_t{16} << 20;
  const absl::StatusOr<std::string> text =
      ReadWholeFile(checkpoint.shards().front().path().parent_path() / "config.json", kMaxBytes);
  bool odd = false;
  const auto visit = [&](JsonPath path, const JsonValue& value) {
    if (path.size() < 2) return absl::OkStatus();
    const std::string& key = path[path.size() - 2];
    const bool fits =
        value.kind == JsonValue::kCount && std::has_single_bit(static_cast<uint64_t>(value.count));
    odd |= (key == "weight_block_size" || key == "block_structure") && !fits;
    return absl::OkStatus();
  };
  if (text.ok()) WalkJsonObject(*text, visit).IgnoreError();  // Weights load without it.
  return odd;
}

std::optional<Sizes> ScaleSizes(const Sizes& sizes, const BlockFormat& format) {
  const absl::StatusOr<IntVector> scales =
      MxScaleSizes(sizes, MxDirection::kRowwise, MxScaleLayout::kCompact, format);
  if (!scales.ok()) return std::nullopt;
  return Sizes(scales->begin(), scales->end());
}

// Where several blocks fit, they give the same values.
std::optional<BlockFormat> Fp8FormatOf(const Naming& naming, const SafetensorsEntry& data,
                                       const SafetensorsEntry& scales) {
  const MxElement element = *MxElementOf(*data.dtype());
  const bool exponents = HasType(scales, {DType::kUInt8, DType::kFloat8E8M0});
  if (!exponents && !HoldsFloats(scales)) return std::nullopt;
  if (exponents && ScaleSizes(data.sizes, MxFormat(element)) == scales.sizes) {
    return MxFormat(element);
  }
  const auto with = [&](BlockShape block) {
    return Fp8Format(block, exponents ? DType::kFloat8E8M0 : DType::kFloat32, element);
  };
  for (const BlockShape block : {kBlockMatrix, kBlockRow, kBlock128x128, kBlock1x128}) {
    if (ScaleSizes(data.sizes, with(block)) == scales.sizes) return with(block);
  }
  if (!naming.squeezed || data.sizes.size() < 2) return std::nullopt;
  // The forms below say which dimension is which. A matrix with one scale for each column does not
  // pass for one with a scale for each row.
  const Sizes stack(data.sizes.begin(), data.sizes.end() - 2);
  const Sizes rows(data.sizes.begin(), data.sizes.end() - 1);
  if (IsOneNumber(scales) || scales.sizes == stack) return with(kBlockMatrix);
  if (scales.sizes == rows) return with(kBlockRow);
  const std::optional<Sizes> grid = ScaleSizes(data.sizes, with(kBlock128x128));
  if (grid && stack.empty() && scales.sizes == Sizes{(*grid)[0], 1, (*grid)[1], 1}) {
    return with(kBlock128x128);  // ModelOpt's.
  }
  return std::nullopt;
}

// The sizes of the values, if `data` can hold pairs of E2M1 in this naming.
std::optional<Sizes> Fp4Sizes(const Naming& naming, const SafetensorsEntry& data) {
  if (!naming.fp4 || !HasType(data, {DType::kUInt8, DType::kInt8, DType::kFloat4E2M1x2})) {
    return std::nullopt;
  }
  Sizes sizes = data.tensor_sizes();
  int64_t factor = naming.fp4->elements_per_byte();
  if (naming.in_blocks) {
    if (sizes.size() < 3 || sizes.back() != kMxBlockSize / factor) return std::nullopt;
    sizes.pop_back();
    factor = kMxBlockSize;
  }
  if (sizes.back() > std::numeric_limits<int64_t>::max() / factor) return std::nullopt;
  sizes.back() *= factor;
  return sizes;
}

std::optional<QuantizedEntry> Match(const SafetensorsCheckpoint& checkpoint, const Naming& naming,
                                    const SafetensorsEntry& data) {
  if (data.sizes.empty() || !data.name.ends_with(naming.data)) return std::nullopt;
  const std::string stem = data.name.substr(0, data.name.size() - naming.data.size());
  const SafetensorsEntry* scales = checkpoint.Find(absl::StrCat(stem, naming.scales));
  if (scales == nullptr || !scales->dtype()) return std::nullopt;

  Sizes sizes = data.sizes;
  std::optional<BlockFormat> format;
  if (naming.fp8 && HasType(data, {DType::kFloat8E4M3, DType::kFloat8E5M2})) {
    format = Fp8FormatOf(naming, data, *scales);
  } else if (std::optional<Sizes> unpacked = Fp4Sizes(naming, data)) {
    sizes = *std::move(unpacked);
    // Bytes would be exponents, so they do not stand for E4M3 here.
    const bool typed = IsMx(*naming.fp4) ? naming.fp4->AcceptsScales(*scales->dtype())
                                         : scales->dtype() == naming.fp4->scale_type;
    if (typed && ScaleSizes(sizes, *naming.fp4) == scales->sizes) format = naming.fp4;
  }
  if (!format) return std::nullopt;

  QuantizedEntry entry{.name = naming.data == ".weight" ? data.name : stem,
                       .sizes = sizes,
                       .format = *format,
                       .transposed = naming.transposed,
                       .parts = {data, *scales}};
  if (format->has_tensor_scale()) {
    const SafetensorsEntry* scale = checkpoint.Find(absl::StrCat(stem, naming.tensor_scale));
    if (scale == nullptr || scale->dtype() != DType::kFloat32) return std::nullopt;
    sizes.resize(sizes.size() < 2 ? 0 : sizes.size() - 2);
    if (!IsOneNumber(*scale) && !SameIfSqueezed(scale->sizes, sizes)) return std::nullopt;
    entry.parts.push_back(*scale);
  }
  if (HasOtherParts(checkpoint, entry.name, entry.parts)) return std::nullopt;
  return entry;
}

// Fills in the sizes and the bits of packed data. False if they are not certain.
absl::StatusOr<bool> ReadPacking(const SafetensorsCheckpoint& checkpoint, IntegerEntry& entry) {
  const SafetensorsEntry* shape = checkpoint.Find(entry.name + "_shape");
  if (shape == nullptr || shape->sizes != Sizes{2} ||
      !HasType(*shape, {DType::kInt64, DType::kInt32})) {
    return false;
  }
  entry.shape = *shape;
  SW_ASSIGN_OR_RETURN(const Tensor tensor, checkpoint.Read(shape->name));
  SW_ASSIGN_OR_RETURN(const ReadPin pin, tensor.PinRead());
  for (size_t i = 0; i < 2; ++i) {
    const std::byte* at = pin.data() + i * ElementSize(tensor.dtype());
    entry.sizes[i] =
        tensor.dtype() == DType::kInt64 ? LoadUnaligned<int64_t>(at) : LoadUnaligned<int32_t>(at);
  }
  const int64_t cols = entry.sizes[1];
  if (entry.sizes[0] != entry.data.sizes[0] || cols <= 0 || cols > int64_t{1} << 56) return false;
  int fitting = 0;
  for (int bits = 1; bits <= 8; ++bits) {
    if (CeilDiv(cols * bits, int64_t{32}) != entry.data.sizes[1]) continue;
    entry.bits = bits;
    ++fitting;
  }
  // The packing of the other widths has changed between releases of compressed-tensors.
  return fitting == 1 && (entry.bits == 2 || entry.bits == 4 || entry.bits == 8);
}

// Fills in the rest. False if the parts do not fit.
bool FindGroups(const SafetensorsCheckpoint& checkpoint, IntegerEntry& entry) {
  const int64_t rows = entry.sizes[0];
  const int64_t cols = entry.sizes[1];
  const Sizes& grid = entry.scales.sizes;
  if (rows == 0 || cols == 0) return false;
  entry.group = cols;
  if (!IsOneNumber(entry.scales)) {
    if (grid.size() != 2 || grid[0] != rows || grid[1] == 0 || cols % grid[1] != 0) return false;
    entry.group = cols / grid[1];
  }
  std::vector<SafetensorsEntry> parts = {entry.data, entry.scales};
  if (const SafetensorsEntry* zeros = checkpoint.Find(entry.name + "_zero_point")) {
    const Sizes packed = {CeilDiv(rows, int64_t{32} / entry.bits), cols / entry.group};
    if (!(zeros->dtype() == DType::kInt8 && zeros->sizes == grid) &&
        !(zeros->dtype() == DType::kInt32 && zeros->sizes == packed)) {
      return false;
    }
    entry.zero_points = parts.emplace_back(*zeros);
  }
  return !HasOtherParts(checkpoint, entry.name, parts);
}

}  // namespace

absl::StatusOr<std::vector<QuantizedEntry>> FindQuantized(const SafetensorsCheckpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(std::vector<QuantizedEntry> found, FindRecorded(checkpoint));
  ClaimedNames claimed;
  for (const QuantizedEntry& entry : found) claimed.Claim(entry);
  const bool odd_blocks = StatesOddBlocks(checkpoint);
  for (const SafetensorsEntry* data : checkpoint.Entries()) {
    if (!data->dtype() || ElementSize(*data->dtype()) != 1) continue;
    for (const Naming& naming : kNamings) {
      std::optional<QuantizedEntry> entry = Match(checkpoint, naming, *data);
      if (!entry || (odd_blocks && entry->format.block.cols == kBlock128x128.cols)) continue;
      if (claimed.Claim(*entry)) found.push_back(*std::move(entry));
    }
  }
  return found;
}

absl::StatusOr<std::vector<IntegerEntry>> FindIntegers(const SafetensorsCheckpoint& checkpoint,
                                                       bool unpacked_too) {
  constexpr std::string_view kPacked = "_packed";
  std::vector<IntegerEntry> found;
  for (const SafetensorsEntry* data : checkpoint.Entries()) {
    const bool packed = data->dtype() == DType::kInt32 && data->name.ends_with(kPacked);
    const bool plain = data->dtype() == DType::kInt8 && unpacked_too;
    if (!(packed || plain) || data->sizes.size() != 2) continue;
    const std::string name =
        data->name.substr(0, data->name.size() - (packed ? kPacked.size() : 0));
    const SafetensorsEntry* scales = checkpoint.Find(name + "_scale");
    if (scales == nullptr || !HoldsFloats(*scales)) continue;
    IntegerEntry entry{name, data->sizes, /*bits=*/8, /*group=*/0, *data, *scales};
    if (packed) {
      SW_ASSIGN_OR_RETURN(const bool certain, ReadPacking(checkpoint, entry));
      if (!certain) continue;
    }
    if (FindGroups(checkpoint, entry)) found.push_back(std::move(entry));
  }
  return found;
}

}  // namespace stridewise::internal
