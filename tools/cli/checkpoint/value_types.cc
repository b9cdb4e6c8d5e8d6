#include "stridewise/tools/cli/checkpoint/value_types.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stridewise/core/base/status.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

constexpr char kTypeKey[] = "stridewise.dtype";
constexpr std::array kValueTypes = {DType::kBFloat16, DType::kFloat16, DType::kFloat32};

// Read between two evictions, so that memory does not grow with a tensor.
constexpr int64_t kBlocksAtOnce = int64_t{64} << 10;

std::string KeyOf(const std::string& name) { return kTypeKey + ("." + name); }

std::optional<DType> ValueTypeNamed(std::string_view name) {
  const auto found = std::ranges::find(kValueTypes, name, DTypeName);
  return found == kValueTypes.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

void RecordType(const std::string& name, DType dtype, SafetensorsMetadata& metadata) {
  const std::string_view type = DTypeName(dtype);
  if (metadata.emplace(kTypeKey, type).first->second != type) metadata[KeyOf(name)] = type;
}

std::optional<DType> RecordedType(const std::string& name, const SafetensorsMetadata& metadata) {
  auto found = metadata.find(KeyOf(name));
  if (found == metadata.end()) found = metadata.find(kTypeKey);
  return found == metadata.end() ? std::nullopt : ValueTypeNamed(found->second);
}

SafetensorsMetadata WithoutRecordedTypes(SafetensorsMetadata metadata) {
  std::erase_if(metadata, [](const auto& pair) { return pair.first.starts_with(kTypeKey); });
  return metadata;
}

DType TypeOfModel(const SafetensorsCheckpoint& checkpoint,
                  const std::optional<ModelConfig>& config) {
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (const auto dtype = ValueTypeNamed(config ? config->StringOf(key) : "")) return *dtype;
  }
  const SafetensorsEntry* largest = nullptr;
  for (const SafetensorsEntry* entry : EntriesOf(checkpoint)) {
    if (HoldsValues(*entry) && (largest == nullptr || *entry->nbytes() > *largest->nbytes())) {
      largest = entry;
    }
  }
  return largest == nullptr ? DType::kBFloat16 : *largest->dtype();
}

absl::StatusOr<Misfit> FindMisfit(const SafetensorsCheckpoint& checkpoint,
                                  const SafetensorsEntry& data, const BlockFormat& format,
                                  DType dtype) {
  const std::string scale_name = ScaleName(data.name);
  const SafetensorsFile& code_shard = *checkpoint.FindShard(data.name);
  const SafetensorsFile& scale_shard = *checkpoint.FindShard(scale_name);
  SW_ASSIGN_OR_RETURN(const Tensor all_codes, code_shard.ReadBytes(data.name));
  SW_ASSIGN_OR_RETURN(const Tensor all_scales, scale_shard.ReadBytes(scale_name));
  const int64_t block_bytes = format.block.cols / format.elements_per_byte();
  Misfit total;
  for (int64_t start = 0; start < all_scales.numel(); start += kBlocksAtOnce) {
    SW_RETURN_IF_ERROR(support::CheckInterrupt());
    const int64_t count = std::min(kBlocksAtOnce, all_scales.numel() - start);
    SW_ASSIGN_OR_RETURN(const Tensor codes,
                        all_codes.Narrow(0, start * block_bytes, count * block_bytes));
    SW_ASSIGN_OR_RETURN(const Tensor scales, all_scales.Narrow(0, start, count));
    SW_ASSIGN_OR_RETURN(const ReadPin code_pin, codes.PinRead());
    SW_ASSIGN_OR_RETURN(const ReadPin scale_pin, scales.PinRead());
    const Misfit misfit =
        FindMisfit({format.element, code_pin.data(), scale_pin.data(), count}, dtype);
    total.too_large |= misfit.too_large;
    total.too_small |= misfit.too_small;
    code_shard.Evict(codes);
    scale_shard.Evict(scales);
  }
  return total;
}

}  // namespace stridewise::cli
