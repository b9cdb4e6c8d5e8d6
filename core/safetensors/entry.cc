#include "stridewise/core/safetensors/entry.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/layout/layout.h"

namespace stridewise {
namespace {

struct TypeInfo {
  std::string_view name;
  int bits;
  std::optional<DType> dtype = std::nullopt;
};

constexpr TypeInfo kTypes[] = {
    {"BF16", 16, DType::kBFloat16},
    {"BOOL", 8, DType::kBool},
    {"C64", 64, DType::kComplex64},
    {"F16", 16, DType::kFloat16},
    {"F32", 32, DType::kFloat32},
    {"F4", 4, DType::kFloat4E2M1x2},
    {"F64", 64, DType::kFloat64},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F8_E4M3", 8, DType::kFloat8E4M3},
    {"F8_E4M3FNUZ", 8, DType::kFloat8E4M3Fnuz},
    {"F8_E5M2", 8, DType::kFloat8E5M2},
    {"F8_E5M2FNUZ", 8, DType::kFloat8E5M2Fnuz},
    {"F8_E8M0", 8, DType::kFloat8E8M0},
    {"I16", 16, DType::kInt16},
    {"I32", 32, DType::kInt32},
    {"I64", 64, DType::kInt64},
    {"I8", 8, DType::kInt8},
    {"U16", 16, DType::kUInt16},
    {"U32", 32, DType::kUInt32},
    {"U64", 64, DType::kUInt64},
    {"U8", 8, DType::kUInt8},
};

template <typename Key, typename Field>
constexpr const TypeInfo* FindType(const Key& key, Field TypeInfo::* field) {
  for (const TypeInfo& info : kTypes) {
    if (info.*field == key) return &info;
  }
  return nullptr;
}

static_assert(std::all_of(kComputeDTypes.begin(), kComputeDTypes.end(),
                          [](DType dtype) { return FindType(dtype, &TypeInfo::dtype) != nullptr; }),
              "every compute type needs a row in kTypes");

}  // namespace

std::optional<DType> SafetensorsEntry::dtype() const {
  const TypeInfo* info = FindType(type, &TypeInfo::name);
  if (info == nullptr || std::ssize(sizes) > kMaxRank) return std::nullopt;
  const bool splits_a_byte = info->bits == 4 && (sizes.empty() || sizes.back() % 2 != 0);
  return splits_a_byte ? std::nullopt : info->dtype;
}

std::vector<int64_t> SafetensorsEntry::tensor_sizes() const {
  std::vector<int64_t> result = sizes;
  if (dtype() == DType::kFloat4E2M1x2) result.back() /= 2;
  return result;
}

absl::StatusOr<int64_t> SafetensorsEntry::nbytes() const {
  if (std::ssize(sizes) > kMaxSafetensorsRank) {
    return InvalidArgument("rank ", sizes.size(), " is above the limit of ", kMaxSafetensorsRank);
  }
  // The sizes that no Layout has room for are multiplied into the last one that it has.
  IntVector folded(sizes.begin(), sizes.end());
  for (; std::ssize(folded) > kMaxRank; folded.pop_back()) {
    SW_ASSIGN_OR_RETURN(const Layout pair, Layout::RowMajor(IntSpan(folded).last(2)));
    folded[folded.size() - 2] = pair.numel();
  }
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(folded));
  const TypeInfo* info = FindType(type, &TypeInfo::name);
  if (info == nullptr) {
    if (stated_bytes >= 0) return *stated_bytes;
    return InvalidArgument("unknown dtype ", internal::Mention(type), " has no valid length");
  }
  // Eight elements fill whole bytes.
  const int64_t last_bits = layout.numel() % 8 * info->bits;
  const CheckedInt bytes = CheckedInt(layout.numel() / 8) * info->bits + CeilDiv(last_bits, 8);
  if (!bytes.ok()) {
    return InvalidArgument("the bytes of ", type, " ", FormatInts(sizes), " overflow int64");
  }
  if (last_bits % 8 != 0 && stated_bytes != bytes.value()) {
    return InvalidArgument(layout.numel(), " elements of ", type, " end within a byte, and need ",
                           bytes.value(), " bytes");
  }
  return bytes.value();
}

std::string SafetensorsType(DType dtype) {
  const TypeInfo* info = FindType(dtype, &TypeInfo::dtype);
  return info == nullptr ? "" : std::string(info->name);
}

}  // namespace stridewise
