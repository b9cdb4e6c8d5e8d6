#include "stridewise/tools/cli/checkpoint/value_types.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"

namespace stridewise::cli {
namespace {

constexpr char kTypeKey[] = "stridewise.dtype";
constexpr std::array kValueTypes = {DType::kBFloat16, DType::kFloat16, DType::kFloat32};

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
  for (const SafetensorsEntry* entry : checkpoint.Entries()) {
    if (HoldsValues(*entry) && (largest == nullptr || *entry->nbytes() > *largest->nbytes())) {
      largest = entry;
    }
  }
  return largest == nullptr ? DType::kBFloat16 : *largest->dtype();
}

}  // namespace stridewise::cli
