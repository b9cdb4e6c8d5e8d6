#include "stridewise/core/safetensors/entry.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>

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
    {"C64", 64},
    {"F16", 16, DType::kFloat16},
    {"F32", 32, DType::kFloat32},
    {"F4", 4},
    {"F64", 64, DType::kFloat64},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F8_E4M3", 8, DType::kFloat8E4M3},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2", 8, DType::kFloat8E5M2},
    {"F8_E5M2FNUZ", 8},
    {"F8_E8M0", 8, DType::kFloat8E8M0},
    {"I16", 16, DType::kInt16},
    {"I32", 32, DType::kInt32},
    {"I64", 64, DType::kInt64},
    {"I8", 8, DType::kInt8},
    {"U16", 16},
    {"U32", 32},
    {"U64", 64},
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
              "every DType needs a row in kTypes");

}  // namespace

std::optional<DType> SafetensorsEntry::dtype() const {
  const TypeInfo* info = FindType(type, &TypeInfo::name);
  return info == nullptr ? std::nullopt : info->dtype;
}

absl::StatusOr<int64_t> SafetensorsEntry::nbytes() const {
  const TypeInfo* info = FindType(type, &TypeInfo::name);
  if (info == nullptr) return InvalidArgument("unknown dtype ", internal::Mention(type));
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes));
  // The fewest elements that fill whole bytes.
  const int64_t group = 8 / std::gcd(info->bits, 8);
  if (layout.numel() % group != 0) {
    return InvalidArgument(layout.numel(), " elements of ", type, " end within a byte");
  }
  const CheckedInt bytes = CheckedInt(layout.numel() / group) * (group * info->bits / 8);
  if (!bytes.ok()) {
    return InvalidArgument("the bytes of ", type, " ", FormatInts(sizes), " overflow int64");
  }
  return bytes.value();
}

std::string SafetensorsType(DType dtype) {
  return std::string(FindType(dtype, &TypeInfo::dtype)->name);
}

}  // namespace stridewise
