#include "stridewise/core/safetensors/tensor_types.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/storage_only.h"

namespace stridewise::internal {
namespace {

std::string KeyOf(const std::string& name) { return "stridewise.element_type." + name; }

// Whether the format can say what the tensor is. F4 needs a last size in which to count its values.
bool HasOwnName(const TensorType& type) {
  return !SafetensorsType(type.dtype).empty() &&
         (type.dtype != DType::kFloat4E2M1x2 || !type.sizes.empty());
}

DType StandInFor(DType dtype) { return IsComplex(dtype) ? PartType(dtype) : DType::kUInt8; }

}  // namespace

std::optional<TensorType> TensorTypeOf(const SafetensorsEntry& entry,
                                       const SafetensorsMetadata& metadata) {
  const std::optional<DType> stored = entry.dtype();
  if (!stored) return std::nullopt;
  TensorType plain{*stored, entry.tensor_sizes()};
  const auto record = metadata.find(KeyOf(entry.name));
  const std::optional<DType> dtype =
      record == metadata.end() ? std::nullopt : ParseDType(record->second);
  if (!dtype || StandInFor(*dtype) != *stored) return plain;
  TensorType recorded{*dtype, plain.sizes};
  if (IsComplex(*dtype)) {
    if (recorded.sizes.empty() || recorded.sizes.back() != 2) return plain;
    recorded.sizes.pop_back();
  }
  return HasOwnName(recorded) ? std::move(plain) : std::move(recorded);
}

absl::StatusOr<SafetensorsEntry> EntryFor(const std::string& name, DType dtype, IntSpan sizes,
                                          SafetensorsMetadata& metadata) {
  TensorType type{dtype, {sizes.begin(), sizes.end()}};
  if (HasOwnName(type)) {
    metadata.erase(KeyOf(name));
  } else {
    metadata[KeyOf(name)] = DTypeName(dtype);
    type.dtype = StandInFor(dtype);
    if (IsComplex(dtype)) type.sizes.push_back(2);
    if (std::ssize(type.sizes) > kMaxRank) {
      return InvalidArgument(
          dtype, " is saved with a further dimension, so its rank must be under ", kMaxRank);
    }
  }
  if (type.dtype == DType::kFloat4E2M1x2) {
    const CheckedInt values = CheckedInt(type.sizes.back()) * 2;
    if (!values.ok())
      return InvalidArgument("the values of ", FormatInts(sizes), " overflow int64");
    type.sizes.back() = values.value();
  }
  return SafetensorsEntry{name, SafetensorsType(type.dtype), std::move(type.sizes)};
}

}  // namespace stridewise::internal
